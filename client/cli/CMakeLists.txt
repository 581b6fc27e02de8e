add_subdirectory(private_server)

find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc bench/*.cc csv/*.cc)
add_executable(gpuagg ${sources})
target_compile_definitions(gpuagg PRIVATE GPUAGG_VERSION="${PROJECT_VERSION}")
target_link_libraries(gpuagg PRIVATE
  gpuagg_client gpuagg_private_server CLI11::CLI11 absl::flat_hash_set absl::str_format
  absl::strings absl::synchronization absl::time)
# Reading the flags takes no time to speak of, and optimising CLI11 takes a minute.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

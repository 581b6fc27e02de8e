add_subdirectory(private_server)

find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
# Only for the inline UTF-8 macros, so no ICU library is linked.
find_package(ICU REQUIRED COMPONENTS uc)

file(GLOB sources CONFIGURE_DEPENDS base/*.cc bench/*.cc bench/*/*.cc commands/*.cc csv/*.cc)
add_library(gpuagg_commands STATIC ${sources})
target_include_directories(gpuagg_commands SYSTEM PRIVATE ${ICU_INCLUDE_DIRS})
target_link_libraries(gpuagg_commands PUBLIC
  gpuagg_client gpuagg_private_server absl::flat_hash_set absl::str_format absl::strings absl::time
  ZLIB::ZLIB)

add_executable(gpuagg completion.cc flags.cc main.cc)
target_compile_definitions(gpuagg PRIVATE GPUAGG_VERSION="${PROJECT_VERSION}")
target_link_libraries(gpuagg PRIVATE gpuagg_commands CLI11::CLI11 absl::synchronization)
# Optimising CLI11 fully takes a minute. Not -O0: the linker keeps these files' copy of any inline
# function that they share with the client.
set_source_files_properties(flags.cc main.cc PROPERTIES COMPILE_OPTIONS -O1)

find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
find_library(PG_QUERY_LIBRARY pg_query REQUIRED)
find_package(OpenCL REQUIRED)
find_package(ZLIB REQUIRED)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
pkg_check_modules(GMP REQUIRED IMPORTED_TARGET mpfr gmpxx gmp)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)

# Makes the library gpuagg_FOLDER of every .cc file in and below the folder, and links it to the
# libraries that follow.
function(gpuagg_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(gpuagg_${folder} STATIC ${sources})
  target_include_directories(gpuagg_${folder} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(gpuagg_${folder} PUBLIC ${ARGN})
endfunction()

gpuagg_layer(base absl::cord absl::flat_hash_map absl::flat_hash_set absl::node_hash_map
  absl::status absl::statusor absl::str_format absl::strings absl::synchronization absl::time
  Threads::Threads)
gpuagg_layer(data gpuagg_base)
gpuagg_layer(scalar gpuagg_data PkgConfig::GMP)
gpuagg_layer(compiler gpuagg_scalar)
gpuagg_layer(sql gpuagg_compiler ${PG_QUERY_LIBRARY})
gpuagg_layer(device gpuagg_compiler gpuagg_kernels OpenCL::OpenCL ZLIB::ZLIB)
gpuagg_layer(storage gpuagg_scalar)
gpuagg_layer(result gpuagg_compiler)
gpuagg_layer(scheduler gpuagg_device)
gpuagg_layer(exec gpuagg_result gpuagg_scheduler)
gpuagg_layer(selftest gpuagg_exec gpuagg_sql)
gpuagg_layer(engine gpuagg_selftest gpuagg_storage)
gpuagg_layer(frontend gpuagg_credentials gpuagg_engine gpuagg_proto ${GRPC_REFLECTION}
  PkgConfig::PROMETHEUS)

target_include_directories(gpuagg_storage SYSTEM PRIVATE ${XXHASH_INCLUDE})
target_compile_definitions(gpuagg_frontend PUBLIC GPUAGG_VERSION="${PROJECT_VERSION}")
# At -O2, GCC does not vectorise a loop whose length it does not know.
set_source_files_properties(storage/run.cc PROPERTIES COMPILE_OPTIONS -O3)

add_executable(gpuagg-server allocator.cc flags.cc heap.cc main.cc)
target_link_libraries(gpuagg-server PRIVATE gpuagg_frontend)
# Optimising CLI11 fully takes a minute. Not -O0: the linker keeps this file's copy of any inline
# function that it shares with the engine.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O1)

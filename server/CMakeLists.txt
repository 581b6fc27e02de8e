find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
find_library(PG_QUERY_LIBRARY pg_query REQUIRED)
find_package(OpenCL REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ZLIB REQUIRED)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
pkg_check_modules(GMP REQUIRED IMPORTED_TARGET mpfr gmpxx gmp)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(SIMDJSON REQUIRED IMPORTED_TARGET simdjson)

# Makes the library gpuagg_FOLDER of every .cc file in and below the folder, and links it to the
# libraries that follow.
function(gpuagg_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(gpuagg_${folder} STATIC ${sources})
  target_include_directories(gpuagg_${folder} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(gpuagg_${folder} PUBLIC ${ARGN})
endfunction()

# Only the service is generated. Its one message type is defined by raw_service.h.
set(raw frontend/grpc/raw_service)
add_custom_command(
  OUTPUT ${raw}.grpc.pb.cc ${raw}.grpc.pb.h
  COMMAND protobuf::protoc -I. --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
          --grpc_out=services_namespace=raw,message_header_extension=.h:${PROJECT_BINARY_DIR}
          server/${raw}.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS ${raw}.proto)
add_library(gpuagg_raw_service STATIC ${CMAKE_CURRENT_BINARY_DIR}/${raw}.grpc.pb.cc)
target_include_directories(gpuagg_raw_service SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_include_directories(gpuagg_raw_service PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(gpuagg_raw_service PUBLIC gpuagg_proto)

gpuagg_layer(base absl::cord absl::flat_hash_map absl::flat_hash_set absl::node_hash_map
  absl::status absl::statusor absl::str_format absl::strings absl::synchronization absl::time
  Threads::Threads)
gpuagg_layer(data gpuagg_base)
gpuagg_layer(scalar gpuagg_data PkgConfig::GMP PkgConfig::RE2)
gpuagg_layer(compiler gpuagg_scalar)
gpuagg_layer(sql gpuagg_compiler ${PG_QUERY_LIBRARY})
gpuagg_layer(device gpuagg_compiler gpuagg_kernels OpenCL::OpenCL ZLIB::ZLIB)
gpuagg_layer(storage gpuagg_scalar)
gpuagg_layer(result gpuagg_compiler)
gpuagg_layer(scheduler gpuagg_device)
gpuagg_layer(exec gpuagg_result gpuagg_scheduler)
gpuagg_layer(selftest gpuagg_exec gpuagg_sql)
gpuagg_layer(engine gpuagg_selftest gpuagg_storage)
gpuagg_layer(frontend gpuagg_credentials gpuagg_engine gpuagg_raw_service ${GRPC_REFLECTION}
  PkgConfig::PROMETHEUS)

target_include_directories(gpuagg_storage SYSTEM PRIVATE ${XXHASH_INCLUDE})
target_link_libraries(gpuagg_engine PRIVATE PkgConfig::SIMDJSON)
target_compile_definitions(gpuagg_frontend PUBLIC GPUAGG_VERSION="${PROJECT_VERSION}")
# At -O2, GCC does not vectorise a loop whose length it does not know.
set_source_files_properties(storage/column_slice.cc storage/put_ids.cc PROPERTIES COMPILE_OPTIONS -O3)

add_executable(gpuagg-server flags.cc main.cc)
# A sanitizer brings a malloc of its own.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize=)
  target_sources(gpuagg-server PRIVATE allocator.cc)
endif()
target_link_libraries(gpuagg-server PRIVATE gpuagg_frontend)
# Optimising CLI11 fully takes a minute. Not -O0: the linker keeps this file's copy of any inline
# function that it shares with the engine.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O1)

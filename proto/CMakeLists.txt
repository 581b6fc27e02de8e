find_package(Protobuf REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(protos gpuagg/v1/column.proto gpuagg/v1/aggregator.proto grpc/health/v1/health.proto)
set(stem ${CMAKE_CURRENT_BINARY_DIR}/gpuagg/v1)
set(messages ${stem}/column.pb.cc ${stem}/aggregator.pb.cc
  ${CMAKE_CURRENT_BINARY_DIR}/grpc/health/v1/health.pb.cc)
set(service ${stem}/aggregator.grpc.pb.cc)
# Without the headers as outputs, a build after a change would keep objects of the old layout.
set(headers ${messages} ${service})
list(TRANSFORM headers REPLACE "\\.cc$" ".h")
add_custom_command(
  OUTPUT ${messages} ${service} ${headers}
  COMMAND protobuf::protoc -I. --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
          --grpc_out=${CMAKE_CURRENT_BINARY_DIR} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${protos})

add_library(gpuagg_proto STATIC ${messages} ${service})
target_include_directories(gpuagg_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(gpuagg_proto PUBLIC protobuf::libprotobuf PkgConfig::GRPC)

find_package(OpenSSL REQUIRED)
add_library(gpuagg_credentials STATIC credentials.cc)
target_include_directories(gpuagg_credentials PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gpuagg_credentials PUBLIC absl::statusor absl::strings OpenSSL::Crypto)

gpuagg_shareable(gpuagg_credentials gpuagg_proto)

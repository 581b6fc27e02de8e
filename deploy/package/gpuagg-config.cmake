# Defines gpuagg::client and, for C, gpuagg::c.
include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(OpenSSL)
find_dependency(PkgConfig)
find_dependency(Protobuf)
find_dependency(Threads)

pkg_check_modules(GRPC QUIET IMPORTED_TARGET grpc++)
if(NOT GRPC_FOUND)
  set(gpuagg_FOUND FALSE)
  set(gpuagg_NOT_FOUND_MESSAGE "gpuagg needs grpc++, which pkg-config does not find")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/gpuagg-targets.cmake)

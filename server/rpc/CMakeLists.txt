find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)

gpuagg_library(gpuagg_rpc LIBRARIES
  gpuagg_admission gpuagg_scheduler gpuagg_sql gpuagg_table gpuagg_proto gpuagg_credentials
  ${GRPC_REFLECTION} PkgConfig::PROMETHEUS)
target_compile_definitions(gpuagg_rpc PUBLIC GPUAGG_VERSION="${PROJECT_VERSION}")

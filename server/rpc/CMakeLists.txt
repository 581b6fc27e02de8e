find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

gpuagg_library(gpuagg_rpc LIBRARIES
  gpuagg_admission gpuagg_scheduler gpuagg_sql gpuagg_table gpuagg_proto gpuagg_credentials
  ${GRPC_REFLECTION})
target_compile_definitions(gpuagg_rpc PUBLIC GPUAGG_VERSION="${PROJECT_VERSION}")

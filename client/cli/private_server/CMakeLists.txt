gpuagg_library(gpuagg_private_server LIBRARIES absl::status absl::statusor absl::strings)

gpuagg_library(gpuagg_result LIBRARIES gpuagg_core absl::synchronization Threads::Threads)

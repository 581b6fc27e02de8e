gpuagg_library(gpuagg_scheduler LIBRARIES absl::node_hash_map gpuagg_core gpuagg_result Threads::Threads)

gpuagg_library(gpuagg_scheduler LIBRARIES gpuagg_core gpuagg_result Threads::Threads)

gpuagg_test(rpc_test LIBRARIES gpuagg_rpc gpuagg_device)

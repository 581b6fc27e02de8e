gpuagg_test(storage_test LIBRARIES gpuagg_storage)
add_subdirectory(service)

gpuagg_test(table_test LIBRARIES gpuagg_table)
add_subdirectory(service)

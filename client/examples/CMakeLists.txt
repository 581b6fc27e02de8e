add_executable(async_sums async_sums.cc)
target_link_libraries(async_sums PRIVATE gpuagg_client)

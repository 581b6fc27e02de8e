add_subdirectory(core)
add_subdirectory(sql)
add_subdirectory(result)
add_subdirectory(device)
add_subdirectory(scheduler)
add_subdirectory(rpc)

add_executable(gpuagg-server main.cc)
target_link_libraries(gpuagg-server PRIVATE gpuagg_device gpuagg_rpc)

add_subdirectory(core)
add_subdirectory(sql)
add_subdirectory(table)
add_subdirectory(result)
add_subdirectory(device)
add_subdirectory(scheduler)
add_subdirectory(admission)
add_subdirectory(rpc)

add_executable(gpuagg-server allocator.cc flags.cc heap.cc main.cc)
target_link_libraries(gpuagg-server PRIVATE gpuagg_device gpuagg_rpc)
# Optimising CLI11 fully takes a minute. Not -O0: the linker keeps this file's copy of any inline
# function that it shares with the engine.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O1)

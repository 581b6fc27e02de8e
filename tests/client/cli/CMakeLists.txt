gpuagg_test(cli_test LIBRARIES gpuagg_commands gpuagg_server_process)
add_dependencies(cli_test gpuagg)

gpuagg_python_tests(PREFIX cli_)

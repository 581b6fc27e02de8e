gpuagg_test(cli_test LIBRARIES gpuagg_client gpuagg_server_process absl::str_format)
target_sources(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/client/cli/bench/sum_pool.cc)
add_dependencies(cli_test gpuagg)

gpuagg_test(cases_test LIBRARIES gpuagg_server_process)
add_dependencies(cases_test gpuagg)
set_tests_properties(cases_test PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

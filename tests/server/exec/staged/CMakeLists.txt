gpuagg_test(staged_test LIBRARIES gpuagg_engine_test_support gpuagg_server_process)
add_dependencies(staged_test gpuagg-server)

add_test(NAME staged_test_tuning_gpu COMMAND staged_test)
set_tests_properties(staged_test_tuning_gpu PROPERTIES
  ENVIRONMENT "GPUAGG_TEST_SERVER_FLAGS=--devices=cpu --tuning=gpu"
  FAIL_REGULAR_EXPRESSION "${GTEST_RAN_TOO_LITTLE}")

gpuagg_test(launches_test LIBRARIES
  gpuagg_engine_test_support gpuagg_frontend gpuagg_server_process ${CMAKE_DL_LIBS})
set_tests_properties(launches_test PROPERTIES TIMEOUT 600)
# One test counts resident pages, and AddressSanitizer would hold on to freed ones.
set_tests_properties(launches_test PROPERTIES
  ENVIRONMENT_MODIFICATION ASAN_OPTIONS=string_append::quarantine_size_mb=8)

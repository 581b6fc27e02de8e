# Without the extension these fail.
gpuagg_python_tests(PREFIX postgres_)
get_directory_property(tests TESTS)
set_property(TEST ${tests} APPEND PROPERTY
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/queries/differential)

gpuagg_python_test(postgres_bench ${PROJECT_SOURCE_DIR}/tests/bench/pgbench.py
  --rows 20000 --clients 4 --seconds 1)
set_tests_properties(${tests} postgres_bench PROPERTIES LABELS loads_module)

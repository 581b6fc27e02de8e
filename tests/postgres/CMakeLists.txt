# Debian's interpreter is the one that sees python3-psycopg2. Without the extension these fail.
find_program(SYSTEM_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED)

file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  add_test(NAME postgres_${name} COMMAND ${SYSTEM_PYTHON} -B ${script})
  set_tests_properties(postgres_${name} PROPERTIES LABELS loads_module ENVIRONMENT
    "GPUAGG_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/differential")
endforeach()

add_test(NAME postgres_bench COMMAND ${SYSTEM_PYTHON} -B ${PROJECT_SOURCE_DIR}/tests/bench/pgbench.py
  --rows 20000 --clients 4 --seconds 1)
set_tests_properties(postgres_bench PROPERTIES LABELS loads_module
  ENVIRONMENT GPUAGG_BUILD=${PROJECT_BINARY_DIR})

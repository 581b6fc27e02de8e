find_package(OpenCL REQUIRED)

add_executable(baselines baselines.cc)
target_link_libraries(baselines PRIVATE OpenCL::OpenCL)

find_package(Python3 REQUIRED)
add_test(NAME bench_report
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/report.py
          ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --seconds 0.05 --rows 20000)

# It compares each answer with DuckDB's.
add_test(NAME bench_variations
  COMMAND ${PROJECT_BINARY_DIR}/python-venv/bin/python -B ${CMAKE_CURRENT_SOURCE_DIR}/variations.py
          ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --seconds 0 --rows 300000
          --server-flags=--specialize=never)
add_test(NAME bench_twice_the_pool
  COMMAND ${PROJECT_BINARY_DIR}/python-venv/bin/python -B ${CMAKE_CURRENT_SOURCE_DIR}/variations.py
          ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --seconds 0 --rows 300000 --twice-the-pool --only Sums
          "--server-flags=--specialize=never --chunk-rows=32768")
set_tests_properties(bench_variations bench_twice_the_pool
  PROPERTIES FIXTURES_REQUIRED python_package)

add_test(NAME bench_race
  COMMAND ${PROJECT_BINARY_DIR}/python-venv/bin/python -B ${CMAKE_CURRENT_SOURCE_DIR}/race_test.py)
set_tests_properties(bench_race PROPERTIES
  FIXTURES_REQUIRED python_package ENVIRONMENT GPUAGG_BUILD=${PROJECT_BINARY_DIR})

set(venv ${PROJECT_BINARY_DIR}/python-venv)
add_test(NAME python_install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${venv})
set_tests_properties(python_install PROPERTIES FIXTURES_SETUP python_package)

# The tests start Python many times, and each start would otherwise compile all that it imports.
set(pytest env --unset=PYTHONDONTWRITEBYTECODE ${venv}/bin/python -m pytest)
add_test(NAME python_client_test COMMAND ${pytest} --ignore=spark_test.py)
add_test(NAME python_spark_test COMMAND ${pytest} spark_test.py)
set_tests_properties(python_client_test python_spark_test PROPERTIES
  FIXTURES_REQUIRED python_package
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  ENVIRONMENT GPUAGG_BUILD=${PROJECT_BINARY_DIR})

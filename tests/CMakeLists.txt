find_package(GTest REQUIRED)
# Debian's interpreter is the one that sees python3-grpcio and python3-psycopg2.
find_program(SYSTEM_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED)

# GoogleTest exits with 0 when a test skips itself, or when a filter matches nothing.
set(GTEST_RAN_TOO_LITTLE "\\[  SKIPPED \\]|Running 0 tests")

# Makes one test program of every .cc file in the current folder.
function(gpuagg_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  # Test code is mostly macros, which take the optimiser far longer than they take to run.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "${GTEST_RAN_TOO_LITTLE}")
endfunction()

# Makes a test of a Python script and its arguments. GPUAGG_BUILD tells it where the programs are.
function(gpuagg_python_test name)
  add_test(NAME ${name} COMMAND ${SYSTEM_PYTHON} -B ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT GPUAGG_BUILD=${PROJECT_BINARY_DIR})
endfunction()

# Makes a test of each *_test.py in the current folder.
function(gpuagg_python_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" PREFIX "")
  file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
  foreach(script IN LISTS scripts)
    cmake_path(GET script STEM name)
    gpuagg_python_test(${arg_PREFIX}${name} ${script})
  endforeach()
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# Debian's interpreter is the one that sees python3-grpcio.
find_program(SYSTEM_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED)

file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  add_test(NAME ${name} COMMAND ${SYSTEM_PYTHON} -B ${script})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT GPUAGG_BUILD=${PROJECT_BINARY_DIR})
endforeach()

add_test(NAME short_soak
         COMMAND ${SYSTEM_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/soak.py --seconds 5 --clients 16)
set_tests_properties(short_soak PROPERTIES ENVIRONMENT GPUAGG_BUILD=${PROJECT_BINARY_DIR})

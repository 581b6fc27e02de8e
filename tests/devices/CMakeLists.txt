find_package(OpenCL REQUIRED)
find_package(Python3 REQUIRED)

add_library(stuck_driver MODULE stuck_driver.c)
target_include_directories(stuck_driver PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_libraries(stuck_driver PRIVATE ${CMAKE_DL_LIBS})

add_test(NAME devices_test COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/devices_test.py)
set_tests_properties(devices_test PROPERTIES
  ENVIRONMENT "GPUAGG_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};STUCK_DRIVER=$<TARGET_FILE:stuck_driver>")

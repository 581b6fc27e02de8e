find_package(OpenCL REQUIRED)

add_library(stuck_driver MODULE stuck_driver.c)
target_include_directories(stuck_driver PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_libraries(stuck_driver PRIVATE ${CMAKE_DL_LIBS})

gpuagg_python_tests()
set_property(TEST devices_test APPEND PROPERTY ENVIRONMENT STUCK_DRIVER=$<TARGET_FILE:stuck_driver>)

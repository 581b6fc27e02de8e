find_package(OpenCL REQUIRED)

add_library(faulty_driver MODULE faulty_driver.c)
target_link_libraries(faulty_driver PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})

gpuagg_test(system_memory_test LIBRARIES gpuagg_base)
add_subdirectory(opencl)

gpuagg_python_tests()
set_property(TEST devices_test faults_test APPEND
  PROPERTY ENVIRONMENT FAULTY_DRIVER=$<TARGET_FILE:faulty_driver>)

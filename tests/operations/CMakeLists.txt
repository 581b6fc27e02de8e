gpuagg_python_tests()
gpuagg_python_test(short_soak ${CMAKE_CURRENT_SOURCE_DIR}/soak.py --seconds 5 --clients 16)

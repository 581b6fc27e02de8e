gpuagg_test(arrow_test LIBRARIES gpuagg_client gpuagg_server_process)

add_library(arrow_bridge MODULE bridge/bridge.cc)
target_compile_options(arrow_bridge PRIVATE -O0)
target_link_libraries(arrow_bridge PRIVATE gpuagg_client absl::strings)
add_test(NAME pyarrow_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pyarrow_test.sh
  ${PROJECT_BINARY_DIR} $<TARGET_FILE:arrow_bridge>)
set_tests_properties(pyarrow_test PROPERTIES LABELS loads_module)

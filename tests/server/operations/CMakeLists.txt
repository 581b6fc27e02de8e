gpuagg_python_tests()
gpuagg_python_test(short_soak ${CMAKE_CURRENT_SOURCE_DIR}/soak.py --seconds 5 --clients 16)

add_library(failing_allocator MODULE failing_allocator.c)
target_link_libraries(failing_allocator PRIVATE ${CMAKE_DL_LIBS})
set_property(TEST memory_test APPEND PROPERTY
  ENVIRONMENT FAILING_ALLOCATOR=$<TARGET_FILE:failing_allocator>)
# It measures and replaces the allocator, which a sanitizer replaces too.
set_property(TEST memory_test APPEND PROPERTY LABELS needs_malloc)

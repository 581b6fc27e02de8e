add_test(NAME install_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR})
# It links the library into programs that have no sanitizer's runtime.
set_tests_properties(install_test PROPERTIES LABELS installs)

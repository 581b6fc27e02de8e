pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr)

gpuagg_library(gpuagg_engine_test_support LIBRARIES
  absl::str_format absl::strings gpuagg_client GTest::gtest PkgConfig::MPFR)
target_compile_options(gpuagg_engine_test_support PRIVATE -Og)

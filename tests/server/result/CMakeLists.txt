pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr)

gpuagg_test(result_test LIBRARIES gpuagg_result PkgConfig::MPFR)

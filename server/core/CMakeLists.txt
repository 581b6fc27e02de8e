pkg_check_modules(GMP REQUIRED IMPORTED_TARGET mpfr gmpxx gmp)

gpuagg_library(gpuagg_core LIBRARIES
  absl::cord absl::flat_hash_map absl::flat_hash_set absl::status absl::statusor absl::str_format
  absl::strings absl::synchronization absl::time PkgConfig::GMP)

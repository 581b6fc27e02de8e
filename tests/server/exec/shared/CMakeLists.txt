gpuagg_test(shared_pass_test LIBRARIES gpuagg_engine)

# See the tests of kernel_paths_test.cc for these flags. Oclgrind reports faults only in its output.
add_test(
  NAME oclgrind_shared_pass
  COMMAND oclgrind --data-races --check-api --max-wgsize 16 --compute-units 2 --local-mem-size 16384
          --build-options "-cl-opt-disable -Dalways_inline=noinline"
          $<TARGET_FILE:shared_pass_test> --gtest_filter=*.FewRows/*Generic)
set_tests_properties(shared_pass_test oclgrind_shared_pass PROPERTIES FAIL_REGULAR_EXPRESSION
  "${GTEST_RAN_TOO_LITTLE};stays on the generic kernel;Kernel: +aggregate")

add_subdirectory(support)
add_subdirectory(launches)
add_subdirectory(shared)
add_subdirectory(staged)

gpuagg_test(engine_test LIBRARIES gpuagg_engine_test_support gpuagg_proto gpuagg_server_process)
add_dependencies(engine_test gpuagg-server)

# The SQL cases and some of the engine's tests again, with the CPU standing in for another device.
function(gpuagg_test_device name flags filter)
  add_test(NAME cases_test_${name} COMMAND cases_test)
  add_test(NAME engine_test_${name} COMMAND engine_test --gtest_filter=${filter})
  set_tests_properties(cases_test_${name} engine_test_${name} PROPERTIES
    ENVIRONMENT "GPUAGG_TEST_SERVER_FLAGS=--devices=cpu ${flags}"
    FAIL_REGULAR_EXPRESSION "${GTEST_RAN_TOO_LITTLE}"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# These vary most in how rows reach the kernel.
set(routes KernelPaths.*:Resident*:Room/*:*.AsAPlainComputation*:Thresholds.*Block:Crowd.*)
gpuagg_test_device(memory_svm --memory=svm ${routes})
gpuagg_test_device(memory_mapped --memory=mapped ${routes})
gpuagg_test_device(memory_staged --memory=staged ${routes})
gpuagg_test_device(sub_devices --sub-devices=2 ${routes})
# Most of these tests' calls are otherwise staged, and so reach no shared or dedicated scan.
gpuagg_test_device(unstaged --mask-scratch
  Resident*:TopRows.*:WideNumerics.*:Thresholds.*Float*:Thresholds.*Folded:*.AsAPlainComputation*)
gpuagg_test_device(tuning_gpu --tuning=gpu
  -TenMillion*:Wire.*:Specialized.*:Crowd.*:TopRows.OfSorted*)
# Each set of masks is another kernel to compile, so one device lacks everything.
gpuagg_test_device(masked
  "--tuning=gpu --mask-fp64 --mask-int64-atomics \
--mask-local-memory-bytes=32K --mask-work-group-size=64"
  KernelPaths.*:Resident.*:*.AsAPlainComputation*)

# A device with small work-groups and a small cache reaches every path with few rows. Oclgrind
# cannot run what LLVM's optimiser and inliner emit. Without Oclgrind these tests fail.
foreach(tuning cpu gpu)
  add_test(
    NAME oclgrind_tuning_${tuning}
    COMMAND oclgrind --data-races --check-api
            --max-wgsize 16 --compute-units 8 --local-mem-size 32768
            --build-options "-cl-opt-disable -Dalways_inline=noinline"
            $<TARGET_FILE:engine_test> --gtest_filter=KernelPaths.*)
  set_tests_properties(oclgrind_tuning_${tuning} PROPERTIES
    ENVIRONMENT "GPUAGG_TEST_SERVER_FLAGS=--tuning=${tuning} --hang-seconds=600 \
--mask-local-memory-bytes=4K"
    FAIL_REGULAR_EXPRESSION "${GTEST_RAN_TOO_LITTLE}")
endforeach()

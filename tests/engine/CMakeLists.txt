add_subdirectory(support)
add_subdirectory(launches)

gpuagg_test(engine_test LIBRARIES gpuagg_engine_test_support gpuagg_proto gpuagg_server_process)
add_dependencies(engine_test gpuagg-server)

# The SQL cases and the engine's tests again, with the CPU device standing in for each other kind.
# A memory mode changes only how bytes reach the kernel, so it gets the tests that vary those most.
set(memory_tests KernelPaths.*:Resident*:*.AsAPlainComputation*:Thresholds.*Block:Crowd.*)
set(tuning_tests -TenMillion*:Wire.*:Specialized.*)
foreach(flag memory=svm memory=mapped memory=staged tuning=gpu)
  string(REPLACE "=" "_" suffix ${flag})
  string(REGEX MATCH "^[a-z]+" option ${flag})
  add_test(NAME cases_test_${suffix} COMMAND cases_test)
  add_test(NAME engine_test_${suffix} COMMAND engine_test --gtest_filter=${${option}_tests})
  set_tests_properties(cases_test_${suffix} engine_test_${suffix} PROPERTIES
    ENVIRONMENT "GPUAGG_TEST_SERVER_FLAGS=--devices=cpu --${flag}"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

# A device with small work-groups and a small cache reaches every path with few rows. Oclgrind
# cannot run what LLVM's optimiser and inliner emit.
find_program(OCLGRIND oclgrind)
if(OCLGRIND)
  foreach(tuning cpu gpu)
    add_test(
      NAME oclgrind_tuning_${tuning}
      COMMAND ${OCLGRIND} --data-races --check-api
              --max-wgsize 16 --compute-units 8 --local-mem-size 4096
              --build-options "-cl-opt-disable -Dalways_inline=noinline"
              $<TARGET_FILE:engine_test> --gtest_filter=KernelPaths.*)
    set_tests_properties(oclgrind_tuning_${tuning} PROPERTIES
      ENVIRONMENT GPUAGG_TEST_SERVER_FLAGS=--tuning=${tuning})
  endforeach()
endif()

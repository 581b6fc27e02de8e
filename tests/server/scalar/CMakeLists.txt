gpuagg_test(scalar_test LIBRARIES gpuagg_sql)
# The per-row functions promise to have no undefined behaviour on any input.
target_compile_options(scalar_test PRIVATE -fsanitize=undefined -fno-sanitize-recover=all)
target_link_options(scalar_test PRIVATE -fsanitize=undefined)

# Without Clang these tests fail.
find_program(CLANG NAMES clang-19 clang)
foreach(fp64 0 1)
  add_test(
    NAME functions_are_opencl_c_fp64_${fp64}
    COMMAND ${CLANG} -x cl -cl-std=CL1.2 -fsyntax-only -Wall -Wextra -Wno-unused -Werror
            -Xclang -cl-ext=$<IF:${fp64},+,->cl_khr_fp64 -D__OPENCL_VERSION__=120
            -DHAS_FP64=${fp64} -I${PROJECT_SOURCE_DIR}
            ${PROJECT_SOURCE_DIR}/kernels/functions/math.h
            ${PROJECT_SOURCE_DIR}/kernels/functions/row_functions.h
            ${PROJECT_SOURCE_DIR}/kernels/functions/numeric_functions.h)
endforeach()

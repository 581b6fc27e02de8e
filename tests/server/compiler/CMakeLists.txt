gpuagg_test(compiler_test LIBRARIES gpuagg_sql)

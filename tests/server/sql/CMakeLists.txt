gpuagg_test(sql_test LIBRARIES gpuagg_sql)

find_library(PG_QUERY_LIBRARY pg_query REQUIRED)

gpuagg_library(gpuagg_sql LIBRARIES gpuagg_core)
target_link_libraries(gpuagg_sql PRIVATE ${PG_QUERY_LIBRARY})

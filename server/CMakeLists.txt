add_subdirectory(core)
add_subdirectory(sql)
add_subdirectory(result)

find_program(PG_CONFIG pg_config HINTS /usr/lib/postgresql/15/bin DOC "PostgreSQL 15's pg_config")
if(PG_CONFIG)
  foreach(setting IN ITEMS includedir-server pkglibdir sharedir version)
    execute_process(COMMAND ${PG_CONFIG} --${setting} OUTPUT_VARIABLE pg_${setting}
      OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endforeach()
endif()
if(NOT pg_version MATCHES "^PostgreSQL 15" OR NOT EXISTS ${pg_includedir-server}/postgres.h)
  message(STATUS "Not building gpuagg_fdw, which needs postgresql-server-dev-15")
  unset(PG_CONFIG CACHE)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(gpuagg_fdw MODULE ${sources})
target_include_directories(gpuagg_fdw PRIVATE src)
target_include_directories(gpuagg_fdw SYSTEM PRIVATE ${pg_includedir-server})
target_compile_definitions(gpuagg_fdw PRIVATE _GNU_SOURCE)
# PostgreSQL's headers assume the first two, and its callbacks have arguments to spare.
target_compile_options(gpuagg_fdw PRIVATE -fno-strict-aliasing -fwrapv -Wno-unused-parameter
  -fno-semantic-interposition)
target_link_libraries(gpuagg_fdw PRIVATE gpuagg_c_objects)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(gpuagg_fdw PRIVATE LINKER:--version-script=${exports})
set_target_properties(gpuagg_fdw PROPERTIES PREFIX "" LINK_DEPENDS ${exports})

# PostgreSQL looks only in its own folders, so /usr and /usr/local both mean those. Any other prefix
# is put before them, as Debian's `extension_destdir` setting expects.
install(CODE [[
  set(given_prefix "${CMAKE_INSTALL_PREFIX}")
  string(REGEX REPLACE "/usr(/local)?$" "" CMAKE_INSTALL_PREFIX "${given_prefix}")
]] COMPONENT postgres)
cmake_path(GET pg_pkglibdir RELATIVE_PART module_folder)
cmake_path(GET pg_sharedir RELATIVE_PART share_folder)
install(TARGETS gpuagg_fdw DESTINATION ${module_folder} COMPONENT postgres)
install(FILES gpuagg_fdw.control gpuagg_fdw--1.0.sql gpuagg_fdw--1.0--1.1.sql
  DESTINATION ${share_folder}/extension COMPONENT postgres)
install(CODE [[set(CMAKE_INSTALL_PREFIX "${given_prefix}")]] COMPONENT postgres)

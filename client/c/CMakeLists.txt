# The objects also go into the PostgreSQL extension, which then needs no library of ours installed.
file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
add_library(gpuagg_c_objects OBJECT ${sources})
gpuagg_shareable(gpuagg_c_objects)
set(headers ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/client/cpp/include)
target_include_directories(gpuagg_c_objects PUBLIC ${headers} ${PROJECT_SOURCE_DIR})
target_compile_definitions(gpuagg_c_objects PRIVATE GPUAGG_VERSION="${PROJECT_VERSION}")
target_link_libraries(gpuagg_c_objects PRIVATE gpuagg_client absl::strings)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(gpuagg_c SHARED)
add_library(gpuagg::c ALIAS gpuagg_c)
target_link_libraries(gpuagg_c PRIVATE gpuagg_c_objects)
target_include_directories(gpuagg_c INTERFACE "$<BUILD_INTERFACE:${headers}>")
# gRPC's threads are never stopped, so the library must not be unloaded.
target_link_options(gpuagg_c PRIVATE LINKER:--version-script=${exports},--no-undefined,-z,nodelete)
set_target_properties(gpuagg_c PROPERTIES OUTPUT_NAME gpuagg EXPORT_NAME c LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION} SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

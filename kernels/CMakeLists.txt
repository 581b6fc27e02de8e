file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS *.cl *.h)
set(source ${CMAKE_CURRENT_BINARY_DIR}/source.cc)
add_custom_command(
  OUTPUT ${source}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${source}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${kernel_files} embed.cmake)

add_library(gpuagg_kernels STATIC ${source})
target_include_directories(gpuagg_kernels PUBLIC ${PROJECT_SOURCE_DIR})

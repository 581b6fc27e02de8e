cmake_minimum_required(VERSION 3.25)
project(gpuagg VERSION 0.1.0 LANGUAGES C CXX)

include(CMakeDependentOption)
include(GNUInstallDirs)

option(GPUAGG_BUILD_SERVER "Build the server, which needs OpenCL" ON)
cmake_dependent_option(GPUAGG_BUILD_TESTS "Build the tests and the benchmark baselines"
  ${PROJECT_IS_TOP_LEVEL} GPUAGG_BUILD_SERVER OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# A fused multiply-add rounds once where the devices round twice.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(absl REQUIRED)

# Makes a library of every .cc file in and below the current folder.
# .ci/includes.py checks what each folder includes.
function(gpuagg_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${name} PUBLIC ${arg_LIBRARIES})
endfunction()

# Lets static libraries go into a shared one, such as a database's extension, and still inline.
function(gpuagg_shareable)
  foreach(library IN LISTS ARGV)
    set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(${library} PRIVATE -fno-semantic-interposition)
  endforeach()
endfunction()

add_subdirectory(proto)
if(GPUAGG_BUILD_SERVER)
  add_subdirectory(kernels)
  add_subdirectory(server)
endif()
add_subdirectory(client)
add_subdirectory(deploy/package)

if(GPUAGG_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

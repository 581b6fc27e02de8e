option(GPUAGG_VISIBLE_MUTEX "Show absl::Mutex to ThreadSanitizer: see tests/sanitize.sh" OFF)

add_library(gpuagg_visible_mutex OBJECT EXCLUDE_FROM_ALL visible_mutex.cc)
target_link_libraries(gpuagg_visible_mutex PRIVATE absl::synchronization)
# It stands for part of the library, so its own accesses are not watched.
target_compile_options(gpuagg_visible_mutex PRIVATE -fno-sanitize=thread)

add_executable(planted_race EXCLUDE_FROM_ALL planted_race.cc)
target_link_libraries(planted_race PRIVATE gpuagg_base)

if(GPUAGG_VISIBLE_MUTEX)
  target_sources(gpuagg_base INTERFACE $<TARGET_OBJECTS:gpuagg_visible_mutex>)
endif()

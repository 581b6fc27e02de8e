option(GPUAGG_VISIBLE_MUTEX "Replace absl::Mutex with one that ThreadSanitizer can see" OFF)

add_library(gpuagg_visible_mutex OBJECT EXCLUDE_FROM_ALL visible_mutex.cc)
target_link_libraries(gpuagg_visible_mutex PRIVATE absl::synchronization)
if(GPUAGG_VISIBLE_MUTEX)
  target_sources(gpuagg_base INTERFACE $<TARGET_OBJECTS:gpuagg_visible_mutex>)
endif()

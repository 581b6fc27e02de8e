gpuagg_library(gpuagg_client LIBRARIES
  absl::any_invocable absl::flat_hash_map absl::int128 absl::span absl::status absl::statusor)
gpuagg_shareable(gpuagg_client)
add_library(gpuagg::client ALIAS gpuagg_client)
target_compile_features(gpuagg_client PUBLIC cxx_std_20)
target_include_directories(gpuagg_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(gpuagg_client PRIVATE gpuagg_credentials gpuagg_proto
  absl::cord absl::function_ref absl::str_format absl::strings absl::time Threads::Threads)

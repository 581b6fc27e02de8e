#pragma once

#include <cstddef>

namespace gpuagg::engine {

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

// Past any of these a request is refused with RESOURCE_EXHAUSTED and the limit's value.
struct Limits {
  size_t max_message_bytes = 64 * kMiB;
  size_t max_queued_bytes = 512 * kMiB;
  // No flag sets this one, so that clients can rely on it without asking the server.
  size_t max_requests_per_message = size_t{1} << 16;
  size_t max_sql_bytes = 256 * kKiB;
  size_t max_sql_depth = 200;
  size_t max_columns = 1600;
  size_t max_calls = size_t{1} << 22;
  size_t max_table_bytes = 16 * kGiB;
  size_t max_group_bytes = 4 * kGiB;
  // Below 2 GiB, so that a text column's offsets fit 32 bits.
  size_t max_result_bytes = kGiB;
  size_t max_working_bytes = 8 * kGiB;
  size_t max_streams = 1024;
  size_t max_connection_streams = 256;
};

}  // namespace gpuagg::engine

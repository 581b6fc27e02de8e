#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace gpuagg {

struct ServerStatus {
  struct Device {
    // As `gpuagg-server --devices` counts them.
    uint32_t index = 0;
    std::string name;
    std::string platform;
    // "gpu", "cpu" or "accelerator".
    std::string kind;
    // "svm", "mapped" or "staged".
    std::string memory_mode;
    uint32_t compute_units = 0;
    uint64_t memory_bytes = 0;
    bool has_fp64 = false;
    bool has_int64_atomics = false;
    uint64_t launches = 0;
    std::chrono::nanoseconds kernel_time{0};
    // Its room for resident tables.
    uint64_t pool_bytes = 0;
  };

  struct Limits {
    uint64_t max_message_bytes = 0;
    uint64_t max_queued_bytes = 0;
    uint64_t max_sql_bytes = 0;
    uint64_t max_sql_depth = 0;
    uint64_t max_columns = 0;
    uint64_t max_calls = 0;
    uint64_t max_group_bytes = 0;
    uint64_t max_result_bytes = 0;
    uint64_t max_requests_per_message = 0;
    uint64_t max_table_bytes = 0;
  };

  // Totals since the server started, but for the bytes, which are held now.
  struct Counters {
    uint64_t requests = 0;
    uint64_t failed_requests = 0;
    uint64_t calls = 0;
    uint64_t launches = 0;
    uint64_t queued_bytes = 0;
    uint64_t plans_made = 0;
    uint64_t table_bytes = 0;
    uint64_t pool_bytes = 0;
  };

  std::string version;
  std::vector<Device> devices;
  Limits limits;
  Counters counters;
};

}  // namespace gpuagg

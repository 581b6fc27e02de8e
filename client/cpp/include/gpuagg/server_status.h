#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpuagg {

// GetStatusReply of gpuagg/v1/aggregator.proto, whose comments say what each member is.
struct ServerStatus {
  enum class DeviceState : uint8_t {
    kUnknown,
    kServing,
    kSetAside,  // it has failed, and will be tried again
    kHung,
  };

  // What a plain OpenCL program pays on a device. Medians.
  struct DeviceCosts {
    // To create a buffer of 4 KiB, write it and release it.
    double buffer_microseconds = 0;
    double argument_microseconds = 0;
    // To enqueue an empty kernel and wait for it.
    double launch_microseconds = 0;
    // From pinned host memory to the device, back, and within the device.
    double write_bytes_per_second = 0;
    double read_bytes_per_second = 0;
    double copy_bytes_per_second = 0;
  };

  struct Device {
    // As `gpuagg-server --devices` counts them. Sub-devices have their parent's, and share its
    // pool.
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
    uint64_t local_memory_bytes = 0;
    uint32_t max_work_group_size = 0;
    uint32_t queues = 0;

    DeviceState state = DeviceState::kUnknown;
    // How often it has been set aside, and what last put or kept it there.
    uint64_t failures = 0;
    std::string last_failure;
    // With a launch under way.
    std::chrono::nanoseconds busy_time{0};
    // In rows, counted once for each call that reads them, and a few more for each call.
    uint64_t work = 0;
    // In its launches under way, or waiting for it alone.
    uint64_t outstanding_work = 0;
    uint64_t outstanding_requests = 0;
    // Kernels that it has compiled for hot scans, and whether it is compiling one now.
    uint64_t specialized_kernels = 0;
    bool is_compiling = false;
    // From Client::MeasureDevices(), for a device that serves.
    std::optional<DeviceCosts> costs;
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
    uint64_t max_working_bytes = 0;
    uint64_t max_streams = 0;
    uint64_t max_connection_streams = 0;
  };

  // Totals since the server started, but for the bytes and the streams, which are held now.
  struct Counters {
    uint64_t requests = 0;
    uint64_t failed_requests = 0;
    uint64_t calls = 0;
    uint64_t launches = 0;
    uint64_t queued_bytes = 0;
    uint64_t plans_made = 0;
    uint64_t table_bytes = 0;
    uint64_t pool_bytes = 0;
    uint64_t working_bytes = 0;
    uint64_t streams = 0;
  };

  std::string version;
  std::vector<Device> devices;
  Limits limits;
  Counters counters;
};

}  // namespace gpuagg

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "server/base/limits.h"
#include "server/device/devices.h"
#include "server/engine/engine.h"
#include "server/frontend/access.h"
#include "server/frontend/grpc/server.h"

namespace gpuagg::engine {

// The limits on memory. One whose flag is absent is derived from the memory there is.
struct MemoryFlags {
  std::optional<size_t> max_group_bytes;
  std::optional<size_t> max_result_bytes;
  std::optional<size_t> max_working_bytes;
  std::optional<size_t> max_queued_bytes;
  std::optional<size_t> max_table_bytes;
};

struct Flags {
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen;
  SecurityFlags security;
  ServerOptions server;  // its `security` is loaded later, from the files above
  DeviceOptions devices;
  Limits limits;  // LimitsOf() adds those in `memory`
  MemoryFlags memory;
  EngineOptions engine;
  bool pin_threads = false;
  bool no_coalesce = false;
  bool quiet = false;
};

// Reads the command line, and the GPUAGG_* variable of each flag that it lacks. Returns the exit
// status, if the program should not go on.
std::optional<int> ParseFlags(int argc, char** argv, Flags& flags);

// The limits in force, for devices whose buffers take `device_bytes` of the host's memory.
Limits LimitsOf(const Flags& flags, uint64_t device_bytes);

}  // namespace gpuagg::engine

#pragma once

#include <optional>
#include <string>

#include "server/core/limits.h"
#include "server/device/devices.h"
#include "server/rpc/access.h"
#include "server/rpc/engine.h"
#include "server/rpc/server.h"

namespace gpuagg::engine {

struct Flags {
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen;
  SecurityFlags security;
  ServerOptions server;  // but for its security, which is loaded from the files above
  DeviceOptions devices;
  Limits limits;
  EngineOptions engine;
  bool pin_threads = false;
  bool no_coalesce = false;
  bool small = false;
  bool quiet = false;
};

// Reads the command line, and the GPUAGG_* variable of each flag that it lacks. Returns the exit
// status, if the program should not go on.
std::optional<int> ParseFlags(int argc, char** argv, Flags& flags);

}  // namespace gpuagg::engine

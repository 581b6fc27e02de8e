#include <vector>

#include "client/cli/commands.h"
#include "client/cli/session.h"
#include "client/cli/status_macros.h"

namespace gpuagg::cli {
namespace {

absl::Status PrintDevices(const std::vector<ServerStatus::Device>& devices, Format format) {
  Column index("index", TypeId::kInt8);
  Column name("name", TypeId::kText);
  Column platform("platform", TypeId::kText);
  Column kind("kind", TypeId::kText);
  Column memory_mode("memory_mode", TypeId::kText);
  Column compute_units("compute_units", TypeId::kInt8);
  Column memory_bytes("memory_bytes", TypeId::kInt8);
  Column pool_bytes("pool_bytes", TypeId::kInt8);
  Column fp64("fp64", TypeId::kBool);
  Column int64_atomics("int64_atomics", TypeId::kBool);
  Column launches("launches", TypeId::kInt8);
  for (const ServerStatus::Device& device : devices) {
    index.AppendInt64(device.index);
    name.AppendText(device.name);
    platform.AppendText(device.platform);
    kind.AppendText(device.kind);
    memory_mode.AppendText(device.memory_mode);
    compute_units.AppendInt64(device.compute_units);
    memory_bytes.AppendInt64(static_cast<int64_t>(device.memory_bytes));
    pool_bytes.AppendInt64(static_cast<int64_t>(device.pool_bytes));
    fp64.AppendBool(device.has_fp64);
    int64_atomics.AppendBool(device.has_int64_atomics);
    launches.AppendInt64(static_cast<int64_t>(device.launches));
  }
  return PrintRows({index, name, platform, kind, memory_mode, compute_units, memory_bytes,
                    pool_bytes, fp64, int64_atomics, launches},
                   devices.size(), format);
}

}  // namespace

absl::Status RunDevices(const CommonOptions& common) {
  return WithServer(common.server, Fallback::kSmallPrivateServer, [&](const ClientOptions& server) {
    ASSIGN_OR_RETURN(const ServerStatus status, Client(server).GetStatus());
    return PrintDevices(status.devices, common.format);
  });
}

}  // namespace gpuagg::cli

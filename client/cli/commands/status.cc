#include <chrono>
#include <vector>

#include "client/cli/base/connection.h"
#include "client/cli/commands/commands.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

const char* NameOf(ServerStatus::DeviceState state) {
  using enum ServerStatus::DeviceState;
  if (state == kServing) return "serving";
  if (state == kSetAside) return "set aside";
  return state == kHung ? "hung" : "unknown";
}

std::vector<Record> LoadsOf(const std::vector<ServerStatus::Device>& devices) {
  double all_work = 0;
  for (const ServerStatus::Device& device : devices) all_work += static_cast<double>(device.work);
  std::vector<Record> loads;
  for (const ServerStatus::Device& device : devices) {
    Record& load = loads.emplace_back();
    load.AddText("device", device.name);
    load.AddText("state", NameOf(device.state));
    load.AddCount("outstanding_requests", device.outstanding_requests);
    load.AddCount("outstanding_rows", device.outstanding_work);
    load.AddMeasure("work_percent", 100 * static_cast<double>(device.work) / all_work, 1);
    load.AddMeasure("busy_seconds", std::chrono::duration<double>(device.busy_time).count(), 3);
    load.AddCount("failures", device.failures);
    load.AddText("last_failure", device.last_failure);
  }
  return loads;
}

}  // namespace

absl::Status RunHealth(const CommonOptions& common) {
  return WithServer(common.server, Fallback::kDefaultAddress,
                    [](const ClientOptions& server) { return Client(server).CheckHealth(); });
}

absl::Status RunStatus(const CommonOptions& common) {
  return WithServer(common.server, Fallback::kDefaultAddress, [&](const ClientOptions& server) {
    ASSIGN_OR_RETURN(const ServerStatus status, Client(server).GetStatus());
    Record record;
    record.AddText("address", server.address);
    record.AddText("version", status.version);

    record.AddCount("requests", status.counters.requests);
    record.AddCount("failed_requests", status.counters.failed_requests);
    record.AddCount("calls", status.counters.calls);
    record.AddCount("launches", status.counters.launches);
    record.AddCount("queued_bytes", status.counters.queued_bytes);
    record.AddCount("plans_made", status.counters.plans_made);
    record.AddCount("table_bytes", status.counters.table_bytes);
    record.AddCount("pool_bytes", status.counters.pool_bytes);
    record.AddCount("working_bytes", status.counters.working_bytes);
    record.AddCount("streams", status.counters.streams);
    record.AddCount("max_message_bytes", status.limits.max_message_bytes);
    record.AddCount("max_queued_bytes", status.limits.max_queued_bytes);
    record.AddCount("max_sql_bytes", status.limits.max_sql_bytes);
    record.AddCount("max_sql_depth", status.limits.max_sql_depth);
    record.AddCount("max_columns", status.limits.max_columns);
    record.AddCount("max_calls", status.limits.max_calls);
    record.AddCount("max_group_bytes", status.limits.max_group_bytes);
    record.AddCount("max_result_bytes", status.limits.max_result_bytes);
    record.AddCount("max_requests_per_message", status.limits.max_requests_per_message);
    record.AddCount("max_table_bytes", status.limits.max_table_bytes);
    record.AddCount("max_working_bytes", status.limits.max_working_bytes);
    record.AddCount("max_streams", status.limits.max_streams);
    record.AddCount("max_connection_streams", status.limits.max_connection_streams);
    return record.Print(common.format, "devices", LoadsOf(status.devices));
  });
}

}  // namespace gpuagg::cli

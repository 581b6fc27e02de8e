#include <cmath>
#include <cstdio>
#include <optional>
#include <string_view>
#include <vector>

#include "client/cli/base/connection.h"
#include "client/cli/commands/commands.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

void AddCosts(const std::optional<ServerStatus::DeviceCosts>& measured, Record& record) {
  const auto add = [&](std::string_view name, double ServerStatus::DeviceCosts::*cost, double unit,
                       int decimals) {
    record.AddMeasure(name, measured ? (*measured).*cost / unit : std::nan(""), decimals);
  };
  using Costs = ServerStatus::DeviceCosts;
  add("buffer_us", &Costs::buffer_microseconds, 1, 1);
  add("argument_us", &Costs::argument_microseconds, 1, 3);
  add("launch_us", &Costs::launch_microseconds, 1, 1);
  add("write_gb_per_second", &Costs::write_bytes_per_second, 1e9, 1);
  add("read_gb_per_second", &Costs::read_bytes_per_second, 1e9, 1);
  add("copy_gb_per_second", &Costs::copy_bytes_per_second, 1e9, 1);
}

Record Describe(const ServerStatus::Device& device) {
  Record record;
  record.AddCount("index", device.index);
  record.AddText("name", device.name);
  record.AddText("platform", device.platform);
  record.AddText("kind", device.kind);
  record.AddText("memory_mode", device.memory_mode);
  record.AddCount("compute_units", device.compute_units);
  record.AddCount("queues", device.queues);
  record.AddCount("memory_bytes", device.memory_bytes);
  record.AddCount("pool_bytes", device.pool_bytes);
  record.AddCount("local_memory_bytes", device.local_memory_bytes);
  record.AddCount("max_work_group_size", device.max_work_group_size);
  record.AddFlag("fp64", device.has_fp64);
  record.AddFlag("int64_atomics", device.has_int64_atomics);
  return record;
}

// Side by side they would be wider than any terminal.
absl::Status PrintOneByOne(const std::vector<Record>& records) {
  for (const Record& record : records) {
    if (&record != records.data()) std::puts("");
    RETURN_IF_ERROR(record.Print(Format::kTable));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunDevices(const CommonOptions& common, bool measures) {
  return WithServer(
      common.server, Fallback::kPrivateServerOnEveryDevice, [&](const ClientOptions& server) {
        Client client(server);
        ASSIGN_OR_RETURN(const ServerStatus status,
                         measures ? client.MeasureDevices() : client.GetStatus());
        std::vector<Record> records;
        for (const ServerStatus::Device& device : status.devices) {
          records.push_back(Describe(device));
          if (measures) AddCosts(device.costs, records.back());
        }
        return common.format == Format::kTable ? PrintOneByOne(records)
                                               : Record::PrintAll(records, common.format);
      });
}

}  // namespace gpuagg::cli

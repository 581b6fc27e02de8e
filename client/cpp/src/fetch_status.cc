#include "client/cpp/src/fetch_status.h"

#include <chrono>
#include <optional>
#include <string>

#include "client/cpp/src/decode.h"
#include "gpuagg/v1/aggregator.pb.h"

namespace gpuagg::internal {
namespace {

ServerStatus::DeviceState StateOf(v1::DeviceState state) {
  using enum ServerStatus::DeviceState;
  if (state == v1::DEVICE_STATE_SERVING) return kServing;
  if (state == v1::DEVICE_STATE_SET_ASIDE) return kSetAside;
  return state == v1::DEVICE_STATE_HUNG ? kHung : kUnknown;
}

ServerStatus::DeviceCosts CostsOf(const v1::DeviceCosts& costs) {
  return {.buffer_microseconds = costs.buffer_microseconds(),
          .argument_microseconds = costs.argument_microseconds(),
          .launch_microseconds = costs.launch_microseconds(),
          .write_bytes_per_second = costs.write_bytes_per_second(),
          .read_bytes_per_second = costs.read_bytes_per_second(),
          .copy_bytes_per_second = costs.copy_bytes_per_second()};
}

ServerStatus::Device DeviceOf(const v1::Device& device) {
  return {.index = device.index(),
          .name = device.name(),
          .platform = device.platform(),
          .kind = device.kind(),
          .memory_mode = device.memory_mode(),
          .compute_units = device.compute_units(),
          .memory_bytes = device.memory_bytes(),
          .has_fp64 = device.has_fp64(),
          .has_int64_atomics = device.has_int64_atomics(),
          .launches = device.launches(),
          .kernel_time = std::chrono::nanoseconds(device.kernel_nanoseconds()),
          .pool_bytes = device.pool_bytes(),
          .local_memory_bytes = device.local_memory_bytes(),
          .max_work_group_size = device.max_work_group_size(),
          .queues = device.queues(),
          .state = StateOf(device.state()),
          .failures = device.failures(),
          .last_failure = device.last_failure(),
          .busy_time = std::chrono::nanoseconds(device.busy_nanoseconds()),
          .work = device.work(),
          .outstanding_work = device.outstanding_work(),
          .outstanding_requests = device.outstanding_requests(),
          .specialized_kernels = device.specialized_kernels(),
          .is_compiling = device.is_compiling(),
          .costs = device.has_costs() ? std::optional(CostsOf(device.costs())) : std::nullopt};
}

}  // namespace

absl::StatusOr<ServerStatus> FetchStatus(UnaryChannel& channel, bool measures) {
  v1::GetStatusRequest request;
  request.set_measure_devices(measures);
  const absl::StatusOr<std::string> reply =
      channel.Call("/gpuagg.v1.Aggregator/GetStatus", request.SerializeAsString());
  if (!reply.ok()) return reply.status();
  v1::GetStatusReply message;
  if (!message.ParseFromString(*reply)) return MalformedReply();
  const v1::Limits& limits = message.limits();
  const v1::Counters& counters = message.counters();
  ServerStatus status = {
      .version = message.version(),
      .limits = {.max_message_bytes = limits.max_message_bytes(),
                 .max_queued_bytes = limits.max_queued_bytes(),
                 .max_sql_bytes = limits.max_sql_bytes(),
                 .max_sql_depth = limits.max_sql_depth(),
                 .max_columns = limits.max_columns(),
                 .max_calls = limits.max_calls(),
                 .max_group_bytes = limits.max_group_bytes(),
                 .max_result_bytes = limits.max_result_bytes(),
                 .max_requests_per_message = limits.max_requests_per_message(),
                 .max_table_bytes = limits.max_table_bytes(),
                 .max_working_bytes = limits.max_working_bytes(),
                 .max_streams = limits.max_streams(),
                 .max_connection_streams = limits.max_connection_streams()},
      .counters = {.requests = counters.requests(),
                   .failed_requests = counters.failed_requests(),
                   .calls = counters.calls(),
                   .launches = counters.launches(),
                   .queued_bytes = counters.queued_bytes(),
                   .plans_made = counters.plans_made(),
                   .table_bytes = counters.table_bytes(),
                   .pool_bytes = counters.pool_bytes(),
                   .working_bytes = counters.working_bytes(),
                   .streams = counters.streams()},
  };
  for (const v1::Device& device : message.devices()) status.devices.push_back(DeviceOf(device));
  return status;
}

}  // namespace gpuagg::internal

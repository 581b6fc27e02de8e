#include <string>

#include "absl/synchronization/mutex.h"
#include "server/base/status.h"
#include "server/frontend/wire/service.h"

namespace gpuagg::engine {
namespace {

v1::DeviceState StateOf(const DeviceState& state) {
  if (state.hung_launches > 0) return v1::DEVICE_STATE_HUNG;
  return state.state == DeviceState::State::kServing ? v1::DEVICE_STATE_SERVING
                                                     : v1::DEVICE_STATE_SET_ASIDE;
}

void AddInfo(const DeviceInfo& info, v1::Device& device) {
  device.set_index(info.index);
  device.set_name(info.name);
  device.set_platform(info.platform);
  device.set_kind(info.kind);
  device.set_memory_mode(info.memory_mode);
  device.set_compute_units(info.compute_units);
  device.set_memory_bytes(info.memory_bytes);
  device.set_has_fp64(info.has_fp64);
  device.set_has_int64_atomics(info.has_int64_atomics);
  device.set_pool_bytes(info.pool.bytes);
  device.set_local_memory_bytes(info.local_memory_bytes);
  device.set_max_work_group_size(info.max_work_group_size);
  device.set_queues(info.slots);
}

void AddCounters(const DeviceState& state, v1::Device& device) {
  device.set_state(StateOf(state));
  device.set_failures(state.failures);
  device.set_launches(state.launches);
  device.set_kernel_nanoseconds(state.kernel_nanoseconds);
  device.set_busy_nanoseconds(state.busy_nanoseconds);
  device.set_work(state.work);
  device.set_outstanding_work(state.outstanding_work);
  device.set_outstanding_requests(state.outstanding_requests);
  const KernelCounts kernels = state.driver->kernel_counts();
  device.set_specialized_kernels(kernels.specialized);
  device.set_is_compiling(kernels.is_compiling);
}

absl::Status Measure(const DeviceState& state, v1::DeviceCosts& reply) {
  // Two measurements at once would measure each other, and take twice the memory.
  static absl::Mutex turn(absl::kConstInit);
  const absl::MutexLock lock(&turn);
  ASSIGN_OR_RETURN(const DeviceCosts costs, state.driver->Measure());
  reply.set_buffer_microseconds(costs.buffer_microseconds);
  reply.set_argument_microseconds(costs.argument_microseconds);
  reply.set_launch_microseconds(costs.launch_microseconds);
  reply.set_write_bytes_per_second(costs.write_bytes_per_second);
  reply.set_read_bytes_per_second(costs.read_bytes_per_second);
  reply.set_copy_bytes_per_second(costs.copy_bytes_per_second);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::GetStatusReply> StatusReplyOf(Engine& engine, bool measures_devices) {
  v1::GetStatusReply reply;
  reply.set_version(GPUAGG_VERSION);
  v1::Counters& counters = *reply.mutable_counters();
  for (const DeviceState& state : engine.scheduler.devices().all()) {
    v1::Device& device = *reply.add_devices();
    AddInfo(state.info, device);
    AddCounters(state, device);
    device.set_last_failure(std::string(engine.watchdog.LastFailure(state).message()));
    if (measures_devices && device.state() == v1::DEVICE_STATE_SERVING) {
      RETURN_IF_ERROR(Measure(state, *device.mutable_costs()));
    }
    counters.set_launches(counters.launches() + device.launches());
  }
  counters.set_requests(engine.requests);
  counters.set_failed_requests(engine.failed_requests);
  counters.set_calls(engine.calls);
  counters.set_queued_bytes(engine.queue.held());
  counters.set_plans_made(engine.plans.cache.plans_made());
  counters.set_table_bytes(engine.tables.host_bytes());
  counters.set_pool_bytes(engine.tables.pool_bytes());
  counters.set_working_bytes(engine.working_memory.held());
  counters.set_streams(engine.sessions.count());

  const Limits& limits = engine.limits;
  v1::Limits& stated = *reply.mutable_limits();
  stated.set_max_message_bytes(limits.max_message_bytes);
  stated.set_max_queued_bytes(limits.max_queued_bytes);
  stated.set_max_requests_per_message(limits.max_requests_per_message);
  stated.set_max_sql_bytes(limits.max_sql_bytes);
  stated.set_max_sql_depth(limits.max_sql_depth);
  stated.set_max_columns(limits.max_columns);
  stated.set_max_calls(limits.max_calls);
  stated.set_max_group_bytes(limits.max_group_bytes);
  stated.set_max_result_bytes(limits.max_result_bytes);
  stated.set_max_table_bytes(limits.max_table_bytes);
  stated.set_max_working_bytes(limits.max_working_bytes);
  stated.set_max_streams(limits.max_streams);
  stated.set_max_connection_streams(limits.max_connection_streams);
  return reply;
}

}  // namespace gpuagg::engine

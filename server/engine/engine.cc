#include "server/engine/engine.h"

#include "server/base/status.h"
#include "server/scheduler/pool_writes.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxSpareWorkspaces = 64;
constexpr size_t kKeptBufferBytes = 64 * kMiB;  // among all sessions

absl::Status TestAndPrepare(Engine& engine, DeviceState& device) {
  RETURN_IF_ERROR(CheckKnownAnswers(engine.scheduler, device));
  if (engine.scheduler.devices().all().size() > 1)
    RETURN_IF_ERROR(engine.speed_gauge.SetFirstSpeed(engine.scheduler, device));
  return engine.tables.pools().Refill(device.info.pool.number);
}

}  // namespace

Engine::Engine(Scheduler& scheduler, const Limits& limits, const EngineOptions& options)
    : scheduler(scheduler),
      limits(limits),
      tables(
          [&scheduler](int pool, size_t offset, absl::string_view bytes) {
            return WritePool(scheduler, pool, offset, bytes);
          },
          limits.max_table_bytes, options.chunk_rows),
      sessions(limits.max_streams, options.stall_time, queue, working_memory),
      watchdog(
          scheduler, [this](DeviceState& device) { return TestAndPrepare(*this, device); },
          options.watchdog) {}

absl::Status Engine::Start() {
  executor.lookup_cache.UseSpareRoom(tables.spare_room());
  plans.indexes = &executor.lookup_cache;
  RETURN_IF_ERROR(watchdog.AwaitStart());
  for (const PoolInfo& pool : RankPools(scheduler.devices())) {
    tables.pools().Add(
        pool,
        [&devices = scheduler.devices(), number = pool.number] { return IsHung(devices, number); },
        [this, number = pool.number](size_t bytes) { return GrowPool(scheduler, number, bytes); });
  }
  return absl::OkStatus();
}

std::unique_ptr<Workspace> Engine::TakeWorkspace() {
  const absl::MutexLock lock(&mutex_);
  if (spare_workspaces_.empty()) {
    return std::unique_ptr<Workspace>(new Workspace{RequestPlanner(plans), RequestRun(executor)});
  }
  std::unique_ptr<Workspace> workspace = std::move(spare_workspaces_.back());
  spare_workspaces_.pop_back();
  return workspace;
}

void Engine::KeepWorkspace(std::unique_ptr<Workspace> workspace) {
  const absl::MutexLock lock(&mutex_);
  if (spare_workspaces_.size() == kMaxSpareWorkspaces) return;
  spare_workspaces_.push_back(std::move(workspace));
}

void Engine::TrimBuffer(std::string& buffer) const {
  if (buffer.capacity() * sessions.count() > kKeptBufferBytes) std::string().swap(buffer);
}

}  // namespace gpuagg::engine

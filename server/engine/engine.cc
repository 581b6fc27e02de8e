#include "server/engine/engine.h"

#include "server/base/status.h"
#include "server/scheduler/pool_writes.h"
#include "server/selftest/known_answers.h"

namespace gpuagg::engine {
namespace {

absl::Status Admit(Engine& engine, DeviceState& device) {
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
      watchdog(
          scheduler, [this](DeviceState& device) { return Admit(*this, device); },
          options.watchdog) {}

absl::Status Engine::Start() {
  RETURN_IF_ERROR(watchdog.AwaitStart());
  for (const PoolInfo& pool : RankPools(scheduler.devices())) {
    tables.pools().Add(
        pool,
        [&devices = scheduler.devices(), number = pool.number] { return IsHung(devices, number); },
        [this, number = pool.number](size_t bytes) { return GrowPool(scheduler, number, bytes); });
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

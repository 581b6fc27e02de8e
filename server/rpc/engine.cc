#include "server/rpc/engine.h"

#include "server/admission/known_answers.h"
#include "server/core/status.h"
#include "server/scheduler/pool_writes.h"

namespace gpuagg::engine {
namespace {

absl::Status Admit(Engine& engine, Member& member) {
  RETURN_IF_ERROR(CheckKnownAnswers(engine.scheduler, member));
  if (engine.scheduler.fleet().members().size() > 1)
    RETURN_IF_ERROR(engine.speed_gauge.SetFirstSpeed(engine.scheduler, member));
  return engine.tables.pools().Refill(member.info.pool.number);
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
      supervisor(
          scheduler, [this](Member& member) { return Admit(*this, member); }, options.supervisor) {}

absl::Status Engine::Start() {
  RETURN_IF_ERROR(supervisor.AwaitStart());
  for (const PoolInfo& pool : RankPools(scheduler.fleet())) {
    tables.pools().Add(
        pool, [&fleet = scheduler.fleet(), number = pool.number] { return IsHung(fleet, number); },
        [this, number = pool.number](size_t bytes) { return GrowPool(scheduler, number, bytes); });
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

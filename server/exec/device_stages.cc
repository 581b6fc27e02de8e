#include "server/exec/device_stages.h"

#include <algorithm>
#include <limits>

#include "server/base/limits.h"
#include "server/compiler/staged_program.h"
#include "server/exec/percentiles.h"
#include "server/exec/scan.h"
#include "server/exec/selection.h"
#include "server/exec/stage_constants.h"

namespace gpuagg::engine {
namespace {

// The host merges this many groups from each device sooner than one device reads all the rows.
constexpr uint64_t kMostGroupsToMerge = 16 * kKiB;
constexpr size_t kFewestEntriesInRoom = 64;
// The device selects for each percentile of a value in turn, where the host sorts once.
constexpr size_t kMostPercentiles = 32;

// The least room that any device which may run the call has for it. It is 0 if one has no phases.
size_t LeastRoom(const Query& query, DeviceSet& devices) {
  size_t room = std::numeric_limits<size_t>::max();
  for (const DeviceState& device : devices.all()) {
    if (query.needs.device != nullptr && query.needs.device != &device) continue;
    room =
        std::min(room, device.info.scratch_bytes > 0 ? device.group_buffers.max_table_words() : 0);
  }
  return room;
}

// Says in `stages` what the passes that collect the values need.
bool CanCollect(const Scan& scan, uint64_t rows, size_t room, DeviceStages& stages) {
  const EntryLayout& layout = scan.program().layout;
  const Stage& stage = scan.plan().first_stage();
  const size_t lookup_words = scan.LookupWords();
  if (lookup_words <= room / 2) room -= lookup_words;
  if (layout.words * kFewestEntriesInRoom > room) return false;
  return std::ranges::all_of(scan.stats().collections, [&](const Collection& collection) {
    const Expr& value = stage.states[collection.state].args[0];
    const bool fits =
        collection.percentiles.empty() || (LeastWordsForPercentiles(scan, rows) <= room / 4 * 3 &&
                                           collection.percentiles.size() <= kMostPercentiles);
    // The count phase sums only integers.
    const bool suits = collection.kind == Collection::Kind::kDistinctValues
                           ? !collection.value_state || !value.type.is_float()
                           : scan.inputs().IsOrdered(value);
    const auto pass = CompileCollecting(stage, collection, {}, scan.inputs(), scan.stats());
    stages.needs_fp64 |= pass.ok() && pass->program.needs_fp64;
    return fits && suits && pass.ok();
  });
}

}  // namespace

DeviceStages ChooseDeviceStages(const Query& query, size_t call, Scheduler& scheduler) {
  const Plan& plan = query.plan();
  const RowRange rows = query.RangeOf(call);
  const bool has_values = plan.scan_count > 1;
  const bool has_one_step = rows.count <= query.prepared->max_step_rows;
  if (Selection::Suits(query, call)) return {};
  const size_t room = LeastRoom(query, scheduler.devices());
  if ((!has_values && !plan.last_stage().limit && plan.last_stage().filters.empty()) ||
      query.wants_partial_states || rows.count == 0 || room == 0 ||
      (!has_one_step && !plan.selects_rows())) {
    return {};
  }

  MemoryCharge charge;
  Scan scan;
  scan.Reset(query, 0, scheduler.max_block_bytes(), rows.count);
  if (!charge.Cover(query.BytesToCompile()).ok() || (has_values && !scan.Fold()) ||
      !scan.FitTo(rows, /*keeps_values=*/false).ok()) {
    return {};
  }
  const absl::StatusOr<StagedProgram> program =
      AddLaterStages(scan.plan(), scan.program(), scan.inputs(), scan.stats(), query.source);
  StageConstants constants;
  if (!program.ok() || !constants.Read(query, *program, scan.CellsOf(call, program->scan)))
    return {};
  DeviceStages stages{.collects = has_values};
  if (has_values && !CanCollect(scan, CountOf(scan.RowsToRead(call, rows)), room, stages))
    return {};

  const size_t pruning_bytes = std::span(program->scan.cells).size_bytes() +
                               std::span(program->group_code).size_bytes() +
                               program->scan.layout.words * kWordBytes;
  stages.prunes =
      pruning_bytes <= scheduler.max_block_bytes() / 2 &&
      (constants.tests_groups() || (constants.keep() > 0 && !program->sort_terms.empty()));
  const uint64_t keys = program->scan.key_space;
  const bool has_many_groups = keys == 0 || keys > kMostGroupsToMerge;
  stages.needs_one_device =
      has_values || (stages.prunes && has_many_groups && !plan.selects_rows());
  return stages;
}

}  // namespace gpuagg::engine

#include "server/exec/strategy.h"

#include <optional>
#include <utility>

#include "server/exec/table_statistics.h"

namespace gpuagg::engine {
namespace {

// Past this, returning a table for each segment costs more than leasing one for them all.
constexpr size_t kMaxSharedTableWords = 8 * kKiB / kWordBytes;
// A shared scan leases nothing, so the host reads a large look-up table for every row. Dedicated
// scans each work the table out instead, and a cell costs about as much as this many rows.
constexpr uint64_t kRowsPerCell = 4;

// The host finishes so few rows sooner than further kernels start.
constexpr uint64_t kMaxRowsFinishedOnHost = 64;
// Zones spare a call with fewer rows than this too little to pay for those kernels.
constexpr uint64_t kMinRowsToNarrow = 8 * kKiB;

// Whether the device can do more for the plan than scan.
bool HasLaterStages(const Plan& plan) {
  return plan.scan_count > 1 || plan.last_stage().limit || !plan.last_stage().filters.empty();
}

// The call's states, if it is to be answered from the table's statistics. A call of fewer rows
// shares a launch instead, and the request's other calls share its task.
std::optional<std::vector<uint64_t>> KnownStates(const Query& query, size_t call,
                                                 const CallSize& size) {
  if (size.rows <= CallSize::kMaxRows) return std::nullopt;
  return StatesFromStatistics(query, query.RangeOf(call));
}

// Returns null, and fills `shared`, if the call can share a scan.
const char* WhyNotShared(const Query& query, size_t call, size_t end, size_t max_block_bytes,
                         SharedScanQuery& shared) {
  const RowRange rows = shared.rows = query.RangeOf(call);
  Scan& scan = shared.scan;
  scan.Reset(query, 0, max_block_bytes, rows.count);
  if (query.table == nullptr) return "its rows are not in a resident table";
  if (query.plan().scan_count > 1) return "it has more than one scan";
  if (query.plan().selects_rows()) return "it selects rows";
  if (rows.count == 0 || rows.count > kMaxRowsPerTable) return "it reads no rows, or too many";
  if (scan.inputs().has_per_row_inputs) return "the host computes a value for each of its rows";

  if (scan.inputs().inputs_use_parameters) end = call + 1;
  size_t count = 1;
  while (call + count < end && query.RangeOf(call + count) == rows) ++count;
  // A shared scan's tables are whole.
  if (count == 1 && scan.HasSparseLookups(call, rows)) return "its rows use few of the texts";
  const size_t cells = scan.LookupWords() / kWordsOf<kernels::Cell>;
  if (!scan.LookupsFitBlock() && scan.LookupsAreWorthLeasing(rows.count) &&
      (count - 1) * cells * kRowsPerCell <= rows.count) {
    return "its look-up tables are too large";
  }

  // An error that is the call's own recurs in the dedicated scan, which reports it.
  static constexpr char kNotPrepared[] = "it could not be prepared for sharing";
  if (!shared.Compile(call, count).ok()) return kNotPrepared;
  if (shared.capacity() == 0 || shared.table_words() > kMaxSharedTableWords) {
    return "its keys may have too many values";
  }
  return shared.MakeCalls(call, count).ok() ? nullptr : kNotPrepared;
}

}  // namespace

const char* WhyNotStaged(const Query& query, size_t call, const CallSize& size,
                         const StagedCall::Attempt& attempt, Scheduler& scheduler,
                         StagedCall& staged) {
  static constexpr char kIsSmall[] = "it is small";
  if (query.table == nullptr) return "its rows are not in a resident table";
  if (KnownStates(query, call, size)) return "the table's statistics answer it";
  const Plan& plan = query.plan();
  const bool is_small = WhyNotSmall(size) == nullptr;
  const bool gains_stages = HasLaterStages(plan) && size.rows > kMaxRowsFinishedOnHost;
  // The small calls of one request share a task, which costs far less than a task each.
  if (is_small && (query.call_count > 1 || (!gains_stages && size.rows < kMinRowsToNarrow))) {
    return kIsSmall;
  }
  if (const char* why_not = staged.Prepare(query, call, attempt, scheduler)) return why_not;
  if (staged.rows() <= size.rows / 2) return nullptr;
  if (is_small) return gains_stages ? nullptr : kIsSmall;
  const Stage& last = plan.last_stage();
  if (plan.selects_rows() && last.limit && last.order_by.empty()) {
    return "its first rows may be enough";
  }

  const Program& program = staged.program().scan;
  const uint64_t keys = program.layout.key_words == 0 ? 1 : program.key_space;
  const bool suits_shared_scan = plan.scan_count == 1 && !plan.selects_rows() && keys > 0 &&
                                 keys * program.layout.words <= kMaxSharedTableWords;
  return suits_shared_scan ? "it reads most of its table, into few groups" : nullptr;
}

Strategy ChooseStrategy(const Query& query, size_t call, size_t end, const CallSize& size,
                        const char* why_not_staged, size_t max_block_bytes) {
  using enum Strategy::Kind;
  const char* why_not_small = WhyNotSmall(size);
  if (why_not_staged == nullptr) return {kStagedCall};
  if (why_not_small == nullptr) return {kSmallCall};
  if (auto states = KnownStates(query, call, size)) {
    return {.kind = kStatistics, .states = *std::move(states)};
  }
  auto shared = std::make_unique<SharedScanQuery>();
  if (const char* why_not_shared = WhyNotShared(query, call, end, max_block_bytes, *shared)) {
    return {kDedicatedScan, why_not_small, why_not_staged, why_not_shared};
  }
  return {kSharedScan, why_not_small, why_not_staged, nullptr, std::move(shared)};
}

}  // namespace gpuagg::engine

#include "server/exec/strategy.h"

#include <utility>

namespace gpuagg::engine {
namespace {

// Past this, returning a table for each segment costs more than leasing one for them all.
constexpr size_t kMaxSharedTableWords = 8 * kKiB / kWordBytes;
// A shared scan leases nothing, so the host reads a large look-up table for every row. Dedicated
// scans each work the table out instead, and a cell costs about as much as this many rows.
constexpr uint64_t kRowsPerCell = 4;

// Returns null, and fills `shared`, if the call can share a scan.
const char* WhyNotShared(const Query& query, size_t call, size_t end, size_t max_block_bytes,
                         SharedScanQuery& shared) {
  const RowRange rows = shared.rows = query.RangeOf(call);
  Scan& scan = shared.scan;
  scan.Reset(query, 0, max_block_bytes);
  if (query.table == nullptr) return "its rows are not in a resident table";
  if (query.plan().scan_count > 1) return "it has more than one scan";
  if (query.plan().selects_rows()) return "it selects rows";
  if (rows.count == 0 || rows.count > kMaxRowsPerTable) return "it reads no rows, or too many";
  if (scan.inputs().has_per_row_inputs) return "the host computes a value for each of its rows";

  if (scan.inputs().inputs_use_parameters) end = call + 1;
  size_t count = 1;
  while (call + count < end && query.RangeOf(call + count) == rows) ++count;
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

Strategy ChooseStrategy(const Query& query, size_t call, size_t end, const CallSize& size,
                        size_t max_block_bytes) {
  const char* why_not_small = WhyNotSmall(size);
  if (why_not_small == nullptr) return {};
  auto shared = std::make_unique<SharedScanQuery>();
  if (const char* why_not_shared = WhyNotShared(query, call, end, max_block_bytes, *shared)) {
    return {Strategy::Kind::kDedicatedScan, why_not_small, why_not_shared};
  }
  return {Strategy::Kind::kSharedScan, why_not_small, nullptr, std::move(shared)};
}

}  // namespace gpuagg::engine

#include "server/scheduler/rider.h"

#include <algorithm>
#include <utility>

#include "server/core/limits.h"
#include "server/scheduler/lookups.h"
#include "server/scheduler/scan_facts.h"

namespace gpuagg::engine {
namespace {

// Past this, returning a table for each segment costs more than leasing one for them all.
constexpr size_t kMaxTableWords = 8 * kKiB / kWordBytes;

// A shared scan leases nothing, so the host reads a large look-up table for every row. Calls that
// run alone each work the table out instead, and a cell costs about as much as this many rows.
constexpr uint64_t kRowsPerCell = 4;

bool AreQuickerAlone(const Query& query, const ScanInputs& inputs, size_t calls, uint64_t rows,
                     size_t max_block_bytes) {
  if (!LooksUpOnHost(query, inputs, max_block_bytes)) return false;
  const size_t words = LookupWords(query, inputs);
  const size_t cells = words / kWordsOf<kernels::Cell>;
  return IsWorthLeasing(words, rows) && (calls - 1) * cells * kRowsPerCell <= rows;
}

}  // namespace

bool RiderPlan::SharesCodeWith(const RiderPlan& other) const {
  if (this == &other) return true;
  const auto is_portable = [](const RiderPlan& plan) {
    // Constants would shift the ranks in the look-up tables, and errors are numbered for each plan.
    const ScanInputs& inputs = plan.prepared().inputs;
    return !inputs.inputs_use_parameters && !plan.values.has_errors() &&
           !(inputs.needs_text_order && !inputs.text_constants.empty());
  };
  const auto is_same_input = [&](const Input& a, const Input& b) {
    return query->plan().columns[a.column] == other.query->plan().columns[b.column] &&
           a.expr == b.expr && a.needs_table == b.needs_table;
  };
  const ScanInputs& mine = prepared().inputs;
  const ScanInputs& theirs = other.prepared().inputs;
  return shared.code == other.shared.code && capacity() == other.capacity() &&
         mine.needs_text_order == theirs.needs_text_order && is_portable(*this) &&
         is_portable(other) && std::ranges::equal(mine.inputs, theirs.inputs, is_same_input);
}

bool Rider::SharesTaskWith(const Rider& other) const {
  const auto has_error = [](const kernels::Cell& cell) { return cell.error != 0; };
  const auto is_same = [](const kernels::Cell& a, const kernels::Cell& b) {
    return a.value == b.value && a.is_null == b.is_null;
  };
  const size_t common = plan->shared.common_constants;
  return plan->SharesCodeWith(*other.plan) && std::ranges::none_of(cells_shared, has_error) &&
         std::ranges::none_of(other.cells_shared, has_error) &&
         std::ranges::equal(std::span(cells_shared).first(common),
                            std::span(other.cells_shared).first(common), is_same);
}

void Rider::Merge(const uint64_t* words) {
  const Program& program = plan->alone;
  const auto* merges = reinterpret_cast<const uint8_t*>(&program.code[program.merges_word]);
  const size_t entry_words = program.layout.words;
  for (size_t entry = 0; entry < table.size(); entry += entry_words) {
    for (size_t word = 0; word < entry_words; ++word) {
      table[entry + word] = kernels::merged(merges[word], table[entry + word], words[entry + word]);
    }
  }
}

std::vector<Rider> MakeRiders(const Query& query, size_t first, size_t most,
                              size_t max_block_bytes) {
  const RowRange rows = query.RangeOf(first);
  if (query.table == nullptr || query.plan().scans.size() > 1 || query.plan().selects_rows ||
      rows.count == 0 || rows.count > kMaxRowsPerTable) {
    return {};
  }
  const ScanInputs& inputs = query.prepared->scans[0].inputs;
  if (inputs.has_per_row_inputs) return {};
  size_t count = 1;
  while (count < most && !inputs.inputs_use_parameters && query.RangeOf(first + count) == rows)
    ++count;
  if (AreQuickerAlone(query, inputs, count, rows.count, max_block_bytes)) return {};

  const auto plan = std::make_shared<RiderPlan>();
  plan->query = &query;
  plan->rows = rows;
  // Whatever stops a call here stops it again when it runs alone, which reports it.
  if (!plan->charge.Cover(query.BytesToCompile()).ok()) return {};
  if (!plan->values.Bind(query, inputs, first, count).ok()) return {};
  Facts facts = FactsOf(query, 0, rows);
  facts.text_count = static_cast<int64_t>(plan->values.texts().size());
  absl::StatusOr<Program> alone = Compile(query.plan().scans[0], inputs, facts);
  if (!alone.ok()) return {};
  plan->alone = *std::move(alone);
  if (plan->capacity() == 0 || plan->table_words() > kMaxTableWords) return {};
  facts.shares_rows = true;
  absl::StatusOr<Program> shared = Compile(query.plan().scans[0], inputs, facts);
  if (!shared.ok()) return {};
  plan->shared = *std::move(shared);

  const size_t cells = plan->alone.cells.size() + plan->shared.cells.size();
  const size_t rider_bytes = cells * sizeof(kernels::Cell) + plan->table_words() * kWordBytes;
  if (!plan->charge.Cover(query.BytesToCompile() + count * rider_bytes).ok()) return {};
  std::vector<Rider> riders(count);
  for (size_t i = 0; i < count; ++i) {
    const auto cells_of = [&](const Program& program) {
      const std::span cells = plan->values.CellsOf(program, query, first + i);
      return std::vector(cells.begin(), cells.end());
    };
    riders[i] = {
        .plan = plan, .cells_alone = cells_of(plan->alone), .cells_shared = cells_of(plan->shared)};
    riders[i].table.resize(plan->table_words());
    if (!RequestScope::Spend(1)) return {};
  }
  if (!RequestScope::status().ok()) return {};
  return riders;
}

}  // namespace gpuagg::engine

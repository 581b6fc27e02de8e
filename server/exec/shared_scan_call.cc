#include "server/exec/shared_scan_call.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "absl/hash/hash.h"
#include "server/base/status.h"
#include "server/exec/joined_sides.h"

namespace gpuagg::engine {
namespace {

// Whether another query's calls could use the scan's look-up tables. Text constants would shift the
// ranks in them, and errors are numbered for each scan.
bool HasReusableLookups(const Scan& scan) {
  const ScanInputs& inputs = scan.inputs();
  const auto ranks_constants = [](const TextDomain& domain) {
    return domain.is_ordered && !domain.constants.empty();
  };
  return !inputs.inputs_use_parameters && !scan.values().has_errors() &&
         std::ranges::none_of(inputs.domains, ranks_constants);
}

bool HasError(const kernels::Cell& cell) { return cell.error != 0; }

bool IsSameCell(const kernels::Cell& a, const kernels::Cell& b) {
  return a.value == b.value && a.is_null == b.is_null;
}

// Whether the programs of the two queries would have the same inputs and tables.
bool HaveSameData(const SharedScanQuery& a, const SharedScanQuery& b) {
  const auto is_same_input = [&](const Input& x, const Input& y) {
    return a.scan.query().plan().columns[x.column] == b.scan.query().plan().columns[y.column] &&
           x.expr == y.expr && x.needs_table == y.needs_table && x.domain == y.domain;
  };
  return &a == &b ||
         (a.capacity() == b.capacity() &&
          IdentityOfJoins(a.scan.query()) == IdentityOfJoins(b.scan.query()) &&
          std::ranges::equal(a.scan.inputs().domains, b.scan.inputs().domains, {},
                             &TextDomain::is_ordered, &TextDomain::is_ordered) &&
          HasReusableLookups(a.scan) && HasReusableLookups(b.scan) &&
          std::ranges::equal(a.scan.inputs().inputs, b.scan.inputs().inputs, is_same_input));
}

std::vector<int> OtherCells(const Program& program, std::span<const BoundedValue> values) {
  std::vector<int> cells(program.cells.size());
  std::iota(cells.begin(), cells.end(), 0);
  for (const BoundedValue& value : values) {
    for (const BoundedValue::Test& test : value.tests)
      cells[test.least] = cells[test.greatest] = -1;
  }
  std::erase(cells, -1);
  return cells;
}

// Queries that differ in their code or their data seldom have the same hash.
size_t HashOfScan(const Scan& scan) {
  size_t hash = absl::HashOf(scan.program().code, HasReusableLookups(scan) ? nullptr : &scan);
  for (const Input& input : scan.inputs().inputs) {
    hash = absl::HashOf(hash, scan.query().plan().columns[input.column],
                        input.is_bare_column() ? nullptr : &input);
  }
  return hash;
}

// Merges word `word` of two entries, as kernels/operators/text_states.cl does.
uint64_t MergedText(const Scan& scan, size_t word, bool is_least, uint64_t a, uint64_t b) {
  if (a == 0 || b == 0) return a | b;
  const std::vector<StateField>& states = scan.program().layout.states;
  const int domain = std::ranges::find(states, static_cast<int>(word), &StateField::word)->domain;
  const TextParts& texts = scan.values().texts()[domain].list;
  const uint64_t mask = StateMask(is_least ? StateKind::kMin : StateKind::kMax);
  return (texts[a ^ mask] < texts[b ^ mask]) == is_least ? a : b;
}

// A call index merges each of its regions for many calls, which is too often to compare texts.
bool MergesTexts(const Program& program) {
  const auto* merges = reinterpret_cast<const uint8_t*>(&program.code[program.merges_word]);
  return std::any_of(merges, merges + program.layout.words, kernels::merges_texts);
}

std::optional<size_t> ShapeOf(const SharedScanCall& call, size_t hash) {
  if (std::ranges::any_of(call.cells, HasError) || MergesTexts(call.query->scan.program())) {
    return std::nullopt;
  }
  for (const int index : call.query->other_cells) {
    hash = absl::HashOf(hash, call.cells[index].value, call.cells[index].is_null);
  }
  return hash;
}

}  // namespace

bool SharedScanCall::CanFuseWith(const SharedScanCall& other) const {
  const size_t common = query->fused.common_constants;
  return query->fused.code == other.query->fused.code && HaveSameData(*query, *other.query) &&
         std::ranges::none_of(fused_cells, HasError) &&
         std::ranges::none_of(other.fused_cells, HasError) &&
         std::ranges::equal(std::span(fused_cells).first(common),
                            std::span(other.fused_cells).first(common), IsSameCell);
}

bool SharedScanCall::CanShareIndexWith(const SharedScanCall& other) const {
  const auto agrees = [&](int index) { return IsSameCell(cells[index], other.cells[index]); };
  return shape && other.shape && query->scan.program().code == other.query->scan.program().code &&
         HaveSameData(*query, *other.query) && std::ranges::all_of(query->other_cells, agrees);
}

bool SharedScanCall::HasSameBounds(const SharedScanCall& other, const BoundedValue& value) const {
  return std::ranges::all_of(value.tests, [&](const BoundedValue::Test& test) {
    return IsSameCell(cells[test.least], other.cells[test.least]) &&
           IsSameCell(cells[test.greatest], other.cells[test.greatest]);
  });
}

void SharedScanCall::RestartWithoutIndex() {
  shape.reset();
  shares_fault = false;
  std::ranges::fill(table, 0);
  ++execution.retries;
}

void SharedScanCall::Merge(const uint64_t* words) {
  const Program& program = query->scan.program();
  const auto* merges = reinterpret_cast<const uint8_t*>(&program.code[program.merges_word]);
  const size_t entry_words = program.layout.words;
  for (size_t entry = 0; entry < table.size(); entry += entry_words) {
    for (size_t word = 0; word < entry_words; ++word) {
      uint64_t& own = table[entry + word];
      const uint64_t other = words[entry + word];
      own =
          kernels::merges_texts(merges[word])
              ? MergedText(query->scan, word, merges[word] == kernels::kMergeLeastText, own, other)
              : kernels::merged(merges[word], own, other);
    }
  }
}

Entries SharedScanCall::entries() const {
  const EntryLayout& layout = query->scan.program().layout;
  return {&layout, table.data(), query->capacity(), static_cast<size_t>(layout.words),
          query->scan.values().texts()};
}

absl::Status SharedScanQuery::Compile(size_t first, size_t count) {
  RETURN_IF_ERROR(charge.Cover(scan.query().BytesToCompile()));
  RETURN_IF_ERROR(scan.Bind(first, count));
  return scan.FitTo(rows, /*keeps_values=*/true);
}

absl::Status SharedScanQuery::MakeCalls(size_t first, size_t count) {
  ASSIGN_OR_RETURN(fused, scan.CompileForFusing());
  const size_t cells = scan.program().cells.size() + fused.cells.size();
  const size_t call_bytes = cells * sizeof(kernels::Cell) + table_words() * kWordBytes;
  RETURN_IF_ERROR(charge.Cover(scan.query().BytesToCompile() + count * call_bytes));
  bounded_values = FindBoundedValues(scan.program(), scan.inputs());
  other_cells = OtherCells(scan.program(), bounded_values);
  calls.reserve(count);
  for (size_t call = first; call < first + count && RequestScope::Spend(1); ++call) {
    const auto cells_of = [&](const Program& program) {
      const std::span view = scan.CellsOf(call, program);
      return std::vector(view.begin(), view.end());
    };
    calls.push_back({.query = this,
                     .cells = cells_of(scan.program()),
                     .fused_cells = cells_of(fused),
                     .table = std::vector<uint64_t>(table_words())});
  }
  const size_t hash = HashOfScan(scan);
  for (SharedScanCall& call : calls) call.shape = ShapeOf(call, hash);
  return RequestScope::status();
}

}  // namespace gpuagg::engine

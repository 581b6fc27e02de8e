#include "server/exec/shared_scan_call.h"

#include <algorithm>
#include <span>

#include "server/base/status.h"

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

bool HaveSameCode(const SharedScanQuery& a, const SharedScanQuery& b) {
  const auto is_same_input = [&](const Input& x, const Input& y) {
    return a.scan.query().plan().columns[x.column] == b.scan.query().plan().columns[y.column] &&
           x.expr == y.expr && x.needs_table == y.needs_table && x.domain == y.domain;
  };
  return &a == &b ||
         (a.fused.code == b.fused.code && a.capacity() == b.capacity() &&
          std::ranges::equal(a.scan.inputs().domains, b.scan.inputs().domains, {},
                             &TextDomain::is_ordered, &TextDomain::is_ordered) &&
          HasReusableLookups(a.scan) && HasReusableLookups(b.scan) &&
          std::ranges::equal(a.scan.inputs().inputs, b.scan.inputs().inputs, is_same_input));
}

}  // namespace

bool SharedScanCall::CanFuseWith(const SharedScanCall& other) const {
  const auto has_error = [](const kernels::Cell& cell) { return cell.error != 0; };
  const auto is_same = [](const kernels::Cell& a, const kernels::Cell& b) {
    return a.value == b.value && a.is_null == b.is_null;
  };
  const size_t common = query->fused.common_constants;
  return HaveSameCode(*query, *other.query) && std::ranges::none_of(fused_cells, has_error) &&
         std::ranges::none_of(other.fused_cells, has_error) &&
         std::ranges::equal(std::span(fused_cells).first(common),
                            std::span(other.fused_cells).first(common), is_same);
}

void SharedScanCall::Merge(const uint64_t* words) {
  const Program& program = query->scan.program();
  const auto* merges = reinterpret_cast<const uint8_t*>(&program.code[program.merges_word]);
  const size_t entry_words = program.layout.words;
  for (size_t entry = 0; entry < table.size(); entry += entry_words) {
    for (size_t word = 0; word < entry_words; ++word) {
      table[entry + word] = kernels::merged(merges[word], table[entry + word], words[entry + word]);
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
  return RequestScope::status();
}

}  // namespace gpuagg::engine

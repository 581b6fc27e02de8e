#include "server/exec/host_values.h"

#include <algorithm>
#include <map>
#include <utility>

#include "server/base/status.h"
#include "server/exec/lookup_cache.h"
#include "server/exec/matches.h"
#include "server/exec/used_codes.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

constexpr size_t kMaxKeptKeyBytes = 1024;

bool TablesDependOnCall(const ScanInputs& inputs) {
  return inputs.inputs_use_parameters ||
         (inputs.common_domain != kNoDomain &&
          std::ranges::any_of(inputs.domains[inputs.common_domain].constants, UsesParameters));
}

}  // namespace

// The arguments of one Bind(), and what its tables share.
struct HostValues::Binding {
  const Query& query;
  const ScanInputs& inputs;
  size_t first_call;
  size_t call_count;
  std::span<const ChunkRows> rows;
  uint64_t row_count;
  uint64_t sparse_rows;                             // with these
  std::map<int, std::vector<uint32_t>> used_codes;  // by column
  // Whole tables and their keys. They are cached once all are made, so that a request which runs
  // out of memory leaves none behind.
  std::vector<std::pair<std::string, LookupCache::Pointer>> to_cache;
};

void HostValues::Clear() {
  Unbind();
  sparse_rows_ = 0;
}

void HostValues::Unbind() {
  errors_.Clear();
  held_.clear();
  lists_.clear();
  texts_.clear();
  covers_all_rows_ = true;
  bytes_ = 0;
  if (!long_parameters_.empty()) long_parameters_.clear();
}

absl::Status HostValues::Bind(const Query& query, const ScanInputs& inputs, size_t first_call,
                              size_t call_count, std::optional<std::span<const ChunkRows>> rows) {
  Unbind();
  if (!inputs.has_text) return absl::OkStatus();
  Binding binding{query, inputs, first_call, call_count, {}, kAnyRows, kAnyRows};
  if (rows && inputs.has_tables()) {
    if (std::exchange(last_call_, first_call) != first_call && TablesDependOnCall(inputs)) {
      sparse_rows_ = 0;
    }
    binding.rows = *rows;
    binding.row_count = CountOf(*rows);
    binding.sparse_rows = sparse_rows_ += binding.row_count;
  }
  tables_.resize(inputs.inputs.size());
  lists_.resize(inputs.domains.size());
  std::vector<size_t> members;
  for (int index = 0; index < std::ssize(inputs.domains); ++index) {
    const TextDomain& domain = inputs.domains[index];
    if (domain.column) {
      texts_.push_back({query.DictionaryOf(*domain.column).entries(),
                        domain.is_coded_in_all_scans && query.table != nullptr});
      continue;
    }
    members.clear();
    for (size_t i = 0; i < inputs.inputs.size(); ++i) {
      if (inputs.inputs[i].domain == index) members.push_back(i);
    }
    if (absl::Status status = BindTables(binding, members, index); !status.ok()) {
      lists_.clear();
      return status;
    }
    texts_.push_back({lists_[index]->entries()});
  }
  for (size_t i = 0; i < inputs.inputs.size(); ++i) {
    if (!inputs.inputs[i].needs_table || inputs.inputs[i].domain != kNoDomain) continue;
    RETURN_IF_ERROR(BindTables(binding, {&i, 1}, kNoDomain));
  }
  for (auto& [key, lookups] : binding.to_cache) {
    query.lookup_cache->Add(key, query.table, std::move(lookups));
  }
  return absl::OkStatus();
}

absl::Status HostValues::BindTables(Binding& binding, std::span<const size_t> members, int domain) {
  const Query& query = binding.query;
  std::vector<LookupRequest::Table> tables;
  for (const size_t index : members) tables.push_back({&binding.inputs.inputs[index]});
  const auto is_sparse_for = [&query](uint64_t rows) {
    return [&query, rows](const LookupRequest::Table& table) {
      return !table.input->is_per_row() &&
             IsSparse(rows, query.DictionaryOf(table.input->column).entries().size());
    };
  };
  const auto is_sparse = is_sparse_for(binding.row_count);
  const LookupRequest request{query,
                              tables,
                              domain == kNoDomain ? nullptr : &binding.inputs.domains[domain],
                              binding.first_call,
                              binding.call_count,
                              binding.rows};

  const Lookups* lookups = nullptr;
  if (query.lookup_cache != nullptr && LookupCache::MakeKey(request, cache_key_)) {
    if (LookupCache::Pointer cached = query.lookup_cache->Find(cache_key_)) {
      lookups = held_.emplace_back(std::move(cached)).get();
    } else if (std::ranges::none_of(tables, is_sparse_for(binding.sparse_rows))) {
      // A request that goes in many small steps makes whole tables once it has paid as much.
      const size_t known_errors = errors_.count();
      ASSIGN_OR_RETURN(lookups, Make(request));
      // Errors are numbered for each scan.
      if (errors_.count() == known_errors) binding.to_cache.emplace_back(cache_key_, held_.back());
      if (std::ranges::any_of(tables, is_sparse)) sparse_rows_ = 0;
    }
    if (cache_key_.size() > kMaxKeptKeyBytes) std::string().swap(cache_key_);
  }
  for (LookupRequest::Table& table : tables) {
    if (is_sparse(table)) {
      ASSIGN_OR_RETURN(table.codes, UsedCodes(binding, table.input->column));
    }
    covers_all_rows_ &= table.codes == nullptr && !table.input->is_per_row();
  }
  if (lookups == nullptr) {
    ASSIGN_OR_RETURN(lookups, Make(request));
  }

  if (domain != kNoDomain) lists_[domain] = &*lookups->texts;
  for (size_t i = 0; i < members.size(); ++i) {
    const LookupTable*& table = tables_[members[i]] = &lookups->tables[i];
    if (tables[i].codes != nullptr && !table->is_sparse) {
      ASSIGN_OR_RETURN(table, Gather(*table, *tables[i].codes));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<const std::vector<uint32_t>*> HostValues::UsedCodes(Binding& binding, int column) {
  const auto [codes, is_new] = binding.used_codes.try_emplace(column);
  if (is_new) {
    RETURN_IF_ERROR(charge_.Cover(bytes_ + binding.row_count * kUsedCodeBytesPerRow));
    RETURN_IF_ERROR(FindUsedCodes(binding.rows, binding.query.plan().columns[column],
                                  binding.query.DictionaryOf(column).entries().size(),
                                  codes->second));
    bytes_ += codes->second.capacity() * sizeof(uint32_t);
  }
  return &codes->second;
}

absl::StatusOr<const Lookups*> HostValues::Make(const LookupRequest& request) {
  const auto lookups = std::make_shared<Lookups>();
  RETURN_IF_ERROR(MakeLookups(request, bytes_, charge_, errors_, *lookups));
  bytes_ += lookups->bytes;
  return held_.emplace_back(lookups).get();
}

absl::StatusOr<const LookupTable*> HostValues::Gather(const LookupTable& whole,
                                                      const std::vector<uint32_t>& codes) {
  RETURN_IF_ERROR(Charge(CellsOfTable(codes.size(), true) * sizeof(Cell)));
  const auto lookups = std::make_shared<Lookups>();
  held_.push_back(lookups);
  LookupTable& table = lookups->tables.emplace_back();
  table.Reset(whole.size, &codes, whole.null_cell());
  for (size_t i = 0; i < codes.size(); ++i) table.cells[i] = whole.cells[codes[i]];
  return &table;
}

void HostValues::ReadParameters(const Query& query, size_t call) {
  parameter_text_bytes_ = query.ReadParameters(call, parameters_);
}

void HostValues::DropLongParameters() {
  if (parameter_text_bytes_ > kLongTextBytes) parameters_.clear();
}

Cell HostValues::CellOfConstant(const Constant& constant, const Query& query,
                                const ScanInputs& inputs, size_t call, bool& has_parameters) {
  const auto cell_of_text = [&](absl::string_view text) -> Cell {
    const std::optional<int> column = inputs.domains[constant.domain].column;
    if (column) return CellOfText(text, constant.role, query.DictionaryOf(*column));
    return lists_.empty() ? Cell{} : CellOfText(text, constant.role, *lists_[constant.domain]);
  };
  const Expr& expr = constant.expr;
  if (expr.op == Op::kParameter) {
    const ColumnView& column = query.parameters[expr.index];
    if (!column.type.is_text() || column.IsNull(call)) {
      return errors_.Checked(CellOf(column.ValueAt(call), constant));
    }
    const absl::string_view text = column.strings[TextIndex(column, call)];
    if (text.size() <= kLongTextBytes) return cell_of_text(text);
    const auto [known, is_new] =
        long_parameters_.try_emplace({text.data(), constant.domain, constant.role});
    if (is_new) known->second = cell_of_text(text);
    return known->second;
  }
  if (const auto* text = std::get_if<std::string>(&expr.value);
      text != nullptr && expr.op == Op::kConstant) {
    return cell_of_text(*text);
  }
  if (!std::exchange(has_parameters, true)) ReadParameters(query, call);
  const absl::StatusOr<Value> value = Evaluate(expr, {.parameters = parameters_});
  if (!value.ok()) return errors_.Checked(value.status());
  const auto* text = std::get_if<std::string>(&*value);
  return text != nullptr ? cell_of_text(*text) : errors_.Checked(CellOf(*value, constant));
}

std::span<const Cell> HostValues::CellsOf(const Program& program, const Query& query,
                                          const ScanInputs& inputs, size_t call) {
  if (program.varying.empty()) return program.cells;
  cells_ = program.cells;
  bool has_parameters = false;
  for (const int index : program.varying) {
    const Constant& constant = program.constants[index];
    if (constant.role == Constant::Role::kPattern) {
      WritePatternCells(constant.expr, query, call, std::span(cells_).subspan(index));
      continue;
    }
    // The two bounds of a text's equality are the same.
    const bool repeats =
        constant.domain != kNoDomain && index > 0 && constant == program.constants[index - 1];
    cells_[index] =
        repeats ? cells_[index - 1] : CellOfConstant(constant, query, inputs, call, has_parameters);
  }
  if (has_parameters) DropLongParameters();
  SortLists(program, cells_);
  return cells_;
}

}  // namespace gpuagg::engine

#include "server/exec/host_values.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "server/base/status.h"
#include "server/compiler/domain_texts.h"
#include "server/exec/compact_lookups.h"
#include "server/exec/joined_sides.h"
#include "server/exec/lookup_cache.h"
#include "server/exec/string_work.h"
#include "server/exec/used_codes.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

bool IsSparseFor(uint64_t rows, const Query& query, const Input& input) {
  return !input.is_per_row() && IsSparse(rows, query.DictionaryOf(input.column).entries().size());
}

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
  bool is_large;
  std::span<const ChunkRows> rows;
  uint64_t row_count;
  uint64_t sparse_rows;                             // with these
  std::map<int, std::vector<uint32_t>> used_codes;  // by column
  // Whole tables and their keys. They are cached once all are made, so that a request which runs
  // out of memory leaves none behind.
  std::vector<std::pair<std::string, std::shared_ptr<Lookups>>> to_cache;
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
  is_large_ = false;
  bytes_ = 0;
  if (!long_parameters_.empty()) long_parameters_.clear();
}

absl::Status HostValues::Bind(const Query& query, const ScanInputs& inputs, size_t first_call,
                              size_t call_count, std::optional<std::span<const ChunkRows>> rows,
                              bool is_large) {
  Unbind();
  if (!inputs.has_text) return absl::OkStatus();
  first_call_ = first_call;
  Binding binding{query, inputs, first_call, call_count, is_large, {}, kAnyRows, kAnyRows};
  if (rows && inputs.has_tables()) {
    if (std::exchange(last_call_, first_call) != first_call && TablesDependOnCall(inputs)) {
      sparse_rows_ = 0;
    }
    binding.rows = *rows;
    binding.row_count = CountOf(*rows);
    binding.sparse_rows = sparse_rows_ += binding.row_count;
  }
  tables_.resize(inputs.inputs.size());
  for (size_t i = 0; i < inputs.inputs.size(); ++i) {
    if (inputs.inputs[i].is_of_side()) tables_[i] = &query.joins->TableOf(inputs.inputs[i]);
  }
  lists_.resize(inputs.domains.size());
  std::vector<size_t> members;
  for (int index = 0; index < std::ssize(inputs.domains); ++index) {
    const TextDomain& domain = inputs.domains[index];
    if (domain.column) {
      texts_.push_back({{query.DictionaryOf(*domain.column).entries()},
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
    texts_.push_back({lists_[index]->texts()});
  }
  for (size_t i = 0; i < inputs.inputs.size(); ++i) {
    if (!inputs.inputs[i].needs_table || inputs.inputs[i].domain != kNoDomain) continue;
    RETURN_IF_ERROR(BindTables(binding, {&i, 1}, kNoDomain));
  }
  for (const auto& [key, lookups] : binding.to_cache) {
    query.lookup_cache->Add(key, query.table, lookups, lookups->bytes);
  }
  is_large_ = is_large;
  return absl::OkStatus();
}

absl::Status HostValues::BindTables(Binding& binding, std::span<const size_t> members, int domain) {
  static const auto* const no_table = new LookupTable;
  const Query& query = binding.query;
  const DomainTexts texts(binding.inputs, query.plan().columns, query.source);
  const Dictionary* start = nullptr;
  std::vector<LookupRequest::Table> tables;
  for (const size_t index : members) {
    const Input& input = binding.inputs.inputs[index];
    if (texts.Starts(input)) {
      start = &query.DictionaryOf(input.column);
      tables_[index] = no_table;
    } else {
      tables.push_back({&input});
    }
  }
  const LookupRequest request{query,
                              tables,
                              domain == kNoDomain ? nullptr : &binding.inputs.domains[domain],
                              binding.first_call,
                              binding.call_count,
                              binding.rows,
                              start};

  ASSIGN_OR_RETURN(const Lookups* lookups, FindCompact(binding, request, domain));
  if (lookups == nullptr) {
    ASSIGN_OR_RETURN(lookups, FindWhole(binding, request));
  }
  for (size_t i = 0; i < tables.size(); ++i) {
    const bool is_pooled = lookups != nullptr && lookups->tables[i].pooled != nullptr;
    if (!is_pooled && IsSparseFor(binding.row_count, query, *tables[i].input)) {
      ASSIGN_OR_RETURN(tables[i].codes, UsedCodes(binding, tables[i].input->column));
    }
    covers_all_rows_ &= tables[i].codes == nullptr && !tables[i].input->is_per_row();
  }
  if (lookups == nullptr) {
    ASSIGN_OR_RETURN(const std::shared_ptr<Lookups> made, Make(request));
    lookups = made.get();
  }

  if (lookups->texts) lists_[domain] = &*lookups->texts;
  for (size_t i = 0; i < tables.size(); ++i) {
    const LookupTable*& table = tables_[tables[i].input - binding.inputs.inputs.data()];
    table = &lookups->tables[i];
    if (tables[i].codes != nullptr && !table->is_sparse) {
      ASSIGN_OR_RETURN(table, Gather(*table, *tables[i].codes));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<const Lookups*> HostValues::FindCompact(Binding& binding,
                                                       const LookupRequest& request, int domain) {
  ASSIGN_OR_RETURN(
      const std::shared_ptr<const Lookups> compact,
      FindCompactLookups({request, binding.row_count, binding.sparse_rows, binding.is_large}));
  if (compact == nullptr) return nullptr;
  held_.push_back(compact);
  RETURN_IF_ERROR(Charge(compact->bytes));
  // Tables that the cache has no room for are made again only after as many more rows.
  if (compact->bytes > 0) sparse_rows_ = 0;
  if (domain == kNoDomain) return compact.get();
  LookupRequest constants = request;
  constants.tables = {};
  constants.computed = &*compact->computed;
  ASSIGN_OR_RETURN(const std::shared_ptr<Lookups> list, Make(constants));
  lists_[domain] = &*list->texts;
  return compact.get();
}

absl::StatusOr<const Lookups*> HostValues::FindWhole(Binding& binding,
                                                     const LookupRequest& request) {
  const Query& query = binding.query;
  if (query.lookup_cache == nullptr || !LookupCache::CanKeepTables(request)) return nullptr;
  std::string key = LookupCache::KeyOfLookups(request);
  if (key.empty()) return nullptr;
  if (const LookupCache::Pointer cached = query.lookup_cache->Find(key)) {
    return held_.emplace_back(std::static_pointer_cast<Lookups>(cached)).get();
  }
  const auto any_is_sparse_for = [&](uint64_t rows) {
    return std::ranges::any_of(request.tables, [&](const LookupRequest::Table& table) {
      return IsSparseFor(rows, query, *table.input);
    });
  };
  // A request that goes in many small steps makes whole tables once it has paid as much.
  if (any_is_sparse_for(binding.sparse_rows)) return nullptr;
  const size_t known_errors = errors_.count();
  ASSIGN_OR_RETURN(const std::shared_ptr<Lookups> made, Make(request));
  // Errors are numbered for each scan.
  if (errors_.count() == known_errors) binding.to_cache.emplace_back(std::move(key), made);
  if (any_is_sparse_for(binding.row_count)) sparse_rows_ = 0;
  return made.get();
}

absl::StatusOr<const std::vector<uint32_t>*> HostValues::UsedCodes(Binding& binding, int column) {
  const auto [codes, is_new] = binding.used_codes.try_emplace(column);
  if (is_new) {
    RETURN_IF_ERROR(charge_.Cover(bytes_ + binding.row_count * kUsedCodeBytesPerRow));
    RETURN_IF_ERROR(
        FindUsedCodes({binding.query, binding.first_call}, column, binding.rows, codes->second));
    bytes_ += codes->second.capacity() * sizeof(uint32_t);
  }
  return &codes->second;
}

absl::StatusOr<std::shared_ptr<Lookups>> HostValues::Make(const LookupRequest& request) {
  auto lookups = std::make_shared<Lookups>();
  RETURN_IF_ERROR(MakeLookups(request, bytes_, charge_, errors_, *lookups));
  bytes_ += lookups->bytes;
  held_.push_back(lookups);
  return lookups;
}

absl::StatusOr<const LookupTable*> HostValues::Gather(const LookupTable& whole,
                                                      const std::vector<uint32_t>& codes) {
  RETURN_IF_ERROR(Charge(CellsOfTable(codes.size(), true) * sizeof(Cell)));
  const auto lookups = std::make_shared<Lookups>();
  held_.push_back(lookups);
  LookupTable& table = lookups->tables.emplace_back();
  table.Reset(whole.size, &codes, whole.null_cell());
  for (size_t i = 0; i < codes.size(); ++i) table.own_cells[i] = whole.CellOfCode(codes[i]);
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
    const TextDomain& domain = inputs.domains[constant.domain];
    if (domain.column) return {query.DictionaryOf(*domain.column).Find(text).value_or(-1)};
    if (lists_.empty()) return {};
    const TextList& list = *lists_[constant.domain];
    if (domain.is_ordered) return CellOfText(text, constant.role, list.texts().first);
    return {list.Find(text).value_or(-1)};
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
    if (constant.role >= Constant::Role::kStringTable) {
      WriteStringCells(constant, query, call, std::span(cells_).subspan(index));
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

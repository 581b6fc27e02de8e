#include "server/exec/host_values.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

// Marks a cell of a table that has not been worked out yet.
constexpr uint32_t kPending = ~uint32_t{0};

// These include the slack of growing vectors and hash tables.
constexpr size_t kBytesPerError = 96;
constexpr size_t kBytesPerDistinctRow = 128;

constexpr size_t kLongTextBytes = 256;

// The largest dictionary among the domain's bare columns. It starts the domain, so its texts need
// no hashing.
const Dictionary* LargestDictionary(const Query& query, const ScanInputs& inputs, int domain) {
  const Dictionary* largest = nullptr;
  for (const Input& input : inputs.inputs) {
    if (!input.is_bare_column() || input.domain != domain || input.is_per_row()) continue;
    const Dictionary& dictionary = query.DictionaryOf(input.column);
    if (largest == nullptr || dictionary.entries().size() > largest->entries().size()) {
      largest = &dictionary;
    }
  }
  return largest;
}

}  // namespace

void HostValues::Clear() {
  errors_.clear();
  texts_.clear();
  lists_.clear();
  list_ = nullptr;
  bytes_ = 0;
  if (!long_parameters_.empty()) long_parameters_.clear();
}

absl::Status HostValues::Bind(const Query& query, const ScanInputs& inputs, size_t first_call,
                              size_t call_count, std::optional<RowRange> rows) {
  Clear();
  if (!inputs.has_text) return absl::OkStatus();
  absl::Status status = BindTexts(query, inputs, first_call, call_count, rows);
  DropLongParameters();
  return status;
}

void HostValues::ReadParameters(const Query& query, size_t call) {
  parameter_text_bytes_ = query.ReadParameters(call, parameters_);
}

void HostValues::DropLongParameters() {
  if (parameter_text_bytes_ > kLongTextBytes) parameters_.clear();
}

absl::Status HostValues::BindTexts(const Query& query, const ScanInputs& inputs, size_t first_call,
                                   size_t call_count, std::optional<RowRange> rows) {
  if (inputs.inputs_use_parameters) ReadParameters(query, first_call);
  tables_.resize(std::max(tables_.size(), inputs.inputs.size()));
  columns_.resize(query.plan().columns.size());
  distinct_rows_.assign(inputs.has_per_row_inputs ? inputs.inputs.size() : 0, std::nullopt);
  lists_.resize(inputs.domains.size());
  for (size_t index = 0; index < inputs.domains.size(); ++index) {
    if (inputs.domains[index].column) continue;
    lists_[index] =
        std::make_unique<TextList>(LargestDictionary(query, inputs, static_cast<int>(index)));
  }
  for (size_t i = 0; i < inputs.inputs.size(); ++i) {
    const Input& input = inputs.inputs[i];
    tables_[i].clear();
    if (!input.needs_table) continue;
    list_ = input.domain == kNoDomain ? nullptr : lists_[input.domain].get();
    if (input.is_per_row()) {
      distinct_rows_[i].emplace(query, input);
      for (size_t call = first_call; call < first_call + call_count; ++call) {
        RETURN_IF_ERROR(AddRows(query, input, i, rows.value_or(query.RangeOf(call))));
      }
      tables_[i].push_back({.is_null = 1});
    } else {
      RETURN_IF_ERROR(FillTable(input, query.DictionaryOf(input.column), tables_[i]));
    }
    if (list_ != nullptr && input.domain != inputs.common_domain) bytes_ += list_->bytes();
  }
  for (size_t index = 0; index < inputs.domains.size(); ++index) {
    const TextDomain& domain = inputs.domains[index];
    if (domain.column) {
      texts_.push_back({query.DictionaryOf(*domain.column).entries(),
                        domain.is_coded_in_all_scans && query.table != nullptr});
      continue;
    }
    list_ = lists_[index].get();
    if (std::cmp_not_equal(index, inputs.common_domain)) bytes_ -= list_->bytes();
    for (const Expr& constant : domain.constants) {
      RETURN_IF_ERROR(
          AddConstant(query, constant, first_call, UsesParameters(constant) ? call_count : 1));
    }
    RETURN_IF_ERROR(FinishDomain(inputs, static_cast<int>(index)));
  }
  return absl::OkStatus();
}

absl::Status HostValues::FinishDomain(const ScanInputs& inputs, int domain) {
  const bool sorts = inputs.domains[domain].is_ordered;
  RETURN_IF_ERROR(charge_.Cover(bytes_ + list_->bytes() + list_->BytesToFinish(sorts)));
  ASSIGN_OR_RETURN(const std::vector<int32_t> ranks, list_->Finish(sorts));
  for (size_t i = 0; sorts && i < inputs.inputs.size(); ++i) {
    if (inputs.inputs[i].domain != domain) continue;
    for (Cell& cell : tables_[i]) cell.value = cell.is_null != 0 ? 0 : ranks[cell.value];
  }
  texts_.push_back({list_->entries()});
  bytes_ += std::exchange(list_, nullptr)->bytes();
  return absl::OkStatus();
}

absl::Status HostValues::AddConstant(const Query& query, const Expr& constant, size_t first_call,
                                     size_t call_count) {
  absl::flat_hash_set<const char*> long_texts;
  for (size_t call = first_call; call < first_call + call_count; ++call) {
    if (constant.op == Op::kParameter) {
      const ColumnView& column = query.parameters[constant.index];
      if (column.IsNull(call)) continue;
      const absl::string_view text = column.strings[TextIndex(column, call)];
      if (text.size() <= kLongTextBytes || long_texts.insert(text.data()).second) {
        list_->AddView(text);
      }
    } else {
      if (constant.op != Op::kConstant) ReadParameters(query, call);
      absl::StatusOr<Value> value = Evaluate(constant, {.parameters = parameters_});
      // CellsOf() evaluates it again, and must not then meet a text that is not in the domain.
      if (absl::IsResourceExhausted(value.status())) return value.status();
      if (value.ok()) AddValue(std::move(value), constant.type);
    }
    RETURN_IF_ERROR(Checkpoint());
  }
  return absl::OkStatus();
}

absl::Status HostValues::Checkpoint() {
  return RequestScope::Spend(1) ? Charge(0) : RequestScope::status();
}

absl::Status HostValues::FillTable(const Input& input, const Dictionary& dictionary,
                                   std::vector<Cell>& table) {
  const std::span entries = dictionary.entries();
  RETURN_IF_ERROR(Charge((entries.size() + 1) * sizeof(Cell)));
  table.assign(entries.size() + 1, {.error = kPending});
  if (!input.expr.type.is_text() && entries.size() >= 2 * kMinItemsPerThread) {
    SplitOverThreads(entries.size(), [&](size_t first, size_t end) {
      FillWhatSucceeds(input, entries.subspan(first, end - first), &table[first]);
    });
  }
  // New texts and errors are numbered in order, so one thread adds them.
  Value& entry = columns_[input.column] = std::string();
  const Bindings bindings{.parameters = parameters_, .columns = columns_};
  for (size_t code = 0; code < entries.size(); ++code) {
    RETURN_IF_ERROR(Checkpoint());
    if (input.is_bare_column()) {
      table[code] = {&dictionary == list_->start() ? static_cast<int64_t>(code)
                                                   : list_->AddView(entries[code])};
    } else if (table[code].error == kPending) {
      std::get<std::string>(entry).assign(entries[code].data(), entries[code].size());
      table[code] = AddValue(Evaluate(input.expr, bindings), input.expr.type);
    }
  }
  entry = {};
  table.back() = AddValue(Evaluate(input.expr, bindings), input.expr.type);
  return absl::OkStatus();
}

void HostValues::FillWhatSucceeds(const Input& input, std::span<const absl::string_view> entries,
                                  Cell* cells) const {
  std::vector<Value> columns(columns_.size());
  std::string& entry = columns[input.column].emplace<std::string>();
  for (size_t i = 0; i < entries.size() && RequestScope::Spend(1); ++i) {
    entry.assign(entries[i].data(), entries[i].size());
    const absl::StatusOr<Value> value =
        Evaluate(input.expr, {.parameters = parameters_, .columns = columns});
    if (value.ok()) cells[i] = CellOf(*value, input.expr.type).value_or(cells[i]);
  }
}

absl::Status HostValues::AddRows(const Query& query, const Input& input, size_t index,
                                 RowRange rows) {
  DistinctRows& distinct = *distinct_rows_[index];
  const Bindings bindings{.parameters = parameters_, .columns = columns_};
  for (uint64_t next = rows.first; next < rows.end();) {
    const SourceChunk& chunk = ChunkOf(query.source.chunks, next);
    for (; next < std::min(rows.end(), chunk.first_row + chunk.rows); ++next) {
      const auto row = static_cast<uint32_t>(next - chunk.first_row);
      RETURN_IF_ERROR(Checkpoint());
      if (!distinct.Add(chunk, row)) continue;
      bytes_ += kBytesPerDistinctRow + input.row_columns.size() * sizeof(int64_t);
      const absl::Status read = distinct.Read(chunk, row, columns_);
      tables_[index].push_back(read.ok() ? AddValue(Evaluate(input.expr, bindings), input.expr.type)
                                         : Checked(read));
    }
  }
  return absl::OkStatus();
}

Cell HostValues::CellOfRow(size_t input, const SourceChunk& chunk, uint32_t row) const {
  const std::optional<uint32_t> number = distinct_rows_[input]->Find(chunk, row);
  return number ? tables_[input][*number] : tables_[input].back();
}

Cell HostValues::AddValue(absl::StatusOr<Value> value, DataType type) {
  if (!value.ok()) return Checked(value.status());
  if (auto* text = std::get_if<std::string>(&*value))
    return {.value = list_->Add(std::move(*text))};
  return Checked(CellOf(*value, type));
}

Cell HostValues::Checked(const absl::StatusOr<Cell>& cell) {
  if (cell.ok()) return *cell;
  errors_.push_back(cell.status());
  bytes_ += kBytesPerError + cell.status().message().size();
  return {.value = 0, .is_null = 1, .error = static_cast<uint32_t>(errors_.size())};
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
      return Checked(CellOf(column.ValueAt(call), constant));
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
  if (!value.ok()) return Checked(value.status());
  const auto* text = std::get_if<std::string>(&*value);
  return text != nullptr ? cell_of_text(*text) : Checked(CellOf(*value, constant));
}

std::span<const Cell> HostValues::CellsOf(const Program& program, const Query& query,
                                          const ScanInputs& inputs, size_t call) {
  if (program.varying.empty()) return program.cells;
  cells_ = program.cells;
  bool has_parameters = false;
  for (const int index : program.varying) {
    const Constant& constant = program.constants[index];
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

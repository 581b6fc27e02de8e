#include "server/exec/host_values.h"

#include <algorithm>
#include <utility>

#include "server/base/sorting.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

// Marks a cell of a table that has not been worked out yet.
constexpr uint32_t kPending = ~uint32_t{0};

// The bytes that a text takes beyond its characters, with the slack of growing vectors and hash
// tables.
constexpr size_t kBytesPerComputedText = 48;
constexpr size_t kBytesPerError = 96;
constexpr size_t kBytesPerDistinctRow = 128;

constexpr size_t kLongTextBytes = 256;
// The bytes of text that one step of the RequestScope hashes or compares.
constexpr size_t kBytesPerStep = 16;

// The largest dictionary among the text columns that are read unchanged. It starts the text domain,
// so its texts need no hashing.
const Dictionary* LargestDictionary(const Query& query, const ScanInputs& inputs) {
  const Dictionary* largest = nullptr;
  for (const Input& input : inputs.inputs) {
    if (!input.is_bare_column() || !input.expr.type.is_text() || input.is_per_row()) continue;
    const Dictionary& dictionary = query.DictionaryOf(input);
    if (largest == nullptr || dictionary.entries().size() > largest->entries().size()) {
      largest = &dictionary;
    }
  }
  return largest;
}

}  // namespace

absl::Status HostValues::Bind(const Query& query, const ScanInputs& inputs, size_t first_call,
                              size_t call_count, std::optional<RowRange> rows) {
  errors_.clear();
  texts_ = {};
  bytes_ = 0;
  if (!long_parameters_.empty()) long_parameters_.clear();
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
  given_ = LargestDictionary(query, inputs);
  added_.Clear();
  computed_.clear();
  ranks_.clear();
  if (inputs.inputs_use_parameters) ReadParameters(query, first_call);
  tables_.resize(std::max(tables_.size(), inputs.inputs.size()));
  columns_.resize(query.plan().columns.size());
  distinct_rows_.assign(inputs.has_per_row_inputs ? inputs.inputs.size() : 0, std::nullopt);
  for (size_t i = 0; i < inputs.inputs.size(); ++i) {
    const Input& input = inputs.inputs[i];
    tables_[i].clear();
    if (input.is_per_row()) {
      distinct_rows_[i].emplace(query, input);
      for (size_t call = first_call; call < first_call + call_count; ++call) {
        RETURN_IF_ERROR(AddRows(query, input, i, rows.value_or(query.RangeOf(call))));
      }
      tables_[i].push_back({.is_null = 1});
    } else if (input.needs_table) {
      RETURN_IF_ERROR(FillTable(input, query.DictionaryOf(input), tables_[i]));
    }
  }
  for (const Expr& constant : inputs.text_constants) {
    RETURN_IF_ERROR(
        AddConstant(query, constant, first_call, UsesParameters(constant) ? call_count : 1));
  }
  RETURN_IF_ERROR(Checkpoint());

  texts_ = given_ != nullptr ? given_->entries() : added_.entries();
  if (given_ != nullptr && !added_.entries().empty()) {
    const size_t count = texts_.size() + added_.entries().size();
    RETURN_IF_ERROR(Charge(count * sizeof(absl::string_view)));
    joined_.reserve(count);
    joined_.assign(texts_.begin(), texts_.end());
    joined_.insert(joined_.end(), added_.entries().begin(), added_.entries().end());
    texts_ = joined_;
  }
  return inputs.needs_text_order ? SortTexts(inputs) : absl::OkStatus();
}

absl::Status HostValues::AddConstant(const Query& query, const Expr& constant, size_t first_call,
                                     size_t call_count) {
  for (size_t call = first_call; call < first_call + call_count; ++call) {
    if (constant.op == Op::kParameter) {
      const ColumnView& column = query.parameters[constant.index];
      if (!column.IsNull(call)) AddParameterText(column.strings[TextIndex(column, call)]);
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
      table[code] = {&dictionary == given_ ? static_cast<int64_t>(code) : AddView(entries[code])};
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
  if (auto* text = std::get_if<std::string>(&*value)) return {.value = AddText(std::move(*text))};
  return Checked(CellOf(*value, type));
}

Cell HostValues::Checked(const absl::StatusOr<Cell>& cell) {
  if (cell.ok()) return *cell;
  errors_.push_back(cell.status());
  bytes_ += kBytesPerError + cell.status().message().size();
  return {.value = 0, .is_null = 1, .error = static_cast<uint32_t>(errors_.size())};
}

std::optional<int32_t> HostValues::Find(absl::string_view text) const {
  if (const auto code = given_ != nullptr ? given_->Find(text) : std::nullopt) return code;
  const std::optional<int32_t> code = added_.Find(text);
  return code ? std::optional(given_count() + *code) : std::nullopt;
}

int32_t HostValues::AddView(absl::string_view text) {
  if (const auto code = given_ != nullptr ? given_->Find(text) : std::nullopt) return *code;
  const size_t known = added_.entries().size();
  const int32_t code = added_.Add(text);
  if (added_.entries().size() > known) bytes_ += ViewDictionary::kBytesPerEntry;
  return given_count() + code;
}

int32_t HostValues::AddText(std::string text) {
  if (const std::optional<int32_t> code = Find(text)) return *code;
  bytes_ += ViewDictionary::kBytesPerEntry + kBytesPerComputedText + text.capacity();
  return given_count() + added_.Add(computed_.emplace_back(std::move(text)));
}

void HostValues::AddParameterText(absl::string_view text) {
  if (text.size() <= kLongTextBytes) {
    AddView(text);
  } else if (const auto [entry, is_new] = long_parameters_.try_emplace(text.data()); is_new) {
    entry->second = AddView(text);
  }
}

Cell HostValues::CellOfParameter(const ColumnView& column, size_t call, const Constant& constant) {
  if (!column.type.is_text() || column.IsNull(call)) {
    return Checked(CellOf(column.ValueAt(call), constant));
  }
  const absl::string_view text = column.strings[TextIndex(column, call)];
  const auto known =
      text.size() > kLongTextBytes ? long_parameters_.find(text.data()) : long_parameters_.end();
  if (known == long_parameters_.end()) return {.value = NumberOf(text)};
  return {.value = ranks_.empty() ? known->second : ranks_[known->second]};
}

int32_t HostValues::NumberOf(absl::string_view text) const {
  const int32_t code = Find(text).value_or(0);
  return ranks_.empty() ? code : ranks_[code];
}

absl::Status HostValues::SortTexts(const ScanInputs& inputs) {
  RETURN_IF_ERROR(
      Charge(texts_.size() * (sizeof(SortedText) + sizeof(int32_t) + sizeof(absl::string_view))));
  order_.resize(texts_.size());
  for (size_t code = 0; code < order_.size(); ++code) order_[code] = {PrefixOf(texts_[code]), code};
  const auto less = [this](const SortedText& a, const SortedText& b) {
    if (a.prefix != b.prefix) {
      CountComparison(1);
      return a.prefix < b.prefix;
    }
    CountComparison(1 + texts_[a.code].size() / kBytesPerStep);
    return texts_[a.code] < texts_[b.code];
  };
  RETURN_IF_ERROR(UntilInterrupted([&] { SortOnThreads(std::span(order_), less); }));
  ranks_.resize(order_.size());
  sorted_.resize(order_.size());
  for (size_t rank = 0; rank < order_.size(); ++rank) {
    ranks_[order_[rank].code] = static_cast<int32_t>(rank);
    sorted_[rank] = texts_[order_[rank].code];
  }
  texts_ = sorted_;
  for (size_t i = 0; i < inputs.inputs.size(); ++i) {
    if (!inputs.inputs[i].expr.type.is_text()) continue;
    for (Cell& cell : tables_[i]) cell.value = cell.is_null != 0 ? 0 : ranks_[cell.value];
  }
  return absl::OkStatus();
}

std::span<const Cell> HostValues::CellsOf(const Program& program, const Query& query, size_t call) {
  if (program.varying.empty()) return program.cells;
  cells_ = program.cells;
  bool has_parameters = false;
  for (const int index : program.varying) {
    const Constant& constant = program.constants[index];
    if (constant.expr.op == Op::kParameter) {
      cells_[index] = CellOfParameter(query.parameters[constant.expr.index], call, constant);
      continue;
    }
    if (!std::exchange(has_parameters, true)) ReadParameters(query, call);
    const absl::StatusOr<Value> value = Evaluate(constant.expr, {.parameters = parameters_});
    if (!value.ok()) {
      cells_[index] = Checked(value.status());
    } else if (const auto* text = std::get_if<std::string>(&*value)) {
      cells_[index] = {.value = NumberOf(*text)};
    } else {
      cells_[index] = Checked(CellOf(*value, constant));
    }
  }
  if (has_parameters) DropLongParameters();
  return cells_;
}

}  // namespace gpuagg::engine

#include "server/exec/lookups.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/compiler/program.h"
#include "server/exec/used_codes.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

// Marks a cell of a table that has not been worked out yet.
constexpr uint32_t kPending = ~uint32_t{0};

// These include the slack of growing vectors and hash tables.
constexpr size_t kBytesPerError = 96;
constexpr size_t kBytesPerDistinctRow = 128;

// The dictionary's entries that a table covers.
struct CoveredTexts {
  size_t size() const { return codes != nullptr ? codes->size() : entries.size(); }
  absl::string_view operator[](size_t i) const {
    return entries[codes != nullptr ? (*codes)[i] : i];
  }

  std::span<const absl::string_view> entries;
  const std::vector<uint32_t>* codes;
};

class LookupMaker {
 public:
  LookupMaker(const LookupRequest& request, size_t held_bytes, MemoryCharge& charge,
              CellErrors& errors, Lookups& lookups)
      : request_(request),
        query_(request.query),
        held_bytes_(held_bytes),
        charge_(charge),
        errors_(errors),
        lookups_(lookups),
        columns_(query_.plan().columns.size()) {}

  absl::Status Run() {
    if (request_.domain != nullptr) lookups_.texts.emplace(LargestWholeDictionary());
    const auto uses_parameters = [](const auto& table) {
      return UsesParameters(table.input->expr);
    };
    if (std::ranges::any_of(request_.tables, uses_parameters)) {
      query_.ReadParameters(request_.first_call, parameters_);
    }
    lookups_.bytes = sizeof lookups_ + request_.tables.size() * sizeof(LookupTable);
    lookups_.tables.reserve(request_.tables.size());
    for (const auto& [input, codes] : request_.tables) {
      LookupTable& table = lookups_.tables.emplace_back();
      RETURN_IF_ERROR(input->is_per_row() ? FillByRow(*input, table) : Fill(*input, codes, table));
    }
    if (request_.domain == nullptr) return Checkpoint();
    for (const Expr& constant : request_.domain->constants) RETURN_IF_ERROR(AddConstant(constant));
    return FinishTexts();
  }

 private:
  // It starts the domain, so that its texts need no hashing.
  const Dictionary* LargestWholeDictionary() const {
    const Dictionary* largest = nullptr;
    for (const auto& [input, codes] : request_.tables) {
      if (!input->is_bare_column() || input->is_per_row() || codes != nullptr) continue;
      const Dictionary& dictionary = query_.DictionaryOf(input->column);
      if (largest == nullptr || dictionary.entries().size() > largest->entries().size()) {
        largest = &dictionary;
      }
    }
    return largest;
  }

  // Covers what is held, and `more` bytes that are about to be taken.
  absl::Status Charge(size_t more) {
    const size_t text_bytes = lookups_.texts ? lookups_.texts->bytes() : 0;
    return charge_.Cover(held_bytes_ + errors_.bytes() + lookups_.bytes + text_bytes + more);
  }
  // Called on each turn of a loop: charges what the last turn added, and notices an interruption.
  absl::Status Checkpoint() { return RequestScope::Spend(1) ? Charge(0) : RequestScope::status(); }

  Cell AddValue(absl::StatusOr<Value> value, DataType type) {
    if (!value.ok()) return errors_.Checked(value.status());
    if (auto* text = std::get_if<std::string>(&*value)) {
      return {.value = lookups_.texts->Add(std::move(*text))};
    }
    return errors_.Checked(CellOf(*value, type));
  }
  Cell AddValueOf(const Expr& expr) {
    return AddValue(Evaluate(expr, {.parameters = parameters_, .columns = columns_}), expr.type);
  }

  absl::Status Fill(const Input& input, const std::vector<uint32_t>* codes, LookupTable& table) {
    const Dictionary& dictionary = query_.DictionaryOf(input.column);
    const CoveredTexts texts{dictionary.entries(), codes};
    lookups_.bytes += CellsOfTable(texts.size(), codes != nullptr) * sizeof(Cell);
    RETURN_IF_ERROR(Charge(0));
    table.Reset(texts.entries.size(), codes, {.error = kPending});
    if (!input.expr.type.is_text() && texts.size() >= 2 * kMinItemsPerThread) {
      SplitOverThreads(texts.size(), [&](size_t first, size_t end) {
        FillWhatSucceeds(input, texts, first, end, table);
      });
    }
    // New texts and errors are numbered in order, so one thread adds them.
    Value& entry = columns_[input.column] = std::string();
    for (size_t i = 0; i < texts.size(); ++i) {
      RETURN_IF_ERROR(Checkpoint());
      if (input.is_bare_column()) {
        const bool keeps_codes = &dictionary == lookups_.texts->start();
        table.cells[i] = {keeps_codes ? static_cast<int64_t>(i)
                                      : lookups_.texts->AddView(texts[i])};
      } else if (table.cells[i].error == kPending) {
        std::get<std::string>(entry).assign(texts[i].data(), texts[i].size());
        table.cells[i] = AddValueOf(input.expr);
      }
    }
    entry = {};
    table.cells[table.size] = AddValueOf(input.expr);
    return absl::OkStatus();
  }

  // For an input that does not give text. Thread-safe.
  void FillWhatSucceeds(const Input& input, const CoveredTexts& texts, size_t first, size_t end,
                        LookupTable& table) const {
    std::vector<Value> columns(columns_.size());
    std::string& entry = columns[input.column].emplace<std::string>();
    for (size_t i = first; i < end && RequestScope::Spend(1); ++i) {
      entry.assign(texts[i].data(), texts[i].size());
      const absl::StatusOr<Value> value =
          Evaluate(input.expr, {.parameters = parameters_, .columns = columns});
      if (value.ok()) table.cells[i] = CellOf(*value, input.expr.type).value_or(table.cells[i]);
    }
  }

  absl::Status FillByRow(const Input& input, LookupTable& table) {
    DistinctRows& distinct = table.distinct_rows.emplace(query_, input);
    for (const ChunkRows& rows : request_.rows) {
      for (uint32_t i = 0; i < rows.count; ++i) {
        const uint32_t row = RowOf(rows, i);
        RETURN_IF_ERROR(Checkpoint());
        if (!distinct.Add(*rows.chunk, row)) continue;
        lookups_.bytes += kBytesPerDistinctRow + input.row_columns.size() * sizeof(int64_t);
        const absl::Status read = distinct.Read(*rows.chunk, row, columns_);
        table.cells.push_back(read.ok() ? AddValueOf(input.expr) : errors_.Checked(read));
      }
    }
    table.size = static_cast<uint32_t>(table.cells.size());
    table.cells.push_back({.is_null = 1});
    return absl::OkStatus();
  }

  absl::Status AddConstant(const Expr& constant) {
    const size_t end = request_.first_call + (UsesParameters(constant) ? request_.call_count : 1);
    // An entry of a parameter's dictionary is hashed once, however many calls have it.
    absl::flat_hash_set<const char*> long_texts;
    for (size_t call = request_.first_call; call < end; ++call) {
      RETURN_IF_ERROR(Checkpoint());
      if (constant.op == Op::kParameter) {
        const ColumnView& column = query_.parameters[constant.index];
        if (column.IsNull(call)) continue;
        const absl::string_view text = column.strings[TextIndex(column, call)];
        // A cached domain outlives the request, so it needs a copy.
        if (request_.call_count == 1) {
          lookups_.texts->Add(std::string(text));
        } else if (text.size() <= kLongTextBytes || long_texts.insert(text.data()).second) {
          lookups_.texts->AddView(text);
        }
        continue;
      }
      if (constant.op != Op::kConstant) query_.ReadParameters(call, parameters_);
      absl::StatusOr<Value> value = Evaluate(constant, {.parameters = parameters_});
      // The constant is evaluated again for its cell, which must then find its text here.
      if (absl::IsResourceExhausted(value.status())) return value.status();
      if (value.ok()) AddValue(std::move(value), constant.type);
    }
    return absl::OkStatus();
  }

  absl::Status FinishTexts() {
    const bool sorts = request_.domain->is_ordered;
    RETURN_IF_ERROR(Checkpoint());
    RETURN_IF_ERROR(Charge(lookups_.texts->BytesToFinish(sorts)));
    ASSIGN_OR_RETURN(const std::vector<int32_t> ranks, lookups_.texts->Finish(sorts));
    lookups_.bytes += lookups_.texts->bytes();
    if (!sorts) return absl::OkStatus();
    for (LookupTable& table : lookups_.tables) {
      for (Cell& cell : std::span(table.cells).first(table.size + 1)) {
        cell.value = cell.is_null != 0 ? 0 : ranks[cell.value];
      }
    }
    return absl::OkStatus();
  }

  const LookupRequest& request_;
  const Query& query_;
  const size_t held_bytes_;
  MemoryCharge& charge_;
  CellErrors& errors_;
  Lookups& lookups_;
  std::vector<Value> columns_;
  std::vector<Value> parameters_;
};

}  // namespace

void LookupTable::Reset(size_t entries, const std::vector<uint32_t>* codes, Cell filler) {
  is_sparse = codes != nullptr;
  size = static_cast<uint32_t>(is_sparse ? codes->size() : entries);
  cells.assign(CellsOfTable(size, is_sparse), filler);
  if (is_sparse && size > 0) std::memcpy(&cells[size + 1], codes->data(), size * sizeof(uint32_t));
}

Cell LookupTable::CellOfRow(const SourceChunk& chunk, size_t column, uint32_t row) const {
  if (distinct_rows) return cells[distinct_rows->Find(chunk, row).value_or(size)];
  const ChunkColumn& codes = chunk.columns[column];
  if (!codes.validity.empty() && !BitAt(codes.validity, row)) return null_cell();
  const auto code = static_cast<uint32_t>(CodeAt(codes, row));
  if (!is_sparse) return cells[code];
  const absl::string_view list(reinterpret_cast<const char*>(&cells[size + 1]), size * sizeof code);
  uint32_t place = 0;
  for (uint32_t left = size; left > 1; left -= left / 2) {
    place += ElementAt<uint32_t>(list, place + left / 2) <= code ? left / 2 : 0;
  }
  return size > 0 && ElementAt<uint32_t>(list, place) == code ? cells[place] : null_cell();
}

Cell CellErrors::Checked(const absl::StatusOr<Cell>& cell) {
  if (cell.ok()) return *cell;
  errors_.push_back(cell.status());
  bytes_ += kBytesPerError + cell.status().message().size();
  return {.value = 0, .is_null = 1, .error = static_cast<uint32_t>(errors_.size())};
}

absl::Status MakeLookups(const LookupRequest& request, size_t held_bytes, MemoryCharge& charge,
                         CellErrors& errors, Lookups& lookups) {
  return LookupMaker(request, held_bytes, charge, errors, lookups).Run();
}

}  // namespace gpuagg::engine

#include "server/exec/lookups.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/compiler/program.h"
#include "server/exec/entry_function.h"
#include "server/exec/joined_sides.h"
#include "server/exec/row_values.h"
#include "server/exec/used_codes.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/regex/cache.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;

// Marks a cell of a table that has not been worked out yet.
constexpr uint32_t kPending = ~uint32_t{0};

constexpr size_t kEntriesPerRound = size_t{1} << 19;

// These include the slack of growing vectors and hash tables.
constexpr size_t kBytesPerError = 96;
constexpr size_t kBytesPerDistinctRow = 128;

// The dictionary's entries that a table covers.
struct CoveredTexts {
  size_t size() const { return codes != nullptr ? codes->size() : entries.size(); }
  int64_t CodeAt(size_t i) const {
    return static_cast<int64_t>(codes != nullptr ? (*codes)[i] : i);
  }
  absl::string_view operator[](size_t i) const { return entries[CodeAt(i)]; }

  std::span<const absl::string_view> entries;
  const std::vector<uint32_t>* codes;
};

// Some entries of a table, which are evaluated together before their texts are numbered.
struct Round {
  const CoveredTexts& texts;
  size_t first;  // in `texts`
  std::span<Cell> cells;
  std::vector<std::string> results;  // as `cells`, if they are text
  std::vector<MemoryCharge> charges;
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
    if (request_.domain != nullptr) {
      const bool is_ordered = request_.domain->is_ordered;
      lookups_.texts.emplace(is_ordered ? LargestWholeDictionary() : request_.start,
                             request_.computed);
    }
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
  // Its texts start an ordered domain until that is sorted, so that they need no hashing.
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
    return AddValue(
        Evaluate(expr,
                 {.parameters = parameters_, .columns = columns_, .key_texts = KeyTextsOf(query_)}),
        expr.type);
  }

  absl::Status Fill(const Input& input, const std::vector<uint32_t>* codes, LookupTable& table) {
    const Dictionary& dictionary = query_.DictionaryOf(input.column);
    const CoveredTexts texts{dictionary.entries(), codes};
    lookups_.bytes += CellsOfTable(texts.size(), codes != nullptr) * sizeof(Cell);
    RETURN_IF_ERROR(Charge(0));
    table.Reset(texts.entries.size(), codes, {.error = kPending});
    EntryFunction function(input, parameters_, KeyTextsOf(query_));
    for (size_t first = 0; first < texts.size(); first += kEntriesPerRound) {
      const size_t count = std::min(kEntriesPerRound, texts.size() - first);
      Round round{texts, first, std::span(table.own_cells).subspan(first, count)};
      if (!input.is_bare_column()) RETURN_IF_ERROR(FillWhatSucceeds(input, round));
      // New texts and errors are numbered in order, so one thread adds them.
      for (size_t i = 0; i < count; ++i) {
        RETURN_IF_ERROR(Checkpoint());
        Cell& cell = round.cells[i];
        if (input.is_bare_column()) {
          const bool keeps_code = &dictionary == lookups_.texts->start();
          cell = {keeps_code ? texts.CodeAt(first + i) : lookups_.texts->AddView(texts[first + i])};
        } else if (cell.error == kPending) {
          cell = AddValue(function.Of(texts[first + i]), input.expr.type);
        } else if (input.expr.type.is_text() && cell.is_null == 0) {
          cell.value = lookups_.texts->Add(std::move(round.results[i]));
        }
      }
    }
    table.own_cells[table.size] = AddValue(function.OfNull(), input.expr.type);
    return absl::OkStatus();
  }

  // Does on several threads what it can of the round, if that has enough entries.
  absl::Status FillWhatSucceeds(const Input& input, Round& round) const {
    const size_t count = round.cells.size();
    const size_t threads = ThreadsForEntries(count);
    if (threads == 1) return absl::OkStatus();
    round.charges.resize(threads + 1);
    if (input.expr.type.is_text()) {
      RETURN_IF_ERROR(round.charges.back().Cover(count * sizeof(std::string)));
      round.results.resize(count);
    }
    RunInParallel(threads, [&](size_t thread) {
      EntryFunction function(input, parameters_, KeyTextsOf(query_));
      regex::Cache patterns;
      const regex::Cache::Use use(patterns);
      size_t bytes = 0;
      const size_t end = count * (thread + 1) / threads;
      for (size_t i = count * thread / threads; i < end && RequestScope::Spend(1); ++i) {
        absl::StatusOr<Value> value = function.Of(round.texts[round.first + i]);
        if (!value.ok()) continue;
        auto* text = std::get_if<std::string>(&*value);
        if (text == nullptr) {
          round.cells[i] = CellOf(*value, input.expr.type).value_or(round.cells[i]);
          continue;
        }
        bytes += text->capacity();
        if (!round.charges[thread].Cover(bytes).ok()) break;
        round.results[i] = std::move(*text);
        round.cells[i] = {};
      }
    });
    return absl::OkStatus();
  }

  absl::Status FillByRow(const Input& input, LookupTable& table) {
    DistinctRows& distinct =
        table.distinct_rows.emplace(RowReader(query_, request_.first_call), input);
    for (const ChunkRows& rows : request_.rows) {
      for (uint32_t i = 0; i < rows.count; ++i) {
        const uint32_t row = RowOf(rows, i);
        RETURN_IF_ERROR(Checkpoint());
        if (!distinct.Add(*rows.chunk, row)) continue;
        lookups_.bytes += kBytesPerDistinctRow + input.row_columns.size() * sizeof(int64_t);
        const absl::Status read = distinct.Read(*rows.chunk, row, columns_);
        table.own_cells.push_back(read.ok() ? AddValueOf(input.expr) : errors_.Checked(read));
      }
    }
    table.size = static_cast<uint32_t>(table.own_cells.size());
    table.own_cells.push_back({.is_null = 1});
    table.cells = table.own_cells;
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
    RETURN_IF_ERROR(Checkpoint());
    if (request_.domain->is_ordered) RETURN_IF_ERROR(SortTexts());
    lookups_.bytes += lookups_.texts->bytes();
    return absl::OkStatus();
  }

  absl::Status SortTexts() {
    RETURN_IF_ERROR(Charge(lookups_.texts->BytesToSort()));
    ASSIGN_OR_RETURN(const std::vector<int32_t> ranks, lookups_.texts->Sort());
    for (LookupTable& table : lookups_.tables) {
      for (Cell& cell : std::span(table.own_cells).first(table.size + 1)) {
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

Cell CompactCell(const LookupTable& table, size_t index) {
  const absl::string_view values(reinterpret_cast<const char*>(table.cells.data()),
                                 table.cells.size_bytes());
  const int64_t value = table.compact_bytes == sizeof(int8_t) ? ElementAt<int8_t>(values, index)
                        : table.compact_bytes == sizeof(int32_t)
                            ? ElementAt<int32_t>(values, index)
                            : ElementAt<int64_t>(values, index);
  const bool is_null = value == kernels::null_of_compact_table(8 * table.compact_bytes);
  return is_null ? Cell{.is_null = 1} : Cell{.value = value};
}

}  // namespace

void LookupTable::Reset(size_t entries, const std::vector<uint32_t>* codes, Cell filler) {
  is_sparse = codes != nullptr;
  size = static_cast<uint32_t>(is_sparse ? codes->size() : entries);
  own_cells.assign(CellsOfTable(size, is_sparse), filler);
  cells = own_cells;
  if (is_sparse && size > 0) {
    std::memcpy(&own_cells[size + 1], codes->data(), size * sizeof(uint32_t));
  }
}

Cell LookupTable::CellOfCode(uint32_t code) const {
  return compact_bytes == 0 ? cells[code] : CompactCell(*this, 1 + size_t{code});
}

Cell LookupTable::null_cell() const {
  return compact_bytes == 0 ? cells[size] : CompactCell(*this, 0);
}

void LookupTable::Describe(size_t word, bool is_leased, kernels::ColumnRef& column) const {
  using enum kernels::ColumnFlags;
  if (cells.empty() && pooled == nullptr) return;
  column.flags |= kHasLookup | (is_sparse ? kLookupIsSparse : 0);
  if (compact_bytes == sizeof(int8_t)) column.flags |= kLookupHasInt8s;
  if (compact_bytes == sizeof(int32_t)) column.flags |= kLookupHasInt32s;
  if (compact_bytes == sizeof(int64_t)) column.flags |= kLookupHasInt64s;
  if (pooled != nullptr) {
    column.flags |= kLookupIsPooled;
    word = pooled->offset() / kernels::kColumnAlignmentBytes;
  } else if (is_leased) {
    column.flags |= kLookupIsLeased;
  }
  column.lookup = static_cast<uint32_t>(word);
  column.lookup_size = size;
}

Cell LookupTable::CellOfRow(const RowReader& rows, int column, const SourceChunk& chunk,
                            uint32_t row) const {
  if (distinct_rows) return cells[distinct_rows->Find(chunk, row).value_or(size)];
  const std::optional<Int128> held = rows.Held(column, chunk, row);
  if (!held) return null_cell();
  const auto code = static_cast<uint32_t>(*held);
  if (!is_sparse) return CellOfCode(code);
  const absl::string_view list(reinterpret_cast<const char*>(&cells[size + 1]), size * sizeof code);
  uint32_t place = 0;
  for (uint32_t left = size; left > 1; left -= left / 2) {
    place += ElementAt<uint32_t>(list, place + left / 2) <= code ? left / 2 : 0;
  }
  return size > 0 && ElementAt<uint32_t>(list, place) == code ? cells[place] : null_cell();
}

Cell CellErrors::Checked(const absl::StatusOr<Cell>& cell) {
  if (cell.ok()) return *cell;
  ++count_;
  // A bad argument, such as a pattern, gives every entry of a dictionary the same error.
  if (errors_.empty() || errors_.back() != cell.status()) {
    errors_.push_back(cell.status());
    bytes_ += kBytesPerError + cell.status().message().size();
  }
  return {.value = 0, .is_null = 1, .error = static_cast<uint32_t>(errors_.size())};
}

absl::Status MakeLookups(const LookupRequest& request, size_t held_bytes, MemoryCharge& charge,
                         CellErrors& errors, Lookups& lookups) {
  return LookupMaker(request, held_bytes, charge, errors, lookups).Run();
}

}  // namespace gpuagg::engine

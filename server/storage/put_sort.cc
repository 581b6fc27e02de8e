#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_join.h"
#include "server/base/parallel_tasks.h"
#include "server/base/sorting.h"
#include "server/base/status.h"
#include "server/storage/put.h"
#include "server/storage/row_sort.h"
#include "server/storage/sorted_runs.h"

namespace gpuagg::engine::table {
namespace {

// As in an index of PostgreSQL's.
constexpr size_t kMaxOrderColumns = 32;

std::string Describe(std::span<const std::string> order_by) {
  if (order_by.empty()) return "no order_by";
  return absl::StrCat("order_by (\"", absl::StrJoin(order_by, "\", \""), "\")");
}

absl::Status OtherOrder(const std::string& name, const Contents& table,
                        std::span<const std::string> order_by) {
  return InvalidInput(sql_state::kInvalidTableDefinition, "table \"", name, "\" has ",
                      Describe(table.OrderNames()), ", but the put has ", Describe(order_by),
                      "; only replacing a table changes its order");
}

// Renumbers a text column of a put, so that its codes will keep their order when they become those
// of `table`. The strings that `table` lacks come last, in order of their bytes. Returns whether
// any code has changed.
absl::StatusOr<bool> OrderCodes(HostMemory& memory, Contents& put, size_t column,
                                const TextDictionary& table) {
  struct Entry {
    uint64_t prefix;
    int32_t table_code;
    int32_t code;
  };
  TextDictionary& dictionary = put.texts[column].dictionary;
  const std::span<const absl::string_view> strings = dictionary.entries();
  Charge charge(memory);
  RETURN_IF_ERROR(charge.Add(strings.size() * (sizeof(Entry) + sizeof(int32_t))));
  std::vector<Entry> entries;
  entries.reserve(strings.size());
  for (const absl::string_view text : strings) {
    entries.push_back({PrefixOf(text),
                       table.Find(text).value_or(std::numeric_limits<int32_t>::max()),
                       static_cast<int32_t>(entries.size())});
  }
  const auto less = [strings](const Entry& a, const Entry& b) {
    CountComparison(1);
    if (a.table_code != b.table_code) return a.table_code < b.table_code;
    return a.prefix != b.prefix ? a.prefix < b.prefix : strings[a.code] < strings[b.code];
  };
  bool is_sorted = false;
  RETURN_IF_ERROR(UntilInterrupted([&] {
    is_sorted = std::ranges::is_sorted(entries, less);
    if (!is_sorted) SortOnThreads(std::span(entries), less, CoreCount());
  }));
  if (is_sorted) return false;

  TextDictionary ordered(memory);
  RETURN_IF_ERROR(ordered.Reserve(strings.size(), dictionary.text_bytes()));
  std::vector<int32_t> codes(strings.size());
  for (const Entry& entry : entries) {
    if (!RequestScope::Spend(strings[entry.code].size() + 1)) return RequestScope::status();
    codes[entry.code] = ordered.AddReserved(strings[entry.code]);
  }
  dictionary = ordered;
  RETURN_IF_ERROR(RunTasks(put.chunks.size(), CoreCount(), [&](size_t chunk) {
    if (!RequestScope::Spend(put.chunks[chunk].rows())) return RequestScope::status();
    return Recode(memory, {&put.chunks[chunk], 1}, column, codes);
  }));
  return true;
}

// Makes the put's rows one run, unless they are one already and the table's codes agree with it.
absl::Status SortIntoRun(HostMemory& memory, Contents& put, const Contents* table) {
  if (put.chunks.empty()) return absl::OkStatus();
  bool is_sorted = put.chunks[0].run != Chunk::kNoRun;
  const TextDictionary no_strings(memory);
  for (size_t i = 0; i < put.order_by.size(); ++i) {
    if (!put.schema()[put.order_by[i]].type.is_text()) continue;
    const TextDictionary& known =
        table != nullptr ? table->texts[table->order_by[i]].dictionary : no_strings;
    ASSIGN_OR_RETURN(const bool has_new_codes, OrderCodes(memory, put, put.order_by[i], known));
    if (has_new_codes) is_sorted = false;
  }
  if (is_sorted) return absl::OkStatus();
  ASSIGN_OR_RETURN(put.chunks, SortRows(memory, std::move(put.chunks),
                                        {put.order_by, put.chunk_rows, CoreCount()}));
  MakeOneRun(put.chunks);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<size_t>> FindOrderColumns(const Schema& schema,
                                                     std::span<const std::string> order_by) {
  if (order_by.size() > kMaxOrderColumns) {
    return InvalidInput(sql_state::kTooManyColumns, "order_by has ", order_by.size(),
                        " columns, more than the limit of ", kMaxOrderColumns);
  }
  std::vector<size_t> columns;
  for (const std::string& name : order_by) {
    const size_t column = std::ranges::find(schema, name, &Field::name) - schema.begin();
    if (column == schema.size()) {
      return InvalidInput(sql_state::kUndefinedColumn, "column \"", name,
                          "\" of order_by does not exist");
    }
    if (std::ranges::find(columns, column) != columns.end()) {
      return InvalidInput(sql_state::kDuplicateColumn, "column \"", name,
                          "\" appears twice in order_by");
    }
    columns.push_back(column);
  }
  return columns;
}

absl::Status MatchOrder(const Contents& table, const PutHeader& put) {
  if (put.order_by.empty() || put.order_by == table.OrderNames()) return absl::OkStatus();
  return OtherOrder(put.table, table, put.order_by);
}

absl::Status Put::Sort(const Contents* table) {
  if (table != nullptr && contents_.order_by.empty()) {
    ASSIGN_OR_RETURN(contents_.order_by, FindOrderColumns(header_.schema, table->OrderNames()));
  }
  if (contents_.order_by.empty()) return absl::OkStatus();
  // The order in which the rows came is lost, so they cannot be sorted in another way.
  if (table != nullptr && table->OrderNames() != contents_.OrderNames()) {
    return OtherOrder(header_.table, *table, contents_.OrderNames());
  }
  if (open_[0].rows() > 0) RETURN_IF_ERROR(SealChunk());
  absl::Status status = SortIntoRun(memory_, contents_, table);
  if (!absl::IsResourceExhausted(status)) return status;
  return WithMessage(
      status, absl::StrCat("sorting by order_by takes about ", kSortBytesPerRow,
                           " more bytes a row, so put fewer rows at a time: ", status.message()));
}

}  // namespace gpuagg::engine::table

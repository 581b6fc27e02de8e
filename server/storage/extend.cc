#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/base/utf8.h"
#include "server/storage/put.h"
#include "server/storage/sorted_runs.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kBytesPerString = 32;

absl::Status RemoveRange(HostMemory& memory, Contents& table, size_t index,
                         const ColumnRange& range) {
  const auto strings = table.texts[index].dictionary.entries();
  const ValueRange bounds = range.Bounds(strings);
  std::vector<Chunk> kept;
  std::vector<uint8_t> keep;
  ColumnSlice slice;
  for (Chunk& chunk : table.chunks) {
    const StoredColumn& column = *chunk.columns[index];
    if (column.range().greatest < bounds.least || column.range().least > bounds.greatest) {
      kept.push_back(std::move(chunk));
      continue;
    }
    if (range.fills_bounds() && !column.has_nulls() && bounds.Contains(column.range())) continue;
    keep.resize(chunk.rows());
    for (size_t row = 0; row < keep.size(); row += slice.rows) {
      slice.Load(column.view(), row, keep.size());
      for (size_t i = 0; i < slice.rows; ++i)
        keep[row + i] = range.Holds(slice, i, strings) ? 0 : 1;
    }
    const size_t rows = std::ranges::count(keep, 1);
    if (rows == chunk.rows()) {
      kept.push_back(std::move(chunk));
    } else if (rows > 0) {
      ASSIGN_OR_RETURN(kept.emplace_back(), Filtered(memory, chunk, keep));
    }
  }
  table.chunks = std::move(kept);
  return absl::OkStatus();
}

// Gives one column of `added` the codes that its strings have, or will have, in `dictionary`, and
// makes room there for the new ones, which it returns.
absl::StatusOr<std::vector<absl::string_view>> PrepareStrings(HostMemory& memory, Contents& added,
                                                              size_t index,
                                                              TextDictionary& dictionary) {
  const auto strings = added.texts[index].dictionary.entries();
  std::vector<int32_t> codes(strings.size());
  SplitOverThreads(strings.size(), [&](size_t first, size_t end) {
    dictionary.FindAll(strings.subspan(first, end - first), std::span(codes).subspan(first));
  });
  std::vector<absl::string_view> new_strings;
  size_t new_bytes = 0;
  for (size_t i = 0; i < strings.size(); ++i) {
    if (codes[i] != TextDictionary::kAbsent) continue;
    codes[i] = static_cast<int32_t>(dictionary.entries().size() + new_strings.size());
    new_strings.push_back(strings[i]);
    new_bytes += strings[i].size();
  }
  RETURN_IF_ERROR(dictionary.Reserve(new_strings.size(), new_bytes));
  RETURN_IF_ERROR(Recode(memory, added.chunks, index, codes));
  return new_strings;
}

size_t BytesOf(const TextDictionary& dictionary) {
  return dictionary.text_bytes() + kBytesPerString * dictionary.entries().size();
}

std::vector<bool> UsedCodes(const Contents& table, size_t index) {
  std::vector<bool> is_used(table.texts[index].dictionary.entries().size());
  ColumnSlice slice;
  for (const Chunk& chunk : table.chunks) {
    for (size_t row = 0; row < chunk.rows(); row += slice.rows) {
      slice.Load(chunk.columns[index]->view(), row, chunk.rows());
      for (size_t i = 0; i < slice.rows; ++i) {
        if (slice.is_valid[i] != 0) is_used[slice.values[i]] = true;
      }
    }
  }
  return is_used;
}

// Starts a new dictionary if half of the old one is unused. Finding out reads the whole column, so
// it waits until the dictionary has grown enough to pay for that, or the rows have become few.
absl::Status DropUnusedStrings(HostMemory& memory, Contents& table, size_t index) {
  ColumnDictionary& texts = table.texts[index];
  const auto strings = texts.dictionary.entries();
  size_t rows = 0;
  for (const Chunk& chunk : table.chunks) rows += chunk.rows();
  const size_t bytes = BytesOf(texts.dictionary);
  if (bytes <= 2 * texts.checked_bytes + rows && strings.size() <= 2 * rows) {
    return absl::OkStatus();
  }
  texts.checked_bytes = bytes;
  const std::vector<bool> is_used = UsedCodes(table, index);
  size_t used_count = 0;
  size_t used_bytes = 0;
  for (size_t code = 0; code < strings.size(); ++code) {
    used_count += is_used[code] ? 1 : 0;
    used_bytes += is_used[code] ? strings[code].size() : 0;
  }
  if (2 * used_count > strings.size() && 2 * used_bytes >= texts.dictionary.text_bytes()) {
    return absl::OkStatus();
  }

  TextDictionary fresh(memory);
  RETURN_IF_ERROR(fresh.Reserve(used_count, used_bytes));
  std::vector<int32_t> codes(strings.size());
  for (size_t code = 0; code < strings.size(); ++code) {
    if (is_used[code]) codes[code] = fresh.AddReserved(strings[code]);
  }
  std::vector<Chunk> chunks = table.chunks;
  RETURN_IF_ERROR(Recode(memory, chunks, index, codes));
  if (!table.order_by.empty()) {
    // The new codes are in the order of the old ones, so the runs are still sorted.
    for (const SortedRun& run : RunsOf(chunks)) MakeOneRun(ChunksOf(chunks, {&run, 1}));
  }
  table.chunks = std::move(chunks);
  texts = {fresh, BytesOf(fresh)};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<size_t>> MatchColumns(const Schema& table, const PutHeader& put) {
  using sql_state::kDatatypeMismatch;
  constexpr size_t kLongestTypeName = 300;  // an enum's has its labels
  const auto mismatch = [&](const char* state, const auto&... words) {
    return InvalidInput(state, "table \"", put.table, "\" has ", words...);
  };
  absl::flat_hash_map<absl::string_view, size_t> unmatched;
  for (size_t i = 0; i < put.schema.size(); ++i) unmatched[put.schema[i].name] = i;
  std::vector<size_t> places;
  for (const Field& field : table) {
    const auto match = unmatched.extract(field.name);
    if (match.empty())
      return mismatch(kDatatypeMismatch, "column \"", field.name, "\", which the put lacks");
    if (const Field& given = put.schema[match.mapped()]; !given.HasTypeOf(field)) {
      return mismatch(kDatatypeMismatch, "column \"", field.name, "\" as ",
                      Abridged(TypeNameOf(field), kLongestTypeName), ", but the put has it as ",
                      Abridged(TypeNameOf(given), kLongestTypeName));
    }
    places.push_back(match.mapped());
  }
  for (const Field& field : put.schema) {
    if (unmatched.contains(field.name))
      return mismatch(sql_state::kUndefinedColumn, "no column \"", field.name, "\"");
  }
  return places;
}

absl::StatusOr<Contents> Extend(HostMemory& memory, Contents table, Put& put) {
  ASSIGN_OR_RETURN(const std::vector<size_t> places, MatchColumns(table.schema(), put.header()));
  ASSIGN_OR_RETURN(Contents added, put.Finish());
  if (const std::optional<ColumnRange>& range = put.range()) {
    const size_t index = std::ranges::find(places, put.range_column()) - places.begin();
    RETURN_IF_ERROR(RemoveRange(memory, table, index, *range));
  }
  std::vector<std::vector<absl::string_view>> new_strings(places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (!table.schema()[i].type.is_text()) continue;
    ASSIGN_OR_RETURN(new_strings[i],
                     PrepareStrings(memory, added, places[i], table.texts[i].dictionary));
  }

  // From here on nothing may fail.
  for (size_t i = 0; i < places.size(); ++i)
    table.texts[i].dictionary.AddAllReserved(new_strings[i]);
  for (Chunk& chunk : added.chunks) {
    Chunk& arranged = table.chunks.emplace_back(Chunk{.run = chunk.run});
    for (const size_t place : places) arranged.columns.push_back(std::move(chunk.columns[place]));
  }
  for (size_t i = 0; put.range() && i < places.size(); ++i) {
    // Without the memory for it, the strings stay until a later put.
    if (table.schema()[i].type.is_text()) DropUnusedStrings(memory, table, i).IgnoreError();
  }
  JoinSmallChunks(memory, table.chunks, table.chunk_rows);
  return table;
}

}  // namespace gpuagg::engine::table

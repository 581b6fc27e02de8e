#include "server/storage/put.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/base/integers.h"
#include "server/base/limits.h"
#include "server/base/parallel_tasks.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/data/batch_source.h"
#include "server/data/enum_type.h"
#include "server/scalar/value_text.h"
#include "server/storage/text_coder.h"

namespace gpuagg::engine::table {
namespace {

// A chunk needs one free range of the pool, and is rewritten whole.
constexpr size_t kMaxChunkBytes = 256 * kMiB;
constexpr size_t kBytesPerTable = kKiB;
constexpr size_t kBytesPerColumn = sizeof(Field) + sizeof(ColumnDictionary) + sizeof(SourceColumn);
// Fewer values are stored, and fewer strings looked up, sooner than another thread wakes.
constexpr size_t kMinValuesPerThread = 64 * kKiB;
constexpr size_t kMinStringsPerThread = 4 * kKiB;
// A row of text may take as long to store as this many numbers.
constexpr size_t kValuesPerText = 8;

absl::Status CheckHeader(const PutHeader& header) {
  if (header.schema.empty())
    return InvalidInput(sql_state::kInvalidTableDefinition, "a table needs a column");
  absl::flat_hash_set<absl::string_view> names;
  for (const Field& field : header.schema) {
    if (!names.insert(field.name).second) {
      return InvalidInput(sql_state::kDuplicateColumn, "column \"", field.name,
                          "\" specified more than once");
    }
  }
  if (header.range.has_value() == (header.mode == PutMode::kReplaceRange)) return absl::OkStatus();
  return absl::InvalidArgumentError(header.range ? "only a put that replaces a range takes one"
                                                 : "a put that replaces a range needs one");
}

size_t ThreadsToStore(const Schema& schema, size_t rows) {
  size_t values = 0;
  for (const Field& field : schema) values += rows * (field.type.is_text() ? kValuesPerText : 1);
  return std::clamp<size_t>(values / kMinValuesPerThread, 1, MaxThreadsPerCall());
}

// A batch of very wide rows has few, and must still divide among the threads.
size_t RowsPerDigestTask(const Schema& schema) {
  constexpr size_t kValuesPerTask = 32 * kKiB;
  constexpr size_t kFewestRows = 64;
  return std::clamp(kValuesPerTask / schema.size(), kFewestRows, ColumnSlice::kMaxRows);
}

}  // namespace

struct Put::BatchColumn {
  ColumnView view;
  std::optional<TextCoder> coder;  // only for text
};

absl::StatusOr<std::unique_ptr<Put>> Put::Start(HostMemory& memory, PutHeader header,
                                                size_t chunk_rows) {
  RETURN_IF_ERROR(CheckHeader(header));
  std::unique_ptr<Put> put(new Put(memory, std::move(header), chunk_rows));
  const Schema& schema = put->header_.schema;
  if (const std::optional<RangeText>& range = put->header_.range) {
    const auto field = std::ranges::find(schema, range->column, &Field::name);
    if (field == schema.end()) {
      return InvalidInput(sql_state::kUndefinedColumn, "the range's column \"", range->column,
                          "\" does not exist");
    }
    if (!range->start && !range->end) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the range on \"", range->column,
          "\" has no bound, so it would remove every row that has a value there; give a start, an "
          "end or both, or replace the whole table"));
    }
    put->range_column_ = field - schema.begin();
    ASSIGN_OR_RETURN(put->range_, ColumnRange::Parse(*range, *field));
  }
  ASSIGN_OR_RETURN(put->contents_.order_by, FindOrderColumns(schema, put->header_.order_by));
  size_t bytes = kBytesPerTable;
  for (const Field& field : schema) {
    bytes += kBytesPerColumn + field.name.size() + (field.enum_type ? field.enum_type->bytes() : 0);
  }
  Charge charge(memory);
  RETURN_IF_ERROR(charge.Add(bytes));
  put->contents_.charged_schema =
      std::make_shared<ChargedSchema>(ChargedSchema{schema, std::move(charge)});
  return put;
}

Put::Put(HostMemory& memory, PutHeader header, size_t chunk_rows)
    : memory_(memory),
      header_(std::move(header)),
      chunk_rows_(std::min(
          chunk_rows, std::bit_floor(kMaxChunkBytes / sizeof(int64_t) / header_.schema.size()))),
      text_first_(header_.schema.size()) {
  contents_.chunk_rows = chunk_rows_;
  for (const Field& field : header_.schema) {
    contents_.texts.push_back({TextDictionary(memory)});
    open_.emplace_back(memory, field.type);
  }
  std::iota(text_first_.begin(), text_first_.end(), 0);
  std::ranges::stable_partition(text_first_,
                                [&](size_t i) { return header_.schema[i].type.is_text(); });
  if (!header_.id.empty()) digest_.emplace(header_.schema);
}

PutFingerprint Put::fingerprint() const {
  auto hash = static_cast<uint64_t>(header_.mode);
  if (const std::optional<RangeText>& range = header_.range) {
    hash = StableHash(range->column, hash);
    hash = StableHash(range->start ? absl::StrCat("=", *range->start) : "", hash);
    hash = StableHash(range->end ? absl::StrCat("=", *range->end) : "", hash);
  }
  // A put that extends a table is the same whether or not it repeats the table's order.
  if (!header_.extends()) {
    for (const std::string& column : header_.order_by) hash = StableHash(column, hash);
  }
  // A sum, since the columns may come in any order.
  uint64_t header = 0;
  for (const Field& field : header_.schema) {
    header += StableHash(TypeNameOf(field), StableHash(field.name, hash));
  }
  return {header, digest_->value()};
}

absl::Status Put::Add(std::span<const ColumnView> columns) {
  std::vector<BatchColumn> batch(columns.size());
  std::vector<std::pair<TextCoder*, size_t>> look_ups;
  size_t strings = 0;
  for (size_t i = 0; i < columns.size(); ++i) {
    batch[i].view = columns[i];
    if (!columns[i].type.is_text()) continue;
    const auto seed = digest_ ? std::optional(digest_->seed(i)) : std::nullopt;
    ASSIGN_OR_RETURN(batch[i].coder,
                     TextCoder::Make(memory_, columns[i], contents_.texts[i].dictionary, seed));
    TextCoder& coder = *batch[i].coder;
    for (size_t part = 0; part < coder.parts(); ++part) look_ups.emplace_back(&coder, part);
    strings += columns[i].strings.size();
  }
  const size_t threads = std::clamp<size_t>(strings / kMinStringsPerThread, 1, MaxThreadsPerCall());
  RETURN_IF_ERROR(RunTasks(look_ups.size(), threads, [&](size_t task) {
    look_ups[task].first->LookUp(look_ups[task].second);
    return absl::OkStatus();
  }));

  const size_t rows = columns[0].rows;
  for (size_t first = 0; first < rows;) {
    const size_t end = std::min(rows, first + chunk_rows_ - open_[0].rows());
    RETURN_IF_ERROR(AddRows(batch, first, end));
    if (open_[0].rows() == chunk_rows_) RETURN_IF_ERROR(SealChunk());
    first = end;
  }
  earlier_rows_ += rows;
  return absl::OkStatus();
}

absl::Status Put::AddRows(std::span<BatchColumn> columns, size_t first, size_t end) {
  const size_t step = RowsPerDigestTask(header_.schema);
  const size_t digest_tasks = digest_ ? DivideUp(end - first, step) : 0;
  // Every column is tried, so that the error does not depend on which thread is faster.
  std::vector<absl::Status> statuses(columns.size());
  // The digest's short tasks come last, for the threads that would wait for the slowest column.
  const auto run = [&](size_t task) {
    if (task < columns.size()) {
      const size_t index = text_first_[task];
      statuses[index] = AddColumn(index, columns[index], first, end);
    } else {
      const size_t row = first + (task - columns.size()) * step;
      AddToDigest(columns, row, std::min(row + step, end));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      RunTasks(columns.size() + digest_tasks, ThreadsToStore(header_.schema, end - first), run));
  for (size_t i = 0; i < columns.size(); ++i) {
    const absl::Status& status = statuses[i];
    if (status.ok()) continue;
    if (absl::IsResourceExhausted(status)) return status;
    return WithMessage(status,
                       absl::StrCat("column \"", header_.schema[i].name, "\": ", status.message()));
  }
  return absl::OkStatus();
}

absl::Status Put::AddColumn(size_t index, BatchColumn& source, size_t first, size_t end) {
  const ColumnView& column = source.view;
  const size_t expected_rows =
      earlier_rows_ + first < ColumnSlice::kMaxRows ? end - first : chunk_rows_;
  const ChunkColumn wire{EncodingOf(column.type), column.values, column.validity};
  ColumnSlice slice;
  for (size_t row = first; row < end; row += slice.rows) {
    if (source.coder) {
      slice.LoadValidity(column.validity, row, end);
      RETURN_IF_ERROR(CheckIndexes(column, row, slice));
      RETURN_IF_ERROR(source.coder->Code(row, slice));
    } else {
      slice.Load(wire, row, end);
    }
    RETURN_IF_ERROR(open_[index].Append(slice, expected_rows));
    RETURN_IF_ERROR(Check(index, row, slice));
  }
  return absl::OkStatus();
}

void Put::AddToDigest(std::span<const BatchColumn> columns, size_t first, size_t end) {
  std::array<uint64_t, ColumnSlice::kMaxRows> room{};
  const std::span sums(room.data(), end - first);
  ColumnSlice slice;
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnView& column = columns[i].view;
    if (const std::optional<TextCoder>& coder = columns[i].coder) {
      slice.LoadValidity(column.validity, first, end);
      coder->AddHashes(first, slice, sums);
    } else {
      slice.Load({EncodingOf(column.type), column.values, column.validity}, first, end);
      digest_->AddToSums(i, slice, sums);
    }
  }
  digest_->AddRows(sums);
}

absl::Status Put::CheckIndexes(const ColumnView& column, size_t first,
                               const ColumnSlice& slice) const {
  if (!column.has_dictionary) return absl::OkStatus();
  const size_t entries = column.strings.size();
  for (size_t i = 0; i < slice.rows; ++i) {
    const auto entry = ElementAt<int32_t>(column.values, first + i);
    if (static_cast<uint32_t>(entry) >= entries && slice.is_valid[i] != 0) [[unlikely]] {
      return BadRow(sql_state::kDataException, first + i,
                    absl::StrCat("has dictionary index ", entry, ", but the dictionary has ",
                                 entries, " entries"));
    }
  }
  return absl::OkStatus();
}

// REQUIRES: the slice has been appended, so that the column's range covers it.
absl::Status Put::Check(size_t index, size_t first, const ColumnSlice& slice) const {
  const DataType type = header_.schema[index].type;
  if (type.is_numeric() && !RangeOfType(type).Contains(open_[index].range())) {
    size_t i = 0;
    while (RangeOfType(type).Contains({slice.ValueAt(i), slice.ValueAt(i)})) ++i;
    return BadRow(sql_state::kNumericValueOutOfRange, first + i,
                  absl::StrCat("has ", FormatValue(slice.ValueAt(i), type), ", which does not fit ",
                               TypeName(type)));
  }
  if (!range_ || index != range_column_) return absl::OkStatus();
  const auto strings = contents_.texts[index].dictionary.entries();
  for (size_t i = 0; i < slice.rows; ++i) {
    if (range_->Holds(slice, i, strings)) continue;
    return BadRow(sql_state::kCheckViolation, first + i,
                  slice.is_valid[i] != 0 ? "is outside the range being replaced"
                                         : "is NULL, and so in no range");
  }
  return absl::OkStatus();
}

absl::Status Put::BadRow(const char* state, size_t row, absl::string_view what) const {
  return InvalidInput(state, "row ", earlier_rows_ + row, " ", what);
}

absl::Status Put::SealChunk() {
  Chunk chunk;
  for (StoredColumn& column : open_) {
    StoredColumn full = std::exchange(column, StoredColumn(memory_, column.type()));
    ASSIGN_OR_RETURN(chunk.columns.emplace_back(), StoredColumn::Seal(std::move(full)));
  }
  contents_.chunks.push_back(std::move(chunk));
  return absl::OkStatus();
}

absl::StatusOr<Contents> Put::Finish() {
  if (open_[0].rows() > 0) RETURN_IF_ERROR(SealChunk());
  return std::move(contents_);
}

}  // namespace gpuagg::engine::table

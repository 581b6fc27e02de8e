#include "server/storage/row_sort.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <thread>
#include <utility>

#include "server/base/huge_pages.h"
#include "server/base/parallel_tasks.h"
#include "server/base/radix_sort.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/storage/column_gather.h"

// A row's key (see server/base/radix_sort.h) is the bits of its ordering columns, one after
// another, each counted from the column's least value. Once the words are sorted, each column is
// gathered in their order.

namespace gpuagg::engine::table {
namespace {

using Words = std::span<uint64_t>;
using Unsigned128 = unsigned __int128;

constexpr size_t kLeastRowsPerThread = size_t{1} << 15;

size_t ThreadsFor(size_t rows, size_t threads) {
  return std::clamp<size_t>(rows / kLeastRowsPerThread, 1, threads);
}

absl::StatusOr<Words> AllocateWords(ChargedBuffer& buffer, size_t count) {
  RETURN_IF_ERROR(buffer.GrowTo(count * sizeof(uint64_t)));
  // A partition writes to more places at once than the TLB has small pages for.
  AdviseHugePages(buffer.data(), buffer.size());
  return Words(reinterpret_cast<uint64_t*>(buffer.data()), count);
}

// One column's part of the key: the bits from `first_bit`, counted from the highest, to `end_bit`.
struct KeyField {
  ColumnGather column;
  Unsigned128 null_value = 0;  // above the others
  size_t first_bit = 0;
  size_t end_bit = 0;
};

class RowSorter final : public RadixSorter {
 public:
  RowSorter(std::span<const Chunk> chunks, std::span<const size_t> order_by);

 private:
  size_t key_bits() const override { return key_bits_; }
  void FillKeys(Words words, size_t first_bit) const override;

  std::vector<KeyField> fields_;
  size_t key_bits_ = 0;
};

RowSorter::RowSorter(std::span<const Chunk> chunks, std::span<const size_t> order_by)
    : RadixSorter(AddressFormat(chunks).bits) {
  for (const size_t index : order_by) {
    ColumnGather column(chunks, index);
    const ValueRange range = column.range();
    if (IsEmpty(range)) continue;
    const Unsigned128 width =
        static_cast<Unsigned128>(range.greatest) - static_cast<Unsigned128>(range.least);
    const size_t first_bit = key_bits_;
    for (auto rest = column.has_nulls() ? width + 1 : width; rest != 0; rest >>= 1) ++key_bits_;
    fields_.push_back({std::move(column), width + 1, first_bit, key_bits_});
  }
}

void RowSorter::FillKeys(Words words, size_t first_bit) const {
  static_assert(kMaxFilledWords <= ColumnSlice::kMaxRows);
  ColumnSlice slice;
  for (const KeyField& field : fields_) {
    const size_t first = std::max(first_bit, field.first_bit);
    const size_t end = std::min(first_bit + bits_per_word(), field.end_bit);
    if (first >= end) continue;
    field.column.Load(words, slice);
    const auto least = static_cast<Unsigned128>(field.column.range().least);
    const size_t dropped_bits = field.end_bit - end;
    const uint64_t mask = (uint64_t{1} << (end - first)) - 1;
    const size_t shift = 64 - (end - first_bit);
    for (size_t i = 0; i < words.size(); ++i) {
      const Unsigned128 value = slice.is_valid[i] != 0
                                    ? static_cast<Unsigned128>(slice.ValueAt(i)) - least
                                    : field.null_value;
      words[i] |= (static_cast<uint64_t>(value >> dropped_bits) & mask) << shift;
    }
  }
}

absl::Status SortWords(HostMemory& memory, std::span<const Chunk> chunks,
                       const SortOptions& options, Words words) {
  ChargedBuffer buffer(memory);
  ASSIGN_OR_RETURN(const Words spare, AllocateWords(buffer, words.size()));
  const size_t threads = ThreadsFor(words.size(), options.threads);
  std::vector<Words> parts;
  Words rest = words;
  for (const Chunk& chunk : chunks) {
    parts.push_back(rest.first(chunk.rows()));
    rest = rest.subspan(chunk.rows());
  }
  const AddressFormat format(chunks);
  RETURN_IF_ERROR(RunTasks(parts.size(), threads, [&](size_t chunk) {
    std::iota(parts[chunk].begin(), parts[chunk].end(), format.Address(chunk, 0));
    return RequestScope::Spend(parts[chunk].size()) ? absl::OkStatus() : RequestScope::status();
  }));
  RowSorter(chunks, options.order_by).Sort(words, spare, threads);
  return RequestScope::status();
}

absl::StatusOr<std::shared_ptr<const StoredColumn>> Gather(HostMemory& memory,
                                                           const ColumnGather& column,
                                                           Words words) {
  StoredColumn result(memory, column.type());
  ColumnSlice slice;
  for (size_t first = 0; first < words.size(); first += slice.rows) {
    column.Load(words.subspan(first, std::min(ColumnSlice::kMaxRows, words.size() - first)), slice);
    if (!RequestScope::Spend(slice.rows)) return RequestScope::status();
    RETURN_IF_ERROR(result.Append(slice, words.size()));
  }
  return StoredColumn::Seal(std::move(result));
}

}  // namespace

size_t CoreCount() {
  static const size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  return cores;
}

absl::StatusOr<std::vector<Chunk>> SortRows(HostMemory& memory, std::vector<Chunk> chunks,
                                            const SortOptions& options) {
  size_t rows = 0;
  for (const Chunk& chunk : chunks) rows += chunk.rows();
  ChargedBuffer buffer(memory);
  ASSIGN_OR_RETURN(const Words words, AllocateWords(buffer, rows));
  RETURN_IF_ERROR(SortWords(memory, chunks, options, words));
  const AddressFormat format(chunks);
  if (std::ranges::is_sorted(words, {}, [&](uint64_t word) { return format.AddressIn(word); })) {
    return chunks;
  }

  // A task makes one column of one chunk. The last task to finish with a column frees its old rows.
  const size_t width = chunks[0].columns.size();
  std::vector<Chunk> sorted((rows - 1) / options.chunk_rows + 1, Chunk{Columns(width)});
  std::vector<std::shared_ptr<const ColumnGather>> sources;
  for (size_t column = 0; column < width; ++column) {
    sources.insert(sources.end(), sorted.size(), std::make_shared<ColumnGather>(chunks, column));
  }
  chunks.clear();
  const auto gather = [&](size_t task) -> absl::Status {
    const std::shared_ptr<const ColumnGather> source = std::move(sources[task]);
    const size_t chunk = task % sorted.size();
    const size_t first = chunk * options.chunk_rows;
    const Words part = words.subspan(first, std::min(options.chunk_rows, rows - first));
    ASSIGN_OR_RETURN(sorted[chunk].columns[task / sorted.size()], Gather(memory, *source, part));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(RunTasks(sources.size(), ThreadsFor(rows * width, options.threads), gather));
  return sorted;
}

bool AreInOrder(const Chunk& earlier, const Chunk& later, std::span<const size_t> order_by) {
  ColumnSlice slice;
  const auto key_at = [&slice](const StoredColumn& column, size_t row) {
    slice.Load(column.view(), row, row + 1);
    return std::pair(slice.has_nulls, slice.ValueAt(0));
  };
  for (const size_t column : order_by) {
    const auto last = key_at(*earlier.columns[column], earlier.rows() - 1);
    const auto first = key_at(*later.columns[column], 0);
    if (last != first) return last < first;
  }
  return true;
}

}  // namespace gpuagg::engine::table

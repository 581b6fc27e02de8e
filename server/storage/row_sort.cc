#include "server/storage/row_sort.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <numeric>
#include <thread>
#include <utility>

#include "server/base/huge_pages.h"
#include "server/base/parallel_tasks.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/storage/column_gather.h"

// A row's *key* is the bits of its ordering columns, one after another, each counted from the
// column's least value. Each row has one *word*, with its address in the low bits and as much of
// its key as fits above that. The words are sorted by radix, highest digit first. Those that tie
// get the next bits of their keys and are sorted again, so a key may be of any length. Last, each
// column is gathered in the order of the words.

namespace gpuagg::engine::table {
namespace {

using Words = std::span<uint64_t>;
using Unsigned128 = unsigned __int128;

// So few words are sorted by comparing them.
constexpr size_t kMaxComparedWords = 24;
constexpr int kMaxDigitBits = 11;
constexpr size_t kLeastRowsPerThread = size_t{1} << 15;

size_t ThreadsFor(size_t rows, size_t threads) {
  return std::clamp<size_t>(rows / kLeastRowsPerThread, 1, threads);
}

// Calls `work` for equal parts of the words, all at once.
void ForEachPart(Words words, size_t parts, absl::FunctionRef<void(size_t, Words)> work) {
  RunInParallel(parts, [&](size_t part) {
    const size_t first = words.size() * part / parts;
    work(part, words.subspan(first, words.size() * (part + 1) / parts - first));
  });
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

class WordSorter {
 public:
  // `words` hold the addresses of all rows, in order. `spare` is as long, and is overwritten.
  WordSorter(std::span<const Chunk> chunks, std::span<const size_t> order_by, Words words,
             Words spare);

  // If the RequestScope is interrupted, it leaves the words in no useful order.
  void Sort(size_t threads) const { SortFrom(words_, 0, threads); }

 private:
  // Sorts words whose keys are equal before `first_bit`.
  void SortFrom(Words words, size_t first_bit, size_t threads) const;
  void FillKeys(Words words, size_t first_bit) const;
  // These take words that hold their keys' bits up to `end_bit`.
  void SortFilled(Words words, size_t end_bit, size_t threads) const;
  void SortTies(Words sorted, size_t end_bit) const;
  // The key bits in which some of the words differ.
  uint64_t VaryingBits(Words words, size_t threads) const;
  // Orders the words by one digit, stably, and returns where each value of the digit ends.
  std::vector<size_t> Partition(Words words, int shift, int bits, size_t threads) const;

  const AddressFormat format_;
  const size_t bits_per_word_ = 64 - format_.bits;
  const Words words_;
  const Words spare_;
  std::vector<KeyField> fields_;
  size_t key_bits_ = 0;
};

WordSorter::WordSorter(std::span<const Chunk> chunks, std::span<const size_t> order_by, Words words,
                       Words spare)
    : format_(chunks), words_(words), spare_(spare) {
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

void WordSorter::SortFrom(Words words, size_t first_bit, size_t threads) const {
  if (first_bit >= key_bits_) return;
  threads = ThreadsFor(words.size(), threads);
  ForEachPart(words, threads, [&](size_t, Words part) {
    for (size_t first = 0; first < part.size(); first += ColumnSlice::kMaxRows) {
      const size_t count = std::min(ColumnSlice::kMaxRows, part.size() - first);
      if (!RequestScope::Spend(count)) return;
      FillKeys(part.subspan(first, count), first_bit);
    }
  });
  SortFilled(words, first_bit + bits_per_word_, threads);
}

// Not inlined, so that its slice is not in every frame of the recursion.
[[gnu::noinline]] void WordSorter::FillKeys(Words words, size_t first_bit) const {
  for (uint64_t& word : words) word = format_.AddressIn(word);
  ColumnSlice slice;
  for (const KeyField& field : fields_) {
    const size_t first = std::max(first_bit, field.first_bit);
    const size_t end = std::min(first_bit + bits_per_word_, field.end_bit);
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

void WordSorter::SortFilled(Words words, size_t end_bit, size_t threads) const {
  if (words.size() <= kMaxComparedWords) {
    std::ranges::sort(words);
    return SortTies(words, end_bit);
  }
  if (!RequestScope::Spend(words.size())) return;
  threads = ThreadsFor(words.size(), threads);
  if ((threads == 1 || end_bit >= key_bits_) && std::ranges::is_sorted(words)) {
    return SortTies(words, end_bit);
  }
  const uint64_t varying = VaryingBits(words, threads);
  if (varying == 0) return SortFrom(words, end_bit, threads);

  const auto top = static_cast<int>(std::bit_width(varying));
  const int bits = std::min(
      {static_cast<int>(std::bit_width(words.size())) - 1, kMaxDigitBits, top - format_.bits});
  const std::vector<size_t> ends = Partition(words, top - bits, bits, threads);
  // A part that would keep one thread busy after the others have finished gets them all.
  const size_t large_size = threads == 1 ? 0 : words.size() / threads / 2;
  std::vector<Words> small_parts;
  size_t first = 0;
  for (const size_t end : ends) {
    const Words part = words.subspan(first, end - first);
    first = end;
    if (part.size() < 2) continue;
    if (part.size() > large_size) {
      SortFilled(part, end_bit, threads);
    } else {
      small_parts.push_back(part);
    }
  }
  RunTasks(small_parts.size(), threads, [&](size_t index) {
    SortFilled(small_parts[index], end_bit, 1);
    return absl::OkStatus();
  }).IgnoreError();
}

void WordSorter::SortTies(Words sorted, size_t end_bit) const {
  if (end_bit >= key_bits_) return;
  for (size_t first = 0, end = 0; first < sorted.size(); first = end) {
    while (end < sorted.size() && (sorted[end] ^ sorted[first]) >> format_.bits == 0) ++end;
    if (end - first > 1) SortFrom(sorted.subspan(first, end - first), end_bit, 1);
  }
}

uint64_t WordSorter::VaryingBits(Words words, size_t threads) const {
  std::atomic<uint64_t> varying = 0;
  ForEachPart(words, threads, [&, first = words[0]](size_t, Words part) {
    uint64_t bits = 0;
    for (const uint64_t word : part) bits |= word ^ first;
    varying |= bits;
  });
  return varying >> format_.bits << format_.bits;
}

std::vector<size_t> WordSorter::Partition(Words words, int shift, int bits, size_t threads) const {
  const size_t digits = size_t{1} << bits;
  // For each thread and digit: a count, and then where the next such word goes.
  std::vector<size_t> places(threads * digits);
  ForEachPart(words, threads, [&places, shift, digits](size_t thread, Words part) {
    size_t* const counts = &places[thread * digits];
    const uint64_t mask = digits - 1;
    for (const uint64_t word : part) ++counts[word >> shift & mask];
  });
  size_t place = 0;
  for (size_t digit = 0; digit < digits; ++digit) {
    for (size_t thread = 0; thread < threads; ++thread) {
      place += std::exchange(places[thread * digits + digit], place);
    }
  }
  uint64_t* const spare = spare_.data() + (words.data() - words_.data());
  ForEachPart(words, threads, [&places, shift, digits, spare](size_t thread, Words part) {
    size_t* const next = &places[thread * digits];
    const uint64_t mask = digits - 1;
    for (const uint64_t word : part) spare[next[word >> shift & mask]++] = word;
  });
  ForEachPart(words, threads, [&](size_t, Words part) {
    std::copy_n(spare + (part.data() - words.data()), part.size(), part.data());
  });
  places.erase(places.begin(), places.end() - static_cast<ptrdiff_t>(digits));
  return places;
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
  WordSorter(chunks, options.order_by, words, spare).Sort(threads);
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

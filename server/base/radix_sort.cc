#include "server/base/radix_sort.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "server/base/parallel_tasks.h"
#include "server/base/request_scope.h"

namespace gpuagg::engine {
namespace {

using Words = RadixSorter::Words;

// So few words are sorted by comparing them.
constexpr size_t kMaxComparedWords = 24;
constexpr int kMaxDigitBits = 11;
constexpr size_t kLeastWordsPerThread = size_t{1} << 15;

size_t ThreadsFor(size_t words, size_t threads) {
  return std::clamp<size_t>(words / kLeastWordsPerThread, 1, threads);
}

// Calls `work` for equal parts of the words, all at once.
void ForEachPart(Words words, size_t parts, absl::FunctionRef<void(size_t, Words)> work) {
  RunInParallel(parts, [&](size_t part) {
    const size_t first = words.size() * part / parts;
    work(part, words.subspan(first, words.size() * (part + 1) / parts - first));
  });
}

}  // namespace

void RadixSorter::Sort(Words words, Words spare, size_t threads) {
  words_ = words;
  spare_ = spare;
  SortFrom(words, 0, threads);
}

void RadixSorter::SortFrom(Words words, size_t first_bit, size_t threads) const {
  threads = ThreadsFor(words.size(), threads);
  first_bit = SkipEqualBits(words, first_bit);
  if (first_bit >= key_bits()) return SortEqualKeys(words, threads);
  ForEachPart(words, threads, [&](size_t, Words part) {
    for (size_t first = 0; first < part.size(); first += kMaxFilledWords) {
      const Words batch = part.subspan(first, std::min(kMaxFilledWords, part.size() - first));
      if (!RequestScope::Spend(batch.size())) return;
      for (uint64_t& word : batch) word = AddressIn(word);
      FillKeys(batch, first_bit);
    }
  });
  SortFilled(words, first_bit + bits_per_word(), threads);
}

void RadixSorter::SortFilled(Words words, size_t end_bit, size_t threads) const {
  if (words.size() <= kMaxComparedWords) {
    std::ranges::sort(words);
    return SortTies(words, end_bit);
  }
  if (!RequestScope::Spend(words.size())) return;
  threads = ThreadsFor(words.size(), threads);
  if ((threads == 1 || IsLastBit(end_bit)) && std::ranges::is_sorted(words)) {
    return SortTies(words, end_bit);
  }
  const uint64_t varying = VaryingBits(words, threads);
  if (varying == 0) return SortFrom(words, end_bit, threads);

  const auto top = static_cast<int>(std::bit_width(varying));
  const int bits = std::min(
      {static_cast<int>(std::bit_width(words.size())) - 1, kMaxDigitBits, top - address_bits_});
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

void RadixSorter::SortTies(Words sorted, size_t end_bit) const {
  if (IsLastBit(end_bit)) return;
  for (size_t first = 0, end = 0; first < sorted.size(); first = end) {
    while (end < sorted.size() && (sorted[end] ^ sorted[first]) >> address_bits_ == 0) ++end;
    if (end - first > 1) SortFrom(sorted.subspan(first, end - first), end_bit, 1);
  }
}

uint64_t RadixSorter::VaryingBits(Words words, size_t threads) const {
  std::atomic<uint64_t> varying = 0;
  ForEachPart(words, threads, [&, first = words[0]](size_t, Words part) {
    uint64_t bits = 0;
    for (const uint64_t word : part) bits |= word ^ first;
    varying |= bits;
  });
  return varying >> address_bits_ << address_bits_;
}

std::vector<size_t> RadixSorter::Partition(Words words, int shift, int bits, size_t threads) const {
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

}  // namespace gpuagg::engine

#include "server/storage/dictionary_copy.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "kernels/abi/strings.h"
#include "server/base/integers.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/storage/pool.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kBytesPerWord = sizeof(uint64_t);
constexpr size_t kBytesPerWrite = kMiB;

size_t WordsOf(absl::string_view text) { return DivideUp(text.size(), kBytesPerWord); }

// Gathers small pieces that follow each other into large writes.
class BufferedWriter {
 public:
  BufferedWriter(RangeWriter write, size_t word) : write_(write), offset_(word * kBytesPerWord) {}

  // Zeros fill the last word.
  void Append(absl::string_view bytes) {
    const size_t words = WordsOf(bytes);
    if (words == 0) return;
    uint64_t* const start = Extend(words);
    start[words - 1] = 0;
    std::memcpy(start, bytes.data(), bytes.size());
  }
  void Append(uint64_t word) { *Extend(1) = word; }

  bool is_full() const { return words_ * kBytesPerWord >= kBytesPerWrite; }

  absl::Status Flush() {
    const size_t bytes = std::exchange(words_, 0) * kBytesPerWord;
    if (bytes == 0) return absl::OkStatus();
    return write_(std::exchange(offset_, offset_ + bytes),
                  {reinterpret_cast<const char*>(buffer_.data()), bytes});
  }

 private:
  uint64_t* Extend(size_t words) {
    if (words_ + words > buffer_.size()) buffer_.resize(words_ + words);
    return &buffer_[std::exchange(words_, words_ + words)];
  }

  const RangeWriter write_;
  size_t offset_;
  std::vector<uint64_t> buffer_;
  size_t words_ = 0;  // in use
};

// A string's code, and the word of the pool at which it starts.
struct Position {
  size_t code = 0;
  size_t word = 0;
};

// Where every string belongs. The strings are in *blocks*, each of which holds a run of codes.
struct Layout {
  TextDictionary dictionary;
  std::vector<Position> blocks;  // the first string of each

  // Writes the strings of a block, from one of them on.
  absl::Status WriteStrings(size_t block, Position from, RangeWriter write) const {
    const auto strings = dictionary.entries();
    const size_t end = block + 1 < blocks.size() ? blocks[block + 1].code : strings.size();
    BufferedWriter writer(write, from.word - blocks[block].word);
    for (size_t code = from.code; code < end; ++code) {
      writer.Append(strings[code]);
      if (writer.is_full()) RETURN_IF_ERROR(writer.Flush());
    }
    return writer.Flush();
  }

  // Writes a string table from one string on, as far as its capacity allows.
  absl::Status WritePlaces(Position from, size_t capacity, RangeWriter write) const {
    const auto strings = dictionary.entries();
    auto next_block = std::ranges::lower_bound(blocks, from.code, {}, &Position::code);
    BufferedWriter writer(write, from.code);
    for (Position at = from; at.code < std::min(capacity, strings.size()); ++at.code) {
      if (next_block != blocks.end() && next_block->code == at.code) at = *next_block++;
      const absl::string_view text = strings[at.code];
      writer.Append(kernels::string_place(at.word, static_cast<uint32_t>(text.size())));
      if (writer.is_full()) RETURN_IF_ERROR(writer.Flush());
      at.word += WordsOf(text);
    }
    return writer.Flush();
  }
};

// The layout of the latest update, from which the ranges of every version are refilled.
class LatestLayout {
 public:
  explicit LatestLayout(HostMemory& memory) : layout_{TextDictionary(memory)} {}

  Layout Get() const {
    const absl::MutexLock lock(&mutex_);
    return layout_;
  }
  void Set(const Layout& layout) {
    const absl::MutexLock lock(&mutex_);
    layout_ = layout;
  }

 private:
  mutable absl::Mutex mutex_;
  Layout layout_ ABSL_GUARDED_BY(mutex_);
};

struct ChargedRange {
  Charge charge;  // nothing, unless the pool is in the host's memory
  std::shared_ptr<PoolCopy> copy;

  size_t first_word() const { return copy->offset() / kBytesPerWord; }
  size_t words() const { return copy->bytes() / kBytesPerWord; }
};

// Returns null if the pool or the host has no room.
std::shared_ptr<const ChargedRange> Reserve(Pools& pools, const PoolInfo& pool, HostMemory& memory,
                                            size_t words, RangeContents contents) {
  const size_t bytes = std::max<size_t>(words, 1) * kBytesPerWord;
  auto range = std::make_shared<ChargedRange>(ChargedRange{Charge(memory)});
  if (pool.host_memory != nullptr && !range->charge.Add(bytes).ok()) return nullptr;
  range->copy = pools.Reserve(pool.number, bytes, std::move(contents));
  return range->copy == nullptr ? nullptr : range;
}

bool SuitsKernel(const TextDictionary& dictionary) {
  return dictionary.longest() <= kernels::kMaxStringBytes;
}

}  // namespace

struct DictionaryCopy::Ranges {
  std::shared_ptr<LatestLayout> latest;
  std::shared_ptr<const ChargedRange> table;
  std::vector<std::shared_ptr<const ChargedRange>> blocks;
  Position end;           // where the next string would go
  size_t text_words = 0;  // of the strings before it

  // Adds the dictionary's strings from `end` on. After a failure this object must be discarded.
  bool Extend(Pools& pools, const PoolInfo& pool, HostMemory& memory,
              const TextDictionary& dictionary);
};

// A dictionary that is put once gets no spare room. One that grows gets a fixed part of its size,
// so it has few blocks, and each place is written a few times in all.
bool DictionaryCopy::Ranges::Extend(Pools& pools, const PoolInfo& pool, HostMemory& memory,
                                    const TextDictionary& dictionary) {
  Layout layout{dictionary, latest->Get().blocks};
  const size_t count = dictionary.entries().size();
  const size_t new_words = dictionary.text_words() - text_words;
  if (blocks.empty() ||
      end.word + new_words > blocks.back()->first_word() + blocks.back()->words()) {
    const auto refill = [latest = latest, block = blocks.size()](RangeWriter write) {
      const Layout now = latest->Get();
      if (block >= now.blocks.size()) return absl::OkStatus();  // it is yet to be written
      return now.WriteStrings(block, now.blocks[block], write);
    };
    blocks.push_back(Reserve(pools, pool, memory, std::max(new_words, text_words / 4), refill));
    if (blocks.back() == nullptr) return false;
    end.word = blocks.back()->first_word();
    layout.blocks.push_back(end);
  }
  Position first_new_place = end;
  if (table == nullptr || count > table->words()) {
    const size_t capacity = RoundUp(std::max(count, end.code + end.code / 2),
                                    kernels::kColumnAlignmentBytes / kBytesPerWord);
    table = Reserve(pools, pool, memory, capacity, [latest = latest, capacity](RangeWriter write) {
      return latest->Get().WritePlaces({}, capacity, write);
    });
    if (table == nullptr) return false;
    first_new_place = {};
  }
  // Before the writes, so that a refill which overtakes them cannot miss the new strings.
  latest->Set(layout);
  const auto strings = [&](RangeWriter write) {
    return layout.WriteStrings(blocks.size() - 1, end, write);
  };
  const auto places = [&](RangeWriter write) {
    return layout.WritePlaces(first_new_place, count, write);
  };
  if (!blocks.back()->copy->Write(strings).ok() || !table->copy->Write(places).ok()) return false;
  end = {count, end.word + new_words};
  text_words += new_words;
  return true;
}

bool DictionaryCopy::Lags(const TextDictionary& dictionary) const {
  return SuitsKernel(dictionary) &&
         dictionary.entries().size() > (ranges_ == nullptr ? 0 : ranges_->end.code);
}

bool DictionaryCopy::Update(Pools& pools, const PoolInfo& pool, HostMemory& memory,
                            const TextDictionary& dictionary) {
  if (!SuitsKernel(dictionary)) return Reset();
  if (!Lags(dictionary)) return false;
  // If another copy has been updated since this one was, the spare room is no longer free.
  const bool is_latest =
      ranges_ != nullptr && ranges_->latest->Get().dictionary.entries().size() == ranges_->end.code;
  Ranges ranges = is_latest ? *ranges_ : Ranges{std::make_shared<LatestLayout>(memory)};
  if (!ranges.Extend(pools, pool, memory, dictionary)) return Reset();
  ranges_ = std::make_shared<const Ranges>(std::move(ranges));
  return true;
}

bool DictionaryCopy::Reset() { return std::exchange(ranges_, nullptr) != nullptr; }

PooledStrings DictionaryCopy::Locate(const TextDictionary& dictionary) const {
  if (ranges_ == nullptr || ranges_->end.code != dictionary.entries().size()) return {};
  return {.pool = ranges_->table->copy->pool(),
          .longest = static_cast<uint32_t>(dictionary.longest()),
          .table = {ranges_->table->first_word()}};
}

size_t DictionaryCopy::host_bytes() const {
  if (ranges_ == nullptr) return 0;
  size_t bytes = ranges_->table->charge.bytes();
  for (const auto& block : ranges_->blocks) bytes += block->charge.bytes();
  return bytes;
}

}  // namespace gpuagg::engine::table

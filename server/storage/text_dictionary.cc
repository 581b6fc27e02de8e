#include "server/storage/text_dictionary.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <limits>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "server/base/huge_pages.h"
#include "server/base/integers.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/data/column.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kMaxEntries = size_t{1} << 30;
constexpr size_t kLeastEntries = 16;
constexpr size_t kLeastBlockBytes = 256;
// What is prefetched for this many strings fits the nearest cache.
constexpr size_t kStringsPerGroup = 64;
// A smaller dictionary stays in a core's caches.
constexpr size_t kLeastEntriesToPrefetch = 4096;
constexpr size_t kCacheLineBytes = 64;
// The processor follows a longer string by itself.
constexpr size_t kMaxPrefetchedBytes = 4 * kCacheLineBytes;

struct alignas(uint64_t) Slot {
  uint32_t hash = 0;
  uint32_t code = std::numeric_limits<uint32_t>::max();
};

[[gnu::flatten]] inline uint32_t HashOf(absl::string_view text) {
  return static_cast<uint32_t>(absl::HashOf(text));
}

// REQUIRES: the texts have the same size, of one to two words.
template <typename Word>
bool HaveSameEnds(absl::string_view a, absl::string_view b) {
  const auto differences = [&](size_t at) {
    return ElementAt<Word>({a.data() + at, sizeof(Word)}, 0) ^
           ElementAt<Word>({b.data() + at, sizeof(Word)}, 0);
  };
  return (differences(0) | differences(a.size() - sizeof(Word))) == 0;
}

// memcmp() loads a whole vector even for a short text, and so waits for a cache line that was not
// prefetched.
inline bool AreEqual(absl::string_view a, absl::string_view b) {
  if (a.size() != b.size()) return false;
  if (a.size() < sizeof(uint32_t) || a.size() > 2 * sizeof(uint64_t)) return a == b;
  return a.size() < sizeof(uint64_t) ? HaveSameEnds<uint32_t>(a, b) : HaveSameEnds<uint64_t>(a, b);
}

std::span<const absl::string_view> GroupAt(std::span<const absl::string_view> texts, size_t first) {
  return texts.subspan(first, std::min(kStringsPerGroup, texts.size() - first));
}

// For memory that is read at random, where small pages would add a TLB miss to each cache miss.
absl::StatusOr<ChargedBuffer> AllocateHugePages(HostMemory& memory, size_t bytes) {
  ChargedBuffer buffer(memory);
  RETURN_IF_ERROR(buffer.GrowTo(bytes));
  AdviseHugePages(buffer.data(), bytes);
  return buffer;
}

}  // namespace

// Linear probing, at most half full. A slot is written once, so a reader that takes any code past
// its own entries for an empty slot sees the table as it was when it made its copy.
struct TextDictionary::Index {
  static constexpr size_t kBytesPerEntry = sizeof(absl::string_view) + 2 * sizeof(Slot);

  // Neither the entries nor the slots are initialised.
  Index(ChargedBuffer memory, size_t capacity)
      : bytes(std::move(memory)),
        entries(reinterpret_cast<absl::string_view*>(bytes.data()), capacity),
        slots(reinterpret_cast<std::atomic<Slot>*>(entries.data() + capacity), 2 * capacity) {}

  std::atomic<Slot>& SlotAt(size_t place) const { return slots[place & (slots.size() - 1)]; }
  Slot At(size_t place) const { return SlotAt(place).load(std::memory_order_relaxed); }

  void Insert(Slot slot) const {
    size_t place = slot.hash;
    while (At(place).code != Slot().code) ++place;
    SlotAt(place).store(slot, std::memory_order_relaxed);
  }

  // Like Insert(), while other threads do the same.
  void InsertConcurrently(Slot slot) const {
    for (size_t place = slot.hash;; ++place) {
      Slot old = At(place);
      if (old.code == Slot().code &&
          SlotAt(place).compare_exchange_strong(old, slot, std::memory_order_relaxed)) {
        return;
      }
    }
  }

  ChargedBuffer bytes;
  const std::span<absl::string_view> entries;
  const std::span<std::atomic<Slot>> slots;
};

struct TextDictionary::TextBlock {
  ChargedBuffer bytes;
  std::shared_ptr<TextBlock> earlier;
};

inline int32_t TextDictionary::Probe(absl::string_view text, uint32_t hash) const {
  if (entries_.empty()) return kAbsent;
  for (size_t place = hash;; ++place) {
    const Slot slot = index_->At(place);
    if (slot.code >= entries_.size()) return kAbsent;
    if (slot.hash == hash && AreEqual(entries_[slot.code], text)) {
      return static_cast<int32_t>(slot.code);
    }
  }
}

// A probe reads a slot, then the entry that it names, and then that entry's bytes.
void TextDictionary::HashAndPrefetch(std::span<const absl::string_view> texts,
                                     uint32_t* hashes) const {
  const bool is_large = entries_.size() >= kLeastEntriesToPrefetch;
  for (size_t i = 0; i < texts.size(); ++i) {
    hashes[i] = HashOf(texts[i]);
    if (is_large) __builtin_prefetch(&index_->SlotAt(hashes[i]));
  }
  if (!is_large) return;
  std::array<const absl::string_view*, kStringsPerGroup> candidates;
  size_t count = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    size_t place = hashes[i];
    Slot slot = index_->At(place);
    while (slot.hash != hashes[i] && slot.code < entries_.size()) slot = index_->At(++place);
    if (slot.code >= entries_.size()) continue;
    candidates[count] = &entries_[slot.code];
    __builtin_prefetch(candidates[count++]);
  }
  for (const absl::string_view* entry : std::span(candidates).first(count)) {
    const size_t bytes = std::min(entry->size(), kMaxPrefetchedBytes);
    for (size_t at = 0; at < bytes; at += kCacheLineBytes) __builtin_prefetch(entry->data() + at);
    __builtin_prefetch(entry->data() + bytes);
  }
}

std::optional<int32_t> TextDictionary::Find(absl::string_view text) const {
  const int32_t code = Probe(text, HashOf(text));
  return code == kAbsent ? std::nullopt : std::optional(code);
}

void TextDictionary::FindAll(std::span<const absl::string_view> texts,
                             std::span<int32_t> codes) const {
  std::array<uint32_t, kStringsPerGroup> hashes;
  for (size_t first = 0; first < texts.size(); first += kStringsPerGroup) {
    const auto group = GroupAt(texts, first);
    HashAndPrefetch(group, hashes.data());
    for (size_t i = 0; i < group.size(); ++i) codes[first + i] = Probe(group[i], hashes[i]);
  }
}

absl::Status TextDictionary::CodeAll(std::span<const absl::string_view> texts,
                                     std::span<int32_t> codes) {
  std::array<uint32_t, kStringsPerGroup> hashes;
  for (size_t first = 0; first < texts.size(); first += kStringsPerGroup) {
    const auto group = GroupAt(texts, first);
    HashAndPrefetch(group, hashes.data());
    for (size_t i = 0; i < group.size(); ++i) {
      int32_t& code = codes[first + i];
      code = Probe(group[i], hashes[i]);
      if (code != kAbsent) continue;
      RETURN_IF_ERROR(Reserve(1, group[i].size()));
      code = Insert(group[i], hashes[i]);
    }
  }
  return absl::OkStatus();
}

absl::Status TextDictionary::Reserve(size_t count, size_t bytes) {
  const size_t needed = entries_.size() + count;
  if (needed > kMaxEntries) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a text column holds at most ", kMaxEntries, " distinct strings"));
  }
  if (needed > (index_ == nullptr ? 0 : index_->entries.size())) {
    RETURN_IF_ERROR(GrowIndex(std::bit_ceil(std::max(needed, kLeastEntries))));
  }
  if (bytes <= room_.size()) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      ChargedBuffer buffer,
      AllocateHugePages(*memory_, std::max({bytes, text_bytes_ / 8, kLeastBlockBytes})));
  room_ = {buffer.data(), buffer.size()};
  block_bytes_ += buffer.size();
  block_ = std::make_shared<TextBlock>(TextBlock{std::move(buffer), block_});
  return absl::OkStatus();
}

absl::Status TextDictionary::GrowIndex(size_t capacity) {
  ASSIGN_OR_RETURN(ChargedBuffer bytes,
                   AllocateHugePages(*memory_, capacity * Index::kBytesPerEntry));
  auto grown = std::make_shared<Index>(std::move(bytes), capacity);
  // The whole put waits meanwhile, so the work is spread over threads.
  SplitOverThreads(capacity, [&](size_t first, size_t end) {
    std::ranges::uninitialized_value_construct(grown->slots.subspan(2 * first, 2 * (end - first)));
  });
  SplitOverThreads(entries_.size(), [&](size_t first, size_t end) {
    std::uninitialized_copy(entries_.data() + first, entries_.data() + end,
                            grown->entries.data() + first);
  });
  SplitOverThreads(index_ == nullptr ? 0 : index_->slots.size(), [&](size_t first, size_t end) {
    for (size_t place = first; place < end; ++place) {
      const Slot slot = index_->At(place);
      if (slot.code < entries_.size()) grown->InsertConcurrently(slot);
    }
  });
  entries_ = {grown->entries.data(), entries_.size()};
  index_ = std::move(grown);
  return absl::OkStatus();
}

int32_t TextDictionary::AddReserved(absl::string_view text) { return Insert(text, HashOf(text)); }

void TextDictionary::AddAllReserved(std::span<const absl::string_view> texts) {
  std::array<uint32_t, kStringsPerGroup> hashes;
  for (size_t first = 0; first < texts.size(); first += kStringsPerGroup) {
    const auto group = GroupAt(texts, first);
    HashAndPrefetch(group, hashes.data());
    for (size_t i = 0; i < group.size(); ++i) Insert(group[i], hashes[i]);
  }
}

int32_t TextDictionary::Insert(absl::string_view text, uint32_t hash) {
  const auto code = static_cast<uint32_t>(entries_.size());
  std::ranges::copy(text, room_.begin());
  index_->entries[code] = {room_.data(), text.size()};
  index_->Insert({hash, code});
  room_ = room_.subspan(text.size());
  entries_ = {index_->entries.data(), size_t{code} + 1};
  text_bytes_ += text.size();
  text_words_ += DivideUp(text.size(), sizeof(uint64_t));
  longest_ = std::max(longest_, text.size());
  return static_cast<int32_t>(code);
}

size_t TextDictionary::host_bytes() const {
  return block_bytes_ + (index_ == nullptr ? 0 : index_->bytes.size());
}

}  // namespace gpuagg::engine::table

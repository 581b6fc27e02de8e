#include "server/exec/text_set.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "server/base/threads.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kLeastSlots = 4;

uint32_t IdOf(size_t batch, size_t miss) {
  return static_cast<uint32_t>(batch * TextSet::Batch::kMaxTexts + miss);
}

}  // namespace

size_t TextSet::Shard::Probe(uint64_t hash, const auto& is_sought) const {
  for (size_t place = hash;; ++place) {
    const Slot slot = slots[place &= slots.size() - 1];
    const bool has_hash = slot.hash == static_cast<uint32_t>(hash);
    if (slot.number == kEmpty || (has_hash && is_sought(slot.number))) return place;
  }
}

void TextSet::Shard::MakeRoom() {
  if (2 * (used + 1) <= slots.size()) return;
  std::vector<Slot> old(std::max(2 * slots.size(), kLeastSlots));
  old.swap(slots);
  for (const Slot slot : old) {
    if (slot.number != kEmpty) slots[Probe(slot.hash, [](uint32_t) { return false; })] = slot;
  }
}

std::optional<int32_t> TextSet::Find(absl::string_view text, uint64_t hash,
                                     std::span<const absl::string_view> list) const {
  const Shard& shard = shards_[ShardOf(hash)];
  if (shard.slots.empty()) return std::nullopt;
  const auto has_text = [&](uint32_t number) {
    return number < list.size() && list[number] == text;
  };
  const uint32_t number = shard.slots[shard.Probe(hash, has_text)].number;
  return number == kEmpty ? std::nullopt : std::optional(static_cast<int32_t>(number));
}

std::optional<int32_t> TextSet::View::Find(absl::string_view text) const {
  const absl::ReaderMutexLock lock(&set_->mutex_);
  return set_->Find(text, absl::HashOf(text), entries());
}

void TextSet::Batch::Number(const TextSet& set, absl::string_view text, int32_t& number) {
  const uint64_t hash = absl::HashOf(text);
  if (const std::optional<int32_t> known = set.Find(text, hash, {set.list_.get(), set.size_})) {
    number += *known;
    return;
  }
  misses_.push_back({hash, bytes_.size(), static_cast<uint32_t>(text.size()), 0, &number});
  bytes_.append(text.data(), text.size());
}

size_t TextSet::Batch::bytes() const {
  return misses_.capacity() * sizeof(Miss) + bytes_.capacity() + bytes_.size();
}

TextSet::Batch::Miss& TextSet::MissOf(std::span<Batch> batches, uint32_t id) {
  return batches[id / Batch::kMaxTexts].misses_[id % Batch::kMaxTexts];
}

void TextSet::ForMissesOf(size_t thread, size_t threads, std::span<Batch> batches,
                          const auto& visit) {
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    std::vector<Batch::Miss>& misses = batches[batch].misses_;
    for (size_t i = 0; i < misses.size(); ++i) {
      if (ShardOf(misses[i].hash) * threads >> kShardBits == thread) {
        visit(misses[i], IdOf(batch, i));
      }
    }
  }
}

void TextSet::FindFirsts(size_t thread, size_t threads, std::span<Batch> batches) {
  const auto text_of = [&](uint32_t id) {
    return batches[id / Batch::kMaxTexts].TextOf(MissOf(batches, id));
  };
  ForMissesOf(thread, threads, batches, [&](Batch::Miss& miss, uint32_t id) {
    Shard& shard = shards_[ShardOf(miss.hash)];
    shard.MakeRoom();
    Slot& slot = shard.slots[shard.Probe(miss.hash, [&](uint32_t number) {
      return number >= kIsId && text_of(number - kIsId) == text_of(id);
    })];
    if (slot.number == kEmpty) {
      slot = {static_cast<uint32_t>(miss.hash), kIsId + id};
      ++shard.used;
    }
    miss.first = slot.number - kIsId;
  });
}

void TextSet::StoreFirsts(std::span<Batch> batches, size_t threads) {
  const auto for_firsts = [&](const auto& visit) {
    RunInParallel(threads, [&](size_t thread) {
      for (size_t batch = thread; batch < batches.size(); batch += threads) {
        std::vector<Batch::Miss>& misses = batches[batch].misses_;
        for (size_t i = 0; i < misses.size(); ++i) {
          if (misses[i].first == IdOf(batch, i)) visit(batch, misses[i]);
        }
      }
    });
  };
  // At first the size of each batch's new texts, and then where its next one goes.
  struct alignas(64) Place {
    size_t number = 0;
    size_t byte = 0;
  };
  std::vector<Place> places(batches.size());
  for_firsts([&](size_t batch, const Batch::Miss& miss) {
    ++places[batch].number;
    places[batch].byte += miss.size;
  });
  Place end{.number = size_};
  for (Place& place : places) {
    place = std::exchange(end, {end.number + place.number, end.byte + place.byte});
  }
  if (end.number > capacity_) {
    const size_t capacity = std::max(end.number, capacity_ + capacity_ / 2);
    const auto list = std::make_shared<absl::string_view[]>(capacity);
    std::copy_n(list_.get(), size_, list.get());
    list_ = list;
    capacity_ = capacity;
  }
  char* const block = blocks_.emplace_back(std::make_unique_for_overwrite<char[]>(end.byte)).get();
  for_firsts([&](size_t batch, Batch::Miss& miss) {
    Place& place = places[batch];
    std::ranges::copy(batches[batch].TextOf(miss), block + place.byte);
    list_[static_cast<ptrdiff_t>(place.number)] = {block + place.byte, miss.size};
    miss.new_number = static_cast<int32_t>(place.number++);
    place.byte += miss.size;
  });
  size_ = end.number;
  block_bytes_ += end.byte;
}

void TextSet::Add(std::span<Batch> batches, size_t threads) {
  size_t misses = 0;
  for (const Batch& batch : batches) misses += batch.misses_.size();
  if (misses == 0) return;
  threads = std::clamp<size_t>(misses / kMinItemsPerThread, 1, threads);
  const absl::MutexLock lock(&mutex_);
  RunInParallel(threads, [&](size_t thread) { FindFirsts(thread, threads, batches); });
  StoreFirsts(batches, threads);
  RunInParallel(threads, [&](size_t thread) {
    ForMissesOf(thread, threads, batches, [&](const Batch::Miss& miss, uint32_t id) {
      const int32_t number = MissOf(batches, miss.first).new_number;
      *miss.number += number;
      if (miss.first != id) return;
      Shard& shard = shards_[ShardOf(miss.hash)];
      const auto has_id = [id](uint32_t held) { return held == kIsId + id; };
      shard.slots[shard.Probe(miss.hash, has_id)].number = number;
    });
  });
}

size_t TextSet::bytes() const {
  size_t bytes = sizeof *this + capacity_ * sizeof(absl::string_view) + block_bytes_;
  for (const Shard& shard : shards_) bytes += shard.slots.size() * sizeof(Slot);
  return bytes;
}

size_t TextSet::BytesToAdd(std::span<const Batch> batches) const {
  size_t misses = 0;
  for (const Batch& batch : batches) misses += batch.misses_.size();
  // The list may be copied into a longer one, and each shard may double.
  constexpr size_t kBytesPerText = sizeof(absl::string_view) * 3 / 2 + 2 * sizeof(Slot);
  return misses == 0 ? 0 : (size_ + 2 * misses) * kBytesPerText;
}

}  // namespace gpuagg::engine

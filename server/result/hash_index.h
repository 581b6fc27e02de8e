#pragma once

#include <cstddef>
#include <cstdint>

#include "server/result/memory.h"

namespace gpuagg::engine::result {

// Finds the ids of items that are stored elsewhere. A slot keeps its item's hash, whose top bits
// choose the first slot to try, so the index grows in one sequential pass that reads no item.
class HashIndex {
 public:
  static constexpr uint32_t kNone = ~uint32_t{0};
  static constexpr size_t kMaxItems = size_t{1} << 31;

  explicit HashIndex(MemoryBudget& budget) : slots_(budget), spare_(budget) {}

  void Clear() { slots_.Clear(); }

  // Makes room for this many items in all. Must come before any other use.
  [[nodiscard]] bool Reserve(size_t items) { return HasRoom(slots_.size(), items) || Grow(items); }

  void Prefetch(uint32_t hash) const { __builtin_prefetch(&slots_[Home(hash)]); }

  // The first id with this hash that `matches`, or kNone.
  template <typename Matches>
  uint32_t Find(uint32_t hash, Matches matches) const {
    for (size_t i = Home(hash); slots_[i].id_plus_one != 0; i = Next(i)) {
      const Slot slot = slots_[i];
      if (slot.hash == hash && matches(slot.id_plus_one - 1)) return slot.id_plus_one - 1;
    }
    return kNone;
  }

  void Insert(uint32_t hash, uint32_t id) {
    size_t i = Home(hash);
    while (slots_[i].id_plus_one != 0) i = Next(i);
    slots_[i] = {hash, id + 1};
  }

 private:
  struct Slot {
    uint32_t hash;
    uint32_t id_plus_one;
  };

  static bool HasRoom(size_t slots, size_t items) { return items * 3 < slots * 2; }
  size_t Home(uint32_t hash) const { return hash * slots_.size() >> 32; }
  size_t Next(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  bool Grow(size_t items) {
    size_t size = 16;
    while (!HasRoom(size, items)) size *= 2;
    if (items > kMaxItems || !spare_.Resize(size)) return false;
    slots_.Swap(spare_);
    for (const Slot slot : spare_.span()) {
      if (slot.id_plus_one != 0) Insert(slot.hash, slot.id_plus_one - 1);
    }
    spare_.Clear();
    return true;
  }

  Buffer<Slot> slots_;
  Buffer<Slot> spare_;
};

}  // namespace gpuagg::engine::result

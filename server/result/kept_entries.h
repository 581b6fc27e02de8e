#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "server/core/entries.h"
#include "server/core/plan.h"
#include "server/result/cell.h"
#include "server/result/memory.h"

namespace gpuagg::engine::result {

// A copy of entries with distinct keys, as the device made them. As a rule nothing more is added to
// their groups, and then they are finalised from here, without ever entering a GroupTable.
class KeptEntries {
 public:
  explicit KeptEntries(MemoryBudget& budget) : budget_(budget), words_(budget) {}

  // Whether a plan's entries can be kept: they have keys, and refer to no text and no other scan.
  static bool Suit(const Plan& plan);

  void Clear() {
    words_.Clear();
    size_ = 0;
  }

  // Copies the used entries, or none if their layout is new or memory is short.
  [[nodiscard]] bool Add(const Entries& entries);

  size_t size() const { return size_; }
  Entries entries() const { return {&layout_, words_.data(), size_, stride()}; }
  const uint64_t* entry(size_t index) const { return words_.data() + index * stride(); }
  void Prefetch(size_t index) const { PrefetchWords(entry(index), stride()); }

  Cell KeyCell(size_t index, size_t key) const {
    const std::optional<int64_t> value = ReadKey(entry(index), layout_.keys[key]);
    return value ? Cell::Number(*value) : Cell::Null();
  }

 private:
  size_t stride() const { return layout_.words; }

  MemoryBudget& budget_;
  EntryLayout layout_;
  Buffer<uint64_t> words_;
  size_t size_ = 0;
};

}  // namespace gpuagg::engine::result

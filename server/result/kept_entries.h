#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/memory.h"

namespace gpuagg::engine::result {

// A copy of entries with distinct keys, as the device made them. As a rule nothing more is added to
// their groups, and then they are finalised from here, without ever entering a GroupTable.
class KeptEntries {
 public:
  explicit KeptEntries(MemoryBudget& budget) : budget_(budget), words_(budget) {}

  // Whether the entries can be kept: they are of the only scan, have keys, hold no numeric in
  // parts, and refer to no text that will be freed.
  static bool Suit(const Plan& plan, const Entries& entries);

  void Clear() {
    words_.Clear();
    size_ = 0;
  }

  // Copies the used entries, or none if their layout or texts are new or memory is short.
  [[nodiscard]] bool Add(const Entries& entries);

  // Forgets all entries but these, which are in ascending order. It keeps its memory for more.
  void Retain(std::span<const uint32_t> indexes);

  size_t size() const { return size_; }
  Entries entries() const { return {&layout_, words_.data(), size_, stride(), texts_}; }
  const uint64_t* entry(size_t index) const { return words_.data() + index * stride(); }
  void Prefetch(size_t index) const { PrefetchWords(entry(index), stride()); }

  Cell KeyCell(size_t index, size_t key, bool is_text) const {
    const std::optional<int64_t> value = ReadKey(entry(index), layout_.keys[key]);
    if (!value) return Cell::Null();
    return is_text ? Cell::Text(texts_[layout_.keys[key].domain].list[*value])
                   : Cell::Number(*value);
  }

 private:
  size_t stride() const { return layout_.words; }

  MemoryBudget& budget_;
  EntryLayout layout_;
  std::vector<Texts> texts_;
  Buffer<uint64_t> words_;
  size_t size_ = 0;
};

}  // namespace gpuagg::engine::result

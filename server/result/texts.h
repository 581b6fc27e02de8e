#pragma once

#include <bit>
#include <cstdint>

#include "absl/strings/string_view.h"
#include "server/result/hash_index.h"
#include "server/result/memory.h"

// On the host, a text key or state is one word: the address of a TextHeader followed by its bytes.
// A text that outlives the call needs no copy. Its word is a *reference*: the address of its
// string_view, plus one.

namespace gpuagg::engine::result {

struct TextHeader {
  uint32_t size;
  uint32_t capacity;
};

inline uint64_t ReferenceTo(const absl::string_view* text) {
  return std::bit_cast<uint64_t>(text) + 1;
}
inline bool IsReference(uint64_t word) { return word % 2 != 0; }

inline absl::string_view TextAt(uint64_t word) {
  if (IsReference(word)) return *std::bit_cast<const absl::string_view*>(word - 1);
  const auto* address = std::bit_cast<const uint64_t*>(word);
  return {reinterpret_cast<const char*>(address + 1), std::bit_cast<TextHeader>(*address).size};
}

// Makes `word`, which is zero, a reference or a text of this arena, a copy of `text`. However often
// a word is overwritten, it takes memory in proportion to its longest text.
[[nodiscard]] bool StoreText(absl::string_view text, Arena& arena, uint64_t& word);

// Keeps each text once, so that keys are equal when their words are.
class TextPool {
 public:
  explicit TextPool(MemoryBudget& budget) : arena_(budget), words_(budget), index_(budget) {}

  void Clear() {
    arena_.Clear();
    words_.Clear();
    index_.Clear();
  }

  [[nodiscard]] bool Intern(absl::string_view text, uint64_t& word);

 private:
  Arena arena_;
  Buffer<uint64_t> words_;
  HashIndex index_;
};

}  // namespace gpuagg::engine::result

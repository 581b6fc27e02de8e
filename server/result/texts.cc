#include "server/result/texts.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace gpuagg::engine::result {

bool StoreText(absl::string_view text, Arena& arena, uint64_t& word) {
  auto* address = IsReference(word) ? nullptr : std::bit_cast<uint64_t*>(word);
  size_t capacity = address == nullptr ? 0 : std::bit_cast<TextHeader>(*address).capacity;
  if (address == nullptr || text.size() > capacity) {
    const size_t words = (std::max(text.size(), capacity + capacity / 2) + 7) / sizeof(uint64_t);
    address = arena.Allocate(1 + words);
    if (address == nullptr) return false;
    capacity = words * sizeof(uint64_t);
    word = std::bit_cast<uint64_t>(address);
  }
  *address = std::bit_cast<uint64_t>(
      TextHeader{static_cast<uint32_t>(text.size()), static_cast<uint32_t>(capacity)});
  std::copy(text.begin(), text.end(), reinterpret_cast<char*>(address + 1));
  return true;
}

bool TextPool::Intern(absl::string_view text, uint64_t& word) {
  const size_t count = words_.size();
  if (!index_.Reserve(count + 1)) return false;
  const auto hash = static_cast<uint32_t>(absl::HashOf(text));
  const uint32_t found = index_.Find(hash, [&](uint32_t id) { return TextAt(words_[id]) == text; });
  if (found != HashIndex::kNone) {
    word = words_[found];
    return true;
  }
  word = 0;
  if (!StoreText(text, arena_, word) || !words_.Resize(count + 1)) return false;
  words_[count] = word;
  index_.Insert(hash, count);
  return true;
}

}  // namespace gpuagg::engine::result

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "server/data/dictionary.h"
#include "server/storage/host_memory.h"

namespace gpuagg::engine::table {

// A text column's strings. A copy takes constant time, shares their memory and goes on seeing just
// the strings that it had. Any copy may be read, with no lock, while one thread adds to the copy
// that has the most strings; no other may be added to.
class TextDictionary final : public Dictionary {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit TextDictionary(HostMemory& memory) : memory_(&memory) {}

  std::span<const absl::string_view> entries() const override { return entries_; }
  std::optional<int32_t> Find(absl::string_view text) const override;

  // The methods that take many strings overlap their cache misses, which are most of the time that
  // a large dictionary needs for a string.

  // Writes each text's code, or kAbsent.
  void FindAll(std::span<const absl::string_view> texts, std::span<int32_t> codes) const;
  // Writes each text's code. New ones are added in their order.
  absl::Status CodeAll(std::span<const absl::string_view> texts, std::span<int32_t> codes);

  // Makes room for more strings, of `bytes` in all. This touches nothing that other copies share.
  absl::Status Reserve(size_t count, size_t bytes);
  // REQUIRES: the text is new, and Reserve() has made room for it.
  int32_t AddReserved(absl::string_view text);
  void AddAllReserved(std::span<const absl::string_view> texts);

  size_t text_bytes() const { return text_bytes_; }
  // The 64-bit words that the strings take if each starts at one.
  size_t text_words() const { return text_words_; }
  size_t longest() const { return longest_; }
  size_t host_bytes() const;

 private:
  struct Index;
  struct TextBlock;

  // Writes the texts' hashes, and starts to load all that Probe() will read for them.
  void HashAndPrefetch(std::span<const absl::string_view> texts, uint32_t* hashes) const;
  // Returns the text's code, or kAbsent.
  int32_t Probe(absl::string_view text, uint32_t hash) const;
  int32_t Insert(absl::string_view text, uint32_t hash);
  absl::Status GrowIndex(size_t capacity);

  HostMemory* memory_;
  std::shared_ptr<Index> index_;
  std::span<const absl::string_view> entries_;  // a prefix of the index's entries
  std::shared_ptr<TextBlock> block_;            // the latest; it keeps the earlier ones alive
  std::span<char> room_;                        // the unused end of `block_`
  size_t text_bytes_ = 0;
  size_t text_words_ = 0;
  size_t longest_ = 0;
  size_t block_bytes_ = 0;
};

}  // namespace gpuagg::engine::table

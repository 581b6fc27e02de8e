#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"

namespace gpuagg::engine {

// Distinct strings, each with its index as its code.
class Dictionary {
 public:
  virtual ~Dictionary() = default;

  virtual std::span<const absl::string_view> entries() const = 0;
  virtual std::optional<int32_t> Find(absl::string_view text) const = 0;
};

// A dictionary of strings that someone else owns.
class ViewDictionary final : public Dictionary {
 public:
  // The memory that an entry takes, including the slack of a growing vector and hash table.
  static constexpr size_t kBytesPerEntry = 80;

  void Clear() {
    entries_.clear();
    codes_.clear();
  }

  int32_t Add(absl::string_view text) {
    const auto [place, is_new] = codes_.try_emplace(text, entries_.size());
    if (is_new) entries_.push_back(text);
    return place->second;
  }

  std::span<const absl::string_view> entries() const override { return entries_; }

  std::optional<int32_t> Find(absl::string_view text) const override {
    const auto place = codes_.find(text);
    return place == codes_.end() ? std::nullopt : std::optional(place->second);
  }

 private:
  std::vector<absl::string_view> entries_;
  absl::flat_hash_map<absl::string_view, int32_t> codes_;
};

}  // namespace gpuagg::engine

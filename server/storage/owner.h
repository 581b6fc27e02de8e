#pragma once

#include <array>
#include <string>
#include <utility>

namespace gpuagg::engine::table {

// Who owns a table. Each owner has a namespace of its own, which no other can see. The default
// value stands for callers with no owner, whose tables are shared: every owner may read them.
struct Owner {
  // The SHA-256 of the owner's key, so it may be stored without giving the key away.
  std::array<unsigned char, 32> id{};

  bool is_shared() const { return *this == Owner(); }

  bool operator==(const Owner&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Owner& owner) {
    return H::combine_contiguous(std::move(hash), owner.id.data(), owner.id.size());
  }
};

// Identifies a table.
using TableKey = std::pair<Owner, std::string>;

}  // namespace gpuagg::engine::table

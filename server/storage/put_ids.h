#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "server/storage/host_memory.h"

namespace gpuagg::engine::table {

// Hashes of what a put did. A repeat of it has the same ones.
struct PutFingerprint {
  uint64_t header = 0;  // of the mode, the range and the columns
  uint64_t rows = 0;
};

// The ids of a table's latest puts, with their fingerprints. Not thread-safe.
class PutIds {
 public:
  static constexpr size_t kMaxBytes = 64;
  static constexpr size_t kMaxCount = size_t{1} << 16;

  explicit PutIds(HostMemory& memory) : charge_(memory) {}

  std::optional<PutFingerprint> Find(absl::string_view id) const {
    const auto found = ids_.find(id);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  void Add(std::string id, PutFingerprint fingerprint) {
    if (oldest_first_.size() == kMaxCount) {
      ids_.erase(oldest_first_.front());
      oldest_first_.pop_front();
    } else {
      charge_.AddRegardless(kMaxBytes + 2 * sizeof(std::string) + 2 * sizeof(PutFingerprint));
    }
    ids_.emplace(oldest_first_.emplace_back(std::move(id)), fingerprint);
  }

 private:
  Charge charge_;
  std::deque<std::string> oldest_first_;
  absl::flat_hash_map<absl::string_view, PutFingerprint> ids_;
};

}  // namespace gpuagg::engine::table

#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "server/table/host_memory.h"

namespace gpuagg::engine::table {

// The ids of a table's latest puts. Not thread-safe.
class PutIds {
 public:
  static constexpr size_t kMaxBytes = 64;
  static constexpr size_t kMaxCount = size_t{1} << 16;

  explicit PutIds(HostMemory& memory) : charge_(memory) {}

  bool Contains(absl::string_view id) const { return ids_.contains(id); }

  void Add(std::string id) {
    if (oldest_first_.size() == kMaxCount) {
      ids_.erase(oldest_first_.front());
      oldest_first_.pop_front();
    } else {
      charge_.AddRegardless(kMaxBytes + 2 * sizeof(std::string));
    }
    ids_.insert(oldest_first_.emplace_back(std::move(id)));
  }

 private:
  Charge charge_;
  std::deque<std::string> oldest_first_;
  absl::flat_hash_set<absl::string_view> ids_;
};

}  // namespace gpuagg::engine::table

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"

// Room in a pool that the tables leave free. It is lent for data that queries derive from a table,
// and taken back when a put needs it.

namespace gpuagg::engine {

// A range of a pool, which stays valid for as long as this object lives.
class SpareRange {
 public:
  virtual ~SpareRange() = default;

  // In bytes from the pool's start. It is a multiple of kColumnAlignmentBytes.
  virtual size_t offset() const = 0;
  // Copies to `at` bytes from the range's start, and waits. REQUIRES: no other thread writes it.
  virtual absl::Status Write(size_t at, absl::string_view bytes) = 0;
};

// Holds a range until it is taken back. Thread-safe.
class SpareSlot {
 public:
  explicit SpareSlot(std::shared_ptr<SpareRange> range) : range_(std::move(range)) {}

  // Null once the range has been taken back. A query keeps the result only while it runs.
  std::shared_ptr<SpareRange> Get() const {
    const absl::MutexLock lock(&mutex_);
    return range_;
  }
  std::shared_ptr<SpareRange> Take() {
    const absl::MutexLock lock(&mutex_);
    return std::exchange(range_, nullptr);
  }

 private:
  mutable absl::Mutex mutex_;
  std::shared_ptr<SpareRange> range_ ABSL_GUARDED_BY(mutex_);
};

class SpareRoom {
 public:
  virtual ~SpareRoom() = default;

  // Returns null if the pool has no room at its current size. The range is of no use once `source`
  // has expired. `contents` gives all that has been written to it, in case a device loses that; it
  // owns those bytes, and any thread may call it.
  virtual std::shared_ptr<SpareSlot> Lend(int pool, size_t bytes, std::weak_ptr<const void> source,
                                          std::function<absl::string_view()> contents) = 0;
};

}  // namespace gpuagg::engine

#pragma once

#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/data/spare_room.h"
#include "server/storage/pool.h"

namespace gpuagg::engine::table {

// Lends the pools' spare room, and takes it back. A range that a query is reading is freed when the
// query ends. Thread-safe.
class SpareRanges final : public SpareRoom {
 public:
  explicit SpareRanges(Pools& pools) : pools_(pools) {}

  std::shared_ptr<SpareSlot> Lend(int pool, size_t bytes, std::weak_ptr<const void> source,
                                  std::function<absl::string_view()> contents) override;

  void TakeBackAll() { TakeBack(/*keeps_useful=*/false); }
  // Takes back the ranges whose sources have expired.
  void TakeBackUseless() { TakeBack(/*keeps_useful=*/true); }

 private:
  struct Lent {
    std::weak_ptr<SpareSlot> slot;
    std::weak_ptr<const void> source;
  };

  void TakeBack(bool keeps_useful);

  Pools& pools_;
  absl::Mutex mutex_;
  std::vector<Lent> lent_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine::table

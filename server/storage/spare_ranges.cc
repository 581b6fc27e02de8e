#include "server/storage/spare_ranges.h"

#include <utility>

namespace gpuagg::engine::table {
namespace {

class PooledRange final : public SpareRange {
 public:
  explicit PooledRange(std::shared_ptr<PoolCopy> copy) : copy_(std::move(copy)) {}

  size_t offset() const override { return copy_->offset(); }
  absl::Status Write(size_t at, absl::string_view bytes) override {
    return copy_->Write([&](RangeWriter write) { return write(at, bytes); });
  }

 private:
  const std::shared_ptr<PoolCopy> copy_;
};

}  // namespace

std::shared_ptr<SpareSlot> SpareRanges::Lend(int pool, size_t bytes,
                                             std::weak_ptr<const void> source,
                                             std::function<absl::string_view()> contents) {
  TakeBackUseless();
  const auto refill = [contents = std::move(contents)](RangeWriter write) {
    return write(0, contents());
  };
  // Growing the pool would create a buffer, which no query may do.
  std::shared_ptr<PoolCopy> copy = pools_.Reserve(pool, bytes, refill, /*may_grow=*/false);
  if (copy == nullptr) return nullptr;
  auto slot = std::make_shared<SpareSlot>(std::make_shared<PooledRange>(std::move(copy)));
  const absl::MutexLock lock(&mutex_);
  lent_.push_back({slot, std::move(source)});
  return slot;
}

void SpareRanges::TakeBack(bool keeps_useful) {
  const absl::MutexLock lock(&mutex_);
  std::erase_if(lent_, [keeps_useful](const Lent& lent) {
    const std::shared_ptr<SpareSlot> slot = lent.slot.lock();
    if (slot == nullptr) return true;
    if (keeps_useful && !lent.source.expired()) return false;
    slot->Take();
    return true;
  });
}

}  // namespace gpuagg::engine::table

#include "server/base/byte_budget.h"

namespace gpuagg::engine {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(100);

}  // namespace

void ByteBudget::Take(size_t bytes) { Take(bytes, absl::OkStatus).IgnoreError(); }

absl::Status ByteBudget::Take(size_t bytes, absl::FunctionRef<absl::Status()> interruption) {
  if (TryTake(bytes)) return absl::OkStatus();
  const absl::MutexLock lock(&mutex_);
  const auto place = waiters_.insert(waiters_.end(), bytes);
  const auto is_admitted = [&] {
    mutex_.AssertReaderHeld();
    return place == waiters_.begin() && HasRoom(bytes);
  };
  absl::Status status;
  while (status.ok() && !mutex_.AwaitWithTimeout(absl::Condition(&is_admitted), kPollInterval)) {
    mutex_.Unlock();
    status = interruption();
    mutex_.Lock();
  }
  waiters_.erase(place);
  if (status.ok()) held_ += bytes;
  return status;
}

bool ByteBudget::TryTake(size_t bytes) {
  const absl::MutexLock lock(&mutex_);
  if (!waiters_.empty() || !HasRoom(bytes)) return false;
  held_ += bytes;
  return true;
}

void ByteBudget::Give(size_t bytes) {
  const absl::MutexLock lock(&mutex_);
  held_ -= bytes;
}

size_t ByteBudget::held() const {
  const absl::MutexLock lock(&mutex_);
  return held_;
}

bool ByteBudget::has_waiters() const {
  const absl::MutexLock lock(&mutex_);
  return !waiters_.empty();
}

}  // namespace gpuagg::engine

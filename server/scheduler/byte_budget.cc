#include "server/scheduler/byte_budget.h"

namespace gpuagg::engine {

void ByteBudget::Take(size_t bytes) {
  const absl::MutexLock lock(&mutex_);
  const size_t ticket = next_ticket_++;
  const auto is_admitted = [&] {
    mutex_.AssertReaderHeld();
    return serving_ == ticket && HasRoom(bytes);
  };
  mutex_.Await(absl::Condition(&is_admitted));
  ++serving_;
  held_ += bytes;
}

bool ByteBudget::TryTake(size_t bytes) {
  const absl::MutexLock lock(&mutex_);
  if (serving_ != next_ticket_ || !HasRoom(bytes)) return false;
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
  return serving_ != next_ticket_;
}

}  // namespace gpuagg::engine

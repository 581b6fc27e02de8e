// Debian's Abseil is not instrumented, so ThreadSanitizer would see no lock in its Mutex. These
// definitions take the library's place. They poll, which is slow but plain.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

namespace absl {
ABSL_NAMESPACE_BEGIN
namespace {

// Any other state is the number of readers.
constexpr intptr_t kWritten = -1;
// The library's destructor reads flags from a CondVar's lowest byte.
constexpr intptr_t kSignal = 0x100;

void Pause() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

}  // namespace

void Mutex::AssertHeld() const {}
void Mutex::AssertReaderHeld() const {}

void Mutex::Lock() {
  for (intptr_t free = 0; !mu_.compare_exchange_weak(free, kWritten, std::memory_order_acquire,
                                                     std::memory_order_relaxed);
       free = 0) {
    Pause();
  }
}

void Mutex::Unlock() { mu_.store(0, std::memory_order_release); }

void Mutex::ReaderLock() {
  while (true) {
    intptr_t state = mu_.load(std::memory_order_relaxed);
    if (state != kWritten && mu_.compare_exchange_weak(state, state + 1, std::memory_order_acquire))
      return;
    Pause();
  }
}

void Mutex::ReaderUnlock() { mu_.fetch_sub(1, std::memory_order_release); }

bool Mutex::AwaitWithTimeout(const Condition& cond, Duration timeout) {
  const bool is_writer = mu_.load(std::memory_order_relaxed) == kWritten;
  for (const Time deadline = Now() + timeout; !cond.Eval();) {
    if (Now() >= deadline) return false;
    is_writer ? Unlock() : ReaderUnlock();
    Pause();
    is_writer ? Lock() : ReaderLock();
  }
  return true;
}

void Mutex::Await(const Condition& cond) { AwaitWithTimeout(cond, InfiniteDuration()); }

bool Mutex::LockWhenWithTimeout(const Condition& cond, Duration timeout) {
  Lock();
  return AwaitWithTimeout(cond, timeout);
}

void Mutex::LockWhen(const Condition& cond) { LockWhenWithTimeout(cond, InfiniteDuration()); }

void CondVar::SignalAll() { cv_.fetch_add(kSignal, std::memory_order_relaxed); }
void CondVar::Signal() { SignalAll(); }

bool CondVar::WaitWithTimeout(Mutex* mu, Duration timeout) {
  const auto is_signalled = [this, before = cv_.load(std::memory_order_relaxed)] {
    return cv_.load(std::memory_order_relaxed) != before;
  };
  return !mu->AwaitWithTimeout(Condition(&is_signalled), timeout);
}

void CondVar::Wait(Mutex* mu) { WaitWithTimeout(mu, InfiniteDuration()); }

ABSL_NAMESPACE_END
}  // namespace absl

// Debian's Abseil is not instrumented, so ThreadSanitizer would see no lock in its Mutex. These
// definitions take the library's place, for gRPC too. Each calls the library's own function, and
// tells ThreadSanitizer of the ordering that it gives. A function that is missing here shows up as
// a false report, never as a hidden race.

#include <dlfcn.h>

#include <bit>
#include <cstddef>
#include <cstdlib>

#include "absl/synchronization/blocking_counter.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

// From <sanitizer/tsan_interface.h>, which only some compilers install.
extern "C" void __tsan_acquire(const void* address);
extern "C" void __tsan_release(const void* address);

namespace absl {
ABSL_NAMESPACE_BEGIN
namespace {

// Returns the library's definition of a member function that this file defines too.
template <typename Member>
Member FindInLibrary(Member ours) {
  struct Parts {
    void* code;
    ptrdiff_t this_offset;
  };
  auto parts = std::bit_cast<Parts>(ours);
  Dl_info symbol{};
  if (dladdr(parts.code, &symbol) == 0 || symbol.dli_saddr != parts.code) std::abort();
  parts.code = dlsym(RTLD_NEXT, symbol.dli_sname);
  return std::bit_cast<Member>(parts);
}

template <auto kMember, typename Object, typename... Arguments>
auto CallLibrary(Object* object, const Arguments&... arguments) {
  static const auto member = FindInLibrary(kMember);
  return (object->*member)(arguments...);
}

// Readers release at an address of their own, so that one reader is not ordered after another.
const void* ReadersOf(const Mutex* mutex) { return reinterpret_cast<const char*>(mutex) + 1; }

void AcquireAsWriter(const Mutex* mutex) {
  __tsan_acquire(mutex);
  __tsan_acquire(ReadersOf(mutex));
}

// Calls a function of the library that releases `mutex`, waits, and takes it again.
template <auto kMember, typename Object, typename... Arguments>
auto WaitInLibrary(const Mutex* mutex, Object* object, const Arguments&... arguments) {
  struct AcquireOnReturn {
    const Mutex* mutex;
    ~AcquireOnReturn() { AcquireAsWriter(mutex); }
  };
  const AcquireOnReturn acquire{mutex};
  __tsan_release(mutex);
  return CallLibrary<kMember>(object, arguments...);
}

// The library evaluates a waiter's condition on whichever thread is giving up the mutex.
template <auto kMember, typename... Arguments>
auto AwaitInLibrary(Mutex* mutex, const Condition& condition, const Arguments&... arguments) {
  const auto evaluate = [&] {
    AcquireAsWriter(mutex);
    const bool holds = condition.Eval();
    __tsan_release(mutex);
    return holds;
  };
  return WaitInLibrary<kMember>(mutex, mutex, Condition(&evaluate), arguments...);
}

}  // namespace

void Mutex::Lock() {
  CallLibrary<&Mutex::Lock>(this);
  AcquireAsWriter(this);
}

bool Mutex::TryLock() {
  const bool is_locked = CallLibrary<&Mutex::TryLock>(this);
  if (is_locked) AcquireAsWriter(this);
  return is_locked;
}

void Mutex::Unlock() {
  __tsan_release(this);
  CallLibrary<&Mutex::Unlock>(this);
}

void Mutex::ReaderLock() {
  CallLibrary<&Mutex::ReaderLock>(this);
  __tsan_acquire(this);
}

void Mutex::ReaderUnlock() {
  __tsan_release(ReadersOf(this));
  CallLibrary<&Mutex::ReaderUnlock>(this);
}

void Mutex::Await(const Condition& cond) { AwaitInLibrary<&Mutex::Await>(this, cond); }

bool Mutex::AwaitWithDeadline(const Condition& cond, Time deadline) {
  return AwaitInLibrary<&Mutex::AwaitWithDeadline>(this, cond, deadline);
}

bool Mutex::AwaitWithTimeout(const Condition& cond, Duration timeout) {
  return AwaitInLibrary<&Mutex::AwaitWithTimeout>(this, cond, timeout);
}

void Mutex::LockWhen(const Condition& cond) {
  Lock();
  Await(cond);
}

bool Mutex::LockWhenWithTimeout(const Condition& cond, Duration timeout) {
  Lock();
  return AwaitWithTimeout(cond, timeout);
}

void CondVar::Wait(Mutex* mu) { WaitInLibrary<&CondVar::Wait>(mu, this, mu); }

bool CondVar::WaitWithDeadline(Mutex* mu, Time deadline) {
  return WaitInLibrary<&CondVar::WaitWithDeadline>(mu, this, mu, deadline);
}

bool CondVar::WaitWithTimeout(Mutex* mu, Duration timeout) {
  return WaitInLibrary<&CondVar::WaitWithTimeout>(mu, this, mu, timeout);
}

void Notification::Notify() {
  __tsan_release(&notified_yet_);
  CallLibrary<&Notification::Notify>(this);
}

void Notification::WaitForNotification() const {
  CallLibrary<&Notification::WaitForNotification>(this);
  __tsan_acquire(&notified_yet_);
}

bool BlockingCounter::DecrementCount() {
  __tsan_release(&count_);
  return CallLibrary<&BlockingCounter::DecrementCount>(this);
}

void BlockingCounter::Wait() {
  CallLibrary<&BlockingCounter::Wait>(this);
  __tsan_acquire(&count_);
}

ABSL_NAMESPACE_END
}  // namespace absl

#pragma once

#include <new>
#include <system_error>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"

// What happens when the system has no memory, or no thread, to give.
//
// A request's work runs within CatchOutOfMemory(), where a failed allocation unwinds the work and
// fails that request. Elsewhere only small bookkeeping allocates, which could not be undone. There,
// a failed allocation waits for the failing requests to free their memory, and tries again.

namespace gpuagg::engine {

// Sets the process's handlers for failed allocations, in C++ and in GMP.
void HandleFailedAllocations();

// RESOURCE_EXHAUSTED. These allocate nothing.
absl::Status OutOfMemory();
absl::Status OutOfThreads();

// While it exists, says what a failed `new` does on this thread.
class AllocationPolicy {
 public:
  enum Value : bool { kWait, kThrow };

  explicit AllocationPolicy(Value value) : outer_(std::exchange(current_, value)) {}
  AllocationPolicy(const AllocationPolicy&) = delete;
  AllocationPolicy& operator=(const AllocationPolicy&) = delete;
  ~AllocationPolicy() { current_ = outer_; }

  static Value current() { return current_; }

 private:
  static inline thread_local Value current_ = kWait;

  const Value outer_;
};

// Runs `work`, which returns nothing, a Status or a StatusOr.
template <typename Work>
auto CatchOutOfMemory(Work&& work) {
  using Returned = std::invoke_result_t<Work>;
  using Result = std::conditional_t<std::is_void_v<Returned>, absl::Status, Returned>;
  const AllocationPolicy policy(AllocationPolicy::kThrow);
  try {
    if constexpr (std::is_void_v<Returned>) {
      work();
      return Result();
    } else {
      return work();
    }
  } catch (const std::bad_alloc&) {
    return Result(OutOfMemory());
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::resource_unavailable_try_again) throw;
    return Result(OutOfThreads());
  }
}

}  // namespace gpuagg::engine

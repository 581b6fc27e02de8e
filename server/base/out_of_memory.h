#pragma once

#include <new>
#include <system_error>
#include <type_traits>

#include "absl/status/status.h"

// What happens when the system has no memory, or no thread, to give. A request's work runs within
// CatchOutOfMemory(), where a failed allocation unwinds the work and fails that request. Code that
// cannot be unwound makes only small allocations, which server/allocator.cc serves from a reserve.

namespace gpuagg::engine {

// RESOURCE_EXHAUSTED. These allocate nothing.
absl::Status OutOfMemory();
absl::Status OutOfThreads();

// Runs `work`, which returns nothing, a Status or a StatusOr.
template <typename Work>
auto CatchOutOfMemory(Work&& work) {
  using Returned = std::invoke_result_t<Work>;
  using Result = std::conditional_t<std::is_void_v<Returned>, absl::Status, Returned>;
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

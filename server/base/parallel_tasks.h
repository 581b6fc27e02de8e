#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/base/status.h"
#include "server/base/threads.h"

namespace gpuagg::engine {

// Calls `task` for each index below `count`, on up to `threads` threads that each take the next
// index when they are free. Once a task has failed no more are started.
inline absl::Status RunTasks(size_t count, size_t threads,
                             absl::FunctionRef<absl::Status(size_t index)> task) {
  std::vector<absl::Status> statuses(std::min(count, threads));
  std::atomic<size_t> next = 0;
  RunInParallel(statuses.size(), [&](size_t thread) {
    for (size_t index = next++; index < count; index = next++) {
      statuses[thread] = task(index);
      if (!statuses[thread].ok()) next = count;
    }
  });
  for (const absl::Status& status : statuses) RETURN_IF_ERROR(status);
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

#include "server/exec/morsel_loop.h"

#include <array>
#include <chrono>

#include "server/base/status.h"
#include "server/scheduler/awaited_job.h"

namespace gpuagg::engine {
namespace {

absl::Status Finish(AwaitedJob& job, Execution& execution) {
  const Clock::time_point start = Clock::now();
  RETURN_IF_ERROR(job.Wait());
  execution.Add(job.job().execution);
  execution.wait_nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  return absl::OkStatus();
}

}  // namespace

absl::Status MorselLoop::Run(uint64_t first, uint64_t end, size_t lanes, Write write,
                             Read read) const {
  std::array<AwaitedJob, 2> jobs;
  std::array<Morsel, 2> morsels;
  size_t oldest = 0;
  size_t under_way = 0;
  const bool can_be_interrupted = interruption != nullptr && *interruption;
  for (uint64_t next = first;;) {
    while (under_way < lanes && next < end) {
      // Asking takes a system call, which is not worth it before a request's only launch.
      if (can_be_interrupted && execution.launches + under_way > 0) {
        RETURN_IF_ERROR((*interruption)());
      }
      const size_t lane = oldest ^ under_way;
      Job& job = jobs[lane].Begin();
      job.owner = owner;
      job.client = client;
      const absl::StatusOr<uint64_t> stop = write(next, lane, job);
      // A second lane takes more memory, so its failure counts only if it recurs in the first.
      if (!stop.ok() && under_way == 0) return stop.status();
      if (stop.value_or(next) == next) break;
      jobs[lane].Submit(scheduler);
      morsels[lane] = {next, *stop, lane};
      next = *stop;
      ++under_way;
    }
    if (under_way == 0) return absl::OkStatus();

    RETURN_IF_ERROR(Finish(jobs[oldest], execution));
    ASSIGN_OR_RETURN(const uint64_t resume, read(morsels[oldest], jobs[oldest].job()));
    --under_way;
    if (resume == morsels[oldest].end) {
      oldest ^= under_way;
    } else {
      if (under_way > 0) Finish(jobs[oldest ^ 1], execution).IgnoreError();
      ++execution.retries;
      under_way = 0;
      next = resume;
    }
  }
}

}  // namespace gpuagg::engine

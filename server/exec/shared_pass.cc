#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/base/status.h"
#include "server/exec/find_rows.h"
#include "server/exec/fused_calls.h"
#include "server/exec/morsel_cutter.h"
#include "server/exec/morsel_loop.h"
#include "server/exec/shared_scans.h"

namespace gpuagg::engine {
namespace {

// Asking every call whether it is cancelled is not free.
constexpr std::chrono::milliseconds kTimeBetweenInterruptionChecks{5};

using Release = absl::FunctionRef<void(SharedScanCall&)>;

// One device's part of a pass.
class DevicePass {
 public:
  // `mutex` guards the outcomes of the calls, which every device's part writes.
  DevicePass(Scheduler& scheduler, std::vector<FusedCalls> tasks, const Source& source,
             Share& share, absl::Mutex& mutex, Release release)
      : scheduler_(scheduler),
        tasks_(std::move(tasks)),
        share_(share),
        mutex_(mutex),
        release_(release),
        cutter_(source, share, scheduler.max_block_bytes()) {
    ForEachCall([this](const SharedScanCall& call) {
      nanoseconds_per_row_ += call.query->scan.prepared().work_per_row / share_.device().speed;
    });
  }

  // Fails if any call did not read all the rows, since its time then says nothing of the device.
  absl::Status Run() {
    absl::Status status = CatchOutOfMemory([this] {
      return MorselLoop{scheduler_, share_.execution, this}.Run(
          0, cutter_.total_rows(), 2,
          [this](uint64_t first, size_t lane, Job& job) { return Write(first, lane, job); },
          [this](const Morsel& morsel, const Job& job) { return Read(morsel, job); });
    });
    const absl::MutexLock lock(&mutex_);
    status.Update(CatchOutOfMemory([this] {
      for (FusedCalls& fused : tasks_) fused.Finish();
      return absl::OkStatus();
    }));
    ForEachCall([&](SharedScanCall& call) {
      call.status.Update(status);
      Finish(call);
    });
    return has_lost_calls_ ? absl::AbortedError("a call left the pass") : status;
  }

 private:
  struct Lane {
    std::vector<kernels::Task> tasks;  // as tasks_
    size_t reports = 0;                // of each call
  };

  void ForEachCall(absl::FunctionRef<void(SharedScanCall&)> visit) {
    for (const FusedCalls& fused : tasks_) {
      for (SharedScanCall* call : fused.calls) visit(*call);
    }
  }

  void Finish(SharedScanCall& call) {
    if (--call.devices_left == 0) release_(call);
  }

  // Lets go of the calls that have failed or are interrupted. A morsel under way points into their
  // memory, so while there is one this only returns false.
  bool DropEndedCalls() {
    const absl::MutexLock lock(&mutex_);
    if (Clock::now() > next_check_) {
      next_check_ = Clock::now() + kTimeBetweenInterruptionChecks;
      ForEachCall([](SharedScanCall& call) {
        call.status.Update(call.query->scan.query().CheckInterruption());
      });
    }
    for (FusedCalls& fused : tasks_) {
      std::vector<SharedScanCall*>& calls = fused.calls;
      if (std::ranges::none_of(calls, &SharedScanCall::must_leave)) continue;
      if (under_way_ > 0) return false;
      has_lost_calls_ = true;
      const auto ended = std::ranges::partition(calls, std::not_fn(&SharedScanCall::must_leave));
      for (SharedScanCall* call : ended) Finish(*call);
      calls.erase(ended.begin(), ended.end());
    }
    std::erase_if(tasks_, [](const FusedCalls& fused) { return fused.calls.empty(); });
    return true;
  }

  absl::StatusOr<uint64_t> Write(uint64_t first, size_t lane, Job& job) {
    if (!DropEndedCalls() || tasks_.empty()) return first;
    const DeviceInfo& device = share_.device().info;
    Footprint footprint;
    size_t call_count = 0;
    job.requests = 0;
    for (const FusedCalls& fused : tasks_) {
      const std::vector<SharedScanCall*>& calls = fused.calls;
      footprint.Add(fused.Task(device.runs_teams).footprint());
      call_count += calls.size();
      for (size_t i = 0; i < calls.size(); ++i) {
        job.requests += i == 0 || calls[i]->query != calls[i - 1]->query ? 1 : 0;
      }
    }
    // Teams add into one report, and each task takes work-groups of its own.
    size_t segments = device.parallel_segments;
    if (device.runs_teams) {
      footprint.report_bytes = 1;
      segments = std::max<size_t>(segments / tasks_.size(), 1);
    }
    ASSIGN_OR_RETURN(const uint64_t end,
                     cutter_.Cut(first, footprint, segments, nanoseconds_per_row_, job));
    job.rows *= call_count;
    job.block.ShareGatheredBytes();
    auto& [written, reports] = lanes_[lane];
    reports = device.runs_teams ? 1 : cutter_.segments().size();
    written.clear();
    for (const FusedCalls& fused : tasks_) {
      const auto cells_of = [&](size_t set) { return fused.CellsOf(set); };
      RETURN_IF_ERROR(fused.Task(device.runs_teams)
                          .Write(cutter_.row_map(), cutter_.segments(), cells_of, job.block,
                                 written.emplace_back()));
    }
    ++under_way_;
    return end;
  }

  uint64_t Read(const Morsel& morsel, const Job& job) {
    --under_way_;
    const Lane& lane = lanes_[morsel.lane];
    const absl::MutexLock lock(&mutex_);
    size_t call_count = 0;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      call_count += tasks_[task].calls.size();
      tasks_[task].Read(job.block, lane.tasks[task], lane.reports);
    }
    nanoseconds_per_row_ = static_cast<double>(job.execution.kernel_nanoseconds) /
                           static_cast<double>(morsel.end - morsel.first);
    const double work_per_row =
        share_.device().speed * nanoseconds_per_row_ / static_cast<double>(call_count);
    ForEachCall([&](SharedScanCall& call) {
      call.execution.Add(job.execution);
      call.query->scan.prepared().work_per_row.store(work_per_row, std::memory_order_relaxed);
    });
    return morsel.end;
  }

  Scheduler& scheduler_;
  std::vector<FusedCalls> tasks_;
  Share& share_;
  absl::Mutex& mutex_;
  Release release_;
  MorselCutter cutter_;
  std::array<Lane, 2> lanes_;
  size_t under_way_ = 0;
  bool has_lost_calls_ = false;
  double nanoseconds_per_row_ = 0;
  Clock::time_point next_check_;
};

// The rows that at least one of the calls must read.
std::vector<RowRange> RowsOfAny(std::span<SharedScanCall* const> calls) {
  RowUnion all;
  std::vector<ChunkRows> found;
  for (const SharedScanCall* call : calls) {
    call->query->scan.FindRows(call->cells, call->query->rows, found);
    all.Add(found);
  }
  return std::move(all).Ranges();
}

void RunTasks(Scheduler& scheduler, const std::vector<FusedCalls>& tasks, Release release) {
  std::vector<SharedScanCall*> calls;
  Needs needs;
  for (const FusedCalls& fused : tasks) {
    calls.insert(calls.end(), fused.calls.begin(), fused.calls.end());
    needs.fp64 |= fused.Task(false).program->needs_fp64;
  }
  // These are copies, since the first call may leave before the others.
  const Query& query = calls[0]->query->scan.query();
  const std::shared_ptr<const void> table = query.table;
  const Source source = query.source;
  const std::vector<RowRange> rows = RowsOfAny(calls);
  absl::StatusOr<std::vector<Share>> shares =
      SplitRows(scheduler.devices(), source, rows, needs, calls.size());
  if (!shares.ok() || shares->empty()) {
    for (SharedScanCall* call : calls) {
      call->status = shares.status();
      release(*call);
    }
    return;
  }
  for (SharedScanCall* call : calls) call->devices_left = shares->size();
  absl::Mutex mutex;
  RunShares(*shares, [&](size_t share) {
    return DevicePass(scheduler, tasks, source, (*shares)[share], mutex, release).Run();
  }).IgnoreError();
}

}  // namespace

// Tasks that would crowd the rows out of a block go in a pass of their own.
void RunSharedPass(Scheduler& scheduler, std::span<SharedScanCall* const> calls, Release release) {
  const size_t max_bytes = scheduler.max_block_bytes();
  std::vector<FusedCalls> left = Fuse(calls, max_bytes);
  while (!left.empty()) {
    Footprint footprint;
    std::vector<FusedCalls> taken;
    do {
      footprint.Add(left.back().Task(false).footprint());
      const size_t input_bytes =
          footprint.fixed_bytes + footprint.constant_bytes + footprint.rows.bytes_per_slice;
      if (!taken.empty() && std::max(input_bytes, footprint.report_bytes) > max_bytes / 2) break;
      taken.push_back(std::move(left.back()));
      left.pop_back();
    } while (!left.empty());
    RunTasks(scheduler, taken, release);
  }
}

}  // namespace gpuagg::engine

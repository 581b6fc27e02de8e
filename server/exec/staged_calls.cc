#include "server/exec/staged_calls.h"

#include <algorithm>

#include "server/base/status.h"
#include "server/exec/strategy.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxCallsPerJob = 256;
// A stream's one writer finishes all the requests of its shared jobs, so none may take it long.
constexpr size_t kMaxSharedCalls = 16;
constexpr uint64_t kMaxSharedEntries = 16 * kKiB;

}  // namespace

void StagedCalls::Reset(const Query& query, Scheduler& scheduler, SmallCalls& small_calls,
                        const Retry& retry) {
  query_ = &query;
  scheduler_ = &scheduler;
  small_calls_ = &small_calls;
  retry_ = &retry;
  considered_.reset();
}

const char* StagedCalls::Prepare(size_t index, size_t call) {
  if (index == calls_.size()) calls_.push_back(std::make_unique<StagedCall>());
  return WhyNotStaged(*query_, call, small_calls_->SizeOf(call),
                      call == retry_->call ? retry_->attempt : StagedCall::Attempt{}, *scheduler_,
                      *calls_[index]);
}

const char* StagedCalls::WhyNot(size_t call) {
  if (considered_ != call) {
    considered_.reset();
    why_not_ = Prepare(0, call);
    considered_ = call;
  }
  return why_not_;
}

void StagedCalls::Release() {
  for (const auto& call : calls_) call->Release();
  considered_.reset();
}

absl::StatusOr<size_t> StagedCalls::Write(size_t first, bool shares_job, Job& job) {
  const size_t calls = std::min(query_->call_count - first, kMaxCallsPerJob);
  if (WhyNot(first) != nullptr || (shares_job && calls > kMaxSharedCalls)) return 0;
  size_t count = 1;
  if (shares_job) {
    uint64_t entries = calls_[0]->room();
    for (; count < calls; entries += calls_[count++]->room()) {
      if (Prepare(count, first + count) != nullptr) return 0;
    }
    if (entries > kMaxSharedEntries) return 0;
  }

  const Block::Mark mark = job.block.mark();
  const uint64_t rows = job.rows;
  const uint64_t cost = job.cost;
  size_t written = 0;
  for (; written < calls; ++written) {
    if (written >= count && Prepare(written, first + written) != nullptr) break;
    ASSIGN_OR_RETURN(const bool had_room, calls_[written]->Write(job));
    if (!had_room) break;
  }
  if (shares_job && written < calls) {
    job.block.RollBack(mark);
    job.rows = rows;
    job.cost = cost;
    return 0;
  }
  considered_.reset();
  return written;
}

}  // namespace gpuagg::engine

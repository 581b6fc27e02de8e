#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/exec/query.h"
#include "server/exec/small_calls.h"
#include "server/exec/staged_call.h"

namespace gpuagg::engine {

// Writes consecutive staged calls of a query into one job. It keeps its memory from one query to
// the next.
class StagedCalls {
 public:
  // The call that last had to run again, if any.
  struct Retry {
    size_t call = 0;
    StagedCall::Attempt attempt;
  };

  // `small_calls` says which calls are small. The arguments must outlive this use.
  void Reset(const Query& query, Scheduler& scheduler, SmallCalls& small_calls, const Retry& retry);

  // See WhyNotStaged(). If it returns null, the call is number 0, ready for Write().
  const char* WhyNot(size_t call);

  // As SmallCalls::Write().
  absl::StatusOr<size_t> Write(size_t first, bool shares_job, Job& job);

  // See StagedCall::Release(). REQUIRES: no job of theirs is running.
  void Release();

  // The calls that were written last.
  const StagedCall& operator[](size_t index) const { return *calls_[index]; }

 private:
  const char* Prepare(size_t index, size_t call);

  const Query* query_ = nullptr;
  Scheduler* scheduler_ = nullptr;
  SmallCalls* small_calls_ = nullptr;
  const Retry* retry_ = nullptr;
  std::vector<std::unique_ptr<StagedCall>> calls_;
  // The call that WhyNot() was last asked about, until it is written, and the answer.
  std::optional<size_t> considered_;
  const char* why_not_ = nullptr;
};

}  // namespace gpuagg::engine

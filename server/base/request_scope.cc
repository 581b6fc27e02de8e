#include "server/base/request_scope.h"

namespace gpuagg::engine {

void RequestScope::NoteOutOfMemory() {
  if (current_ == nullptr) return;
  current_->is_out_of_memory_ = true;
  steps_left_ = -1;
}

bool RequestScope::Poll() {
  RequestScope* const scope = current_;
  if (scope != nullptr && scope->is_out_of_memory_) return false;
  if (scope != nullptr && scope->interruption_ != nullptr && *scope->interruption_) {
    const std::lock_guard lock(scope->polling_);
    if (scope->is_interrupted_) return false;
    scope->status_ = (*scope->interruption_)();
    scope->is_interrupted_ = !scope->status_.ok();
    if (scope->is_interrupted_) return false;
  }
  steps_left_ = kStepsPerPoll;
  return true;
}

absl::Status MemoryCharge::Grow(size_t bytes) {
  RETURN_IF_ERROR(RequestScope::status());
  if (claim_ == nullptr) claim_ = RequestScope::CurrentClaim();
  if (claim_ == nullptr) return absl::OkStatus();
  if (!claim_->AddScratch(bytes - bytes_)) return claim_->Refusal();
  bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

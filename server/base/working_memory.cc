#include "server/base/working_memory.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

// While other claims exist, a claim must leave this share of its own size free. So a smaller
// request still fits, however many large ones there are.
constexpr size_t kClaimPerFreeByte = 8;

}  // namespace

bool Claim::Grow(Part& part, size_t bytes) {
  const absl::MutexLock lock(&memory_->mutex_);
  const size_t added = std::max<size_t>(bytes - bytes % kStepBytes, part) - part;
  const size_t held = groups_ + result_ + scratch_;
  const size_t others = memory_->held_ - held;
  const size_t own = held + added;
  would_fit_alone_ = own <= memory_->limit_;
  if (!would_fit_alone_) return false;
  if (others > 0 && others + own + own / kClaimPerFreeByte > memory_->limit_) {
    ++memory_->refusals_;
    return false;
  }
  part += added;
  memory_->held_ += added;
  return true;
}

void Claim::Give(Part& part) {
  if (part == 0) return;
  const absl::MutexLock lock(&memory_->mutex_);
  memory_->held_ -= part.exchange(0);
}

bool Claim::AddScratch(size_t bytes) {
  const size_t total = scratch_bytes_ += bytes;
  if (Cover(scratch_, total)) return true;
  scratch_bytes_ -= bytes;
  return false;
}

void Claim::RemoveScratch(size_t bytes) {
  scratch_bytes_ -= bytes;
  if (scratch_ == 0) return;
  const absl::MutexLock lock(&memory_->mutex_);
  const size_t kept = std::min<size_t>(scratch_, scratch_bytes_ / kStepBytes * kStepBytes);
  memory_->held_ -= scratch_.exchange(kept) - kept;
}

absl::Status Claim::Refusal() const {
  const std::string limit = absl::StrCat("max_working_bytes, which is ", memory_->limit_, " bytes");
  if (would_fit_alone_) return Busy("other requests hold too much of " + limit);
  return absl::ResourceExhaustedError("the query needs more than " + limit);
}

}  // namespace gpuagg::engine

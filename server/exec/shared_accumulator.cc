#include "server/exec/shared_accumulator.h"

#include "server/base/status.h"

namespace gpuagg::engine {

absl::Status SharedAccumulator::Add(Target target, const Entries& entries) {
  if (!RequestScope::Spend(entries.count * entries.stride)) return RequestScope::status();
  const absl::MutexLock lock(&mutex_);
  if (!holds_back_) return Pass(target, entries);
  if (entries.count == 0) return absl::OkStatus();
  // The last stride may run past the end of the memory.
  const size_t last_words = target.scan ? entries.layout->words : entries.stride;
  held_bytes_ += entries.count * entries.stride * sizeof(uint64_t);
  RETURN_IF_ERROR(charge_.Cover(held_bytes_));
  Held& held = held_.emplace_back(Held{
      target, *entries.layout, {entries.words, entries[entries.count - 1] + last_words}, entries});
  held.entries.layout = &held.layout;
  held.entries.words = held.words.data();
  return absl::OkStatus();
}

absl::Status SharedAccumulator::Pass(Target target, const Entries& entries) {
  return target.scan ? accumulator_.Add(*target.scan, entries, target.keys_are_new)
                     : accumulator_.AddOutliers(entries);
}

absl::Status SharedAccumulator::Commit() {
  const absl::MutexLock lock(&mutex_);
  for (; !held_.empty(); held_.pop_front()) {
    RETURN_IF_ERROR(Pass(held_.front().target, held_.front().entries));
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

#include "server/scheduler/group_buffers.h"

#include <algorithm>
#include <numeric>

#include "absl/cleanup/cleanup.h"
#include "absl/time/time.h"
#include "server/base/request_scope.h"
#include "server/device/block.h"

namespace gpuagg::engine {
namespace {

// A kernel addresses a table's words with 31 bits.
constexpr size_t kMaxWords = (size_t{1} << 31) - 1;
// Tables start with a cache line, so that an entry of a line's size touches only one.
constexpr size_t kLineWords = 16;
// A lease is small if a buffer holds this many of its size.
constexpr size_t kSmallLeasesPerBuffer = 64;
// How soon a request that waits notices a cancellation or a timeout. The wait has no bound, since a
// streamed result keeps its lease until its client has read it.
constexpr absl::Duration kPollTime = absl::Milliseconds(10);

size_t UsableWords(size_t bytes) { return std::min(bytes / kWordBytes, kMaxWords); }

}  // namespace

GroupBuffers::GroupBuffers(const DeviceInfo& device, int slots)
    : slots_(slots),
      max_table_words_(
          UsableWords(std::min(device.first_group_buffer_bytes, device.group_buffer_bytes))),
      buffers_(slots, RangeAllocator(max_table_words_)),
      words_(slots, max_table_words_.load()) {}

void GroupBuffers::Extend(int slot, size_t bytes) {
  const size_t words = UsableWords(bytes);
  const absl::MutexLock lock(&mutex_);
  if (words <= words_[slot]) return;
  buffers_[slot].Give(words_[slot], words - words_[slot]);
  words_[slot] = words;
  max_table_words_ = std::max(max_table_words_.load(), words);
  changed_.SignalAll();
}

size_t GroupBuffers::words_of(int slot) const {
  const absl::MutexLock lock(&mutex_);
  return words_[slot];
}

size_t GroupBuffers::waiting() const {
  const absl::MutexLock lock(&mutex_);
  return waiting_.size();
}

bool GroupBuffers::TryLease(TableLease& lease, std::optional<int> spared) {
  // The emptiest first, to spread large queries over the slots.
  std::vector<int> slots(buffers_.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::stable_sort(slots, std::greater(), [&](int slot) {
    mutex_.AssertHeld();
    return buffers_[slot].free_size();
  });
  for (const int slot : slots) {
    if (slot == spared) continue;
    if (const auto first = buffers_[slot].Take(lease.words)) {
      lease.slot = slot;
      lease.first_word = *first;
      return true;
    }
  }
  return false;
}

int GroupBuffers::EmptiestThatHolds(size_t words) const {
  int best = 0;
  for (int slot = 1; slot < slots_; ++slot) {
    if (words_[slot] < words) continue;
    if (words_[best] < words || buffers_[slot].free_size() > buffers_[best].free_size())
      best = slot;
  }
  return best;
}

// Leaves the lease with no words if the request is interrupted.
void GroupBuffers::AwaitRoom(TableLease& lease) {
  const bool is_small = lease.words <= max_table_words_ / kSmallLeasesPerBuffer;
  const auto place = waiting_.insert(waiting_.end(), &lease);
  const absl::Cleanup leave = [&] {
    mutex_.AssertHeld();
    if (place == waiting_.begin()) awaited_slot_.reset();
    waiting_.erase(place);
    changed_.SignalAll();
  };
  while (true) {
    if (place != waiting_.begin()) {
      if (is_small && awaited_slot_ && TryLease(lease, awaited_slot_)) return;
    } else if (TryLease(lease, std::nullopt)) {
      return;
    } else if (!awaited_slot_) {
      awaited_slot_ = EmptiestThatHolds(lease.words);
      changed_.SignalAll();
    }
    changed_.WaitWithTimeout(&mutex_, kPollTime);
    mutex_.Unlock();
    const bool goes_on = RequestScope::Spend(RequestScope::kStepsPerPoll + 1);
    mutex_.Lock();
    if (!goes_on) break;
  }
  lease.words = 0;
}

std::shared_ptr<const TableLease> GroupBuffers::Lease(size_t words) {
  TableLease lease{.words = std::min(RoundUp(words, kLineWords), max_table_words_.load())};
  {
    const absl::MutexLock lock(&mutex_);
    AwaitRoom(lease);
  }
  if (lease.words == 0) return nullptr;
  return {new TableLease(lease), [this](const TableLease* ended) {
            const std::unique_ptr<const TableLease> owned(ended);
            const absl::MutexLock lock(&mutex_);
            buffers_[ended->slot].Give(ended->first_word, ended->words);
            changed_.SignalAll();
          }};
}

}  // namespace gpuagg::engine

#include "server/scheduler/group_buffers.h"

#include <algorithm>
#include <numeric>

namespace gpuagg::engine {

int GroupBuffers::AddSlot(const DeviceInfo& device) {
  const absl::MutexLock lock(&mutex_);
  // A kernel addresses a table's words with 31 bits.
  const size_t words = std::min(device.group_buffer_bytes / kWordBytes, (size_t{1} << 31) - 1);
  max_table_words_ = buffers_.empty() ? words : std::min(max_table_words_, words);
  buffers_.push_back({&device, RangeAllocator(words)});
  return static_cast<int>(buffers_.size()) - 1;
}

bool GroupBuffers::TryLease(size_t table_words, uint64_t rows, Needs needs, TableLease& lease) {
  // The emptiest first, to spread large queries over the slots.
  std::vector<int> slots(buffers_.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::stable_sort(slots, std::greater(), [&](int slot) {
    return std::pair(needs.AreMetBy(*buffers_[slot].device), buffers_[slot].words.free_size());
  });
  for (const int slot : slots) {
    const DeviceInfo& device = *buffers_[slot].device;
    if (needs.AreMetBy(device) != needs.AreMetBy(*buffers_[slots[0]].device)) break;
    const size_t useful =
        std::clamp<size_t>(rows / device.min_segment_rows, 1, device.parallel_segments);
    const size_t tables = device.runs_teams ? 1 : std::min(useful, max_table_words_ / table_words);
    if (const auto first = buffers_[slot].words.Take(tables * table_words)) {
      lease = {slot, &device, *first, tables, tables * table_words};
      return true;
    }
  }
  return false;
}

std::shared_ptr<const TableLease> GroupBuffers::Lease(size_t table_words, uint64_t rows,
                                                      Needs needs) {
  TableLease lease;
  {
    const absl::MutexLock lock(&mutex_);
    const uint64_t ticket = next_ticket_++;
    while (ticket != serving_ || !TryLease(table_words, rows, needs, lease)) {
      changed_.Wait(&mutex_);
    }
    ++serving_;
    changed_.SignalAll();
  }
  return {new TableLease(lease), [this](const TableLease* ended) {
            const std::unique_ptr<const TableLease> owned(ended);
            const absl::MutexLock lock(&mutex_);
            buffers_[ended->slot].words.Give(ended->first_word, ended->words);
            changed_.SignalAll();
          }};
}

}  // namespace gpuagg::engine

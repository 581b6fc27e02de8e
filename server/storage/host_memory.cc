#include "server/storage/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "server/base/limits.h"
#include "server/base/status.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kLeastBytesToReturn = 256 * kKiB;
constexpr size_t kPrefaultedBytes = 128 * kKiB;

void AdviseWholePages(void* start, size_t bytes, int advice) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, start, bytes) != nullptr) madvise(start, bytes / page * page, advice);
}

}  // namespace

void ReturnPages(void* start, size_t bytes) { AdviseWholePages(start, bytes, MADV_DONTNEED); }

absl::Status Charge::Add(size_t bytes) {
  bool may_reclaim = memory_->reclaim_ != nullptr;
  size_t held = memory_->held_;
  do {
    if (bytes > memory_->limit_ - std::min(held, memory_->limit_) &&
        std::exchange(may_reclaim, false)) {
      memory_->reclaim_();
      held = memory_->held_;
    }
    if (bytes > memory_->limit_ - std::min(held, memory_->limit_)) {
      return WithSqlState(
          absl::ResourceExhaustedError(absl::StrCat(
              "tables, with the puts under way, hold ", held, " bytes; ", bytes,
              " more would pass the limit of ", memory_->limit_, " (--max-table-bytes)")),
          sql_state::kConfigurationLimitExceeded);
    }
  } while (!memory_->held_.compare_exchange_weak(held, held + bytes));
  bytes_ += bytes;
  return absl::OkStatus();
}

void Charge::AddRegardless(size_t bytes) {
  memory_->held_ += bytes;
  bytes_ += bytes;
}

void ChargedBuffer::Free::operator()(char* data) const {
  // free() would keep the pages, and a dropped table would still look resident.
  if (capacity >= kLeastBytesToReturn) ReturnPages(data, capacity);
  std::free(data);
}

absl::Status ChargedBuffer::GrowTo(size_t size, size_t expected_size) {
  if (size > capacity() && !Reallocate(std::max({size, expected_size, 2 * capacity()}))) {
    return OutOfMemory();
  }
  const size_t old_size = charge_.bytes();
  RETURN_IF_ERROR(charge_.Add(size - old_size));
  // One system call for the next pages costs less than a fault for each. If the system cannot do
  // that, they are faulted in as usual.
  if (expected_size > size && size / kPrefaultedBytes > old_size / kPrefaultedBytes) {
    AdviseWholePages(data() + size, std::min(kPrefaultedBytes, capacity() - size),
                     MADV_POPULATE_WRITE);
  }
  return absl::OkStatus();
}

void ChargedBuffer::ShrinkToFit() {
  if (size() > 0 && size() < capacity()) Reallocate(size());
}

bool ChargedBuffer::Reallocate(size_t capacity) {
  void* moved = std::realloc(data_.get(), capacity);
  if (moved == nullptr) return false;
  std::ignore = data_.release();  // realloc() has taken it
  data_ = {static_cast<char*>(moved), Free{capacity}};
  return true;
}

}  // namespace gpuagg::engine::table

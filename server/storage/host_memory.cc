#include "server/storage/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "server/base/limits.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kLeastBytesToReturn = 256 * kKiB;

}  // namespace

void ReturnPages(void* start, size_t bytes) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, start, bytes) != nullptr) {
    madvise(start, bytes / page * page, MADV_DONTNEED);
  }
}

absl::Status Charge::Add(size_t bytes) {
  size_t held = memory_->held_;
  do {
    if (bytes > memory_->limit_ - std::min(held, memory_->limit_)) {
      return absl::ResourceExhaustedError(
          absl::StrCat("tables, with the puts under way, hold ", held, " bytes; ", bytes,
                       " more would pass the limit of ", memory_->limit_, " (--max-table-bytes)"));
    }
  } while (!memory_->held_.compare_exchange_weak(held, held + bytes));
  bytes_ += bytes;
  return absl::OkStatus();
}

void Charge::AddRegardless(size_t bytes) {
  memory_->held_ += bytes;
  bytes_ += bytes;
}

Buffer::~Buffer() {
  // free() would keep the pages, and a dropped table would still look resident.
  if (capacity_ >= kLeastBytesToReturn) ReturnPages(data_, capacity_);
  std::free(data_);
}

absl::Status Buffer::GrowTo(size_t size, size_t expected_size) {
  if (size > capacity_ && !Reallocate(std::max({size, expected_size, 2 * capacity_}))) {
    return absl::ResourceExhaustedError("the host is out of memory");
  }
  return charge_.Add(size - charge_.bytes());
}

void Buffer::ShrinkToFit() {
  if (size() > 0 && size() < capacity_) Reallocate(size());
}

bool Buffer::Reallocate(size_t capacity) {
  void* moved = std::realloc(data_, capacity);
  if (moved == nullptr) return false;
  data_ = static_cast<char*>(moved);
  capacity_ = capacity;
  return true;
}

}  // namespace gpuagg::engine::table

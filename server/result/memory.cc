#include "server/result/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/core/limits.h"

namespace gpuagg::engine::result {
namespace {

constexpr size_t kMinBufferBytes = 256;
constexpr size_t kHugePageBytes = 2 * kMiB;
constexpr size_t kMinMappedBytes = kHugePageBytes;
constexpr size_t kBlockWords = 4096;

char* MappedOrNull(void* address) {
  return address == MAP_FAILED ? nullptr : static_cast<char*>(address);
}

char* Map(size_t bytes) {
  char* data = MappedOrNull(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // All of it, or the mapping would be split and could not be moved.
  if (data != nullptr) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

}  // namespace

absl::Status MemoryBudget::Refusal() const {
  if (system_refused_) return absl::ResourceExhaustedError("out of memory for the query's groups");
  return absl::ResourceExhaustedError(absl::StrCat(
      "the query's groups need more than max_group_bytes, which is ", limit_bytes_, " bytes"));
}

absl::Status ResultTooLarge(size_t max_result_bytes) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "the result needs more than max_result_bytes, which is ", max_result_bytes, " bytes"));
}

void AdviseHugePages(char* data, size_t bytes) {
  void* start = data;
  if (std::align(kHugePageBytes, kHugePageBytes, start, bytes) == nullptr) return;
  madvise(start, bytes - bytes % kHugePageBytes, MADV_HUGEPAGE);
}

RawBuffer::~RawBuffer() {
  Truncate(0);
  Free();
}

void RawBuffer::Swap(RawBuffer& other) {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
}

bool RawBuffer::Grow(size_t size) {
  const size_t capacity = std::bit_ceil(std::max(size, kMinBufferBytes));
  char* data = nullptr;
  if (capacity < kMinMappedBytes) {
    data = static_cast<char*>(std::realloc(data_, capacity));
  } else if (capacity_ >= kMinMappedBytes) {
    data = MappedOrNull(mremap(data_, capacity_, capacity, MREMAP_MAYMOVE));
  } else {
    data = Map(capacity);
    if (data != nullptr) {
      std::copy_n(data_, size_, data);
      Free();
    }
  }
  if (data == nullptr) {
    budget_.Refund(size - size_);
    budget_.NoteSystemRefusal();
    return false;
  }
  data_ = data;
  capacity_ = capacity;
  return true;
}

void RawBuffer::Free() {
  if (capacity_ >= kMinMappedBytes) {
    munmap(data_, capacity_);
  } else {
    std::free(data_);
  }
  data_ = nullptr;
  capacity_ = 0;
}

uint64_t* Arena::Allocate(size_t words) {
  if (!budget_.Charge(words * sizeof(uint64_t))) return nullptr;
  charged_bytes_ += words * sizeof(uint64_t);
  if (words > unused_.size()) {
    if (words > kBlockWords / 8) {
      return oversized_.emplace_back(std::make_unique_for_overwrite<uint64_t[]>(words)).get();
    }
    blocks_.push_back(std::make_unique_for_overwrite<uint64_t[]>(kBlockWords));
    unused_ = {blocks_.back().get(), kBlockWords};
  }
  uint64_t* start = unused_.data();
  unused_ = unused_.subspan(words);
  return start;
}

void Arena::Rewind() {
  budget_.Refund(std::exchange(charged_bytes_, 0));
  oversized_ = std::vector<Block>();
  if (blocks_.empty()) return;
  blocks_.resize(1);
  blocks_.shrink_to_fit();
  unused_ = {blocks_.front().get(), kBlockWords};
}

}  // namespace gpuagg::engine::result

#include "server/result/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

#include "absl/strings/str_cat.h"
#include "server/base/huge_pages.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/result/buffer_cache.h"

namespace gpuagg::engine::result {
namespace {

constexpr size_t kMinBufferBytes = 256;
constexpr size_t kMinMappedBytes = kHugePageBytes;
constexpr size_t kBlockWords = 4096;
// The caches hold enough for a million groups or two, and for their result.
constexpr size_t kSpareMappedBytes = 192 * kMiB;
constexpr size_t kSpareStringBytes = 64 * kMiB;
constexpr size_t kMinSpareStringBytes = 256 * kKiB;

char* MappedOrNull(void* address) {
  return address == MAP_FAILED ? nullptr : static_cast<char*>(address);
}

char* Map(size_t bytes) {
  char* data = MappedOrNull(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // Advice on only a part would split the mapping, which mremap() could then not move.
  if (data != nullptr) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

struct Mapping {
  struct Unmap {
    void operator()(char* data) const { munmap(data, bytes); }
    size_t bytes;
  };

  size_t capacity() const { return pages.get_deleter().bytes; }

  std::unique_ptr<char, Unmap> pages;
};

// Never destroyed, since other threads may outlast main().
BufferCache<Mapping>& SpareMappings() {
  static auto* const spares = new BufferCache<Mapping>(kSpareMappedBytes);
  return *spares;
}

BufferCache<std::string>& SpareStrings() {
  static auto* const spares = new BufferCache<std::string>(kSpareStringBytes);
  return *spares;
}

}  // namespace

absl::Status MemoryBudget::Refusal() const {
  if (refuser_ == Refuser::kClaim) return claim_->Refusal();
  if (refuser_ == Refuser::kSystem) {
    return WithSqlState(absl::ResourceExhaustedError("out of memory for the query's groups"),
                        sql_state::kOutOfMemory);
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "the query's groups need more than max_group_bytes, which is ", limit_bytes_, " bytes"));
}

absl::Status ResultRoom::Refusal(size_t bytes) const {
  if (bytes <= max_bytes_) return claim_->Refusal();
  return absl::ResourceExhaustedError(
      absl::StrCat("the result needs more than max_result_bytes, which is ", max_bytes_, " bytes"));
}

void Reserve(std::string& buffer, size_t bytes) {
  if (bytes <= buffer.capacity()) return;
  // Doubling keeps the copying linear when a buffer is filled in many steps.
  bytes = std::max(bytes, 2 * buffer.size());
  if (bytes < kMinSpareStringBytes) return buffer.reserve(bytes);
  if (std::optional<std::string> spare = SpareStrings().Take(bytes)) {
    spare->assign(buffer);
    return buffer.swap(*spare);
  }
  // Slightly larger, so that once recycled it can hold another result of about this size.
  ReserveHugePages(buffer, bytes + bytes / 16);
}

void Recycle(std::string& buffer) {
  std::string taken;
  taken.swap(buffer);
  if (taken.capacity() >= kMinSpareStringBytes) SpareStrings().Give(std::move(taken));
}

bool RawBuffer::Grow(size_t bytes, size_t used_bytes) {
  RawBuffer grown{.capacity = std::bit_ceil(std::max(bytes, kMinBufferBytes))};
  if (grown.capacity < kMinMappedBytes) {
    grown.data = static_cast<char*>(std::realloc(data, grown.capacity));
  } else if (capacity >= kMinMappedBytes) {
    grown.data = MappedOrNull(mremap(data, capacity, grown.capacity, MREMAP_MAYMOVE));
  } else {
    std::optional<Mapping> spare =
        SpareMappings().Take(grown.capacity, /*keeps_growing=*/used_bytes > 0);
    if (spare) grown.capacity = spare->capacity();
    grown.data = spare ? spare->pages.release() : Map(grown.capacity);
    if (grown.data == nullptr) return false;
    std::copy_n(data, used_bytes, grown.data);
    Free();
  }
  if (grown.data != nullptr) *this = grown;
  return grown.data != nullptr;
}

void RawBuffer::Free() {
  if (capacity >= kMinMappedBytes) {
    SpareMappings().Give({{data, {capacity}}});
  } else {
    std::free(data);
  }
  *this = {};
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

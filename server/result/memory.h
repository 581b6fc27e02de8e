#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
#include "server/base/working_memory.h"

// The memory of one call's groups. All of it is charged to a budget before it is taken, by what is
// in use rather than by capacity, so that a refusal does not depend on what ran earlier. Throughout
// this folder, a function that returns false or null has been refused by the budget.

namespace gpuagg::engine::result {

class MemoryBudget {
 public:
  // REQUIRES: nothing is charged.
  void Reset(size_t limit_bytes, Claim* claim) {
    limit_bytes_ = limit_bytes;
    claim_ = claim;
    refuser_ = Refuser::kLimit;
  }

  [[nodiscard]] bool Charge(size_t bytes) {
    if (bytes > limit_bytes_ - used_bytes_) return false;
    if (claim_ != nullptr && !claim_->CoverGroups(used_bytes_ + bytes)) [[unlikely]] {
      refuser_ = Refuser::kClaim;
      return false;
    }
    used_bytes_ += bytes;
    return true;
  }
  void Refund(size_t bytes) { used_bytes_ -= bytes; }
  void NoteSystemRefusal() { refuser_ = Refuser::kSystem; }

  size_t limit_bytes() const { return limit_bytes_; }
  // A budget for one of `threads` threads, which may use an equal share of what is left.
  MemoryBudget Share(size_t threads) const {
    MemoryBudget share = *this;
    share.claim_ = nullptr;
    share.used_bytes_ = limit_bytes_ - (limit_bytes_ - used_bytes_) / threads;
    return share;
  }

  // The error to return after memory was refused.
  absl::Status Refusal() const;

 private:
  enum class Refuser : uint8_t { kLimit, kClaim, kSystem };

  size_t limit_bytes_ = 0;
  size_t used_bytes_ = 0;
  Claim* claim_ = nullptr;
  Refuser refuser_ = Refuser::kLimit;
};

// The limit on the size of a request's result. Thread-safe.
class ResultRoom {
 public:
  ResultRoom(size_t max_bytes, Claim* claim) : max_bytes_(max_bytes), claim_(claim) {}

  [[nodiscard]] bool Fits(size_t bytes) const {
    return bytes <= max_bytes_ && (claim_ == nullptr || claim_->CoverResult(bytes));
  }
  // The error to return after Fits(bytes) was false.
  absl::Status Refusal(size_t bytes) const;

 private:
  size_t max_bytes_;
  Claim* claim_;
};

inline void PrefetchWords(const uint64_t* words, size_t count) {
  constexpr size_t kLineWords = 8;
  for (size_t i = 0; i < count; i += kLineWords) __builtin_prefetch(words + i);
  if (count != 0) __builtin_prefetch(words + count - 1);
  // GCC takes a function that only prefetches to have no effect, and drops the calls to it.
  __asm__ volatile("");
}

// Like std::string::reserve(). A large buffer reuses memory from Recycle(), or gets huge pages.
void Reserve(std::string& buffer, size_t bytes);
// Takes the buffer's memory, for a later Reserve(), and leaves it empty.
void Recycle(std::string& buffer);

// Growable bytes. A large buffer is mapped, so it grows without a copy and uses huge pages. When
// freed, it goes to a BufferCache or straight back to the system.
class RawBuffer {
 public:
  explicit RawBuffer(MemoryBudget& budget) : budget_(budget) {}
  RawBuffer(const RawBuffer&) = delete;
  RawBuffer& operator=(const RawBuffer&) = delete;
  ~RawBuffer();

  // New bytes are zero.
  [[nodiscard]] bool Resize(size_t size) {
    if (size <= size_) {
      Truncate(size);
      return true;
    }
    const size_t start = size_;
    if (!Extend(size - start)) return false;
    std::memset(data_ + start, 0, size - start);
    return true;
  }

  // REQUIRES: bytes > 0.
  [[nodiscard]] bool Append(const void* from, size_t bytes) {
    if (!Extend(bytes)) return false;
    std::memcpy(data_ + size_ - bytes, from, bytes);
    return true;
  }

  void Truncate(size_t size) {
    budget_.Refund(size_ - size);
    size_ = size;
  }

  // Keeps the memory only if it is small.
  void Clear() {
    Truncate(0);
    if (capacity_ > kMaxKeptBytes) Free();
  }

  void Swap(RawBuffer& other);

  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kMaxKeptBytes = size_t{64} << 10;

  bool Extend(size_t bytes) {
    if (!budget_.Charge(bytes)) return false;
    if (size_ + bytes > capacity_ && !Grow(size_ + bytes)) return false;
    size_ += bytes;
    return true;
  }
  bool Grow(size_t size);
  void Free();

  MemoryBudget& budget_;
  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

template <typename T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit Buffer(MemoryBudget& budget) : bytes_(budget) {}

  [[nodiscard]] bool Resize(size_t size) { return bytes_.Resize(size * sizeof(T)); }
  [[nodiscard]] bool Append(std::span<const T> items) {
    return bytes_.Append(items.data(), items.size_bytes());
  }
  void Truncate(size_t size) { bytes_.Truncate(size * sizeof(T)); }
  void Clear() { bytes_.Clear(); }
  void Swap(Buffer& other) { bytes_.Swap(other.bytes_); }

  T* data() const { return reinterpret_cast<T*>(bytes_.data()); }
  size_t size() const { return bytes_.size() / sizeof(T); }
  T& operator[](size_t index) const { return data()[index]; }
  std::span<T> span() const { return {data(), size()}; }

 private:
  RawBuffer bytes_;
};

// Allocates words that stay at their address until Clear().
class Arena {
 public:
  explicit Arena(MemoryBudget& budget) : budget_(budget) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() { budget_.Refund(charged_bytes_); }

  // The words are not initialised.
  [[nodiscard]] uint64_t* Allocate(size_t words);

  void Clear() {
    if (charged_bytes_ != 0) Rewind();
  }

 private:
  using Block = std::unique_ptr<uint64_t[]>;

  void Rewind();

  MemoryBudget& budget_;
  size_t charged_bytes_ = 0;
  std::vector<Block> blocks_;
  std::vector<Block> oversized_;
  std::span<uint64_t> unused_;  // the end of blocks_.back()
};

}  // namespace gpuagg::engine::result

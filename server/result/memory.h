#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/base/working_memory.h"

// The memory of one call's groups. All of it is charged to a budget before it is taken, by what is
// in use rather than by capacity, so that a refusal does not depend on what ran earlier. Throughout
// this folder, a function that returns false or null has been refused by the budget.

namespace gpuagg::engine::result {

class MemoryBudget {
 public:
  enum class Refuser : uint8_t { kLimit, kClaim, kSystem };

  // REQUIRES: nothing is charged.
  void Reset(size_t limit_bytes, Claim* claim) {
    limit_bytes_ = limit_bytes;
    claim_ = claim;
    refuser_ = Refuser::kLimit;
  }

  [[nodiscard]] bool Charge(size_t bytes) {
    if (bytes > limit_bytes_ - used_bytes_) return Refuse(Refuser::kLimit);
    if (claim_ != nullptr && !claim_->CoverGroups(used_bytes_ + bytes)) [[unlikely]] {
      return Refuse(Refuser::kClaim);
    }
    used_bytes_ += bytes;
    return true;
  }
  void Refund(size_t bytes) { used_bytes_ -= bytes; }
  // Records the cause for Refusal(), and returns false.
  bool Refuse(Refuser refuser) {
    refuser_ = refuser;
    return false;
  }

  size_t limit_bytes() const { return limit_bytes_; }
  size_t used_bytes() const { return used_bytes_; }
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
  size_t limit_bytes_ = 0;
  size_t used_bytes_ = 0;
  Claim* claim_ = nullptr;
  Refuser refuser_ = Refuser::kLimit;
};

// The limit on the size of a request's result. Thread-safe.
class ResultRoom {
 public:
  ResultRoom(size_t max_bytes, Claim* claim) : max_bytes_(max_bytes), claim_(claim) {}

  size_t max_bytes() const { return max_bytes_; }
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

// The memory of a Buffer. A large one is mapped, so it grows without a copy and uses huge pages.
// When freed, it goes to a BufferCache or straight back to the system.
struct RawBuffer {
  // Makes room for `bytes`, keeping the first `used_bytes`, unless the system has no memory.
  [[nodiscard]] bool Grow(size_t bytes, size_t used_bytes);
  void Free();

  char* data = nullptr;
  size_t capacity = 0;
};

// A growable array, whose items are charged to a budget.
template <typename T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit Buffer(MemoryBudget& budget) : budget_(budget) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    Truncate(0);
    memory_.Free();
  }

  // New items are zero.
  [[nodiscard]] bool Resize(size_t size) {
    if (size <= size_) {
      Truncate(size);
      return true;
    }
    const size_t start = size_;
    if (!Extend(size - start)) return false;
    std::memset(static_cast<void*>(data() + start), 0, (size - start) * sizeof(T));
    return true;
  }

  // Adds items that are not initialised.
  [[nodiscard]] bool Extend(size_t items) {
    if (!budget_.Charge(items * sizeof(T))) return false;
    const size_t bytes = (size_ + items) * sizeof(T);
    if (bytes > memory_.capacity && !memory_.Grow(bytes, size_ * sizeof(T))) {
      budget_.Refund(items * sizeof(T));
      return budget_.Refuse(MemoryBudget::Refuser::kSystem);
    }
    size_ += items;
    return true;
  }

  // REQUIRES: there is at least one item.
  [[nodiscard]] bool Append(std::span<const T> items) {
    if (!Extend(items.size())) return false;
    std::memcpy(data() + size_ - items.size(), items.data(), items.size_bytes());
    return true;
  }

  void Truncate(size_t size) {
    budget_.Refund((size_ - size) * sizeof(T));
    size_ = size;
  }

  // Keeps the memory only if it is small.
  void Clear() {
    Truncate(0);
    if (memory_.capacity > kMaxKeptBytes) memory_.Free();
  }

  void Swap(Buffer& other) {
    std::swap(memory_, other.memory_);
    std::swap(size_, other.size_);
  }

  T* data() const { return reinterpret_cast<T*>(memory_.data); }
  size_t size() const { return size_; }
  T& operator[](size_t index) const { return data()[index]; }
  std::span<T> span() const { return {data(), size_}; }

 private:
  static constexpr size_t kMaxKeptBytes = size_t{64} << 10;

  MemoryBudget& budget_;
  RawBuffer memory_;
  size_t size_ = 0;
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

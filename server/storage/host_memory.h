#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace gpuagg::engine::table {

// Gives the whole pages among these bytes back to the system, which forgets what they held.
void ReturnPages(void* start, size_t bytes);

// Counts the host memory of all tables against one limit. Thread-safe.
class HostMemory {
 public:
  // `reclaim` frees what the tables can do without. It is called before anything is refused.
  explicit HostMemory(size_t limit, std::function<void()> reclaim = nullptr)
      : limit_(limit), reclaim_(std::move(reclaim)) {}

  size_t limit() const { return limit_; }
  size_t held() const { return held_; }
  size_t available() const { return limit_ - std::min(held(), limit_); }

 private:
  friend class Charge;

  const size_t limit_;
  const std::function<void()> reclaim_;
  std::atomic<size_t> held_ = 0;
};

// Bytes that count against the limit for as long as this lives.
class Charge {
 public:
  explicit Charge(HostMemory& memory) : memory_(&memory) {}
  Charge(Charge&& other) noexcept
      : memory_(other.memory_), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge&& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() { memory_->held_ -= bytes_; }

  // Fails with RESOURCE_EXHAUSTED, naming the sizes.
  absl::Status Add(size_t bytes);
  // Adds even past the limit: for bytes that replace as many others, or that are few and bounded.
  void AddRegardless(size_t bytes);

  size_t bytes() const { return bytes_; }

 private:
  HostMemory* memory_;
  size_t bytes_ = 0;
};

// Charged bytes, not initialised. Room to grow is not charged: only its first 128 KiB can be
// resident, and only in a buffer that has at least as much in use.
class ChargedBuffer {
 public:
  explicit ChargedBuffer(HostMemory& memory) : charge_(memory) {}

  // Keeps the contents. If the bytes must be reallocated, it makes room for `expected_size`.
  absl::Status GrowTo(size_t size, size_t expected_size = 0);
  void ShrinkToFit();

  char* data() { return data_.get(); }
  size_t size() const { return charge_.bytes(); }
  absl::string_view view() const { return {data_.get(), size()}; }

 private:
  struct Free {
    size_t capacity;
    void operator()(char* data) const;
  };

  size_t capacity() const { return data_.get_deleter().capacity; }
  bool Reallocate(size_t capacity);

  Charge charge_;
  std::unique_ptr<char, Free> data_;
};

}  // namespace gpuagg::engine::table

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "kernels/abi/layout.h"
#include "server/base/integers.h"

namespace gpuagg::engine {

inline constexpr size_t kWordBytes = sizeof(uint64_t);

template <typename T>
inline constexpr uint32_t kWordsOf = DivideUp(sizeof(T), kWordBytes);

// Tasks and their data, encoded so that putting them anywhere in an arena is only copying: see
// kernels/abi/layout.h. Clear() keeps the memory, so a used block allocates nothing.
class Block {
 public:
  // Bytes that are copied into the arena only at the launch.
  struct Gathered {
    absl::string_view bytes;
    size_t offset;  // in the block's data
  };
  struct TaskRef {
    uint32_t task;
    uint32_t segments;
    uint32_t segment_count;
    bool shares_words;  // its segments add into the same memory
    uint64_t row_cost;  // see compiler/cost.h
    bool is_staged = false;
    bool is_rescanned = false;
  };
  // What one scan needs of a later phase: see kernels/stages.cl.
  struct StepRef {
    kernels::Phase phase;
    uint32_t step;
    uint32_t parts;
    // If the step is spread over several jobs, this one's parts are among so many.
    uint32_t first_part = 0;
    uint32_t all_parts = 0;
  };
  // The block's sizes at one moment, for RollBack().
  struct Mark {
    size_t words;
    size_t gathered;
    size_t data_bytes;
    size_t tasks;
    size_t segments;
    size_t output_words;
    size_t steps;
    size_t later_units;
    size_t scratch_words;
  };

  void Clear();

  Mark mark() const {
    return {used_words_,   gathered_.size(), data_bytes_,  tasks_.size(), segment_count_,
            output_words_, steps_.size(),    later_units_, scratch_words_};
  }
  // Forgets what was written after the mark. REQUIRES: ShareGatheredBytes() was not called.
  void RollBack(const Mark& mark);

  // These return an offset in words.
  uint32_t Reserve(size_t words);
  template <typename T>
  uint32_t Append(std::span<const T> items) {
    const uint32_t offset = Reserve(DivideUp(items.size_bytes(), kWordBytes));
    if (!items.empty()) std::memcpy(&words_[offset], items.data(), items.size_bytes());
    return offset;
  }
  template <typename T>
  void Write(uint32_t offset, const T& item) {
    std::memcpy(&words_[offset], &item, sizeof item);
  }
  // The `index`th T from `offset` on.
  template <typename T>
  T Read(size_t offset, size_t index = 0) const {
    T item;
    std::memcpy(&item, reinterpret_cast<const char*>(words_.data() + offset) + index * sizeof(T),
                sizeof item);
    return item;
  }
  uint32_t ReserveOutput(size_t words);
  uint32_t ReserveScratch(size_t words) {
    return static_cast<uint32_t>(std::exchange(scratch_words_, scratch_words_ + words));
  }

  // Makes `bytes` part of the block's data without copying them yet, and returns their offset in
  // bytes. REQUIRES: they stay valid until the block has run.
  size_t Gather(absl::string_view bytes);
  // From now until Clear(), the same bytes are gathered only once.
  void ShareGatheredBytes() { shares_bytes_ = true; }
  // As Gather(), for cells that the block keeps.
  size_t Gather(std::vector<kernels::Cell> cells);

  void AddTask(kernels::Task task, std::span<const kernels::Segment> segments,
               uint64_t row_cost = 1);
  // Runs the last task again in the rescan phase.
  void RescanLastTask();
  void AddStep(const StepRef& step);

  // The most that the block takes in each arena.
  size_t input_bytes() const {
    return RoundUp(used_words_ * kWordBytes, kernels::kColumnAlignmentBytes) + data_bytes_ +
           (segment_count_ + later_units_) * sizeof(kernels::Unit);
  }
  size_t output_bytes() const { return output_words_ * kWordBytes; }
  size_t scratch_bytes() const { return scratch_words_ * kWordBytes; }

  // The host memory that the block holds, not counting gathered bytes that others own.
  size_t owned_bytes() const;

  bool needs_cleared_output() const { return needs_cleared_output_; }

  std::span<const uint64_t> words() const { return {words_.data(), used_words_}; }
  std::span<const Gathered> gathered() const { return gathered_; }
  size_t segment_count() const { return segment_count_; }
  size_t data_bytes() const { return data_bytes_; }
  std::span<const TaskRef> tasks() const { return tasks_; }
  std::span<const StepRef> steps() const { return steps_; }

  void SetOutput(const uint64_t* words) { output_.assign(words, words + output_words_); }
  const uint64_t* output() const { return output_.data(); }

 private:
  std::vector<uint64_t> words_;
  size_t used_words_ = 0;
  std::vector<Gathered> gathered_;
  std::vector<std::vector<kernels::Cell>> kept_;
  size_t data_bytes_ = 0;
  bool shares_bytes_ = false;
  absl::flat_hash_map<std::pair<const void*, size_t>, size_t> shared_offsets_;
  std::vector<TaskRef> tasks_;
  size_t segment_count_ = 0;
  size_t output_words_ = 0;
  std::vector<StepRef> steps_;
  size_t later_units_ = 0;  // of the phases after the scan
  size_t scratch_words_ = 0;
  bool needs_cleared_output_ = false;
  std::vector<uint64_t> output_;
};

}  // namespace gpuagg::engine

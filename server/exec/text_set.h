#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "server/data/dictionary.h"

namespace gpuagg::engine {

// Numbers the texts that a function gives for a dictionary's entries, on many threads at once. The
// numbers follow the order of first appearance, so they do not depend on the threads.
//
// Texts come in *rounds*. In each, several threads fill Batches, and then Add() takes all of those.
// One owner runs the rounds, and other threads may use its Views meanwhile.
class TextSet {
 public:
  // Texts that follow each other, for one thread to fill.
  class Batch {
   public:
    static constexpr size_t kMaxTexts = size_t{1} << 13;

    void Clear() {
      misses_.clear();
      bytes_.clear();
    }
    // Adds the text's number to `number`: now if the set has the text, and otherwise in Add().
    void Number(const TextSet& set, absl::string_view text, int32_t& number);

    // The memory that it holds, and the most that its texts add to the set's.
    size_t bytes() const;

   private:
    friend class TextSet;

    // A text that the set did not have at the start of the round.
    struct Miss {
      uint64_t hash;
      size_t offset;  // in `bytes_`
      uint32_t size;
      uint32_t first;  // the id of the round's first miss with this text
      int32_t* number;
      int32_t new_number;  // if it is that first one
    };

    absl::string_view TextOf(const Miss& miss) const { return {&bytes_[miss.offset], miss.size}; }

    std::vector<Miss> misses_;
    std::string bytes_;
  };

  // The set's first texts. It keeps them alive.
  class View final : public Dictionary {
   public:
    View(std::shared_ptr<const TextSet> set, size_t count)
        : set_(std::move(set)), list_(set_->list_), count_(count) {}

    std::span<const absl::string_view> entries() const override { return {list_.get(), count_}; }
    std::optional<int32_t> Find(absl::string_view text) const override;

   private:
    std::shared_ptr<const TextSet> set_;
    std::shared_ptr<const absl::string_view[]> list_;
    size_t count_;
  };

  // Ends a round. If it throws, only the set's Views may still be used.
  void Add(std::span<Batch> batches, size_t threads);

  size_t size() const { return size_; }
  size_t bytes() const;
  // The most that the set's tables grow by in a round of so many texts.
  size_t BytesToAdd(std::span<const Batch> batches) const;

 private:
  static constexpr int kShardBits = 6;
  static constexpr uint32_t kEmpty = ~uint32_t{0};
  // During Add(), a slot may hold the *id* of a miss, which has this bit, in place of a number.
  static constexpr uint32_t kIsId = uint32_t{1} << 31;

  struct Slot {
    uint32_t hash = 0;
    uint32_t number = kEmpty;
  };
  // A hash table with linear probing, at most half full. Only one thread of a round writes it.
  struct alignas(64) Shard {
    // The slot with this hash whose number `is_sought`, or else an empty one.
    size_t Probe(uint64_t hash, const auto& is_sought) const;
    void MakeRoom();

    std::vector<Slot> slots;
    size_t used = 0;
  };

  static size_t ShardOf(uint64_t hash) { return hash >> (64 - kShardBits); }
  static Batch::Miss& MissOf(std::span<Batch> batches, uint32_t id);
  // Calls `visit(miss, id)`, in order, for the misses in the shards of one thread.
  static void ForMissesOf(size_t thread, size_t threads, std::span<Batch> batches,
                          const auto& visit);

  std::optional<int32_t> Find(absl::string_view text, uint64_t hash,
                              std::span<const absl::string_view> list) const;
  void FindFirsts(size_t thread, size_t threads, std::span<Batch> batches);
  void StoreFirsts(std::span<Batch> batches, size_t threads);

  mutable absl::Mutex mutex_;  // keeps Views out of the shards while Add() runs
  std::array<Shard, size_t{1} << kShardBits> shards_;
  std::shared_ptr<absl::string_view[]> list_;
  size_t size_ = 0;
  size_t capacity_ = 0;
  std::vector<std::unique_ptr<char[]>> blocks_;
  size_t block_bytes_ = 0;
};

}  // namespace gpuagg::engine

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/hash_index.h"
#include "server/result/memory.h"
#include "server/result/states.h"
#include "server/result/texts.h"
#include "server/result/wide_values.h"

namespace gpuagg::engine::result {

using GroupId = uint32_t;

// How many keys are looked up at once, so that their cache misses overlap.
inline constexpr size_t kKeyBatch = 64;

// A group's record starts with its keys, in runs of up to kKeysPerNullWord. A run is a word with a
// bit for each key that is NULL, and then a word for each key: an int64 that sorts as its value
// does, a text of the call's TextPool, a numeric as in wide_values.h, or 0 for NULL. So the words
// of the first keys do not depend on how many follow.
inline constexpr size_t kKeysPerNullWord = 64;

constexpr size_t WordOfKey(size_t key) { return 1 + key + key / kKeysPerNullWord; }
constexpr size_t NullWordOfKey(size_t key) {
  return key / kKeysPerNullWord * (1 + kKeysPerNullWord);
}
constexpr uint64_t NullBitOfKey(size_t key) { return uint64_t{1} << key % kKeysPerNullWord; }

// The keys of up to kKeyBatch groups, in that form. They start as zeros.
class KeyBatch {
 public:
  KeyBatch(size_t size, size_t key_words)
      : size_(size), stride_(key_words), words_(size * key_words) {}

  size_t size() const { return size_; }
  uint64_t* operator[](size_t index) { return words_.data() + index * stride_; }
  const uint64_t* operator[](size_t index) const { return words_.data() + index * stride_; }
  uint64_t& value(size_t index, size_t key) { return (*this)[index][WordOfKey(key)]; }
  void SetNull(size_t index, size_t key) {
    (*this)[index][NullWordOfKey(key)] |= NullBitOfKey(key);
  }

 private:
  static constexpr size_t kInlineKeyWords = 16;

  size_t size_;
  size_t stride_;
  absl::InlinedVector<uint64_t, kKeyBatch * kInlineKeyWords> words_;
};

// The groups of one Stage: records of one size, numbered in order of arrival. They are indexed only
// once a key has to be looked up.
class GroupTable {
 public:
  static constexpr GroupId kNoGroup = HashIndex::kNone;

  explicit GroupTable(MemoryBudget& budget) : records_(budget), index_(budget), arena_(budget) {}

  void Clear();
  // REQUIRES: the table is empty, and `scan` outlives its use.
  void Configure(const Stage& scan);

  // These give a group for each of the keys. New groups have empty states.
  [[nodiscard]] bool AddNew(const KeyBatch& keys, GroupId* groups);
  [[nodiscard]] bool FindOrAdd(const KeyBatch& keys, GroupId* groups);
  [[nodiscard]] bool Find(const KeyBatch& keys, GroupId* groups);

  // Gives a table without keys its one group.
  [[nodiscard]] bool EnsureSoleGroup() { return key_words_ != 0 || size_ != 0 || Extend(1); }

  // Adds a group of a table of the same scan, whose key is new here.
  [[nodiscard]] bool CopyGroup(const GroupTable& source, GroupId group);

  // Merges the states of one group into those of another, and the display scales of its keys.
  [[nodiscard]] bool MergeGroup(GroupId from, GroupId into);

  const Stage& scan() const { return *scan_; }
  std::span<const StateSlot> slots() const { return slots_; }
  size_t size() const { return size_; }
  // Valid until a group is added.
  uint64_t* record(GroupId group) const { return records_.data() + group * record_words_; }
  void Prefetch(GroupId group) const { PrefetchWords(record(group), record_words_); }
  // Holds what the states point to.
  Arena& arena() { return arena_; }

  size_t key_words() const { return key_words_; }
  bool IsTextKey(size_t key) const { return key_types_[key].is_text(); }
  // Whether the key is a numeric whose type needs more than one word.
  bool IsNumericKey(size_t key) const {
    return key_types_[key].is_wide() || key_types_[key].is_unconstrained();
  }
  // A group's unconstrained key has the greatest display scale among its rows.
  void NoteDisplayScale(uint64_t* words, size_t key, int scale) const {
    words[key_words_ + key] = std::max<uint64_t>(words[key_words_ + key], scale);
  }
  Cell KeyCell(GroupId group, size_t key) const {
    const uint64_t* words = record(group);
    if ((words[NullWordOfKey(key)] & NullBitOfKey(key)) != 0) return Cell::Null();
    const uint64_t word = words[WordOfKey(key)];
    if (IsNumericKey(key)) [[unlikely]] {
      if (key_types_[key].is_wide()) return Cell::Number(WideKeyAt(word));
      return UnconstrainedKeyAt(word, static_cast<int>(words[key_words_ + key]));
    }
    return IsTextKey(key) ? Cell::Text(TextAt(word)) : Cell::Number(static_cast<int64_t>(word));
  }

 private:
  bool Extend(size_t groups);
  void StoreKey(const uint64_t* key, GroupId group);
  uint32_t Hash(const uint64_t* key) const;
  GroupId Probe(const uint64_t* key, uint32_t hash) const;
  // Brings the index up to date, with room for `extra` more groups.
  bool UpdateIndex(size_t extra);
  void HashAndPrefetch(const KeyBatch& keys, uint32_t* hashes) const;

  const Stage* scan_ = nullptr;
  std::vector<StateSlot> slots_;
  std::vector<DataType> key_types_;
  size_t key_words_ = 0;
  size_t record_words_ = 0;

  size_t size_ = 0;
  size_t indexed_ = 0;
  Buffer<uint64_t> records_;
  HashIndex index_;
  Arena arena_;
};

}  // namespace gpuagg::engine::result

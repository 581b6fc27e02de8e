#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "server/base/limits.h"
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

// A group's keys, as its record starts with them. Each is an int64 that sorts as its value does, a
// text of the call's TextPool, a numeric as in wide_values.h, or 0 for NULL. A scan that counts
// values has one key more than the query.
struct GroupKey {
  uint64_t null_bits;
  uint64_t values[kMaxGroupKeys + 1];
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

  // These take up to kKeyBatch keys and give a group for each. New groups have empty states.
  [[nodiscard]] bool AddNew(std::span<const GroupKey> keys, GroupId* groups);
  [[nodiscard]] bool FindOrAdd(std::span<const GroupKey> keys, GroupId* groups);
  [[nodiscard]] bool Find(std::span<const GroupKey> keys, GroupId* groups);

  // Gives a table without keys its one group.
  [[nodiscard]] bool EnsureSoleGroup() { return key_words_ != 0 || size_ != 0 || Extend(1); }

  // Adds a group of a table of the same scan, whose key is new here.
  [[nodiscard]] bool CopyGroup(const GroupTable& source, GroupId group);

  const Stage& scan() const { return *scan_; }
  std::span<const StateSlot> slots() const { return slots_; }
  size_t size() const { return size_; }
  // Valid until a group is added.
  uint64_t* record(GroupId group) const { return records_.data() + group * record_words_; }
  void Prefetch(GroupId group) const { PrefetchWords(record(group), record_words_); }
  // Holds what the states point to.
  Arena& arena() { return arena_; }

  GroupKey KeyOf(GroupId group) const;
  bool IsTextKey(size_t key) const { return (text_keys_ >> key & 1) != 0; }
  // Whether the key is a numeric whose type needs more than one word.
  bool IsNumericKey(size_t key) const { return (numeric_keys_ >> key & 1) != 0; }
  // A group's unconstrained key has the greatest display scale among its rows.
  void NoteDisplayScale(uint64_t* words, size_t key, int scale) const {
    words[key_words_ + key] = std::max<uint64_t>(words[key_words_ + key], scale);
  }
  Cell KeyCell(GroupId group, size_t key) const {
    const uint64_t* words = record(group);
    if ((words[0] >> key & 1) != 0) return Cell::Null();
    if (IsNumericKey(key)) [[unlikely]] {
      if (scan_->keys[key].type.is_wide()) return Cell::Number(WideKeyAt(words[1 + key]));
      return UnconstrainedKeyAt(words[1 + key], static_cast<int>(words[key_words_ + key]));
    }
    return IsTextKey(key) ? Cell::Text(TextAt(words[1 + key]))
                          : Cell::Number(static_cast<int64_t>(words[1 + key]));
  }

 private:
  bool Extend(size_t groups);
  void StoreKey(const GroupKey& key, GroupId group);
  uint32_t Hash(uint64_t null_bits, const uint64_t* values) const;
  GroupId Probe(const GroupKey& key, uint32_t hash) const;
  // Brings the index up to date, with room for `extra` more groups.
  bool UpdateIndex(size_t extra);
  void HashAndPrefetch(std::span<const GroupKey> keys, uint32_t* hashes) const;

  const Stage* scan_ = nullptr;
  std::vector<StateSlot> slots_;
  uint32_t text_keys_ = 0;  // a bit for each
  uint32_t numeric_keys_ = 0;
  size_t key_count_ = 0;
  size_t key_words_ = 0;
  size_t record_words_ = 0;

  size_t size_ = 0;
  size_t indexed_ = 0;
  Buffer<uint64_t> records_;
  HashIndex index_;
  Arena arena_;
};

}  // namespace gpuagg::engine::result

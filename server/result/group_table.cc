#include "server/result/group_table.h"

#include "absl/hash/hash.h"

namespace gpuagg::engine::result {

void GroupTable::Clear() {
  size_ = 0;
  indexed_ = 0;
  records_.Clear();
  index_.Clear();
  arena_.Clear();
}

void GroupTable::Configure(const Stage& scan) {
  scan_ = &scan;
  key_words_ = scan.keys.empty() ? 0 : WordOfKey(scan.keys.size() - 1) + 1;
  key_types_.clear();
  record_words_ = key_words_;
  for (size_t key = 0; key < scan.keys.size(); ++key) {
    const DataType type = key_types_.emplace_back(scan.keys[key].type);
    // Display scales follow the keys.
    if (type.is_unconstrained()) record_words_ = key_words_ + key + 1;
  }
  slots_.clear();
  for (const State& state : scan.states) {
    slots_.push_back(StateSlot::For(state, static_cast<int>(record_words_)));
    record_words_ += slots_.back().words;
  }
}

bool GroupTable::AddNew(const KeyBatch& keys, GroupId* groups) {
  if (key_words_ == 0) return Find(keys, groups);
  const size_t first = size_;
  if (!Extend(keys.size())) return false;
  for (size_t i = 0; i < keys.size(); ++i) {
    groups[i] = first + i;
    StoreKey(keys[i], groups[i]);
  }
  return true;
}

bool GroupTable::FindOrAdd(const KeyBatch& keys, GroupId* groups) {
  if (key_words_ == 0) return Find(keys, groups);
  if (!UpdateIndex(keys.size())) return false;
  uint32_t hashes[kKeyBatch];
  HashAndPrefetch(keys, hashes);
  for (size_t i = 0; i < keys.size(); ++i) {
    groups[i] = Probe(keys[i], hashes[i]);
    if (groups[i] != kNoGroup) continue;
    if (!Extend(1)) return false;
    groups[i] = indexed_++;
    StoreKey(keys[i], groups[i]);
    index_.Insert(hashes[i], groups[i]);
  }
  return true;
}

bool GroupTable::Find(const KeyBatch& keys, GroupId* groups) {
  if (key_words_ == 0) {
    std::fill_n(groups, keys.size(), 0);
    return EnsureSoleGroup();
  }
  if (!UpdateIndex(0)) return false;
  uint32_t hashes[kKeyBatch];
  HashAndPrefetch(keys, hashes);
  for (size_t i = 0; i < keys.size(); ++i) groups[i] = Probe(keys[i], hashes[i]);
  return true;
}

bool GroupTable::CopyGroup(const GroupTable& source, GroupId group) {
  if (!Extend(1)) return false;
  const uint64_t* from = source.record(group);
  uint64_t* to = record(size_ - 1);
  std::copy_n(from, key_words_, to);
  for (const StateSlot& slot : slots_) {
    if (slot.form == StateForm::kWideSum) {
      Workspace workspace;
      if (!slot.AddWide(slot.Sum(from, workspace), to, arena_)) return false;
    } else if (slot.is_text() && from[slot.word] != 0) {
      if (!slot.MergeText(TextAt(from[slot.word]), to, arena_)) return false;
    } else {
      std::copy_n(from + slot.word, slot.words, to + slot.word);
    }
  }
  return true;
}

bool GroupTable::MergeGroup(GroupId from, GroupId into) {
  const uint64_t* source = record(from);
  uint64_t* target = record(into);
  for (size_t key = 0; key < key_types_.size(); ++key) {
    if (!key_types_[key].is_unconstrained()) continue;
    NoteDisplayScale(target, key, static_cast<int>(source[key_words_ + key]));
  }
  for (size_t state = 0; state < slots_.size(); ++state) {
    if (!slots_[state].Merge(scan_->states[state].kind, source, target, arena_)) return false;
  }
  return true;
}

bool GroupTable::Extend(size_t groups) {
  const size_t size = size_ + groups;
  if (size > HashIndex::kMaxItems || !records_.Resize(size * record_words_)) return false;
  size_ = size;
  return true;
}

void GroupTable::StoreKey(const uint64_t* key, GroupId group) {
  uint64_t* words = record(group);
  words[0] = key[0];
  for (size_t i = 1; i < key_words_; ++i) words[i] = key[i];
}

uint32_t GroupTable::Hash(const uint64_t* key) const {
  // The last value is mixed twice, or evenly spaced keys could crowd together.
  uint64_t hash = 0;
  for (size_t i = 1; i < key_words_; ++i) hash = absl::HashOf(hash ^ key[i], key[0]);
  return hash >> 32;
}

GroupId GroupTable::Probe(const uint64_t* key, uint32_t hash) const {
  return index_.Find(hash, [&](GroupId group) {
    const uint64_t* words = record(group);
    uint64_t difference = words[0] ^ key[0];
    for (size_t i = 1; i < key_words_; ++i) difference |= words[i] ^ key[i];
    return difference == 0;
  });
}

bool GroupTable::UpdateIndex(size_t extra) {
  if (!index_.Reserve(size_ + extra)) return false;
  while (indexed_ < size_) {
    const size_t count = std::min(kKeyBatch, size_ - indexed_);
    uint32_t hashes[kKeyBatch];
    for (size_t i = 0; i < count; ++i) {
      hashes[i] = Hash(record(indexed_ + i));
      index_.Prefetch(hashes[i]);
    }
    for (size_t i = 0; i < count; ++i) index_.Insert(hashes[i], indexed_++);
  }
  return true;
}

void GroupTable::HashAndPrefetch(const KeyBatch& keys, uint32_t* hashes) const {
  for (size_t i = 0; i < keys.size(); ++i) {
    hashes[i] = Hash(keys[i]);
    index_.Prefetch(hashes[i]);
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    const GroupId likely = index_.Find(hashes[i], [](GroupId) { return true; });
    if (likely != kNoGroup) Prefetch(likely);
  }
}

}  // namespace gpuagg::engine::result

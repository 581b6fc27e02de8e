#include "server/result/merge_entries.h"

#include <cstring>
#include <optional>

#include "server/result/entry_state.h"

namespace gpuagg::engine::result {
namespace {

// Entries in use, each beside its group's record.
struct Batch {
  size_t size = 0;
  const uint64_t* entries[kKeyBatch];
  uint64_t* records[kKeyBatch];
};

class BatchReader {
 public:
  BatchReader(const Entries& entries, bool keys_are_new, GroupTable& table, Groups& groups)
      : entries_(entries),
        keys_are_new_(keys_are_new),
        table_(table),
        texts_(groups.texts),
        interned_(groups.budget) {}

  // Calls `merge` with each Batch, until it returns false.
  template <typename Merge>
  bool ForEach(Merge merge) {
    if (WorthRememberingTexts() && !interned_.Resize(entries_.texts.size())) return false;
    Batch batch;
    for (size_t next = 0; next < entries_.count;) {
      size_t size = 0;
      for (; next < entries_.count && size < kKeyBatch; ++next) {
        if (next + kKeyBatch < entries_.count) {
          PrefetchWords(entries_[next + kKeyBatch], entries_.layout->words);
        }
        batch.entries[size] = entries_[next];
        size += entries_.IsUsed(next) ? 1 : 0;
      }
      batch.size = size;
      if (!FindRecords(batch) || !merge(batch)) return false;
    }
    return true;
  }

 private:
  // Only where keys share their texts, and the dictionary is no larger than the job.
  bool WorthRememberingTexts() const {
    return entries_.count > kKeyBatch && entries_.texts.size() <= entries_.count &&
           entries_.layout->keys.size() > 1;
  }

  bool Intern(uint64_t index, uint64_t& word) {
    if (interned_.size() == 0) return texts_.Intern(entries_.texts[index], word);
    uint64_t& known = interned_[index];
    if (known == 0 && !texts_.Intern(entries_.texts[index], known)) return false;
    word = known;
    return true;
  }

  bool FindRecords(Batch& batch) {
    const size_t size = batch.size;
    GroupKey keys[kKeyBatch];
    for (size_t i = 0; i < size; ++i) keys[i].null_bits = 0;
    for (size_t key = 0; key < entries_.layout->keys.size(); ++key) {
      const KeyField field = entries_.layout->keys[key];
      const bool is_text = table_.IsTextKey(key);
      for (size_t i = 0; i < size; ++i) {
        const std::optional<int64_t> value = ReadKey(batch.entries[i], field);
        keys[i].values[key] = value.value_or(0);
        if (!value) {
          keys[i].null_bits |= uint64_t{1} << key;
        } else if (is_text && !Intern(*value, keys[i].values[key])) {
          return false;
        }
      }
    }
    GroupId groups[kKeyBatch];
    const std::span<const GroupKey> used(keys, size);
    if (!(keys_are_new_ ? table_.AddNew(used, groups) : table_.FindOrAdd(used, groups))) {
      return false;
    }
    for (size_t i = 0; i < size; ++i) batch.records[i] = table_.record(groups[i]);
    return true;
  }

  const Entries& entries_;
  const bool keys_are_new_;
  GroupTable& table_;
  TextPool& texts_;
  Buffer<uint64_t> interned_;  // by index into Entries::texts; empty if not worth it
};

bool MergeState(const EntryState state, const StateSlot slot, const Batch& batch, Arena& arena) {
  const size_t size = batch.size;
  if (slot.form == StateForm::kIntegerSum) {
    for (size_t i = 0; i < size; ++i) {
      slot.AddInteger(state.IntegerSum(batch.entries[i]), batch.records[i]);
    }
  } else if (slot.form == StateForm::kWideSum) {
    for (size_t i = 0; i < size; ++i) {
      Workspace workspace;
      const Total term = state.Sum(batch.entries[i], workspace);
      if (!slot.AddWide(term, batch.records[i], arena)) return false;
    }
  } else if (slot.is_text()) {
    for (size_t i = 0; i < size; ++i) {
      const Cell cell = state.Text(batch.entries[i]);
      if (cell.has_value() && !slot.MergeText(cell.text(), batch.records[i], arena)) return false;
    }
  } else {
    for (size_t i = 0; i < size; ++i) {
      slot.MergeWord(batch.entries[i][state.word], batch.records[i]);
    }
  }
  return true;
}

bool AddOutlier(const Outlier& outlier, const EntryLayout& layout, uint64_t* record,
                GroupTable& table) {
  Workspace workspace;
  Exact term = workspace.FromFinite(FromOrdered(outlier.first));
  if (table.scan().states[outlier.state].kind == StateKind::kSumOfProducts) {
    term = workspace.Multiply(term, workspace.FromFinite(FromOrdered(outlier.second)));
  }
  // States that share their words on the device share its outliers too.
  const int word = layout.states[outlier.state].word;
  for (size_t state = 0; state < layout.states.size(); ++state) {
    if (layout.states[state].word != word) continue;
    if (!table.slots()[state].AddWide({term}, record, table.arena())) return false;
  }
  return true;
}

}  // namespace

bool MergeEntries(const Entries& entries, int scan, bool keys_are_new, Groups& groups) {
  GroupTable& table = *groups.tables[scan];
  return BatchReader(entries, keys_are_new, table, groups).ForEach([&](const Batch& batch) {
    for (size_t i = 0; i < table.slots().size(); ++i) {
      const EntryState state(table.scan(), entries, i);
      if (!MergeState(state, table.slots()[i], batch, table.arena())) return false;
    }
    return true;
  });
}

bool MergeOutliers(const Entries& records, Groups& groups) {
  GroupTable& table = *groups.tables[0];
  return BatchReader(records, false, table, groups).ForEach([&](const Batch& batch) {
    for (size_t i = 0; i < batch.size; ++i) {
      Outlier outlier;
      std::memcpy(&outlier, batch.entries[i] + records.layout->key_words, sizeof outlier);
      if (!AddOutlier(outlier, *records.layout, batch.records[i], table)) return false;
    }
    return true;
  });
}

}  // namespace gpuagg::engine::result

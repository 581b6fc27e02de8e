#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "server/result/computed_keys.h"
#include "server/result/entry_state.h"
#include "server/result/groups.h"
#include "server/result/wide_values.h"

namespace gpuagg::engine::result {
namespace {

// Entries in use, each beside its group's record.
struct Batch {
  size_t size = 0;
  const uint64_t* entries[kKeyBatch];
  uint64_t* records[kKeyBatch];
};

// Finds or adds the group of each entry, a Batch at a time.
class BatchReader {
 public:
  BatchReader(const Entries& entries, bool keys_are_new, GroupTable& table, Groups& groups)
      : entries_(entries),
        keys_are_new_(keys_are_new),
        table_(table),
        texts_(groups.texts),
        key_error_(groups.key_error),
        interned_(groups.budget) {}

  // Calls `merge` with each Batch, until it returns false.
  template <typename Merge>
  bool ForEach(Merge merge) {
    if (!MakeRoomToRememberTexts()) return false;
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
  // Remembering interned texts pays if entries share them and there are no more texts than entries.
  bool MakeRoomToRememberTexts() {
    const std::vector<KeyField>& keys = entries_.layout->keys;
    if (entries_.count <= kKeyBatch || keys.size() < 2) return true;
    first_interned_.resize(keys.size());
    size_t count = 0;
    for (size_t key = 0; key < keys.size(); ++key) {
      if (!table_.IsTextKey(key) || keys[key].formula >= 0) continue;
      const Texts& texts = entries_.texts[keys[key].domain];
      if (texts.are_stored || texts.list.size() > entries_.count) continue;
      first_interned_[key] = std::exchange(count, count + texts.list.size());
    }
    return interned_.Resize(count);
  }

  // Gives the word that stands for text `index` of a key.
  bool Intern(size_t key, const Texts& texts, uint64_t index, uint64_t& word) {
    if (texts.are_stored) {
      word = ReferenceTo(&texts.list[index]);
      return true;
    }
    if (first_interned_.empty() || !first_interned_[key])
      return texts_.Intern(texts.list[index], word);
    uint64_t& known = interned_[*first_interned_[key] + index];
    if (known == 0 && !texts_.Intern(texts.list[index], known)) return false;
    word = known;
    return true;
  }

  // Reads a key whose type needs more than one word. These entries may hold it in just one.
  bool ReadNumericKeys(const Batch& batch, size_t key, KeyBatch& keys) {
    const KeyField& field = entries_.layout->keys[key];
    for (size_t i = 0; i < batch.size; ++i) {
      const uint64_t* entry = batch.entries[i];
      uint64_t& word = keys.value(i, key);
      if (field.null_bit >= 0 && KeyBits(entry, field.null_bit, 1) != 0) {
        keys.SetNull(i, key);
      } else if (field.scales_bit >= 0) {
        if (!InternUnconstrainedKey(ReadKeyParts(entry, field), texts_, word)) return false;
      } else {
        const Int128 value =
            field.is_in_parts ? LowWordsOf(ReadKeyParts(entry, field)) : *ReadKey(entry, field);
        if (!InternWideKey(value, texts_, word)) return false;
      }
    }
    return true;
  }

  void NoteDisplayScales(const Batch& batch) {
    for (size_t key = 0; key < entries_.layout->keys.size(); ++key) {
      const int scales_bit = entries_.layout->keys[key].scales_bit;
      for (size_t i = 0; scales_bit >= 0 && i < batch.size; ++i) {
        const uint64_t scales = KeyBits(batch.entries[i], scales_bit, kScalesBits);
        table_.NoteDisplayScale(batch.records[i], key, kernels::display_scale_in(scales));
      }
    }
  }

  bool FindRecords(Batch& batch) {
    const size_t size = batch.size;
    KeyBatch keys(size, table_.key_words());
    for (size_t key = 0; key < entries_.layout->keys.size(); ++key) {
      if (entries_.layout->keys[key].formula >= 0) {
        const std::span used(batch.entries, size);
        if (!ComputeKeys(entries_, used, key, texts_, keys, key_error_)) return false;
        continue;
      }
      if (table_.IsNumericKey(key)) {
        if (!ReadNumericKeys(batch, key, keys)) return false;
        continue;
      }
      const KeyField field = entries_.layout->keys[key];
      const bool is_text = table_.IsTextKey(key);
      for (size_t i = 0; i < size; ++i) {
        const std::optional<int64_t> value = ReadKey(batch.entries[i], field);
        uint64_t& word = keys.value(i, key) = value.value_or(0);
        if (!value) {
          keys.SetNull(i, key);
        } else if (is_text && !Intern(key, entries_.texts[field.domain], *value, word)) {
          return false;
        }
      }
    }
    GroupId groups[kKeyBatch];
    if (!(keys_are_new_ ? table_.AddNew(keys, groups) : table_.FindOrAdd(keys, groups))) {
      return false;
    }
    for (size_t i = 0; i < size; ++i) batch.records[i] = table_.record(groups[i]);
    NoteDisplayScales(batch);
    return true;
  }

  const Entries& entries_;
  const bool keys_are_new_;
  GroupTable& table_;
  TextPool& texts_;
  absl::Status& key_error_;
  // The words of texts that have been interned, and where each key's start.
  Buffer<uint64_t> interned_;
  std::vector<std::optional<size_t>> first_interned_;
};

bool MergeState(const EntryState state, const StateSlot slot, const Batch& batch, Arena& arena) {
  const size_t size = batch.size;
  if (slot.form == StateForm::kIntegerSum) {
    for (size_t i = 0; i < size; ++i) {
      slot.AddInteger(state.IntegerSum(batch.entries[i]), batch.records[i]);
    }
  } else if (slot.form == StateForm::kLongSum) {
    for (size_t i = 0; i < size; ++i) slot.AddLong(state.Long(batch.entries[i]), batch.records[i]);
  } else if (slot.form == StateForm::kWideSum) {
    for (size_t i = 0; i < size; ++i) {
      Workspace workspace;
      const Total term = state.Sum(batch.entries[i], workspace);
      if (!slot.AddWide(term, batch.records[i], arena)) return false;
    }
  } else if (slot.is_text()) {
    for (size_t i = 0; i < size; ++i) {
      if (batch.entries[i][state.word] == 0) continue;
      const absl::string_view& text = state.TextOf(batch.entries[i]);
      if (uint64_t& word = batch.records[i][slot.word]; word == 0 && state.texts->are_stored) {
        word = ReferenceTo(&text);
      } else if (!slot.MergeText(text, batch.records[i], arena)) {
        return false;
      }
    }
  } else {
    for (size_t i = 0; i < size; ++i) {
      slot.MergeWord(batch.entries[i][state.word], batch.records[i]);
    }
  }
  return true;
}

// What an entry holds of a min or max in parts, unless that is one word: see StateField::parts.
std::optional<Numeric> ExtremeInParts(const uint64_t* entry, const EntryLayout& layout,
                                      const StateField& field, uint64_t mask) {
  const uint64_t* state = entry + field.word;
  const int bits = field.parts * kernels::kPartBits;
  if (layout.candidate_words == 0) {
    return state[0] == 0 ? std::nullopt : std::optional(FromParts(state, bits, state[field.parts]));
  }
  const uint64_t* key = entry + layout.key_words - layout.candidate_words;
  if (std::cmp_not_equal((key[0] & ~kernels::kKeyWordUsed) >> kernels::kCandidateStateAt,
                         field.word + 1)) {
    return std::nullopt;
  }
  uint64_t parts[kernels::kMantissaWords] = {state[0] ^ mask};
  std::copy_n(key + 1, field.parts - 1, parts + 1);
  return FromParts(parts, bits, key[0]);
}

// Merges a min or max whose type needs more than one word. These entries may hold it in just one.
void MergeWideExtreme(const State& state, const EntryLayout& layout, const StateField& field,
                      const StateSlot& slot, const Batch& batch) {
  const uint64_t mask = StateMask(state.kind);
  const bool has_one_word_values = field.parts == 0 || layout.candidate_words > 0;
  for (size_t i = 0; i < batch.size; ++i) {
    const uint64_t* entry = batch.entries[i];
    const auto merge = [&](const Cell& value) {
      slot.MergeWideExtreme(state.kind, value, batch.records[i]);
    };
    if (const std::optional<Numeric> value =
            field.parts == 0 ? std::nullopt : ExtremeInParts(entry, layout, field, mask)) {
      merge(slot.form == StateForm::kWideExtreme ? Cell::Number(LowWordsOf(*value))
                                                 : Cell::Unconstrained(*value));
    } else if (has_one_word_values && entry[field.word] != 0) {
      merge(Cell::Number(static_cast<int64_t>(entry[field.word] ^ mask)));
    }
  }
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
      if (table.slots()[i].is_wide_extreme()) {
        MergeWideExtreme(table.scan().states[i], *entries.layout, entries.layout->states[i],
                         table.slots()[i], batch);
        continue;
      }
      const EntryState state(table.scan(), entries, i);
      if (!MergeState(state, table.slots()[i], batch, table.arena())) return false;
    }
    return true;
  });
}

bool RepeatsKeys(const EntryLayout& layout) {
  const auto has_scales = [](const KeyField& key) { return key.scales_bit >= 0; };
  return layout.candidate_words > 0 || !layout.parts.empty() ||
         std::ranges::any_of(layout.keys, has_scales);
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

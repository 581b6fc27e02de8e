#include "server/result/partial_states.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/plan/entries.h"
#include "server/result/fingerprint.h"

namespace gpuagg::engine::result {
namespace {

constexpr absl::string_view kMagic = "GAPS";
constexpr uint64_t kVersion = 2;
// No statement with more was allowed in version 1, whose reader has one word of NULL bits.
constexpr size_t kMostKeysOfVersion1 = 63;

static_assert(kMaxBlockGroups <= kKeyBatch && kKeysPerNullWord == 64);

void PutKeys(const GroupTable& table, GroupId group, std::string& out) {
  const size_t key_count = table.scan().keys.size();
  if (key_count == 0) PutUnsigned(0, out);
  for (size_t key = 0; key < key_count; ++key) {
    if (key % kKeysPerNullWord == 0) PutUnsigned(table.record(group)[NullWordOfKey(key)], out);
    const Cell cell = table.KeyCell(group, key);
    if (cell.has_value()) PutValue(cell, table.scan().keys[key].type, out);
  }
}

void PutState(const State& state, const StateSlot& slot, const uint64_t* record, std::string& out) {
  const uint64_t word = record[slot.word];
  if (slot.form == StateForm::kCount) {
    PutUnsigned(word, out);
  } else if (slot.form == StateForm::kIntegerSum) {
    PutSigned(slot.IntegerSum(record), out);
  } else if (slot.form == StateForm::kLongSum) {
    const LongSum sum = slot.Long(record).Carried();
    PutSigned(sum.low, out);
    PutSigned(sum.high, out);
  } else if (slot.is_wide_extreme()) {
    const Cell value = slot.WideExtreme(state.kind, record);
    PutUnsigned(value.has_value() ? 1 : 0, out);
    if (value.has_value()) PutValue(value, state.args[0].type, out);
  } else if (slot.form == StateForm::kWideSum) {
    Workspace workspace;
    PutWideSum(slot.Sum(record, workspace), state, out);
  } else {
    PutUnsigned(word == 0 ? 0 : 1, out);
    if (word == 0) return;
    if (slot.is_text()) return PutText(TextAt(word), out);
    PutSigned(static_cast<int64_t>(word ^ StateMask(state.kind)), out);
  }
}

// Ends a part with its checksum, and returns its size.
size_t Seal(std::string& part) {
  PutWord(Checksum(part), part);
  part.shrink_to_fit();
  return part.size();
}

absl::Status Damaged() { return absl::InvalidArgumentError("the partial states are damaged"); }

absl::Status OfAnotherQuery() {
  return absl::InvalidArgumentError(
      "the partial states were made for other columns, types, filters, group keys, aggregates or "
      "parameters: merge them with the SQL, the schema and the parameters that made them");
}

// Merges blocks into groups. Bad bytes fail the decoder, and what is read from then on is harmless
// zeros. The functions that return false have been refused memory.
class BlockReader {
 public:
  BlockReader(absl::string_view blocks, Groups& groups) : in_(blocks), groups_(groups) {}

  absl::Status MergeAll() {
    while (!in_.done()) RETURN_IF_ERROR(MergeBlock());
    return absl::OkStatus();
  }

 private:
  absl::Status MergeBlock() {
    const size_t scan = in_.Unsigned(groups_.plan->scan_count - 1);
    const size_t count = in_.Unsigned(kMaxBlockGroups);
    GroupTable& table = *groups_.tables[scan];
    const size_t key_count = table.scan().keys.size();
    KeyBatch keys(count, table.key_words());
    display_scales_.assign(count * key_count, 0);
    for (size_t i = 0; i < count; ++i) {
      if (!ReadKeys(table.scan(), keys[i], display_scales_.data() + i * key_count)) {
        return groups_.budget.Refusal();
      }
    }
    if (count == 0 || !in_.ok()) return Damaged();

    GroupId groups[kMaxBlockGroups];
    if (!table.FindOrAdd(keys, groups)) return groups_.budget.Refusal();
    for (size_t i = 0; i < count; ++i) {
      uint64_t* record = table.record(groups[i]);
      for (size_t key = 0; key < key_count; ++key) {
        if (!table.scan().keys[key].type.is_unconstrained()) continue;
        table.NoteDisplayScale(record, key, display_scales_[i * key_count + key]);
      }
      for (size_t state = 0; state < table.slots().size(); ++state) {
        if (!MergeState(table, state, record)) return groups_.budget.Refusal();
      }
      if (scan == 0) RequireCountedStates(table, record);
      if (!in_.ok()) return Damaged();
    }
    return count_overflowed_ ? OverflowError({TypeId::kInt8}) : absl::OkStatus();
  }

  bool ReadKeys(const Stage& scan, uint64_t* key, int* display_scales) {
    const Plan& plan = *groups_.plan;
    if (scan.keys.empty()) in_.NullBits(plan);
    const size_t further_keys = scan.keys.size() - plan.first_stage().keys.size();
    const size_t fields = further_keys > 1 ? further_keys : 0;
    for (size_t i = 0; i < scan.keys.size(); ++i) {
      const DataType type = scan.keys[i].type;
      if (i % kKeysPerNullWord == 0) key[NullWordOfKey(i)] = in_.NullBits(plan, i, fields);
      if ((key[NullWordOfKey(i)] & NullBitOfKey(i)) != 0) continue;
      uint64_t& word = key[WordOfKey(i)];
      const Cell cell = in_.ReadValue(type, last_value_);
      if (type.is_text()) {
        if (!groups_.texts.Intern(cell.text(), word)) return false;
      } else if (type.is_unconstrained()) {
        display_scales[i] = kernels::display_scale_in(cell.numeric().scales);
        if (!InternUnconstrainedKey(cell.numeric(), groups_.texts, word)) return false;
      } else if (!type.is_wide()) {
        word = static_cast<uint64_t>(cell.number);
      } else if (!InternWideKey(cell.number, groups_.texts, word)) {
        return false;
      }
    }
    return true;
  }

  bool MergeState(GroupTable& table, size_t index, uint64_t* record) {
    const State& state = table.scan().states[index];
    const StateSlot& slot = table.slots()[index];
    if (slot.form == StateForm::kCount) {
      slot.MergeWord(in_.Unsigned(kMaxCount), record);
      count_overflowed_ |= record[slot.word] > kMaxCount;
    } else if (slot.form == StateForm::kIntegerSum) {
      slot.AddInteger(in_.Signed(), record);
    } else if (slot.form == StateForm::kLongSum) {
      slot.AddLong({in_.Signed(), in_.Signed()}, record);
    } else if (slot.form == StateForm::kWideSum) {
      SumLimbs limbs;
      return slot.AddWide(in_.WideSum(state, limbs), record, table.arena());
    } else if (in_.Unsigned(1) != 0) {
      const Cell value = in_.ReadValue(state.args[0].type, last_value_);
      if (slot.is_text()) return slot.MergeText(value.text(), record, table.arena());
      if (slot.is_wide_extreme()) {
        slot.MergeWideExtreme(state.kind, value, record);
      } else {
        slot.MergeWord(static_cast<uint64_t>(value.number) ^ StateMask(state.kind), record);
      }
    }
    return true;
  }

  // Fails the decoder if a min, max or bit state is empty though its count is not 0, since the
  // result would then be outside its type.
  void RequireCountedStates(const GroupTable& table, const uint64_t* record) {
    for (const Aggregate& aggregate : groups_.plan->aggregates) {
      if (aggregate.kind != AggregateKind::kState) continue;
      if (record[table.slots()[aggregate.states[0]].word] == 0) continue;
      const StateKind kind = table.scan().states[aggregate.states[1]].kind;
      const StateSlot& slot = table.slots()[aggregate.states[1]];
      if (slot.is_wide_extreme()) {
        in_.Require(slot.WideExtreme(kind, record).has_value());
      } else if (record[slot.word] == 0) {
        in_.Require(!slot.is_text() &&
                    IsValueOf(aggregate.type, static_cast<int64_t>(StateMask(kind))));
      }
    }
  }

  Decoder in_;
  Groups& groups_;
  Value last_value_;
  std::vector<int> display_scales_;  // of each key of each group of a block
  bool count_overflowed_ = false;
};

}  // namespace

PartialStates::PartialStates(Groups& groups)
    : groups_(groups), fingerprint_(Fingerprint(*groups.plan, groups.parameters)) {}

absl::Status PartialStates::Export(size_t part_bytes, ResultRoom room,
                                   std::vector<std::string>& parts) const {
  std::string header(kMagic);
  PutUnsigned(kVersion, header);
  PutWord(has_rounded_keys_ ? ~fingerprint_ : fingerprint_, header);
  std::vector<std::string> made = {header};
  size_t earlier_bytes = 0;  // of all but made.back(), with their checksums
  bool part_is_full = false;
  std::string keys;
  std::string states;
  for (size_t scan = 0; scan < groups_.plan->scan_count; ++scan) {
    const GroupTable& table = *groups_.tables[scan];
    for (GroupId group = 0, first = 0; group < table.size(); ++group) {
      if (part_is_full) {
        earlier_bytes += Seal(made.back());
        made.push_back(header);
      }
      PutKeys(table, group, keys);
      for (size_t i = 0; i < table.slots().size(); ++i) {
        PutState(table.scan().states[i], table.slots()[i], table.record(group), states);
      }
      const size_t size = made.back().size() + keys.size() + states.size();
      if (!room.Fits(earlier_bytes + size)) return room.Refusal(earlier_bytes + size);
      part_is_full = size >= part_bytes;
      const GroupId end = group + 1;
      if (!part_is_full && end - first < kMaxBlockGroups && end < table.size()) continue;
      PutUnsigned(scan, made.back());
      PutUnsigned(end - std::exchange(first, end), made.back());
      made.back().append(keys).append(states);
      keys.clear();
      states.clear();
    }
  }
  const size_t bytes = earlier_bytes + Seal(made.back());
  if (!room.Fits(bytes)) return room.Refusal(bytes);
  std::ranges::move(made, std::back_inserter(parts));
  return absl::OkStatus();
}

absl::Status PartialStates::CheckVersion1(uint64_t fingerprint) {
  if (!version_1_) {
    Version1Plan planned;
    const absl::Status status = groups_.plan->plan_version_1(planned);
    // A statement that version 1 refused has no states. Other errors are about this request.
    if (absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
        absl::IsUnimplemented(status))
      return OfAnotherQuery();
    RETURN_IF_ERROR(status);
    const size_t keys =
        std::max(planned.plan.first_stage().keys.size(), groups_.plan->first_stage().keys.size());
    if (keys > kMostKeysOfVersion1) return OfAnotherQuery();
    version_1_fingerprint_ = Version1Fingerprint(planned.plan, groups_.parameters);
    version_1_ = std::move(planned);
  }
  if (fingerprint != version_1_fingerprint_) return OfAnotherQuery();
  constexpr int kMissing = Version1Plan::kMissing;
  if (std::ranges::count(version_1_->keys, kMissing) > 0 ||
      std::ranges::count(version_1_->scans, kMissing) > 0 ||
      std::ranges::count(version_1_->states, kMissing, &Version1Plan::StateSource::index) > 0) {
    return absl::InvalidArgumentError(
        "the partial states lack a key or an aggregate of the query, since version 1 computed one "
        "of its constants inexactly: scan the rows again");
  }
  return absl::OkStatus();
}

absl::Status PartialStates::CheckKeysAgree(bool has_scanned) const {
  if (!has_rounded_keys_ || !(has_scanned || has_exact_keys_)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "partial states of version 1 hold a group key or a distinct value rounded, so it would not "
      "match that of newer states or rows: merge them only with each other, or scan their rows "
      "again");
}

absl::Status PartialStates::Merge(absl::string_view part) {
  if (!absl::StartsWith(part, kMagic)) {
    return absl::InvalidArgumentError("these bytes are not partial states");
  }
  if (part.size() < sizeof(uint64_t)) return Damaged();
  const absl::string_view checked = part.substr(0, part.size() - sizeof(uint64_t));
  Decoder in(checked);
  in.Bytes(kMagic.size());
  const uint64_t version = in.Unsigned(UINT32_MAX);
  if (in.ok() && (version == 0 || version > kVersion)) {
    return absl::InvalidArgumentError(absl::StrCat("the partial states have version ", version,
                                                   ", and this server reads versions 1 to ",
                                                   kVersion));
  }
  const uint64_t fingerprint = in.Word();
  if (!in.ok() || Decoder(part.substr(checked.size())).Word() != Checksum(checked)) {
    return Damaged();
  }
  if (version == kVersion) {
    if (fingerprint != fingerprint_ && fingerprint != ~fingerprint_) return OfAnotherQuery();
    (fingerprint == fingerprint_ ? has_exact_keys_ : has_rounded_keys_) |= !in.done();
    return BlockReader(in.rest(), groups_).MergeAll();
  }
  RETURN_IF_ERROR(CheckVersion1(fingerprint));
  while (!in.done()) {
    std::string blocks;
    RETURN_IF_ERROR(UpgradeBlock(in, *version_1_, *groups_.plan, blocks, has_rounded_keys_));
    RETURN_IF_ERROR(in.ok() ? BlockReader(blocks, groups_).MergeAll() : Damaged());
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::result

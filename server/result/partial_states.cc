#include "server/result/partial_states.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/core/entries.h"
#include "server/core/status.h"
#include "server/result/encoding.h"
#include "server/result/fingerprint.h"

namespace gpuagg::engine::result {
namespace {

constexpr absl::string_view kMagic = "GAPS";
constexpr uint64_t kVersion = 1;
constexpr size_t kMaxBlockGroups = 64;
constexpr uint64_t kMaxCount = std::numeric_limits<int64_t>::max();
constexpr uint64_t kAllFlags =
    kernels::kSawNan | kernels::kSawInfinity | kernels::kSawMinusInfinity;

static_assert(kMaxBlockGroups <= kKeyBatch);

void PutKeys(const GroupTable& table, GroupId group, std::string& out) {
  const size_t key_count = table.scan().keys.size();
  PutUnsigned(key_count == 0 ? 0 : table.record(group)[0], out);
  for (size_t key = 0; key < key_count; ++key) {
    const Cell cell = table.KeyCell(group, key);
    if (!cell.has_value()) continue;
    if (table.IsTextKey(key)) {
      PutText(cell.text(), out);
    } else {
      PutSigned(cell.number, out);
    }
  }
}

void PutState(const State& state, const StateSlot& slot, const uint64_t* record, std::string& out) {
  const uint64_t word = record[slot.word];
  if (slot.form == StateForm::kCount) {
    PutUnsigned(word, out);
  } else if (slot.form == StateForm::kIntegerSum) {
    PutSigned(slot.IntegerSum(record), out);
  } else if (slot.form == StateForm::kWideSum) {
    Workspace workspace;
    const auto [sum, flags] = slot.Sum(record, workspace);
    PutUnsigned(flags, out);
    PutUnsigned(2 * sum.size + (sum.negative ? 1 : 0), out);
    PutSigned(sum.exponent, out);
    for (int i = 0; i < sum.size; ++i) PutWord(sum.limbs[i], out);
  } else {
    PutUnsigned(word == 0 ? 0 : 1, out);
    if (word == 0) return;
    if (slot.is_text()) return PutText(TextAt(word), out);
    PutSigned(static_cast<int64_t>(word ^ StateMask(state.kind)), out);
  }
}

class PartWriter {
 public:
  PartWriter(uint64_t fingerprint, size_t part_bytes, ResultRoom room)
      : fingerprint_(fingerprint), part_bytes_(part_bytes), room_(room) {
    StartPart();
  }

  // These return false as soon as the parts are too large.
  bool PutTable(size_t scan, const GroupTable& table) {
    for (GroupId group = 0; group < table.size(); ++group) {
      if (part_is_full_) {
        EndPart();
        StartPart();
      }
      PutKeys(table, group, keys_);
      for (size_t i = 0; i < table.slots().size(); ++i) {
        PutState(table.scan().states[i], table.slots()[i], table.record(group), states_);
      }
      const size_t size = part_.size() + keys_.size() + states_.size();
      if (!Fits(ended_bytes_ + size)) return false;
      part_is_full_ = size >= part_bytes_;
      if (++block_groups_ == kMaxBlockGroups || part_is_full_) EndBlock(scan);
    }
    if (block_groups_ != 0) EndBlock(scan);
    return true;
  }

  bool MoveTo(std::vector<std::string>& parts) {
    EndPart();
    if (!Fits(ended_bytes_)) return false;
    for (std::string& part : ended_) parts.push_back(std::move(part));
    return true;
  }

  absl::Status Refusal() const { return room_.Refusal(wanted_bytes_); }

 private:
  bool Fits(size_t bytes) {
    wanted_bytes_ = bytes;
    return room_.Fits(bytes);
  }

  void StartPart() {
    part_.assign(kMagic.data(), kMagic.size());
    PutUnsigned(kVersion, part_);
    PutWord(fingerprint_, part_);
  }

  void EndBlock(size_t scan) {
    PutUnsigned(scan, part_);
    PutUnsigned(std::exchange(block_groups_, 0), part_);
    part_.append(keys_).append(states_);
    keys_.clear();
    states_.clear();
  }

  void EndPart() {
    PutWord(Checksum(part_), part_);
    part_.shrink_to_fit();
    ended_bytes_ += part_.size();
    ended_.push_back(std::move(part_));
  }

  const uint64_t fingerprint_;
  const size_t part_bytes_;
  const ResultRoom room_;
  size_t wanted_bytes_ = 0;
  std::vector<std::string> ended_;
  size_t ended_bytes_ = 0;
  std::string part_;
  bool part_is_full_ = false;
  size_t block_groups_ = 0;
  std::string keys_;
  std::string states_;
};

// Whether a column of this type, which is not text, can give a device this value.
bool IsValueOf(DataType type, Int128 value) {
  const auto narrow = static_cast<int64_t>(value);
  if (narrow != value) return false;
  if (type.id == TypeId::kBool) return narrow == 0 || narrow == 1;
  if (type.is_float()) {
    const double real = FromOrdered(narrow);
    return ToOrdered(type.id == TypeId::kFloat4 ? static_cast<float>(real) : real) == narrow;
  }
  if (type.is_numeric()) return (value < 0 ? -value : value) < PowerOfTen(type.precision);
  const int unused_bits = 64 - 8 * ValueBytes(type);
  return narrow << unused_bits >> unused_bits == narrow;
}

absl::Status Damaged() { return absl::InvalidArgumentError("the partial states are damaged"); }

// Bad bytes fail the decoder, and what is read from then on is harmless zeros. The functions that
// return false have been refused memory.
class BlockReader {
 public:
  BlockReader(Decoder& in, Groups& groups) : in_(in), groups_(groups) {}

  absl::Status MergeBlock() {
    const size_t scan = in_.Unsigned(groups_.plan->scans.size() - 1);
    const size_t count = in_.Unsigned(kMaxBlockGroups);
    GroupTable& table = *groups_.tables[scan];
    GroupKey keys[kMaxBlockGroups];
    for (size_t i = 0; i < count; ++i) {
      if (!ReadKeys(table, keys[i])) return groups_.budget.Refusal();
    }
    if (count == 0 || !in_.ok()) return Damaged();

    GroupId groups[kMaxBlockGroups];
    if (!table.FindOrAdd({keys, count}, groups)) return groups_.budget.Refusal();
    for (size_t i = 0; i < count; ++i) {
      uint64_t* record = table.record(groups[i]);
      for (size_t state = 0; state < table.slots().size(); ++state) {
        if (!MergeState(table, state, record)) return groups_.budget.Refusal();
      }
      if (scan == 0) RequireCountedStates(table, record);
      if (!in_.ok()) return Damaged();
    }
    return count_overflowed_ ? OverflowError({TypeId::kInt8}) : absl::OkStatus();
  }

 private:
  uint64_t ReadNumber(DataType type) {
    const Int128 value = in_.Signed();
    return in_.Require(IsValueOf(type, value)) ? static_cast<uint64_t>(value) : 0;
  }

  bool ReadKeys(const GroupTable& table, GroupKey& key) {
    // The further key of a scan of values is never NULL.
    key.null_bits = in_.Unsigned((uint64_t{1} << groups_.plan->scans[0].keys.size()) - 1);
    for (size_t i = 0; i < table.scan().keys.size(); ++i) {
      if ((key.null_bits >> i & 1) != 0) {
        key.values[i] = 0;
      } else if (!table.IsTextKey(i)) {
        key.values[i] = ReadNumber(table.scan().keys[i].type);
      } else if (!groups_.texts.Intern(in_.Text(), key.values[i])) {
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
    } else if (slot.form == StateForm::kWideSum) {
      uint64_t limbs[4 * kMaxSumExponent];
      return slot.AddWide(ReadWideSum(state, limbs), record, table.arena());
    } else if (in_.Unsigned(1) != 0) {
      if (slot.is_text()) return slot.MergeText(in_.Text(), record, table.arena());
      slot.MergeWord(ReadNumber(state.args[0].type) ^ StateMask(state.kind), record);
    }
    return true;
  }

  // The bounds here are what keeps the finalisers within their Workspace.
  Total ReadWideSum(const State& state, uint64_t* limbs) {
    const bool is_products = state.kind == StateKind::kSumOfProducts;
    const bool is_float = state.args[0].type.is_float();
    const int highest = is_float ? kMaxSumExponent * (is_products ? 2 : 1) : 3;
    const int lowest = is_float ? -highest : 0;
    const auto flags = static_cast<uint32_t>(in_.Unsigned(is_products ? 0 : kAllFlags));
    const uint64_t size_and_sign = in_.Unsigned(2 * (highest - lowest) + 1);
    const auto size = static_cast<int>(size_and_sign / 2);
    const Int128 exponent = in_.Signed();
    if (!in_.Require(exponent >= lowest && exponent <= highest - size)) return {};
    for (int i = 0; i < size; ++i) limbs[i] = in_.Word();
    return {Exact::Trimmed(limbs, size, static_cast<int>(exponent), size_and_sign % 2 != 0), flags};
  }

  // An empty state that claims to have rows would be a result outside its type.
  void RequireCountedStates(const GroupTable& table, const uint64_t* record) {
    for (const Aggregate& aggregate : groups_.plan->aggregates) {
      if (aggregate.kind != AggregateKind::kState) continue;
      const auto word = [&](int i) { return record[table.slots()[aggregate.states[i]].word]; };
      if (word(0) == 0 || word(1) != 0) continue;
      const uint64_t value = StateMask(table.scan().states[aggregate.states[1]].kind);
      in_.Require(!aggregate.type.is_text() &&
                  IsValueOf(aggregate.type, static_cast<int64_t>(value)));
    }
  }

  Decoder& in_;
  Groups& groups_;
  bool count_overflowed_ = false;
};

}  // namespace

absl::Status ExportParts(const Groups& groups, uint64_t fingerprint, size_t part_bytes,
                         ResultRoom room, std::vector<std::string>& parts) {
  PartWriter writer(fingerprint, part_bytes, room);
  for (size_t scan = 0; scan < groups.plan->scans.size(); ++scan) {
    if (!writer.PutTable(scan, *groups.tables[scan])) return writer.Refusal();
  }
  return writer.MoveTo(parts) ? absl::OkStatus() : writer.Refusal();
}

absl::Status MergePart(absl::string_view part, uint64_t fingerprint, Groups& groups) {
  if (!absl::StartsWith(part, kMagic)) {
    return absl::InvalidArgumentError("these bytes are not partial states");
  }
  if (part.size() < sizeof(uint64_t)) return Damaged();
  const absl::string_view checked = part.substr(0, part.size() - sizeof(uint64_t));
  Decoder in(checked);
  in.Bytes(kMagic.size());
  const uint64_t version = in.Unsigned(std::numeric_limits<uint32_t>::max());
  if (in.ok() && version != kVersion) {
    return absl::InvalidArgumentError(absl::StrCat("the partial states have version ", version,
                                                   ", and this server reads version ", kVersion));
  }
  const uint64_t their_fingerprint = in.Word();
  if (!in.ok() || Decoder(part.substr(checked.size())).Word() != Checksum(checked)) {
    return Damaged();
  }
  if (their_fingerprint != fingerprint) {
    return absl::InvalidArgumentError(
        "the partial states were made for other group keys, aggregates, types or parameters");
  }
  BlockReader reader(in, groups);
  while (!in.done()) RETURN_IF_ERROR(reader.MergeBlock());
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::result

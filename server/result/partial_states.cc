#include "server/result/partial_states.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/data/column_stats.h"
#include "server/plan/entries.h"
#include "server/result/encoding.h"
#include "server/result/fingerprint.h"
#include "server/result/version_1.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine::result {
namespace {

constexpr absl::string_view kMagic = "GAPS";
constexpr uint64_t kVersion = 2;
constexpr size_t kMaxBlockGroups = 64;
constexpr uint64_t kMaxCount = std::numeric_limits<int64_t>::max();
constexpr uint64_t kAllFlags =
    kernels::kSawNan | kernels::kSawInfinity | kernels::kSawMinusInfinity;

static_assert(kMaxBlockGroups <= kKeyBatch);

void PutValue(const Cell& cell, DataType type, std::string& out) {
  if (type.is_text()) return PutText(cell.text(), out);
  if (type.is_unconstrained()) return PutText(FormatValue(cell.numeric(), type), out);
  PutSigned(cell.number, out);
}

void PutKeys(const GroupTable& table, GroupId group, std::string& out) {
  const size_t key_count = table.scan().keys.size();
  PutUnsigned(key_count == 0 ? 0 : table.record(group)[0], out);
  for (size_t key = 0; key < key_count; ++key) {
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
    const auto [sum, flags, display_scale] = slot.Sum(record, workspace);
    PutUnsigned(state.args[0].type.is_unconstrained() ? display_scale : flags, out);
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
  if (type.is_numeric()) return RangeOfType(type).Contains({value, value});
  const auto narrow = static_cast<int64_t>(value);
  if (narrow != value) return false;
  if (type.id == TypeId::kBool) return narrow == 0 || narrow == 1;
  if (type.is_float()) {
    const double real = FromOrdered(narrow);
    return ToOrdered(type.id == TypeId::kFloat4 ? static_cast<float>(real) : real) == narrow;
  }
  const int unused_bits = 64 - 8 * ValueBytes(type);
  return narrow << unused_bits >> unused_bits == narrow;
}

absl::Status Damaged() { return absl::InvalidArgumentError("the partial states are damaged"); }

// Bad bytes fail the decoder, and what is read from then on is harmless zeros. The functions that
// return false have been refused memory.
class BlockReader {
 public:
  BlockReader(Decoder& in, const StateFormats::Format& format, Groups& groups)
      : in_(in), format_(format), groups_(groups) {}

  absl::Status MergeBlock() {
    const size_t scan = in_.Unsigned(groups_.plan->scan_count - 1);
    const size_t count = in_.Unsigned(kMaxBlockGroups);
    GroupTable& table = *groups_.tables[scan];
    GroupKey keys[kMaxBlockGroups];
    for (size_t i = 0; i < count; ++i) {
      if (!ReadKeys(format_.scans[scan], table, keys[i], display_scales_[i]))
        return groups_.budget.Refusal();
    }
    if (count == 0 || !in_.ok()) return Damaged();

    const std::vector<size_t>& first_uses = format_.first_uses[scan];
    GroupId groups[kMaxBlockGroups];
    if (!table.FindOrAdd({keys, count}, groups)) return groups_.budget.Refusal();
    for (size_t i = 0; i < count; ++i) {
      uint64_t* record = table.record(groups[i]);
      for (size_t key = 0; key < table.scan().keys.size(); ++key) {
        if (!table.scan().keys[key].type.is_unconstrained()) continue;
        table.NoteDisplayScale(record, key, display_scales_[i][key]);
      }
      if (!MergeStates(format_.scans[scan], first_uses, table, record))
        return groups_.budget.Refusal();
      if (scan == 0) RequireCountedStates(table, record);
      if (!in_.ok()) return Damaged();
    }
    return count_overflowed_ ? OverflowError({TypeId::kInt8}) : absl::OkStatus();
  }

 private:
  using DisplayScales = std::array<int, kMaxGroupKeys + 1>;

  // Reads a value that is not text. The cell lasts until the next is read.
  Cell ReadNumber(DataType stored, DataType type) {
    absl::StatusOr<Value> value;
    if (stored.is_unconstrained()) {
      value = ParseValue(in_.Text(), type);
    } else {
      const Int128 number = in_.Signed();
      const Cell cell = Cell::Number(in_.Require(IsValueOf(stored, number)) ? number : 0);
      if (stored.id == type.id) return cell;
      AssignCell(cell, stored, last_number_);
      value = ParseValue(FormatValue(last_number_, stored), type);
    }
    // Parsing leaves a Numeric without trailing zeros, as keys need.
    last_number_ = in_.Require(value.ok()) ? *std::move(value) : *ParseValue("0", type);
    return CellViewing(last_number_);
  }

  bool ReadKeys(const Stage& stored, const GroupTable& table, GroupKey& key,
                DisplayScales& scales) {
    // The further key of a scan of values is never NULL.
    key.null_bits = in_.Unsigned((uint64_t{1} << groups_.plan->first_stage().keys.size()) - 1);
    for (size_t i = 0; i < stored.keys.size(); ++i) {
      const DataType type = table.scan().keys[i].type;
      uint64_t& word = key.values[i] = 0;
      scales[i] = 0;
      if ((key.null_bits >> i & 1) != 0) continue;
      if (type.is_text()) {
        if (!groups_.texts.Intern(in_.Text(), word)) return false;
        continue;
      }
      const Cell cell = ReadNumber(stored.keys[i].type, type);
      if (type.is_unconstrained()) {
        scales[i] = kernels::display_scale_in(cell.numeric().scales);
        if (!InternUnconstrainedKey(cell.numeric(), groups_.texts, word)) return false;
      } else if (!type.is_wide()) {
        word = static_cast<uint64_t>(cell.number);
      } else if (!InternWideKey(cell.number, groups_.texts, word)) {
        return false;
      }
    }
    return true;
  }

  bool MergeStates(const Stage& stored, std::span<const size_t> first_uses, GroupTable& table,
                   uint64_t* record) {
    starts_.clear();
    for (size_t state = 0; state < first_uses.size(); ++state) {
      starts_.push_back(in_);
      if (first_uses[state] == StateFormats::kNotStored) {
        const auto value =
            static_cast<uint64_t>(std::get<Int128>(stored.states[state].args[0].value));
        table.slots()[state].MergeWord(value ^ StateMask(StateKind::kMax), record);
        continue;
      }
      const bool is_read_again = first_uses[state] != state;
      if (is_read_again) in_ = starts_[first_uses[state]];
      if (!MergeState(stored.states[state], table, state, record)) return false;
      if (is_read_again && in_.ok()) in_ = starts_[state];
    }
    return true;
  }

  bool MergeState(const State& stored, GroupTable& table, size_t index, uint64_t* record) {
    const State& state = table.scan().states[index];
    const StateSlot& slot = table.slots()[index];
    if (state.kind == StateKind::kCount) {
      slot.MergeWord(in_.Unsigned(kMaxCount), record);
      count_overflowed_ |= record[slot.word] > kMaxCount;
    } else if (state.kind == StateKind::kSum || state.kind == StateKind::kSumOfProducts) {
      return MergeSum(stored, state, slot, record, table.arena());
    } else if (in_.Unsigned(1) != 0) {
      if (slot.is_text()) return slot.MergeText(in_.Text(), record, table.arena());
      const Cell value = ReadNumber(stored.args[0].type, state.args[0].type);
      if (slot.is_wide_extreme()) {
        slot.MergeWideExtreme(state.kind, value, record);
      } else {
        slot.MergeWord(static_cast<uint64_t>(value.number) ^ StateMask(state.kind), record);
      }
    }
    return true;
  }

  bool MergeSum(const State& stored, const State& state, const StateSlot& slot, uint64_t* record,
                Arena& arena) {
    const StateForm form = StateSlot::For(stored, 0).form;
    Workspace workspace;
    uint64_t limbs[4 * kMaxSumExponent];
    Total total;
    LongSum sum;
    if (form == StateForm::kWideSum) {
      total = ReadWideSum(stored, limbs);
    } else {
      sum.low = in_.Signed();
      if (form == StateForm::kLongSum) sum.high = in_.Signed();
    }
    if (stored.args[0].type.id != state.args[0].type.id) {
      if (form != StateForm::kWideSum) total.finite = workspace.FromLongSum(sum);
      total = MigratedSum(total.finite, stored.args[0].type, state.args[0].type,
                          static_cast<int>(state.args.size()), workspace);
      const Exact& units = total.finite;
      if (!in_.Require(units.end_exponent() <= MostLimbs(state))) return true;
      for (int i = 0; slot.form != StateForm::kWideSum && i < units.size; ++i) {
        const int place = units.exponent + i;
        const UInt128 limb = UInt128{units.limbs[i]} << (place == 2 ? kLimbBits : 0);
        (place == 0 ? sum.low : sum.high) += static_cast<Int128>(units.negative ? -limb : limb);
      }
    }
    if (slot.form == StateForm::kWideSum) return slot.AddWide(total, record, arena);
    if (slot.form == StateForm::kLongSum) {
      slot.AddLong(sum, record);
    } else {
      slot.AddInteger(sum.low + (static_cast<UInt128>(sum.high) << kLimbBits), record);
    }
    return true;
  }

  // These bounds are what keeps the finalisers within their Workspace.
  static int MostLimbs(const State& state) {
    const int factors = static_cast<int>(state.args.size());
    const DataType type = state.args[0].type;
    return type.is_float() || type.is_unconstrained() ? kMaxSumExponent * factors : 2 * factors + 1;
  }

  Total ReadWideSum(const State& state, uint64_t* limbs) {
    const DataType type = state.args[0].type;
    const int highest = MostLimbs(state);
    const int lowest = type.is_float() ? -highest : 0;
    Total total;
    if (type.is_unconstrained()) {
      total.display_scale = static_cast<int>(in_.Unsigned(2 * kernels::kMaxDisplayScale));
    } else {
      total.non_finite = in_.Unsigned(state.kind == StateKind::kSum ? kAllFlags : 0);
    }
    const uint64_t size_and_sign = in_.Unsigned(2 * (highest - lowest) + 1);
    const auto size = static_cast<int>(size_and_sign / 2);
    const Int128 exponent = in_.Signed();
    if (!in_.Require(exponent >= lowest && exponent <= highest - size)) return {};
    for (int i = 0; i < size; ++i) limbs[i] = in_.Word();
    total.finite = Exact::Trimmed(limbs, size, static_cast<int>(exponent), size_and_sign % 2 != 0);
    return total;
  }

  // An empty state that claims to have rows would be a result outside its type.
  void RequireCountedStates(const GroupTable& table, const uint64_t* record) {
    for (const Aggregate& aggregate : groups_.plan->aggregates) {
      if (aggregate.kind != AggregateKind::kState) continue;
      const auto word = [&](int i) { return record[table.slots()[aggregate.states[i]].word]; };
      const StateKind kind = table.scan().states[aggregate.states[1]].kind;
      if (const StateSlot& slot = table.slots()[aggregate.states[1]]; slot.is_wide_extreme()) {
        in_.Require(word(0) == 0 || slot.WideExtreme(kind, record).has_value());
        continue;
      }
      if (word(0) == 0 || word(1) != 0) continue;
      const uint64_t value = StateMask(kind);
      in_.Require(!aggregate.type.is_text() &&
                  IsValueOf(aggregate.type, static_cast<int64_t>(value)));
    }
  }

  Decoder& in_;
  const StateFormats::Format& format_;
  Groups& groups_;
  std::array<DisplayScales, kMaxBlockGroups> display_scales_;
  Value last_number_;
  std::vector<Decoder> starts_;  // of the states of the group being read
  bool count_overflowed_ = false;
};

}  // namespace

StateFormats::StateFormats(const Plan& plan, std::span<const Value> parameters)
    : plan_(plan), parameters_(parameters), current_{Fingerprint(plan, parameters), plan.scans()} {
  for (const Stage& scan : plan.scans()) {
    std::vector<size_t>& uses = current_.first_uses.emplace_back(scan.states.size());
    std::iota(uses.begin(), uses.end(), 0);
  }
}

const StateFormats::Format& StateFormats::Of(uint64_t version) {
  if (version == kVersion) return current_;
  if (!version_1_scans_.empty()) return version_1_;
  version_1_.scans = version_1_scans_ = Version1Scans(plan_);
  std::vector<Stage> as_stored;
  for (const Stage& scan : version_1_scans_) {
    Stage& stored = as_stored.emplace_back(Stage{.keys = scan.keys});
    std::vector<size_t>& uses = version_1_.first_uses.emplace_back();
    for (const State& state : scan.states) {
      const auto is_its_scale = [&](const Aggregate& aggregate) {
        return std::cmp_equal(aggregate.scale_state, uses.size());
      };
      if (as_stored.size() == 1 && std::ranges::any_of(plan_.aggregates, is_its_scale)) {
        uses.push_back(kNotStored);
        continue;
      }
      uses.push_back(std::ranges::find(scan.states, state) - scan.states.begin());
      if (uses.back() + 1 == uses.size()) stored.states.push_back(state);
    }
  }
  version_1_.fingerprint = Version1Fingerprint(as_stored, parameters_);
  return version_1_;
}

absl::Status ExportParts(const Groups& groups, uint64_t fingerprint, size_t part_bytes,
                         ResultRoom room, std::vector<std::string>& parts) {
  PartWriter writer(fingerprint, part_bytes, room);
  for (size_t scan = 0; scan < groups.plan->scan_count; ++scan) {
    if (!writer.PutTable(scan, *groups.tables[scan])) return writer.Refusal();
  }
  return writer.MoveTo(parts) ? absl::OkStatus() : writer.Refusal();
}

absl::Status MergePart(absl::string_view part, StateFormats& formats, Groups& groups) {
  if (!absl::StartsWith(part, kMagic)) {
    return absl::InvalidArgumentError("these bytes are not partial states");
  }
  if (part.size() < sizeof(uint64_t)) return Damaged();
  const absl::string_view checked = part.substr(0, part.size() - sizeof(uint64_t));
  Decoder in(checked);
  in.Bytes(kMagic.size());
  const uint64_t version = in.Unsigned(std::numeric_limits<uint32_t>::max());
  if (in.ok() && (version == 0 || version > kVersion)) {
    return absl::InvalidArgumentError(absl::StrCat("the partial states have version ", version,
                                                   ", and this server reads versions 1 to ",
                                                   kVersion));
  }
  const uint64_t their_fingerprint = in.Word();
  if (!in.ok() || Decoder(part.substr(checked.size())).Word() != Checksum(checked)) {
    return Damaged();
  }
  const StateFormats::Format& format = formats.Of(version);
  if (their_fingerprint != format.fingerprint) {
    return absl::InvalidArgumentError(
        "the partial states were made for other columns, types, filters, group keys, aggregates or "
        "parameters: merge them with the SQL, the schema and the parameters that made them");
  }
  BlockReader reader(in, format, groups);
  while (!in.done()) RETURN_IF_ERROR(reader.MergeBlock());
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::result

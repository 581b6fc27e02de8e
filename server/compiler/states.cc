#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernels/abi/layout.h"
#include "kernels/abi/ordered_float.h"
#include "server/compiler/code_tests.h"
#include "server/compiler/emitter.h"
#include "server/compiler/linear_forms.h"
#include "server/compiler/scan_stats.h"
#include "server/compiler/set_values.h"

namespace gpuagg::engine {
namespace {

using enum kernels::Merge;
using enum kernels::Opcode;

constexpr ValueRange kFiniteFloats{1 - kernels::kOrderedInfinity, kernels::kOrderedInfinity - 1};

// The most whole digits that a term of a sum may have. Every ten digits cost each group a word.
constexpr int kMaxSummedWholeDigits = 76;

bool IsExtreme(StateKind kind) { return kind == StateKind::kMin || kind == StateKind::kMax; }

// How many parts hold a wide node's mantissa. There are at least two, so the lowest has no sign.
int PartsOf(const Node& node) {
  return std::max((node.mantissa_bits() + kernels::kPartBits - 1) / kernels::kPartBits, 2);
}

// Emits the states that share one filter.
class StateEmitter {
 public:
  StateEmitter(const ScanStats& stats, const EntryLayout& layout, std::vector<uint8_t>& merges,
               Emitter& emitter, SharedSums& sums)
      : stats_(stats), layout_(layout), merges_(merges), emitter_(emitter), sums_(sums) {}

  StateField Emit(const State& state, size_t index, std::vector<Node> args) {
    if (std::optional<StateField> field = Collect(static_cast<int>(index), args)) return *field;
    const auto of_base = [this](StateKind kind, const Node& base) {
      if (kind == StateKind::kCount) return Count({base});
      emitter_.Evaluate(base);
      return Sum(base.range);
    };
    if (std::optional<StateField> field = sums_.Share(state.kind, args, of_base)) return *field;
    if (state.kind == StateKind::kCount) return Count(std::move(args));
    if (HasExponentRange(state)) return SumFloats(state.kind, index, args);
    if (std::ranges::any_of(args, &Node::is_wide)) {
      return IsExtreme(state.kind) ? WideExtreme(state.kind, args[0]) : WideSum(args);
    }
    if (state.kind == StateKind::kSumOfProducts) return SumProducts(args[0], args[1]);
    emitter_.Evaluate(args[0]);
    if (state.kind == StateKind::kSum) return Sum(args[0].range);
    StateField field = OneWord(state.kind);
    field.domain = args[0].domain;
    return field;
  }

  // Emits a minimum or a maximum that compares the strings of these codes.
  StateField EmitTextExtreme(StateKind kind, const Node& codes, uint64_t cost) {
    emitter_.ReferToStrings(codes, cost);
    StateField field =
        MergeWord(kind, kind == StateKind::kMin ? kMergeLeastText : kMergeGreatestText);
    field.domain = codes.domain;
    return field;
  }

 private:
  StateField TakeWords(int count, kernels::Merge merge) {
    merges_.insert(merges_.end(), count, merge);
    return {.word = static_cast<int>(merges_.size()) - count, .digits = count};
  }

  // Emits the state if it belongs to one of the stats' collections.
  std::optional<StateField> Collect(int state, const std::vector<Node>& args) {
    for (const Collection& collection : stats_.collections) {
      const auto collector = static_cast<uint16_t>(&collection - stats_.collections.data());
      for (const Percentile& percentile : collection.percentiles) {
        if (state != percentile.state && state != percentile.state + percentile.is_continuous)
          continue;
        StateField selected = TakeWords(1, kMergeMax);  // a later phase writes it
        selected.domain = args[0].domain;
        return selected;
      }
      if (state == collection.value_state) return value_fields_[state];
      if (state != collection.state || collection.kind == Collection::Kind::kSortKeys) continue;
      if (collection.kind == Collection::Kind::kDistinctValues) return CountNew(args, collector);
      if (collection.kind == Collection::Kind::kCountedValues) return MostRows(args, collector);
      const StateField count = Count(args);
      if (stats_.collects_later) return count;
      emitter_.Evaluate(args[0]);
      emitter_.Emit({.opcode = kListValues,
                     .index = collector,
                     .immediate = static_cast<int64_t>(StateMask(collection.order()))});
      return count;
    }
    return std::nullopt;
  }

  // Adds the values to a set, and calls `emit` for the rows that kKeepNew leaves. Does nothing if a
  // later pass is to collect them, or if they do not fit a set, which AddLaterStages() refuses.
  bool AddToSet(const std::vector<Node>& args, uint16_t collector, absl::FunctionRef<void()> emit) {
    using enum kernels::SetPlace;
    const std::optional<ValueRange> range = RangeInSet(args);
    if (stats_.collects_later || !range) return false;
    const SetShape set(layout_, *range);
    const int counts = stats_.collections[collector].kind == Collection::Kind::kCountedValues;
    EvaluateForSet(args, emitter_);
    const uint16_t all = emitter_.SaveLive();
    emitter_.Emit({.opcode = kKeepNew,
                   .index = collector,
                   .argument = set.first_bit << kSetFirstBitAt | set.words << kSetWordsAt |
                               counts << kSetCountsRowsAt,
                   .immediate = static_cast<int64_t>(range->least)});
    emit();
    emitter_.Emit({.opcode = kRestoreLive, .index = all});
    emitter_.FreeMask();
    return true;
  }

  StateField CountNew(const std::vector<Node>& args, uint16_t collector) {
    const StateField field = TakeWords(1, kMergeAdd);
    const std::optional<int> sum = stats_.collections[collector].value_state;
    const bool is_added = AddToSet(args, collector, [&] {
      emitter_.Emit({.opcode = kCountRows, .argument = field.word});
      if (!sum) return;
      value_fields_[*sum] = args[0].expr->type.is_float() ? SumFloats(StateKind::kSum, *sum, args)
                                                          : Sum(args[0].range);
    });
    if (sum && !is_added) value_fields_[*sum] = TakeWords(2, kMergeAdd);  // see kernels::kSumPair
    return field;
  }

  // A value's last row gets its whole count, so the greatest that any row gets is the mode's.
  StateField MostRows(const std::vector<Node>& args, uint16_t collector) {
    const StateField field = TakeWords(1, kMergeMax);
    AddToSet(args, collector, [&] {
      emitter_.Emit({.opcode = kMergeWord, .index = kMergeMax, .argument = field.word});
    });
    StateField& mode = value_fields_[*stats_.collections[collector].value_state];
    mode = TakeWords(1, kMergeMax);  // the count phase writes it
    mode.domain = args[0].domain;
    return field;
  }

  StateField Count(std::vector<Node> args) {
    std::erase_if(args, [](const Node& arg) { return !arg.may_be_null && !arg.may_fail; });
    if (args.empty() && row_count_) return *row_count_;
    const StateField field = TakeWords(1, kMergeAdd);
    if (args.empty()) {
      row_count_ = field;
    } else {
      emitter_.Evaluate(args[0]);
    }
    // Adding the arguments gives NULL where any is NULL. The sum itself is not used.
    for (size_t i = 1; i < args.size(); ++i)
      emitter_.ApplyToAccumulator({.opcode = kPlus}, args[i]);
    emitter_.Emit({.opcode = static_cast<uint8_t>(args.empty() ? kCountRows : kCountValues),
                   .argument = field.word});
    return field;
  }

  StateField Sum(const ValueRange& range) {
    const bool is_narrow = range.magnitude() * stats_.rows <= ValueRange{}.greatest;
    const StateField field = TakeWords(is_narrow ? 1 : 2, kMergeAdd);
    emitter_.Emit({.opcode = static_cast<uint8_t>(is_narrow ? kSumNarrow : kSumWide),
                   .argument = field.word});
    return field;
  }

  StateField SumProducts(const Node& a, const Node& b) {
    const ValueRange range = RangeOfProduct(a.range, b.range);
    if (ValueRange{}.Contains(range)) {
      emitter_.Apply({.opcode = kTimes}, a, b);
      return Sum(range);
    }
    const StateField field = TakeWords(4, kMergeAdd);
    emitter_.Apply({.opcode = kSumProducts, .argument = field.word}, a, b);
    return field;
  }

  // Sums one wide node, or the products of two nodes of which at least one is wide.
  StateField WideSum(const std::vector<Node>& args) {
    const auto [a, b] = emitter_.HoldBoth(args.front(), args.back());
    StateField field;
    if (args.size() == 1 && a.form == kernels::kWideForm) {
      field = TakeWords(4, kMergeAdd);
      emitter_.Emit({.opcode = kSumWideNumerics,
                     .argument = field.word,
                     .immediate = static_cast<int64_t>(kernels::pack_slot(a))});
    } else {
      field =
          SumNumerics(args, kernels::pack_slot(a) | kernels::pack_slot(b) << kernels::kSumFactorAt);
    }
    emitter_.Release(a);
    emitter_.Release(b);
    return field;
  }

  // Terms are added at the greatest scale that any can have.
  StateField SumNumerics(const std::vector<Node>& args, uint64_t slots) {
    using enum kernels::NumericSum;
    int whole_digits = 0;
    int scale = 0;
    int host_scale = 0;
    for (const Node& arg : args) {
      whole_digits += std::min(arg.digit_bounds().max_exponent, kMaxSummedWholeDigits);
      scale += std::min(arg.digit_bounds().scale, kSumScale);
      host_scale += SumScaleOf(arg.expr->type);
    }
    StateField field = TakeWords((BitsForDigits(whole_digits + scale) + 31) / 32, kMergeAdd);
    TakeWords(1, kMergeMax);
    field.has_display_scale = true;
    field.missing_zeros = host_scale - scale;
    const int64_t packed = static_cast<int64_t>(slots) | int64_t{scale} << kSumScaleAt |
                           int64_t{field.digits} << kSumDigitsAt |
                           static_cast<int64_t>(args.size() - 1) << kSumHasFactorAt;
    emitter_.Emit({.opcode = kSumNumerics, .argument = field.word, .immediate = packed});
    return field;
  }

  StateField WideExtreme(StateKind kind, const Node& value) {
    using enum kernels::NumericExtreme;
    const kernels::NumberSlot slot = emitter_.HoldNormalized(value);
    const int parts = PartsOf(value);
    const bool has_candidates = layout_.candidate_words > 0;
    StateField field = has_candidates ? TakeWords(2, kMergeMax) : TakeWords(parts + 1, kMergeOr);
    field.parts = parts;
    if (has_candidates) {
      const int64_t first_word = layout_.key_words - layout_.candidate_words;
      emitter_.Emit({.opcode = kMergeNumericExtreme,
                     .index = static_cast<uint16_t>(kind == StateKind::kMin),
                     .argument = field.word,
                     .immediate = static_cast<int64_t>(kernels::pack_slot(slot)) |
                                  first_word << kExtremeKeyWordAt |
                                  int64_t{parts} << kExtremePartsAt});
    }
    // A selection's group has one row, so its parts are stored as they are. Each word also gets its
    // top bit set, which tells a value of zero from an empty state.
    for (int word = 0; word <= parts && !has_candidates; ++word) {
      emitter_.LoadPart(slot, word < parts ? word : kernels::kScalesPart, kernels::kPartBits);
      emitter_.Emit({.opcode = kMergeWord,
                     .index = kMergeOr,
                     .argument = field.word + word,
                     .immediate = static_cast<int64_t>(kernels::kKeyWordUsed)});
    }
    emitter_.Release(slot);
    return field;
  }

  StateField SumFloats(StateKind kind, size_t index, const std::vector<Node>& args) {
    using enum kernels::FloatSum;
    ExponentRange exponents = DefaultExponents(kind);
    if (!stats_.exponents.empty()) exponents = stats_.exponents[index].value_or(exponents);
    StateField field = TakeWords(exponents.digits, kMergeAdd);
    field.low_exponent = exponents.low_exponent;
    const int64_t packed = static_cast<int64_t>(index) << kFloatSumStateAt |
                           int64_t{exponents.digits} << kFloatSumDigitsAt |
                           int64_t{exponents.low_exponent} << kFloatSumExponentAt;
    if (kind == StateKind::kSum) {
      field.has_flags = !kFiniteFloats.Contains(args[0].range);
      if (field.has_flags) TakeWords(1, kMergeOr);
      emitter_.Evaluate(args[0]);
      emitter_.Emit({.opcode = kSumFloats, .argument = field.word, .immediate = packed});
    } else {
      emitter_.Apply({.opcode = kSumFloatProducts, .argument = field.word, .immediate = packed},
                     args[0], args[1]);
    }
    return field;
  }

  StateField OneWord(StateKind kind) {
    kernels::Merge merge = kind == StateKind::kBitXor ? kMergeXor : kMergeOr;
    if (IsExtreme(kind)) merge = kMergeMax;
    return MergeWord(kind, merge);
  }

  StateField MergeWord(StateKind kind, kernels::Merge merge) {
    const StateField field = TakeWords(1, merge);
    emitter_.Emit({.opcode = kMergeWord,
                   .index = static_cast<uint16_t>(merge),
                   .argument = field.word,
                   .immediate = static_cast<int64_t>(StateMask(kind))});
    return field;
  }

  const ScanStats& stats_;
  const EntryLayout& layout_;
  std::vector<uint8_t>& merges_;
  Emitter& emitter_;
  SharedSums& sums_;
  std::optional<StateField> row_count_;
  // Each Collection::value_state is emitted with its collection's own state, which comes earlier.
  absl::flat_hash_map<int, StateField> value_fields_;
};

// Returns the indexes of the states, in one list for each different filter.
std::vector<std::vector<size_t>> GroupByFilter(const std::vector<State>& states) {
  std::vector<std::vector<size_t>> groups;
  for (size_t i = 0; i < states.size(); ++i) {
    auto group = std::ranges::find_if(
        groups, [&](const auto& members) { return states[members[0]].filter == states[i].filter; });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(i);
  }
  return groups;
}

}  // namespace

void MakeRoomForCandidates(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                           Program& program) {
  if (!scan.keys.empty() && scan.keys[0].op == Op::kRowPosition) return;
  EntryLayout& layout = program.layout;
  for (const State& state : scan.states) {
    if (!IsExtreme(state.kind) || WordCountOf(state.args[0].type) == 1) continue;
    const Node value = Analyze(state.args[0], inputs, stats);
    if (!value.is_wide()) continue;
    layout.candidate_words = std::max(layout.candidate_words, PartsOf(value));
    ++program.entries_per_row;
    program.key_space = 0;
  }
  layout.key_words += layout.candidate_words;
}

std::vector<uint8_t> EmitStates(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                                EntryLayout& layout, Emitter& emitter) {
  std::vector<uint8_t> merges(layout.key_words, kMergeOr);
  layout.states.resize(scan.states.size());
  for (const std::vector<size_t>& group : GroupByFilter(scan.states)) {
    const std::optional<Expr>& filter = scan.states[group[0]].filter;
    uint16_t unfiltered = 0;
    if (filter) {
      unfiltered = emitter.SaveLive();
      const Node condition = Analyze(*filter, inputs, stats);
      EmitFilters({&condition, 1}, emitter);
    }
    SharedSums sums(scan.states, group, inputs, stats);
    StateEmitter states(stats, layout, merges, emitter, sums);
    for (const size_t index : group) {
      const State& state = scan.states[index];
      if (inputs.string_costs.IsReadFor(scan, state)) {
        const Input& codes = inputs.inputs[inputs.Find(OwnCodesOf(state.args[0])).value()];
        layout.states[index] = states.EmitTextExtreme(
            state.kind, Analyze(codes.expr, inputs, stats), inputs.string_costs.order);
        continue;
      }
      layout.states[index] = states.Emit(state, index, AnalyzeAll(state.args, inputs, stats));
    }
    if (filter) {
      emitter.Emit({.opcode = kRestoreLive, .index = unfiltered});
      emitter.FreeMask();
    }
  }
  if (merges.empty()) merges.push_back(kMergeOr);  // the kernel divides by an entry's size
  layout.words = static_cast<int>(merges.size());
  return merges;
}

}  // namespace gpuagg::engine

#include "server/core/program/states.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/layout.h"
#include "kernels/ordered_float.h"
#include "server/core/program/filters.h"
#include "server/core/program/windows.h"

namespace gpuagg::engine {
namespace {

using enum kernels::Merge;
using enum kernels::Opcode;

constexpr ValueRange kFiniteFloats{1 - kernels::kOrderedInfinity, kernels::kOrderedInfinity - 1};

// Emits the states that share one filter.
class StateEmitter {
 public:
  StateEmitter(const Facts& facts, std::vector<uint8_t>& merges, Emitter& emitter)
      : facts_(facts), merges_(merges), emitter_(emitter) {}

  StateField Emit(const State& state, size_t index, std::vector<Node> args) {
    if (state.kind == StateKind::kCount) return Count(std::move(args));
    if (HasWindow(state)) return SumFloats(state.kind, index, args);
    if (state.kind == StateKind::kSumOfProducts) return SumProducts(args[0], args[1]);
    emitter_.Evaluate(args[0]);
    return state.kind == StateKind::kSum ? Sum(args[0].range) : OneWord(state.kind);
  }

 private:
  StateField TakeWords(int count, kernels::Merge merge) {
    merges_.insert(merges_.end(), count, merge);
    return {.word = static_cast<int>(merges_.size()) - count, .digits = count};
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
    // Only the sum's NULLs matter.
    for (size_t i = 1; i < args.size(); ++i)
      emitter_.ApplyToAccumulator({.opcode = kPlus}, args[i]);
    emitter_.Emit({.opcode = static_cast<uint8_t>(args.empty() ? kCountRows : kCountValues),
                   .argument = field.word});
    return field;
  }

  StateField Sum(const ValueRange& range) {
    const bool is_narrow = range.magnitude() * facts_.rows <= ValueRange{}.greatest;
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

  StateField SumFloats(StateKind kind, size_t index, const std::vector<Node>& args) {
    using enum kernels::FloatWindow;
    ExponentWindow window = DefaultWindow(kind);
    if (!facts_.windows.empty()) window = facts_.windows[index].value_or(window);
    StateField field = TakeWords(window.digits, kMergeAdd);
    field.low_exponent = window.low_exponent;
    const int64_t packed = static_cast<int64_t>(index) << kWindowStateAt |
                           int64_t{window.digits} << kWindowDigitsAt |
                           int64_t{window.low_exponent} << kWindowExponentAt;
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
    if (kind == StateKind::kMin || kind == StateKind::kMax) merge = kMergeMax;
    const StateField field = TakeWords(1, merge);
    emitter_.Emit({.opcode = kMergeWord,
                   .index = static_cast<uint16_t>(merge),
                   .argument = field.word,
                   .immediate = static_cast<int64_t>(StateMask(kind))});
    return field;
  }

  const Facts& facts_;
  std::vector<uint8_t>& merges_;
  Emitter& emitter_;
  std::optional<StateField> row_count_;
};

// Indexes of the states, those with one filter together.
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

std::vector<uint8_t> EmitStates(const Scan& scan, const ScanInputs& inputs, const Facts& facts,
                                EntryLayout& layout, Emitter& emitter) {
  std::vector<uint8_t> merges(layout.key_words, kMergeOr);
  layout.states.resize(scan.states.size());
  for (const std::vector<size_t>& group : GroupByFilter(scan.states)) {
    const std::optional<Expr>& filter = scan.states[group[0]].filter;
    uint16_t unfiltered = 0;
    if (filter) {
      unfiltered = emitter.SaveLive();
      const Node condition = Analyze(*filter, inputs, facts);
      EmitFilters({&condition, 1}, emitter);
    }
    StateEmitter states(facts, merges, emitter);
    for (const size_t index : group) {
      std::vector<Node> args;
      for (const Expr& arg : scan.states[index].args) args.push_back(Analyze(arg, inputs, facts));
      layout.states[index] = states.Emit(scan.states[index], index, std::move(args));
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

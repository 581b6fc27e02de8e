#include "server/compiler/emitter.h"

// The Emitter's part for joins: see server/plan/joins.h.

namespace gpuagg::engine {

using enum kernels::Opcode;

void Emitter::ShareMatches(const Node& node) {
  if (node.is_row_column && SharedTemporary(node)) return;
  for (const Node& arg : node.args) ShareMatches(arg);
  if (node.is_row_column && !node.may_fail) Share(node);
}

void Emitter::PrepareToLoad(const Node& node) {
  if (node.kind != Node::Kind::kInput || node.args.empty()) return;
  node.is_row_column ? Probe(node) : Evaluate(node.args[0]);
  // Most loads are a cache miss for each row.
  constexpr uint64_t kCostOfJoinedLoad = 4;
  row_function_cost_ += kCostOfJoinedLoad;
}

void Emitter::Probe(const Node& row_column) {
  kernels::Instruction probe{.opcode = kProbe, .index = static_cast<uint16_t>(row_column.input)};
  int words = 0;
  for (const Node& value : row_column.args) words += WordCountOf(value.expr->type);
  probe.argument = words << kernels::kProbedWordsAt;
  if (words == 1) {
    Evaluate(row_column.args[0]);
    return Emit(probe);
  }
  const int first = temporaries_;
  probe.argument |= first << kernels::kProbedTemporaryAt;
  for (int word = 0; word < words; ++word) TakeTemporary();
  int next = first;
  uint64_t masks = 0;
  for (const Node& value : row_column.args) {
    const uint64_t high_word = value.expr->type.is_wide() ? uint64_t{2} << (next - first) : 0;
    masks |= high_word << kernels::kHighWordsAt;
    if (value.is_wide()) {
      const kernels::NumberSlot slot = Hold(value);
      for (int word = 0; word < value.words(); ++word) {
        Emit({.opcode = kLoad,
              .source = kernels::kFromTemporary,
              .index = static_cast<uint16_t>(slot.temporary + word)});
        Emit({.opcode = kStore, .argument = next + word});
      }
      Release(slot);
    } else {
      Evaluate(value);
      Emit({.opcode = kStore, .argument = next});
      masks |= high_word << kernels::kSignWordsAt;
    }
    next += WordCountOf(value.expr->type);
  }
  probe.immediate = static_cast<int64_t>(masks);
  Emit(probe);
  temporaries_ = first;
}

}  // namespace gpuagg::engine

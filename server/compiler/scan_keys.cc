#include "server/compiler/scan_keys.h"

#include <algorithm>

namespace gpuagg::engine {

ScanKeys::ScanKeys(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats)
    : sets_(scan.key_sets),
      shared_(sets_.empty() ? AnalyzeAll(inputs.computed_keys.ForKernel(scan.keys), inputs, stats)
                            : std::vector<Node>()) {
  if (sets_.empty()) return;
  of_any_set_ = AnalyzeAll(scan.keys, inputs, stats);
  Node& number = of_any_set_[sets_[0].size()];
  number.range = {0, std::ssize(sets_) - 1};
  for (const KeySet& set : sets_) {
    numbers_.push_back({.type = number.expr->type, .value = Int128{std::ssize(numbers_)}});
    for (size_t key = 0; key < set.size(); ++key) of_any_set_[key].may_be_null |= !set[key];
  }
}

void ScanKeys::ForEachSet(Emitter& emitter,
                          absl::FunctionRef<void(std::span<const Node>)> emit) const {
  if (sets_.empty()) return emit(packed());
  // Finding a row's group ends the row if that is in another partition.
  const uint16_t all = emitter.SaveLive();
  for (size_t number = 0; number < sets_.size(); ++number) {
    const KeySet& set = sets_[number];
    std::vector<Node> keys = of_any_set_;
    for (size_t key = 0; key < set.size(); ++key) {
      if (!set[key]) keys[key] = {.kind = Node::Kind::kConstant, .expr = &null_};
    }
    keys[set.size()].expr = &numbers_[number];
    emit(keys);
    emitter.Emit({.opcode = kernels::kRestoreLive, .index = all});
  }
  emitter.FreeMask();
}

}  // namespace gpuagg::engine

#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/compiler/analysis.h"
#include "server/compiler/emitter.h"
#include "server/compiler/linear_forms.h"

namespace gpuagg::engine {

// The keys of a scan, as its program packs them. A program for several grouping sets repeats its
// grouping and its states for each, so the rows are read and filtered once, and all the sets'
// groups are in one table.
class ScanKeys {
 public:
  // REQUIRES: the scan outlives it, and it outlives the use of any emitter that it is given.
  ScanKeys(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats);

  // What LayOutKeys() is to take.
  std::span<const Node> packed() const { return sets_.empty() ? shared_.packed() : of_any_set_; }
  // As in SharedKeys.
  void EmitChecks(Emitter& emitter) const { shared_.EmitChecks(emitter); }
  void ExpandFields(EntryLayout& layout) const { shared_.ExpandFields(layout); }

  // Calls `emit` with the values that each set has for packed(). Each starts with the same rows.
  void ForEachSet(Emitter& emitter, absl::FunctionRef<void(std::span<const Node>)> emit) const;

 private:
  const std::span<const KeySet> sets_;
  // A key that is NULL in only some sets cannot share its bits, so this has none if there are sets.
  const SharedKeys shared_;
  std::vector<Node> of_any_set_;
  const Expr null_{.type = {TypeId::kInt8}};
  std::vector<Expr> numbers_;
};

}  // namespace gpuagg::engine

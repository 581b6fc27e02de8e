#pragma once

#include <span>
#include <vector>

#include "server/plan/entries.h"
#include "server/plan/expression.h"

// No kernel can work out a key such as `k || '-' || x`, and the host is too slow to do so for each
// row. For such a *computed key* the kernel groups by its *parts*, here k and x. The host applies
// the key's *formula* to the parts of each entry as it merges them (result/computed_keys.h), so
// parts that give the same value end up in one group. The plan stays as it is, and with it the
// order of ties and the form of partial states.

namespace gpuagg::engine {

// The computed keys of one scan.
class ComputedKeys {
 public:
  ComputedKeys() = default;
  explicit ComputedKeys(std::span<const Expr> keys);

  bool empty() const { return formulas_.empty(); }
  // The parts, among which are the keys that are not computed. Empty if none is.
  const std::vector<Expr>& parts() const { return parts_; }
  const std::vector<Expr>& formulas() const { return formulas_; }

  // What the kernel groups by. REQUIRES: these are the scan's keys.
  std::span<const Expr> ForKernel(std::span<const Expr> keys) const {
    return empty() ? keys : parts_;
  }
  // Turns the fields of ForKernel() into a field for each key of the scan.
  void Describe(EntryLayout& layout) const;

 private:
  struct Source {
    bool is_computed;
    int index;  // in formulas_ if so, or else in parts_
  };

  int AddPart(const Expr& part);
  // Makes `expr` a formula. Returns false if that takes more than `most_parts`.
  bool TakeOutParts(Expr& expr, bool is_guarded, size_t most_parts);

  std::vector<Expr> parts_;
  std::vector<Expr> formulas_;
  std::vector<Source> sources_;  // by key
};

}  // namespace gpuagg::engine

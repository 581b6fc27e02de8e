#pragma once

#include <optional>
#include <vector>

#include "kernels/abi/stages.h"
#include "server/compiler/program.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// Compiles expressions of a group for kernels/stages/bounds.cl, which bounds their values. The
// constants that they need are added to the scan's program.
class GroupBounds {
 public:
  using Code = std::vector<kernels::BoundInstruction>;

  GroupBounds(const Plan& plan, Program& program) : plan_(plan), program_(program) {}

  // Where an entry holds the value as an int64 that sorts like it, or a text's number. It has none
  // unless the expression is a key or an aggregate of that kind.
  std::optional<kernels::GroupField> ExactField(const Expr& expr) const;

  // These give no code for an expression that cannot be bounded.
  std::optional<Code> OfNumber(const Expr& expr);
  std::optional<Code> OfCondition(const Expr& expr);

 private:
  // These append to code_, and return false if they cannot.
  bool Number(const Expr& expr);
  bool Leaf(const Expr& expr);
  bool Sum(const Aggregate& aggregate);
  bool ApplyLinear(const LinearSum& linear, int scale, DataType type);
  bool Choice(std::span<const Expr> arms);
  // With `negates`, the test is for false, where otherwise it is for true.
  bool Condition(const Expr& expr, bool negates);
  bool Comparison(const Expr& left, const Expr& right, int orders);
  bool NullTest(const Expr& expr, bool negates);
  bool Emit(kernels::BoundInstruction instruction);

  std::optional<Code> Finish(bool succeeded);
  int32_t CountWord(const Aggregate& aggregate) const;
  kernels::GroupField StateWord(const Aggregate& aggregate, size_t position) const;

  const Plan& plan_;
  Program& program_;
  Code code_;
  int depth_ = 0;
};

}  // namespace gpuagg::engine

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/strings/string_view.h"
#include "kernels/abi/pattern.h"
#include "server/plan/expression.h"

namespace gpuagg::engine {

inline bool IsGiven(const Expr& expr) {
  return expr.op == Op::kConstant || expr.op == Op::kParameter;
}

// A *match* is a LIKE or ILIKE of a bare column, whose pattern and escape are constants or
// parameters. A kernel can run it, if the column's strings are in the pool.
bool IsMatch(const Expr& expr);

// A LIKE pattern, as the steps of kernels/abi/pattern.h.
class Pattern {
 public:
  static constexpr size_t kMaxBytes = 256;

  // An empty `escape` means that there is none. Returns nullopt if the pattern is too long for a
  // kernel, or if it could raise an error. REQUIRES: both are UTF-8.
  static std::optional<Pattern> Compile(absl::string_view text, absl::string_view escape,
                                        bool ignores_case);

  std::span<const uint64_t> steps() const { return std::span(steps_).first(size_); }
  // The cost (see cost.h) of the worst string that has at most this many bytes.
  uint64_t Cost(uint64_t longest) const;

 private:
  // These add nothing once the steps are full, but still count.
  void AddStep(uint32_t fields, uint64_t operand);
  void AddPieces(absl::string_view literal, uint32_t first_kind, bool ignores_case);

  std::array<uint64_t, kernels::kMaxPatternSteps> steps_;
  size_t size_ = 0;
};

}  // namespace gpuagg::engine

#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

struct PreparedPlan;

// The forms of a plan in which the kernel runs the matches (see pattern.h), where the plan itself
// has the host make look-up tables. What a match costs depends on the call's pattern and on the
// table's strings, and a program has one cost, so there is a form for each of a few costs. Each is
// prepared when it is first used. Thread-safe.
class MatchPlans {
 public:
  static constexpr size_t kForms = 5;

  // Returns null if the plan has no matches, or too many. REQUIRES: the plan outlives the result.
  static std::unique_ptr<const MatchPlans> Of(const PreparedPlan& original);

  std::span<const Expr* const> matches() const { return matches_; }
  // Whether a filter may drop rows before they reach a match.
  bool has_other_filters() const { return has_other_filters_; }

  // About the memory that all the forms would hold.
  size_t MostBytes() const;

  // The form for matches that each cost at most this. Null if no kernel can run them.
  const PreparedPlan* For(uint64_t cost) const;

 private:
  struct Form {
    std::atomic<bool> is_prepared = false;
    std::shared_ptr<const PreparedPlan> plan;  // null if it is past a kernel's limits
  };

  explicit MatchPlans(const PreparedPlan& original) : original_(original) {}

  // Returns whether `expr` has any.
  bool Collect(const Expr& expr);

  const PreparedPlan& original_;
  std::vector<const Expr*> matches_;
  bool has_other_filters_ = false;
  mutable absl::Mutex mutex_;  // held to prepare a form
  mutable std::array<Form, kForms> forms_;
};

}  // namespace gpuagg::engine

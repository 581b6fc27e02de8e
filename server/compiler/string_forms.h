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

// The forms of a plan in which the kernel does its string reads (see string_reads.h), where the
// plan itself has the host make look-up tables. What a read costs depends on the call's pattern and
// on the table's strings, and a program has one cost, so there is a form for each of a few costs.
// Each is prepared when it is first used. Thread-safe.
class StringForms {
 public:
  // Returns null if the plan has no string reads. REQUIRES: the plan outlives the result.
  static std::unique_ptr<const StringForms> Of(const PreparedPlan& original);

  // The plan's reads of each kind. A column by itself stands for its minimum, its maximum or the
  // cutoff (cutoff.h) of rows that are sorted by it.
  std::span<const Expr* const> functions() const { return functions_; }
  std::span<const Expr* const> orders() const { return orders_; }

  // About the memory that all the forms would hold.
  size_t MostBytes() const;

  // These give the form for reads that each cost at most this, or null if no kernel can run them.
  // In the second, the host still makes look-up tables for the functions.
  const PreparedPlan* ForAll(uint64_t cost) const { return For(cost, /*has_functions=*/true); }
  const PreparedPlan* ForOrders(uint64_t cost) const { return For(cost, /*has_functions=*/false); }

 private:
  static constexpr size_t kCosts = 5;

  struct Form {
    std::atomic<bool> is_prepared = false;
    std::shared_ptr<const PreparedPlan> plan;  // null if it is past a kernel's limits
  };

  explicit StringForms(const PreparedPlan& original) : original_(original) {}

  void Collect(const Expr& expr);
  const PreparedPlan* For(uint64_t cost, bool has_functions) const;

  const PreparedPlan& original_;
  std::vector<const Expr*> functions_;
  std::vector<const Expr*> orders_;
  mutable absl::Mutex mutex_;  // held to prepare a form
  mutable std::array<Form, 2 * kCosts> forms_;
};

}  // namespace gpuagg::engine

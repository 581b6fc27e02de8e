#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/sql/bind/sql_type.h"
#include "server/sql/planner.h"

namespace gpuagg::engine::sql {

// PostgreSQL's own limit.
inline constexpr int kMaxParameters = 65535;

// What is known so far about a statement's parameters. Index 0 is $1.
class Parameters {
 public:
  Parameters(std::span<const Parameter> given, TimeZone time_zone)
      : given_(given), time_zone_(time_zone) {}

  TimeZone time_zone() const { return time_zone_; }

  // Returns the index of the parameter that now() reads. Until it is given, that is no real one's.
  int UseClock();
  bool IsClock(int index) const { return clock_ == index; }

  // Marks the parameter as used, and returns its type: unknown until it is declared or inferred.
  Type Use(int index);
  // An interval or an enum stays text, which each use casts.
  void Infer(int index, Type type);

  // Makes a used parameter structural. Returns its value, if one was given.
  absl::StatusOr<std::optional<Value>> StructuralValue(int index);

  // How often StructuralValue() was called for it.
  int structural_uses(int index) const {
    return index < std::ssize(slots_) ? slots_[index].structural_uses : 0;
  }

  // Sets the plan's parameter_types, structural_parameters, clock_parameter and time_zone.
  absl::Status Describe(Plan& plan) const;

 private:
  struct Slot {
    Type type = SqlType::kUnknown;
    bool has_scale = false;  // a numeric whose precision and scale were declared
    bool is_used = false;
    int structural_uses = 0;
  };

  std::span<const Parameter> given_;
  TimeZone time_zone_;
  std::optional<int> clock_;
  std::vector<Slot> slots_;  // up to the highest that is used
};

}  // namespace gpuagg::engine::sql

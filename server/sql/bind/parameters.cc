#include "server/sql/bind/parameters.h"

#include <limits>

#include "server/base/status.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine::sql {

Type Parameters::Use(int index) {
  while (std::ssize(slots_) <= index) {
    Slot slot;
    if (slots_.size() < given_.size() && !given_[slots_.size()].type.is_text()) {
      const Type declared = given_[slots_.size()].type;
      slot.has_scale = declared.data.precision > 0;
      slot.type = slot.has_scale ? declared : declared.sql;
    }
    slots_.push_back(slot);
  }
  slots_[index].is_used = true;
  return slots_[index].type;
}

void Parameters::Infer(int index, Type type) {
  const bool stays_text = type.sql == SqlType::kInterval || type.sql == SqlType::kEnum;
  slots_[index].type = stays_text ? Type(type.sql, {TypeId::kText}, type.enum_type) : type.sql;
}

absl::StatusOr<std::optional<Value>> Parameters::StructuralValue(int index) {
  Slot& slot = slots_[index];
  ++slot.structural_uses;
  if (index >= std::ssize(given_)) return std::nullopt;
  const std::optional<Value>& value = given_[index].value;
  if (!value || (slot.type.data.is_numeric() && !slot.has_scale)) return std::nullopt;
  const auto* text = std::get_if<std::string>(&*value);
  if (text == nullptr) return value;
  return ParseValue(*text, slot.type.data, time_zone_);
}

int Parameters::UseClock() {
  const bool is_given = !given_.empty() && given_.back().is_clock;
  return clock_.emplace(is_given ? static_cast<int>(given_.size()) - 1
                                 : std::numeric_limits<int>::max());
}

absl::Status Parameters::Describe(Plan& plan) const {
  plan.clock_parameter = clock_;
  plan.time_zone = time_zone_;
  for (int index = 0; index < std::ssize(slots_); ++index) {
    const Slot& slot = slots_[index];
    if (!slot.is_used && index >= std::ssize(given_)) {
      return InvalidInput(sql_state::kIndeterminateDatatype,
                          absl::StrCat("could not determine data type of parameter $", index + 1));
    }
    const bool lacks_scale = slot.type.data.is_numeric() && !slot.has_scale;
    plan.parameter_types.push_back(lacks_scale ? DataType::Numeric(0, 0) : slot.type.data);
    if (slot.structural_uses > 0) plan.structural_parameters.push_back(index);
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::sql


#include "server/data/enum_type.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/interval.h"
#include "server/sql/bind/padding.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

constexpr int kMostDeclaredDigits = 1000;
constexpr int kSecondDigits = 6;

absl::StatusOr<DataType> NumericWith(std::span<const int> modifiers, int at) {
  if (modifiers.size() > 2)
    return Invalid(sql_state::kInvalidParameterValue, at, "invalid NUMERIC type modifier");
  const int precision = modifiers[0];
  const int scale = modifiers.size() > 1 ? modifiers[1] : 0;
  if (precision < 1 || precision > kMostDeclaredDigits) {
    return Invalid(sql_state::kInvalidParameterValue, at, "NUMERIC precision ", precision,
                   " must be between 1 and ", kMostDeclaredDigits);
  }
  if (scale < 0 || scale > kMaxDigits) {
    return Unsupported(at, "a numeric scale outside 0 to ", kMaxDigits);
  }
  return NumericType(precision - scale, scale);
}

absl::Status ApplyModifiers(absl::string_view name, std::span<const int> modifiers, int at,
                            NamedType& type) {
  if (type.sql == SqlType::kNumeric) {
    ASSIGN_OR_RETURN(type.numeric, NumericWith(modifiers, at));
  } else if (name == "varchar") {
    if (modifiers[0] < 1) {
      return Invalid(sql_state::kInvalidParameterValue, at,
                     "length for type varchar must be at least 1");
    }
    type.max_length = modifiers[0];
  } else if (type.sql == SqlType::kInterval) {
    if (modifiers.size() > 1) return Unsupported(at, "an interval's precision");
    type.interval_fields.bits = modifiers[0];
  } else if (type.sql == SqlType::kTimestamp || type.sql == SqlType::kTimestampTz ||
             type.sql == SqlType::kTime) {
    if (modifiers[0] < kSecondDigits) return Unsupported(at, "type ", name, "(", modifiers[0], ")");
  } else {
    return Invalid(sql_state::kSyntaxError, at, "type modifier is not allowed for type \"", name,
                   "\"");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NamedType> ReadTypeName(const PgQuery__TypeName& name,
                                       std::span<const EnumType* const> enums) {
  const std::string spelling = NameOf(Nodes(name.names, name.n_names));
  const std::optional<SqlType> sql = SqlTypeNamed(spelling);
  for (const EnumType* type : enums) {
    // An enum belongs to no schema, so the name may have any.
    if (!sql && name.n_typmods == 0 &&
        type->name() == NameOf(Nodes(name.names, name.n_names).last(1))) {
      return NamedType{.sql = SqlType::kEnum, .enum_type = type};
    }
  }
  if (!sql) return Unsupported(name.location, "type ", spelling == "bpchar" ? "char" : spelling);
  std::vector<int> modifiers;
  for (const Node* node : Nodes(name.typmods, name.n_typmods)) {
    const int32_t* modifier = IntegerOf(*node);
    if (modifier == nullptr) {
      const bool is_one_token = node->node_case == PG_QUERY__NODE__NODE_A_CONST ||
                                node->node_case == PG_QUERY__NODE__NODE_COLUMN_REF;
      return Invalid(is_one_token ? sql_state::kInvalidTextRepresentation : sql_state::kSyntaxError,
                     name.location, "type modifiers must be integers");
    }
    modifiers.push_back(*modifier);
  }
  NamedType type{.sql = *sql};
  if (!modifiers.empty()) RETURN_IF_ERROR(ApplyModifiers(spelling, modifiers, name.location, type));
  return type;
}

absl::StatusOr<const Term*> ExplicitCast(Builder& b, const Term* term, const NamedType& to,
                                         int at) {
  const SqlType from = term->sql();
  if (!CastsExplicitly(from, to.sql)) {
    return Invalid(sql_state::kCannotCoerce, at, "cannot cast type ", NameOfType(term->type),
                   " to ", NameOfType(to.type()));
  }
  if (to.interval_fields.bits != IntervalFields().bits) {
    if (!term->type.data.is_text()) return Unsupported(at, "casting to an interval with fields");
    // With fields such as DAY, a parameter stays text, since another use may name other fields.
    ASSIGN_OR_RETURN(term, ResolveUnknown(b, term));
    return IntervalFromText(b, term, to.interval_fields);
  }
  if (to.numeric) {
    if (from == SqlType::kUnknown) {
      ASSIGN_OR_RETURN(term, Coerce(b, term, to.sql));
    }
    const size_t calls = from == SqlType::kNumeric ? 1 : 2;
    // The cast sets the scale, even if the term already has that type by padding.
    const Term* cast = WithUnpadded(b, Cast(b, term, *to.numeric), nullptr, false);
    return b.WithCost(cast, term->cost + calls * kCallCost);
  }
  ASSIGN_OR_RETURN(term, Coerce(b, term, to.type()));
  if (!to.max_length) return term;
  const auto int4 = [&](int value) { return b.Constant(SqlType::kInt4, Int128{value}, at); };
  return b.Apply(Op::kSubstring, SqlType::kText, {term, int4(1), int4(*to.max_length)}, at);
}

}  // namespace gpuagg::engine::sql

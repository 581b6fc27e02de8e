#include "server/sql/bind/coercion.h"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "server/scalar/value_text.h"
#include "server/sql/bind/padding.h"
#include "server/sql/bind/time_zones.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

// Room for any float8 written out in full.
constexpr size_t kLongestWideLiteral = 1100;

absl::StatusOr<const Term*> ParsedLiteral(Builder& b, absl::string_view text, DataType type,
                                          int at) {
  absl::StatusOr<Value> value = ParseValue(text, type, b.time_zone());
  if (!value.ok()) return At(at, value.status());
  return b.Constant(type, *std::move(value), at);
}

absl::StatusOr<const Term*> NumericLiteral(Builder& b, absl::string_view text, int at) {
  const absl::StatusOr<DataType> type = NumericTypeOf(text);
  if (type.ok()) return ParsedLiteral(b, text, *type, at);
  if (text.size() > kLongestWideLiteral || !FloorOfDecimal(text, 0)) return At(at, type.status());
  return b.Failure(NumericType(kMaxDigits, 0), type.status(), at, text);
}

// Casts to `numeric` with no precision or scale.
const Term* ToPlainNumeric(Builder& b, const Term* term) {
  const DataType from = term->type.data;
  if (term->is_null()) return b.Null(NumericType(1, 0), term->at);
  if (term->is_constant() && !from.is_integer()) {
    const std::string text =
        from.is_text() ? std::get<std::string>(term->value)
                       : absl::StrFormat("%.*g", from.id == TypeId::kFloat4 ? FLT_DIG : DBL_DIG,
                                         std::get<double>(term->value));
    const absl::StatusOr<const Term*> literal = NumericLiteral(b, text, term->at);
    return literal.ok() ? *literal : b.Failure(SqlType::kNumeric, literal.status(), term->at);
  }
  const Term* cast =
      b.is_version_1() && from.is_float()
          ? b.Apply(Op::kCast, kFloatNumeric, {term}, term->at, kShorteningCast)
          : Cast(b, term,
                 from.is_integer() ? NumericType(WholeDigits(term), 0) : b.unconstrained());
  // A numeric has the very value of an integer, so it keeps the integer's formula.
  if (term->formula != nullptr && from.is_integer()) return b.WithFormula(cast, *term->formula);
  if (cast->is_constant()) return cast;
  Term* marked = b.Copy(cast);
  marked->uncast = term;
  return marked;
}

absl::StatusOr<const Term*> CoerceParameter(Builder& b, const Term* term, Type to) {
  const SqlType known = b.parameters().Use(term->index).sql;
  if (known == SqlType::kUnknown) {
    b.parameters().Infer(term->index, to);
  } else if (!CastsImplicitly(known, to.sql)) {
    return Invalid(sql_state::kAmbiguousParameter, term->at,
                   "inconsistent types deduced for parameter $", term->index + 1);
  }
  ASSIGN_OR_RETURN(term, ParameterTerm(b, term->index, term->at));
  return Coerce(b, term, to);
}

absl::StatusOr<const Term*> CoerceToEnum(Builder& b, const Term* term, Type to) {
  if (!term->type.data.is_text()) {
    return Invalid(sql_state::kCannotCoerce, term->at, "cannot cast type ", NameOfType(term->type),
                   " to ", NameOfType(to));
  }
  const Term* cast = Cast(b, term, to);
  // Like any bad literal, one that is no label fails even if no row would reach it.
  if (term->sql() == SqlType::kUnknown) RETURN_IF_ERROR(cast->failure);
  return cast;
}

}  // namespace

absl::StatusOr<const Term*> NumberLiteral(Builder& b, absl::string_view text, int at) {
  int64_t integer = 0;
  if (!absl::SimpleAtoi(text, &integer)) return NumericLiteral(b, text, at);
  const bool is_int4 = integer == static_cast<int32_t>(integer);
  return b.Constant(is_int4 ? SqlType::kInt4 : SqlType::kInt8, Int128{integer}, at);
}

absl::StatusOr<const Term*> ParameterTerm(Builder& b, int index, int at) {
  const Type type = b.parameters().Use(index);
  const Type own(type.sql, Type(type.sql).data, type.enum_type);
  if (!type.data.is_text() || own.data.is_text()) return b.Leaf(Op::kParameter, type, index, at);
  return Cast(b, b.Leaf(Op::kParameter, SqlType::kText, index, at), own);
}

const Term* Cast(Builder& b, const Term* term, Type to) {
  if (to.data.is_text()) term = Unpadded(term);
  if (term->type == to) return term;
  if (!term->type.data.is_text() && !to.data.is_text() &&
      (term->sql() == SqlType::kTime || to.sql == SqlType::kTime)) {
    return CastWithTimeOfDay(b, term, to.sql);
  }
  if (const Term* zoned = CastInRequestZone(b, term, to)) return zoned;
  if (!term->wide_literal.empty() && (to.data.is_float() || to.sql == SqlType::kNumeric)) {
    const absl::StatusOr<Value> value = ParseValue(term->wide_literal, to.data);
    return value.ok() ? b.Constant(to, *value, term->at) : b.Failure(to, value.status(), term->at);
  }
  if (term->uncast != nullptr && (IsInteger(term->uncast->sql()) || to.data.is_numeric())) {
    return b.WithCost(Cast(b, term->uncast, to),
                      term->cost + (to.sql == term->sql() ? 0 : kCallCost));
  }
  if (term->type == kFloatNumeric && to.data.is_integer()) {
    term = b.WithCost(b.Apply(Op::kRound, kFloatNumeric, {term}, term->at), term->cost);
  }
  const bool has_no_exponent = term->type == kFloatNumeric && to.data.is_text();
  return b.Apply(Op::kCast, to, {term}, term->at, has_no_exponent ? 1 : 0);
}

absl::StatusOr<const Term*> Coerce(Builder& b, const Term* term, Type type) {
  const SqlType to = type.sql;
  if (term->sql() == to && (type.enum_type == nullptr || term->type == type)) return term;
  const bool is_unknown = term->sql() == SqlType::kUnknown;
  if (is_unknown && term->op == Op::kParameter) return CoerceParameter(b, term, type);
  if (to == SqlType::kEnum) return CoerceToEnum(b, term, type);
  if (!is_unknown || term->is_null()) {
    return to == SqlType::kNumeric ? ToPlainNumeric(b, term) : Cast(b, term, to);
  }
  RETURN_IF_ERROR(b.Spend(term->size, term->at));
  const auto& text = std::get<std::string>(term->value);
  ASSIGN_OR_RETURN(const Term* parsed, to == SqlType::kNumeric
                                           ? NumericLiteral(b, text, term->at)
                                           : ParsedLiteral(b, text, Type(to).data, term->at));
  if (term->formula == nullptr) return parsed;
  Expr leaf = *term->formula;
  leaf.type = parsed->type.data;
  return b.WithFormula(parsed, std::move(leaf));
}

absl::Status CoerceAll(Builder& b, Terms& terms, Type to) {
  const auto an_enum = std::ranges::find(terms, SqlType::kEnum, &Term::sql);
  if (to == SqlType::kEnum && an_enum != terms.end()) to = (*an_enum)->type;
  for (const Term*& term : terms) {
    ASSIGN_OR_RETURN(term, Coerce(b, term, to));
  }
  return absl::OkStatus();
}

absl::StatusOr<const Term*> ResolveUnknown(Builder& b, const Term* term) {
  return term->sql() == SqlType::kUnknown ? Coerce(b, term, SqlType::kText) : term;
}

absl::StatusOr<const Term*> CoerceToBool(Builder& b, const Term* term,
                                         absl::string_view construct) {
  if (CastsImplicitly(term->sql(), SqlType::kBool)) return Coerce(b, term, SqlType::kBool);
  return Invalid(sql_state::kDatatypeMismatch, term->at, "argument of ", construct,
                 " must be type boolean, not type ", NameOf(term->sql()));
}

absl::StatusOr<SqlType> CommonType(const Terms& terms, absl::string_view construct) {
  SqlType common = SqlType::kUnknown;
  for (const Term* term : terms) {
    if (CastsImplicitly(common, term->sql())) {
      common = term->sql();
    } else if (!CastsImplicitly(term->sql(), common)) {
      return Invalid(sql_state::kDatatypeMismatch, term->at, construct, " types ", NameOf(common),
                     " and ", NameOf(term->sql()), " cannot be matched");
    }
  }
  return common == SqlType::kUnknown ? SqlType::kText : common;
}

absl::Status Unify(Builder& b, Terms& terms, absl::string_view construct) {
  ASSIGN_OR_RETURN(const SqlType common, CommonType(terms, construct));
  RETURN_IF_ERROR(CoerceAll(b, terms, common));
  if (common != SqlType::kNumeric) return absl::OkStatus();

  int whole_digits = -kMaxDigits;
  int scale = 0;
  bool has_fixed_scale = true;
  for (const Term* term : terms) {
    has_fixed_scale &= term->type != b.unconstrained() && term->wide_literal.empty();
    whole_digits = std::max(whole_digits, WholeDigits(term));
    scale = std::max<int>(scale, term->type.data.scale);
  }
  const Type type = has_fixed_scale ? NumericType(whole_digits, scale) : b.unconstrained();
  for (const Term*& term : terms) {
    const Term* arm = std::exchange(term, Cast(b, term, type));
    const bool is_padded = has_fixed_scale && arm->type.data.scale < scale && !arm->is_null();
    if (!is_padded && arm->unpadded == nullptr) continue;
    const bool is_zero = arm->is_constant() && arm->value == Value(Int128{0});
    term = WithUnpadded(b, term, Unpadded(arm), is_padded ? is_zero : arm->pads_only_zero);
  }
  return absl::OkStatus();
}

const Term* UncastInteger(Builder& b, const Term* term) {
  if (term->is_constant() && term->type.data.is_numeric() && term->type.data.scale == 0) {
    // A constant of 19 digits is a wide numeric, but may still fit an int8.
    const auto* value = std::get_if<Int128>(&term->value);
    if (value != nullptr && term->type.data.is_wide() && *value == static_cast<int64_t>(*value)) {
      return b.Constant(SqlType::kInt8, *value, term->at);
    }
  }
  if (term->uncast == nullptr || !IsInteger(term->uncast->sql())) return term;
  return b.WithCost(term->uncast, term->cost);
}

int WholeDigits(const Term* term) {
  const DataType type = term->type.data;
  if (const auto* value = std::get_if<Int128>(&term->value)) {
    int digits = 1;
    for (Int128 rest = *value / 10; rest != 0; rest /= 10) ++digits;
    return digits - type.scale;
  }
  return WholeDigits(type);
}

}  // namespace gpuagg::engine::sql

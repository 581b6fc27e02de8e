#include <algorithm>
#include <cfloat>
#include <cmath>

#include "server/data/types.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/functions.h"
#include "server/scalar/value_text.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/interval.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/operators.h"
#include "server/sql/bind/time_zones.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using Fit = LiftRule::Fit;

// From this many constants on, PostgreSQL looks an IN list up by hash.
constexpr size_t kHashedListSize = 9;

// A decimal that is compared with an unconstrained numeric is lifted if it fits this. A wider type
// would keep the comparison from being fixed-point.
constexpr DataType kLiftedDecimal = DataType::Numeric(15, 6);

bool IsLiteral(const Term* term) { return term->is_constant() || !term->wide_literal.empty(); }

std::optional<Floored> FloorOfLiteral(DataType type, const Term* literal) {
  if (!IsLiteral(literal) || literal->is_null()) return std::nullopt;
  if (literal->wide_literal.empty()) return FloorIn(type, literal->value, literal->type.data);
  return type.is_exact_number() ? FloorOfDecimal(literal->wide_literal, type.scale) : std::nullopt;
}

bool IsValueOf(DataType type, Floored floor) {
  return floor.is_exact && RangeOfType(type).Contains({floor.value, floor.value});
}

const Term* CompareWithValue(Builder& b, Op op, const Term* term, Int128 value, int at) {
  return b.Apply(op, SqlType::kBool, {term, b.Constant(term->type, value, at)}, at);
}

// Gives `answer` for every value of the term, and NULL for NULL.
const Term* Always(Builder& b, bool answer, const Term* term, int at) {
  return CompareWithValue(b, answer ? Op::kLessOrEqual : Op::kGreater, term,
                          RangeOfType(term->type.data).greatest, at);
}

const Term* CompareWithFloor(Builder& b, Op op, const Term* term, Floored floor, int at) {
  const DataType type = term->type.data;
  if (IsValueOf(type, floor)) return CompareWithValue(b, op, term, floor.value, at);
  if (op == Op::kIsDistinct) return Coalesce(b, {Always(b, true, term, at), b.Bool(true, at)}, at);
  if (op == Op::kEqual || op == Op::kNotEqual) return Always(b, op == Op::kNotEqual, term, at);
  const bool wants_less = op == Op::kLess || op == Op::kLessOrEqual;
  if (floor.value < RangeOfType(type).least) return Always(b, !wants_less, term, at);
  return CompareWithValue(b, wants_less ? Op::kLessOrEqual : Op::kGreater, term,
                          std::min(floor.value, RangeOfType(type).greatest), at);
}

// Lifts a constant that is restated in the type of `left`. Returns null if it cannot.
const Term* LiftRestated(Builder& b, Op op, const Term* left, const Term* constant) {
  const Fit fit = op == Op::kLess || op == Op::kGreaterOrEqual   ? Fit::kRoundedUp
                  : op == Op::kLessOrEqual || op == Op::kGreater ? Fit::kRoundedDown
                                                                 : Fit::kExactly;
  DataType type = left->type.data;
  // The column's values may well fit one word, and then the parameter should too.
  if (type.is_wide() && type.scale <= kMaxNarrowDigits / 2) type.precision = kMaxNarrowDigits;
  return b.lifter().Lift(b, left, constant, fit, type);
}

const Term* LiftAsItIs(Builder& b, const Term* left, const Term* constant) {
  if (constant->formula == nullptr) return nullptr;
  const DataType type = constant->formula->type;
  return type.is_numeric() ? b.lifter().Lift(b, left, constant, Fit::kExactly, kLiftedDecimal)
                           : b.lifter().Lift(b, left, constant, Fit::kAsItIs, type);
}

// Adds the casts that the engine's comparisons need beyond PostgreSQL's.
Operands MakeComparable(Builder& b, Operands operands) {
  const Type left = operands.left->type;
  const Type right = operands.right->type;
  const auto cast = [&](Type to) {
    return Operands{b.WithCost(Cast(b, operands.left, to), operands.left->cost),
                    b.WithCost(Cast(b, operands.right, to), operands.right->cost)};
  };
  if (left == kFloatNumeric || right == kFloatNumeric) return cast(kFloatNumeric);
  if (left == kUnconstrained || right == kUnconstrained) {
    // An unconstrained numeric compares with any exact number, but a wide literal is not one.
    for (const Term** side : {&operands.left, &operands.right}) {
      if (!(*side)->wide_literal.empty()) *side = Cast(b, *side, kUnconstrained);
    }
  }
  if (IsDateOrTime(left.sql)) {
    // Only in UTC do the two timestamps still meet here. There they are alike, so the left one can
    // stay as it is.
    const Type to = left.sql == SqlType::kDate ? right : left;
    for (const Term** side : {&operands.left, &operands.right}) {
      const Term* date = *side;
      if (date->sql() != SqlType::kDate || date->type == to) continue;
      // Any date may be compared with a timestamp, even one that cannot be cast to it.
      *side = b.WithCost(b.Apply(Op::kCast, to, {date}, date->at, /*index=*/1), date->cost);
    }
    return cast(to);
  }
  return {UncastInteger(b, operands.left), UncastInteger(b, operands.right)};
}

// The constant of `left`'s type that equals a literal; null if there is none.
const Term* AsMember(Builder& b, const Term* left, const Term* literal) {
  const DataType type = left->type.data;
  if (const std::optional<Floored> floor = FloorOfLiteral(type, literal)) {
    return IsValueOf(type, *floor) ? b.Constant(type, floor->value, literal->at) : nullptr;
  }
  const auto* real = std::get_if<double>(&literal->value);
  if (type.id == TypeId::kFloat4 && real != nullptr && !IsFloat4(*real)) return nullptr;
  return Cast(b, literal, left->type);
}

// Lifts a list's members, as AsMember() would restate them. Returns none if it cannot.
Terms LiftMembers(Builder& b, const Term* left, Terms members) {
  if (members[0]->formula == nullptr) return {};
  const bool is_restated =
      left->sql() == SqlType::kFloat4 || FloorOfLiteral(left->type.data, members[0]);
  if (!is_restated) {
    for (const Term*& member : members) member = Cast(b, member, left->type);
  }
  return b.lifter().LiftList(b, left, members, is_restated ? Fit::kExactly : Fit::kAsItIs);
}

const Term* Membership(Builder& b, const Term* left, const Terms& literals, int at) {
  const size_t cost =
      left->cost +
      (literals.size() < kHashedListSize ? literals.size() * kCallCost / 2 : 2 * kCallCost);
  Terms args = LiftMembers(b, left, literals);
  args.insert(args.begin(), left);
  if (args.size() > 1)
    return b.WithCost(b.Apply(Op::kIn, SqlType::kBool, std::move(args), at), cost);
  for (const Term* literal : literals) {
    b.lifter().Pin(literal);
    if (const Term* member = AsMember(b, left, literal)) args.push_back(member);
  }
  if (args.size() == 1) {
    return b.WithCost(b.Apply(Op::kNotEqual, SqlType::kBool, {left, left}, at), cost);
  }
  std::sort(args.begin() + 1, args.end(), [](const Term* x, const Term* y) {
    return !IsNull(x->value) && (IsNull(y->value) || Compare(x->value, y->value) < 0);
  });
  const auto same = [](const Term* x, const Term* y) { return x->id == y->id; };
  args.erase(std::unique(args.begin() + 1, args.end(), same), args.end());
  const Op op = args.size() == 2 ? Op::kEqual : Op::kIn;
  return b.WithCost(b.Apply(op, SqlType::kBool, std::move(args), at), cost);
}

// Whether the right side may be one of a list in which the left is looked up.
bool SuitsList(Operands operands) {
  const auto [left, member] = operands;
  if (!IsLiteral(member) || member->type == kFloatNumeric) return false;
  if (left->type != kUnconstrained || member->is_null()) return true;
  const DataType type = member->type.data;
  return member->wide_literal.empty() && type.is_exact_number() &&
         type.scale <= kernels::kListScale &&
         WholeDigits(member) + kernels::kListScale <= kMaxDigits;
}

// Gives a parameter the type that was inferred for it after this use of it was bound.
absl::StatusOr<const Term*> Refresh(Builder& b, const Term* term) {
  if (term->op != Op::kParameter || term->sql() != SqlType::kUnknown) return term;
  return ParameterTerm(b, term->index, term->at);
}

// Zones and indexes hold such a column's high words, so a filter on it also tests those alone.
bool IsUuidColumn(const Term* term) {
  return term->op == Op::kColumn && term->sql() == SqlType::kUuid;
}

// REQUIRES: `op` is an equality or an ordering.
absl::StatusOr<const Term*> CompareByWords(Builder& b, Op op, Operands uuids, int at) {
  const auto words = [&](int word) {
    return Operands{WordOf(b, uuids.left, word), WordOf(b, uuids.right, word)};
  };
  const Op or_equal = ComparisonWith(FunctionOf(op).orders | kernels::kIsEqual);
  ASSIGN_OR_RETURN(const Term* high, Comparison(b, or_equal, words(1), at));
  if (op == Op::kEqual) {
    ASSIGN_OR_RETURN(const Term* low, Comparison(b, op, words(0), at));
    return Junction(b, Op::kAnd, {high, low}, at);
  }
  const Term* lifted = LiftAsItIs(b, uuids.left, uuids.right);
  const Term* whole =
      b.Apply(op, SqlType::kBool, {uuids.left, lifted != nullptr ? lifted : uuids.right}, at);
  if (lifted == nullptr) b.lifter().Pin(uuids.right);
  return Junction(b, Op::kAnd, {high, whole}, at);
}

}  // namespace

std::optional<Floored> FloorIn(DataType type, const Value& value, DataType from) {
  if (type.is_exact_number() && (from.is_exact_number() || from.is_unconstrained())) {
    if (from.is_exact_number() && from.scale == type.scale) {
      return Floored{std::get<Int128>(value), true};
    }
    return FloorOfDecimal(FormatValue(value, from), type.scale);
  }
  if (type.id != TypeId::kDate || from == type) return std::nullopt;
  // The infinities are the ends of each type's range.
  const Int128 micros = std::get<Int128>(value);
  if (micros == RangeOfType(from).greatest) return Floored{RangeOfType(type).greatest, true};
  if (micros == RangeOfType(from).least) return Floored{RangeOfType(type).least, true};
  const Int128 rest = micros % kMicrosPerDay;
  return Floored{micros / kMicrosPerDay - (rest < 0 ? 1 : 0), rest == 0};
}

bool IsFloat4(double value) {
  return !std::isfinite(value) ||
         (std::abs(value) <= FLT_MAX && static_cast<float>(value) == value);
}

absl::Status NoSuchOperator(absl::string_view name, Operands operands, int at) {
  return Invalid(sql_state::kUndefinedFunction, at,
                 "operator does not exist: ", NameOfType(operands.left->type), " ", name, " ",
                 NameOfType(operands.right->type));
}

absl::StatusOr<Operands> ResolveOperands(Builder& b, absl::string_view name, Operands operands,
                                         int at) {
  ASSIGN_OR_RETURN(operands.left, Refresh(b, operands.left));
  ASSIGN_OR_RETURN(operands.right, Refresh(b, operands.right));
  SqlType left = operands.left->sql();
  SqlType right = operands.right->sql();
  if (left == SqlType::kUnknown) left = right == SqlType::kUnknown ? SqlType::kText : right;
  if (right == SqlType::kUnknown) right = left;
  if (!CastsImplicitly(left, right) && !CastsImplicitly(right, left)) {
    return NoSuchOperator(name, operands, at);
  }
  if (left == SqlType::kEnum) {
    Terms sides = {operands.left, operands.right};
    if (sides[0]->sql() == sides[1]->sql() && sides[0]->type != sides[1]->type) {
      return NoSuchOperator(name, operands, at);
    }
    RETURN_IF_ERROR(CoerceAll(b, sides, SqlType::kEnum));
    return Operands{sides[0], sides[1]};
  }
  if (left == SqlType::kInterval || right == SqlType::kInterval) left = right = SqlType::kInterval;
  // Integers mix with integers, floats with floats and dates with times; the rest must be cast.
  if (IsFloat(left) != IsFloat(right)) {
    (IsFloat(left) ? right : left) = SqlType::kFloat8;
  } else if (left == SqlType::kNumeric || right == SqlType::kNumeric) {
    left = right = SqlType::kNumeric;
  }
  ASSIGN_OR_RETURN(operands.left, Coerce(b, operands.left, left));
  ASSIGN_OR_RETURN(operands.right, Coerce(b, operands.right, right));
  return operands;
}

absl::StatusOr<const Term*> Comparison(Builder& b, Op op, Operands operands, int at) {
  const Function& function = FunctionOf(op);
  const Operands given = operands;
  ASSIGN_OR_RETURN(operands,
                   ResolveOperands(b, op == Op::kIsDistinct ? "=" : function.symbol, operands, at));
  operands = ComparedInRequestZone(b, operands);
  at = std::min(at, operands.left->at);
  if ((!operands.left->varies && operands.right->varies) ||
      (IsLiteral(operands.left) && operands.right->wide_literal.empty())) {
    std::swap(operands.left, operands.right);
    if (op >= Op::kLess && op <= Op::kGreaterOrEqual) {
      op = ComparisonWith(function.orders ^ (kernels::kIsLess | kernels::kIsGreater));
    }
  }
  if (operands.left->sql() == SqlType::kInterval) {
    return Comparison(b, op, {ComparedAs(b, operands.left), ComparedAs(b, operands.right)}, at);
  }
  if (IsUuidColumn(operands.left) && !operands.right->varies && op != Op::kNotEqual &&
      op != Op::kIsDistinct) {
    return CompareByWords(b, op, operands, at);
  }
  const Term* left = UncastInteger(b, operands.left);
  const std::optional<Floored> floor = FloorOfLiteral(left->type.data, operands.right);
  operands = floor ? Operands{left, operands.right} : MakeComparable(b, operands);
  if (const Term* parameter = floor ? LiftRestated(b, op, operands.left, operands.right)
                                    : LiftAsItIs(b, operands.left, operands.right)) {
    return b.Apply(op, SqlType::kBool, {operands.left, parameter}, at);
  }
  // BETWEEN uses its operands twice, and the other use may have lifted them.
  for (const Term* side : {given.left, given.right}) {
    if (side->is_constant()) b.lifter().Pin(side);
  }
  if (floor) return CompareWithFloor(b, op, left, *floor, at);
  return b.Apply(op, SqlType::kBool, {operands.left, operands.right}, at);
}

absl::StatusOr<const Term*> NullIf(Builder& b, Operands operands, int at) {
  ASSIGN_OR_RETURN(operands, ResolveOperands(b, "=", operands, at));
  ASSIGN_OR_RETURN(const Term* equal, Comparison(b, Op::kEqual, operands, at));
  const Term* result = Case(b, {equal}, {b.Null(operands.left->type, at), operands.left}, at);
  return b.WithCost(result, equal->cost);
}

absl::StatusOr<const Term*> EqualsAny(Builder& b, const Term* left, const Terms& items, int at) {
  Terms literals;
  Terms tests;
  const Term* resolved = left;
  for (const Term* item : items) {
    ASSIGN_OR_RETURN(Operands operands, ResolveOperands(b, "=", {resolved, item}, at));
    operands = ComparedInRequestZone(b, operands);
    resolved = operands.left;
    if (SuitsList(operands)) {
      literals.push_back(ComparedAs(b, operands.right));
    } else {
      ASSIGN_OR_RETURN(tests.emplace_back(), Comparison(b, Op::kEqual, operands, at));
    }
  }
  if (!literals.empty()) {
    resolved = ComparedAs(b, UncastInteger(b, resolved));
    tests.insert(tests.begin(), Membership(b, resolved, literals, at));
  }
  return Junction(b, Op::kOr, tests, at);
}

absl::StatusOr<const Term*> In(Builder& b, const Term* left, const Terms& items, int at) {
  Terms fixed = {left};
  Terms others;
  for (const Term* item : items) (item->varies ? others : fixed).push_back(item);
  const absl::StatusOr<SqlType> common = CommonType(fixed, "IN");
  fixed.erase(fixed.begin());

  Terms tests;
  if (fixed.size() > 1 && common.ok()) {
    RETURN_IF_ERROR(CoerceAll(b, fixed, left->sql() == *common ? left->type : *common));
    ASSIGN_OR_RETURN(tests.emplace_back(), EqualsAny(b, left, fixed, at));
  } else {
    others = items;
  }
  for (const Term* item : others) {
    ASSIGN_OR_RETURN(tests.emplace_back(), Comparison(b, Op::kEqual, {left, item}, at));
  }
  return Junction(b, Op::kOr, tests, at);
}

}  // namespace gpuagg::engine::sql

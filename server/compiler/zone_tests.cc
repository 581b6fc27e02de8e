#include "server/compiler/zone_tests.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "absl/hash/hash.h"
#include "server/scalar/functions.h"
#include "server/scalar/time_functions.h"

namespace gpuagg::engine {
namespace {

using Kind = ZoneTest::Kind;

size_t HashOf(const Expr& expr) {
  size_t hash = 0;
  if (const auto* text = std::get_if<std::string>(&expr.value)) {
    hash = absl::HashOf(*text);
  } else if (!IsNull(expr.value) && !std::holds_alternative<Numeric>(expr.value)) {
    hash = static_cast<size_t>(OrderedNumber(expr.value));
  }
  for (const Expr& arg : expr.args) hash = absl::HashOf(hash, HashOf(arg));
  return absl::HashOf(hash, expr.op, expr.index);
}

const Node& Unscaled(const Node& node) {
  return node.kind == Node::Kind::kRescaled ? node.args[0] : node;
}

// Whether the operator is a MonotoneStep, given that any second argument is constant. Adding months
// is not: late on 30 January and early on the 31st both give 28 February, in the other order.
bool IsMonotone(const Expr& expr) {
  const DataType from = expr.args[0].type;
  if (from.is_text() || expr.type.is_text()) return false;
  switch (expr.op) {
    case Op::kCast:
      return from.is_float() ? expr.type.id == TypeId::kFloat8 : expr.type.id != TypeId::kBool;
    case Op::kAdd:
    case Op::kSubtract:
    case Op::kMultiply:
    case Op::kDivide:
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
    case Op::kTrunc:
      return from.is_exact_number() && expr.type.is_exact_number();
    case Op::kAddDays:
    case Op::kDaysBetween:
    case Op::kAddMicros:
    case Op::kDateTrunc:
    case Op::kToLocal:
    case Op::kFromLocal:
    case Op::kTruncateInZone:
    case Op::kFloorTime:
      return true;
    case Op::kExtract: {
      const auto part = static_cast<DatePart>(expr.index);
      return (part >= DatePart::kYear && part <= DatePart::kMillennium) ||
             part == DatePart::kIsoYear || part == DatePart::kEpoch;
    }
    default:
      return false;
  }
}

ZoneTest Unanswered(const Node& filter) {
  return {.kind = filter.may_fail ? Kind::kMayFail : Kind::kUnknown};
}

}  // namespace

size_t ZoneTests::ByValue::operator()(const Constant* constant) const {
  return HashOf(constant->expr);
}

std::optional<int> ZoneTests::Find(const Node& node) {
  if (node.kind != Node::Kind::kConstant || node.is_wide()) return std::nullopt;
  if (places_.empty()) {
    auto list = lists_.begin();
    for (int i = 0; i < std::ssize(constants_);) {
      if (list != lists_.end() && list->first == i) {
        i += list++->count;
        continue;
      }
      if (constants_[i].role == Constant::Role::kValue) places_.emplace(&constants_[i], i);
      ++i;
    }
  }
  const Constant wanted = ConstantOf(node);
  const auto place = places_.find(&wanted);
  return place == places_.end() ? std::nullopt : std::optional(place->second);
}

std::optional<CellList> ZoneTests::FindList(std::span<const Node> members) const {
  std::vector<Constant> wanted;
  for (const Node& member : members) {
    const bool is_null = member.expr->op == Op::kConstant && IsNull(member.expr->value);
    if (member.expr->type.is_word_pair()) {
      for (const int word : {0, 1}) wanted.push_back({WordExpr(*member.expr, word)});
    } else if (!is_null) {
      wanted.push_back(ConstantOf(member));
    }
  }
  const auto found = std::ranges::find_if(lists_, [&](const CellList& list) {
    return std::ranges::equal(constants_.subspan(list.first, list.count), wanted);
  });
  return found == lists_.end() ? std::nullopt : std::optional(*found);
}

std::optional<ZoneTest> ZoneTests::OfValue(Kind kind, const Node& value) {
  if (value.kind == Node::Kind::kOperator && value.expr->op == Op::kWordOf &&
      value.expr->index == 1 && value.args[0].is_stored_column) {
    return ZoneTest{.kind = kind, .column = value.args[0].expr->index, .is_of_high_word = true};
  }
  if (value.is_wide() || value.works_in_slots) return std::nullopt;
  if (value.is_stored_column) return ZoneTest{.kind = kind, .column = value.expr->index};
  if (value.kind != Node::Kind::kOperator || !IsMonotone(*value.expr)) return std::nullopt;
  // The program has no cell for a literal that the compiler has made a reciprocal of.
  const bool has_literal = value.divisor != 0 && value.args.size() == 2;
  const std::optional<int> constant =
      value.args.size() == 1 || has_literal ? kNoConstant : Find(value.args[1]);
  if (!constant) return std::nullopt;
  std::optional<ZoneTest> test = OfValue(kind, value.args[0]);
  const std::optional<RowFunction> function = RowFunctionFor(*value.expr);
  if (test && function) {
    test->steps.push_back({*function, *constant, ZoneOf(*value.expr), DirectionOf(value.expr->op),
                           has_literal ? value.divisor : 0});
  }
  return test;
}

ZoneTest ZoneTests::OfRange(const Node& filter, const Node& value, int least, int greatest) {
  std::optional<ZoneTest> test = OfValue(Kind::kBetween, value);
  if (!test) return Unanswered(filter);
  test->lower.constant = least;
  test->upper.constant = greatest;
  return *std::move(test);
}

ZoneTest ZoneTests::Of(const Node& filter, bool is_negated) {
  std::optional<ZoneTest> test;
  if (filter.kind == Node::Kind::kOperator) {
    test = OfOperator(filter, is_negated);
  } else if (const std::optional<int> constant = Find(filter)) {
    test = {.kind = is_negated ? Kind::kIsFalse : Kind::kIsTrue, .lower = {*constant}};
  } else if (filter.is_stored_column) {
    test = {.kind = Kind::kAmong, .column = filter.expr->index, .literals = {is_negated ? 0 : 1}};
  }
  return test ? *std::move(test) : Unanswered(filter);
}

std::optional<ZoneTest> ZoneTests::OfOperator(const Node& filter, bool is_negated) {
  const Op op = filter.expr->op;
  const Node& first = filter.args[0];
  if (op == Op::kNot) return Of(first, !is_negated);
  if (op == Op::kAnd || op == Op::kOr) {
    ZoneTest test{.kind = (op == Op::kAnd) != is_negated ? Kind::kAll : Kind::kAny};
    test.args.reserve(filter.args.size());
    for (const Node& arg : filter.args) test.args.push_back(Of(arg, is_negated));
    return test;
  }
  if (op == Op::kIsNull && first.is_stored_column && !first.is_wide()) {
    return OfValue(is_negated ? Kind::kBetween : Kind::kIsNull, first);
  }
  // This is how IS TRUE is bound.
  if (op == Op::kCoalesce && !is_negated && filter.args.size() == 2 &&
      filter.args[1].expr->op == Op::kConstant &&
      IsSame(filter.args[1].expr->value, BoolValue(false))) {
    return Of(first, is_negated);
  }
  if (op == Op::kIn && !is_negated) return OfList(filter);
  if (filter.works_in_slots) return std::nullopt;
  if (IsComparison(op) && op != Op::kIsDistinct) return OfComparison(filter, is_negated);
  return std::nullopt;
}

std::optional<ZoneTest> ZoneTests::OfComparison(const Node& filter, bool is_negated) {
  const bool is_mirrored = Unscaled(filter.args[0]).kind == Node::Kind::kConstant;
  const Node& value = Unscaled(filter.args[is_mirrored ? 1 : 0]);
  const Node& other = Unscaled(filter.args[is_mirrored ? 0 : 1]);
  const int added_places = value.expr->type.scale - other.expr->type.scale;
  const std::optional<int> constant = Find(other);
  std::optional<ZoneTest> test = OfValue(Kind::kBetween, value);
  if (!constant || !test || std::abs(added_places) > kMaxNarrowDigits) return std::nullopt;

  const auto allows = [&](int order) {
    return ((FunctionOf(filter.expr->op).orders & order) != 0) != is_negated;
  };
  const bool allows_less = allows(is_mirrored ? kernels::kIsGreater : kernels::kIsLess);
  const bool allows_greater = allows(is_mirrored ? kernels::kIsLess : kernels::kIsGreater);
  const ZoneBound bound{*constant, added_places, /*is_strict=*/!allows(kernels::kIsEqual)};
  if (allows_less && allows_greater) {
    ZoneTest either{.kind = Kind::kAny, .args = {*test, *test}};
    either.args[0].upper = either.args[1].lower = bound;
    return either;
  }
  if (!allows_less) test->lower = bound;
  if (!allows_greater) test->upper = bound;
  return test;
}

std::optional<ZoneTest> ZoneTests::OfList(const Node& filter) {
  const Node& value = filter.args[0];
  const bool has_pairs = value.is_stored_column && value.expr->type.is_word_pair();
  if (filter.works_in_slots && !has_pairs) return std::nullopt;
  std::optional<ZoneTest> test =
      has_pairs
          ? ZoneTest{.kind = Kind::kAmong, .column = value.expr->index, .is_of_high_word = true}
          : OfValue(Kind::kAmong, value);
  if (!test) return std::nullopt;
  const std::span members = std::span(filter.args).subspan(1);
  const auto is_literal = [](const Node& member) {
    return member.expr->op == Op::kConstant && !member.expr->type.is_text();
  };
  if (std::ranges::all_of(members, is_literal)) {
    for (const Node& member : members) {
      if (const auto* pair = std::get_if<Int128>(&member.expr->value);
          pair != nullptr && has_pairs) {
        test->literals.push_back(static_cast<int64_t>(*pair >> 64));
        continue;
      }
      const absl::StatusOr<kernels::Cell> cell = CellOf(member.expr->value, member.expr->type);
      if (cell.ok() && cell->is_null == 0) test->literals.push_back(cell->value);
    }
    return test;
  }
  const std::optional<CellList> list = FindList(members);
  if (!list) return std::nullopt;
  const int step = has_pairs ? 2 : 1;
  for (int i = step - 1; i < list->count; i += step) test->constants.push_back(list->first + i);
  return test;
}

}  // namespace gpuagg::engine

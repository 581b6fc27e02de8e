// width_bucket(x, low, high, count) becomes a CASE around PostgreSQL 15's own arithmetic, so that a
// value on the edge of two buckets falls into the same one.

#include <algorithm>
#include <limits>
#include <string>

#include "server/sql/bind/coercion.h"
#include "server/sql/bind/functions.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/operators.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using Result = absl::StatusOr<const Term*>;
using enum SqlType;

class BucketWriter {
 public:
  // REQUIRES: the first three arguments are all numerics or all float8s, and the last is an int4.
  BucketWriter(Builder& b, const Call& call)
      : b_(b),
        at_(call.at),
        x_(call.args[0]),
        low_(call.args[1]),
        high_(call.args[2]),
        count_(call.args[3]),
        is_float_(x_->type.data.is_float()) {}

  Result Write() {
    ASSIGN_OR_RETURN(const Term* is_valid, CheckBuckets());
    const Term* null = b_.Null(kInt4, at_);
    const Term* bucket = null;
    if (is_valid->op != Op::kRaise) {
      ASSIGN_OR_RETURN(bucket, FindBucket());
    }
    if (is_valid->is_true()) return bucket;
    return Case(b_, {IsNullTerm(b_, x_, at_), is_valid}, {null, bucket, null}, at_);
  }

 private:
  const Term* Integer(int value) { return b_.Constant(kInt4, Int128{value}, at_); }
  const Term* Any(const Terms& tests) { return Junction(b_, Op::kOr, tests, at_); }
  const Term* All(const Terms& tests) { return Junction(b_, Op::kAnd, tests, at_); }
  const Term* Test(const Term* number, Op op, double value) {
    return b_.Apply(op, kBool, {number, b_.Constant(kFloat8, value, at_)}, at_);
  }

  // Unlike a constant that fails, it fails only the rows that reach it.
  const Term* Raise(SqlType type, std::string state, std::string message) {
    return b_.Apply(
        Op::kRaise, type,
        {b_.Constant(kText, std::move(state), at_), b_.Constant(kText, std::move(message), at_)},
        at_);
  }

  // True, or NULL if an argument after the first is, or an error. It does not read `x`, so for
  // parameters the host works it out once for a call.
  Result CheckBuckets() {
    Terms conditions = {
        Any({IsNullTerm(b_, low_, at_), IsNullTerm(b_, high_, at_), IsNullTerm(b_, count_, at_)})};
    Terms results = {b_.Null(kBool, at_)};
    const auto refuse = [&](const Term* condition, const char* message) {
      conditions.push_back(condition);
      results.push_back(Raise(kBool, sql_state::kInvalidArgumentForWidthBucketFunction, message));
    };
    refuse(b_.Apply(Op::kLessOrEqual, kBool, {count_, Integer(0)}, at_),
           "count must be greater than zero");
    if (is_float_) {
      const auto either_is = [&](double value) {
        return Any({Test(low_, Op::kEqual, value), Test(high_, Op::kEqual, value)});
      };
      refuse(either_is(kNan), "operand, lower bound, and upper bound cannot be NaN");
      refuse(Any({either_is(kInfinity), either_is(-kInfinity)}),
             "lower and upper bounds must be finite");
    }
    ASSIGN_OR_RETURN(const Term* is_empty, Comparison(b_, Op::kEqual, {low_, high_}, at_));
    refuse(is_empty, "lower bound cannot equal upper bound");
    results.push_back(b_.Bool(true, at_));
    return Case(b_, conditions, results, at_);
  }

  // Whether `x` is on that side of the bound: `rising` if low < high, and otherwise `falling`. It
  // is false for NaN, which Op::kBucket then refuses.
  Result IsPast(const Term* bound, Op rising, Op falling) {
    ASSIGN_OR_RETURN(const Term* rises, Comparison(b_, Op::kLess, {low_, high_}, at_));
    Terms tests;
    for (const Op op : {rising, falling}) {
      ASSIGN_OR_RETURN(const Term* test, Comparison(b_, op, {x_, bound}, at_));
      const bool is_exact = x_->op == Op::kCast && x_->args[0]->type.data.is_exact_number();
      const bool passes_nan = is_float_ && !is_exact && op >= Op::kGreater;
      tests.push_back(passes_nan ? All({test, Test(x_, Op::kNotEqual, kNan)}) : test);
    }
    return Case(b_, {rises}, tests, at_);
  }

  Result FindBucket() {
    ASSIGN_OR_RETURN(const Term* is_before, IsPast(low_, Op::kLess, Op::kGreater));
    ASSIGN_OR_RETURN(const Term* is_after, IsPast(high_, Op::kGreaterOrEqual, Op::kLessOrEqual));
    const Term* last =
        known_count() == std::numeric_limits<int32_t>::max()
            ? Raise(kInt4, sql_state::kNumericValueOutOfRange, "integer out of range")
            : b_.Apply(Op::kAdd, kInt4, {count_, Integer(1)}, at_);
    ASSIGN_OR_RETURN(const Term* offset, Arithmetic(b_, "-", {x_, low_}, at_));
    ASSIGN_OR_RETURN(const Term* width, Arithmetic(b_, "-", {high_, low_}, at_));
    ASSIGN_OR_RETURN(const Term* product, Arithmetic(b_, "*", {offset, count_}, at_));
    ASSIGN_OR_RETURN(const Term* inside,
                     is_float_ ? b_.Apply(Op::kBucket, kInt4, {product, width}, at_, known_count())
                               : BucketOfNumerics(product, width));
    return Case(b_, {is_before, is_after}, {Integer(0), last, inside}, at_);
  }

  // PostgreSQL rounds the quotient to 16 digits or more. That cannot reach the next whole number if
  // the dividend has fewer, and a division of integers, which is far quicker, then gives the same.
  Result BucketOfNumerics(const Term* product, const Term* width) {
    constexpr int kQuotientDigits = 16;
    const int scale = std::max(product->type.data.scale, width->type.data.scale);
    const Term* whole = nullptr;
    if (product->type.data.is_numeric() && width->type.data.is_numeric() && width->is_constant() &&
        count_->is_constant() &&
        WholeDigits(width) + WholeDigits(count_) + scale <= kQuotientDigits &&
        scale <= kQuotientDigits) {
      const Term* unit = b_.Constant(kInt8, PowerOfTen(scale), at_);
      ASSIGN_OR_RETURN(product, Arithmetic(b_, "*", {product, unit}, at_));
      ASSIGN_OR_RETURN(width, Arithmetic(b_, "*", {width, unit}, at_));
      whole = b_.Apply(Op::kDivide, kInt8, {Cast(b_, product, kInt8), Cast(b_, width, kInt8)}, at_);
    } else {
      ASSIGN_OR_RETURN(const Term* quotient, Arithmetic(b_, "/", {product, width}, at_));
      ASSIGN_OR_RETURN(whole, CallScalarFunction(b_, {"floor", {quotient}, at_}));
    }
    return b_.Apply(Op::kAdd, kInt4, {Cast(b_, whole, kInt4), Integer(1)}, at_);
  }

  // 0 unless it is a positive constant.
  int known_count() const {
    const auto* count = std::get_if<Int128>(&count_->value);
    return count == nullptr ? 0 : std::max(static_cast<int>(*count), 0);
  }

  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  Builder& b_;
  const int at_;
  const Term* const x_;
  const Term* const low_;
  const Term* const high_;
  const Term* const count_;
  const bool is_float_;
};

}  // namespace

absl::StatusOr<const Term*> BindWidthBucket(Builder& b, Call& call) {
  if (call.args.size() == 2) return Unsupported(call.at, "width_bucket with an array of bounds");
  if (call.args.size() != 4) return call.NoSuchFunction();
  const SqlType widest = std::max({call.args[0]->sql(), call.args[1]->sql(), call.args[2]->sql()});
  const SqlType type = widest == kNumeric && !b.is_version_1() ? kNumeric : kFloat8;
  RETURN_IF_ERROR(call.CoerceTo(b, {type, type, type, kInt4}));
  if (std::ranges::any_of(call.args, &Term::is_null)) return b.Null(kInt4, call.at);
  size_t cost = kCallCost;
  for (const Term* arg : call.args) cost += arg->cost;
  ASSIGN_OR_RETURN(const Term* bucket, BucketWriter(b, call).Write());
  return b.WithCost(bucket, cost);
}

}  // namespace gpuagg::engine::sql

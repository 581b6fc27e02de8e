#include <gmpxx.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <string>

#include "kernels/functions/row_functions.h"
#include "server/scalar/row_function.h"
#include "tests/server/scalar/expressions.h"
#include "tests/server/scalar/rationals.h"

namespace gpuagg::engine {
namespace {

constexpr int kTrials = 20000;

// Narrow and wide types alike, so that both implementations meet the same oracle.
DataType AnyNumericType(Numbers& numbers) {
  const int most = numbers.Bits() % 3 == 0 ? kMaxDigits : kMaxNarrowDigits;
  return DataType::Numeric(numbers.Between(most - 17, most),
                           numbers.Between(0, numbers.Bits() % 2 == 0 ? kMaxDigits : 6));
}

Expr AnyOf(DataType type, Numbers& numbers) {
  switch (type.id) {
    case TypeId::kInt2:
      return Constant(type, Int128{static_cast<int16_t>(numbers.Integer())});
    case TypeId::kInt4:
      return Constant(type, Int128{static_cast<int32_t>(numbers.Integer())});
    case TypeId::kInt8:
      return Constant(type, Int128{numbers.Integer()});
    default:
      return Constant(type, numbers.Unscaled(type.precision));
  }
}

DataType AnyExactType(Numbers& numbers) {
  const int choice = numbers.Between(0, 6);
  return choice < 3 ? std::array{kInt2, kInt4, kInt8}[choice] : AnyNumericType(numbers);
}

// The expression must give `expected` if its type can hold that, and else fail.
testing::AssertionResult GivesExactly(const Expr& expr, const mpq_class& expected) {
  const mpq_class unscaled = expected * TenTo(expr.type.scale);
  const mpq_class limit = expr.type.is_numeric()
                              ? TenTo(expr.type.precision)
                              : mpq_class(mpz_class(1) << (8 * ValueBytes(expr.type) - 1));
  const bool fits = abs(unscaled) < limit || (expr.type.is_integer() && unscaled == -limit);
  const absl::StatusOr<Value> result = Evaluate(expr, {});
  if (fits ? result.ok() && Big(std::get<Int128>(*result)) == unscaled
           : absl::IsOutOfRange(result.status())) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "operator " << static_cast<int>(expr.op) << " on " << Show(expr.args.front()) << ", "
         << Show(expr.args.back()) << " gave " << Show(expr) << " as " << TypeName(expr.type)
         << ", not " << expected.get_str();
}

double FloatOf(const Expr& expr) { return std::get<double>(Evaluate(expr, {}).value()); }

TEST(ExactNumbers, ArithmeticMatchesRationals) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const DataType type = AnyExactType(numbers);
    const Expr a = AnyOf(type, numbers);
    const Expr b = AnyOf(type, numbers);
    const mpq_class x = Rational(a);
    const mpq_class y = Rational(b);
    ASSERT_TRUE(GivesExactly(Call(Op::kAdd, type, {a, b}), x + y));
    ASSERT_TRUE(GivesExactly(Call(Op::kSubtract, type, {a, b}), x - y));
    ASSERT_TRUE(GivesExactly(Call(Op::kNegate, type, {a}), -x));
    ASSERT_TRUE(GivesExactly(Call(Op::kAbs, type, {a}), abs(x)));
    DataType product = type;
    product.scale *= 2;
    ASSERT_TRUE(GivesExactly(Call(Op::kMultiply, product, {a, b}), x * y));
    if (y == 0) continue;
    const mpq_class quotient = sgn(x / y) * Floor(abs(x / y));
    ASSERT_TRUE(GivesExactly(Call(Op::kModulo, type, {a, b}), x - quotient * y));
    if (!type.is_integer()) continue;
    ASSERT_TRUE(GivesExactly(Call(Op::kDivide, type, {a, b}), quotient));
  }
}

TEST(ExactNumbers, RoundingCastsAndComparisonsMatchRationals) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const Expr a = AnyOf(AnyExactType(numbers), numbers);
    const Expr b = AnyOf(AnyExactType(numbers), numbers);
    const mpq_class x = Rational(a);
    ASSERT_TRUE(GivesExactly(Cast(a, b.type), RoundHalfAway(x, b.type.scale)));
    ASSERT_EQ(Show(Call(Op::kLess, kBool, {a, b})), x < Rational(b) ? "true" : "false");
    const int precision = AnyNumericType(numbers).precision;
    ASSERT_TRUE(GivesExactly(Call(Op::kFloor, DataType::Numeric(precision, 0), {a}), Floor(x)));
    ASSERT_TRUE(GivesExactly(Call(Op::kCeil, DataType::Numeric(precision, 0), {a}), -Floor(-x)));
    const int places = numbers.Between(-18, 18);
    const DataType rounded = DataType::Numeric(precision, std::max(places, 0));
    ASSERT_TRUE(GivesExactly(Call(Op::kRound, rounded, {a}, places), RoundHalfAway(x, places)));
  }
}

TEST(ExactNumbers, BecomeFloatsWithOneRounding) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const Expr a = AnyOf(AnyExactType(numbers), numbers);
    const std::string decimal = DecimalFor(Rational(a));
    ASSERT_EQ(FloatOf(Cast(a, kFloat8)), std::strtod(decimal.c_str(), nullptr)) << Show(a);
    ASSERT_EQ(FloatOf(Cast(a, kFloat4)), std::strtof(decimal.c_str(), nullptr)) << Show(a);
  }
}

TEST(ExactNumbers, AvoidRoundingTwiceOnTheWayToFloat4) {
  // Each of these, once rounded to a float8, is exactly halfway between two float4s.
  for (const char* text : {"1.00000005960464478", "9007199791611905", "7.038531e-26",
                           "1.00000005960464477539062500000001", "1.000000178813934"}) {
    EXPECT_EQ(FloatOf(Cast(Number(text), kFloat4)), std::strtof(text, nullptr)) << text;
  }
}

TEST(ExactNumbers, FailInPostgresWords) {
  const Expr least = Literal(kInt8, "-9223372036854775808");
  const Expr minus_one = Literal(kInt2, "-1");
  EXPECT_EQ(Show(Call(Op::kDivide, kInt8, {least, minus_one})), "bigint out of range");
  EXPECT_EQ(Show(Call(Op::kModulo, kInt8, {least, minus_one})), "0");
  EXPECT_EQ(Show(Call(Op::kAbs, kInt2, {Literal(kInt2, "-32768")})), "smallint out of range");
  EXPECT_EQ(Show(Cast(Number("2147483647.5"), kInt4)), "integer out of range");
  EXPECT_EQ(Show(Cast(Number("99.95"), DataType::Numeric(3, 1))), "numeric field overflow");
  EXPECT_EQ(Show(Call(Op::kModulo, kInt8, {least, Literal(kInt8, "0")})), "division by zero");
}

TEST(Floats, BecomeNumericsThroughTheirSignificantDigits) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const double x = AnyDouble(numbers);
    const DataType type = AnyNumericType(numbers);
    const mpq_class digits = SignificantDigits(x, 15);
    ASSERT_TRUE(GivesExactly(Cast(Constant(kFloat8, x), type), RoundHalfAway(digits, type.scale)));

    const int places = numbers.Between(-18, 18);
    const bool keeps_all = abs(mpq_class(x)) >= TenTo(14 - places);
    ASSERT_EQ(FloatOf(Call(Op::kRound, kFloat8, {Constant(kFloat8, x)}, places)),
              keeps_all ? x : NearestDouble(RoundHalfAway(digits, places)))
        << digits.get_str() << " to " << places;

    const double narrow = static_cast<float>(x);
    if (std::isinf(narrow)) continue;
    ASSERT_TRUE(GivesExactly(Cast(Constant(kFloat4, narrow), type),
                             RoundHalfAway(SignificantDigits(narrow, 6), type.scale)));
  }
}

TEST(Floats, RoundAsTheProcessorDoes) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const double x = AnyDouble(numbers);
    const Expr a = Constant(kFloat8, x);
    ASSERT_EQ(FloatOf(Call(Op::kFloor, kFloat8, {a})), std::floor(x)) << x;
    ASSERT_EQ(FloatOf(Call(Op::kCeil, kFloat8, {a})), std::ceil(x)) << x;
    ASSERT_EQ(FloatOf(Call(Op::kRoundToEven, kFloat8, {a})), std::rint(x)) << x;
    for (const DataType type : {kInt2, kInt4, kInt8}) {
      ASSERT_TRUE(GivesExactly(Cast(a, type), std::rint(x)));
    }
    const auto narrow = static_cast<float>(x);
    if (std::isinf(narrow) || (narrow == 0 && x != 0)) {
      ASSERT_EQ(Show(Cast(a, kFloat4)), "value out of range") << x;
    } else {
      ASSERT_EQ(FloatOf(Cast(a, kFloat4)), narrow) << x;
    }
  }
}

TEST(Floats, Float4MatchesTheProcessor) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const auto bits = static_cast<uint32_t>(numbers.Integer());
    const auto x = std::bit_cast<float>(bits);
    const auto y = std::bit_cast<float>(static_cast<uint32_t>(numbers.Bits()));
    ASSERT_EQ(kernels::ordered_from_float4_bits(bits), ToOrdered(x)) << bits;
    for (const auto& [op, expected] :
         {std::pair{Op::kAdd, x + y}, std::pair{Op::kSubtract, x - y},
          std::pair{Op::kMultiply, x * y}, std::pair{Op::kDivide, x / y}}) {
      const Expr call = Call(op, kFloat4, {Constant(kFloat4, x), Constant(kFloat4, y)});
      if (std::isinf(x) || std::isinf(y)) continue;
      if (std::isinf(expected) || (expected == 0 && x != 0)) {
        ASSERT_EQ(Show(call), "value out of range") << x << ", " << y;
      } else {
        ASSERT_EQ(ToOrdered(FloatOf(call)), ToOrdered(expected)) << x << ", " << y;
      }
    }
  }
}

TEST(Floats, SpecialValuesBehaveAsInPostgres) {
  const auto apply = [](Op op, const char* a, const char* b = nullptr) {
    Expr call = Call(op, kFloat8, {Literal(kFloat8, a)});
    if (b != nullptr) call.args.push_back(Literal(kFloat8, b));
    const absl::StatusOr<Value> result = Evaluate(call, {});
    return result.ok() ? Show(call) : std::string(result.status().message());
  };
  EXPECT_EQ(apply(Op::kAdd, "1e308", "1e308"), "value out of range: overflow");
  EXPECT_EQ(apply(Op::kAdd, "inf", "1"), "Infinity");
  EXPECT_EQ(apply(Op::kSubtract, "inf", "inf"), "NaN");
  EXPECT_EQ(apply(Op::kMultiply, "1e-200", "1e-200"), "value out of range: underflow");
  EXPECT_EQ(apply(Op::kMultiply, "-1", "0"), "0");
  EXPECT_EQ(apply(Op::kDivide, "1", "inf"), "0");
  EXPECT_EQ(apply(Op::kDivide, "0", "0"), "division by zero");
  EXPECT_EQ(apply(Op::kDivide, "NaN", "0"), "NaN");
  EXPECT_EQ(apply(Op::kNegate, "NaN"), "NaN");
  EXPECT_EQ(apply(Op::kNegate, "inf"), "-Infinity");
  EXPECT_EQ(apply(Op::kFloor, "NaN"), "NaN");
  EXPECT_EQ(apply(Op::kRound, "-inf"), "-Infinity");
  EXPECT_EQ(apply(Op::kSqrt, "-1"), "cannot take square root of a negative number");
  EXPECT_EQ(apply(Op::kPower, "NaN", "0"), "1");
  EXPECT_EQ(apply(Op::kPower, "-1", "NaN"), "NaN");
  EXPECT_EQ(apply(Op::kPower, "10", "400"), "value out of range: overflow");
  EXPECT_EQ(apply(Op::kPower, "0", "-1"), "zero raised to a negative power is undefined");
  EXPECT_EQ(Show(Cast(Literal(kFloat8, "NaN"), kInt4)), "integer out of range");
  EXPECT_EQ(Show(Cast(Literal(kFloat8, "NaN"), DataType::Numeric(9, 2))),
            "cannot convert NaN or infinity to numeric");
  EXPECT_EQ(kernels::ordered_from_float4_bits(0xff800000), -kernels::kOrderedInfinity);
}

TEST(RowFunctions, OnlyFloatArithmeticNeedsFp64) {
  const Expr x = Null(kFloat8);
  EXPECT_TRUE(RowFunctionFor(Call(Op::kAdd, kFloat8, {x, x})).value().needs_fp64());
  for (const Expr& expr : {Cast(x, kFloat4), Cast(x, kInt4), Cast(Null(kInt8), kFloat8),
                           Call(Op::kAbs, kFloat8, {x}), Call(Op::kRound, kFloat8, {x}, 2)}) {
    EXPECT_FALSE(RowFunctionFor(expr).value().needs_fp64());
  }
  EXPECT_FALSE(RowFunctionFor(Cast(Null(kFloat4), kFloat8)).has_value());
  EXPECT_FALSE(RowFunctionFor(Cast(Null(kInt4), DataType::Numeric(10, 0))).has_value());
}

// This file is built with the undefined-behaviour sanitizer, which is the main check here.
TEST(RowFunctions, SurviveGarbage) {
  Numbers numbers;
  const std::array<int64_t, 8> edges = {0,         1,         -1,        INT64_MIN,
                                        INT64_MAX, INT32_MIN, INT32_MAX, INT64_MIN + 1};
  const auto garbage = [&] {
    return numbers.Bits() % 3 == 0 ? edges[numbers.Bits() % edges.size()] : numbers.Integer();
  };
  for (int i = 0; i < 25 * kTrials; ++i) {
    const auto argument = static_cast<int32_t>(numbers.Bits() & (i % 2 == 0 ? ~0U : 0x031f1f1f));
    uint32_t errors = 0;
    kernels::apply_function(numbers.Between(0, kernels::kFloat4Divide + 1), argument, garbage(),
                            garbage(), &errors);
    errors &= kernels::kResultIsNull - 1;
    ASSERT_TRUE(errors == 0 || absl::IsOutOfRange(RowErrorStatus(errors))) << errors;
  }
}

}  // namespace
}  // namespace gpuagg::engine

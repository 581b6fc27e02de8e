// Numerics with no fixed scale, far past the sizes that the differential test reaches.

#include "server/scalar/unconstrained.h"

#include <gmpxx.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <string>

#include "absl/strings/match.h"
#include "kernels/functions/wide.h"
#include "tests/server/scalar/expressions.h"
#include "tests/server/scalar/rationals.h"

namespace gpuagg::engine {
namespace {

constexpr int kTrials = 5000;
constexpr DataType kNumeric{TypeId::kUnconstrained};

// A number and the decimal places that it is written with.
struct Written {
  mpq_class value;
  int places = 0;

  std::string text() const {
    std::string digits = Floor(abs(value) * TenTo(places)).get_str();
    digits.insert(0, std::max<int>(places + 1 - static_cast<int>(digits.size()), 0), '0');
    if (places > 0) digits.insert(digits.size() - places, 1, '.');
    return value < 0 ? '-' + digits : digits;
  }
  Expr expr() const { return Literal(kNumeric, text()); }
};

// Limbs near 0 and near 2^32 are what make long division correct its guesses.
Written AnyNumber(Numbers& numbers) {
  mpz_class digits = 0;
  for (int limbs = numbers.Between(0, numbers.Bits() % 2 == 0 ? 7 : 3); limbs > 0; --limbs) {
    digits = digits << 32 | mpz_class(static_cast<uint32_t>(numbers.Integer()));
  }
  const int places = numbers.Between(0, numbers.Bits() % 4 == 0 ? 70 : 8);
  if (numbers.Bits() % 2 == 0) digits = -digits;
  return {digits * TenTo(numbers.Between(0, 3) - places), places};
}

// PostgreSQL chooses a quotient's scale from each side's first base-10000 digit and its place.
int QuotientPlaces(const Written& a, const Written& b) {
  const auto first_digit = [](mpq_class x, int& place) {
    for (x = abs(x), place = 0; x >= 10000; ++place) x /= 10000;
    for (; x > 0 && x < 1; --place) x *= 10000;
    return Floor(x);
  };
  int a_place = 0;
  int b_place = 0;
  const bool is_less = first_digit(a.value, a_place) <= first_digit(b.value, b_place);
  return std::max({16 - 4 * (a_place - b_place - (is_less ? 1 : 0)), a.places, b.places});
}

// Expects the expression to have exactly these digits, or to fail if they are too many.
testing::AssertionResult Gives(const Expr& expr, const Written& expected) {
  const std::string digits = Floor(abs(expected.value) * TenTo(expected.places)).get_str();
  const bool fits = digits.find_last_not_of('0') + 1 <= kernels::kMaxSignificantDigits;
  const std::string wanted = fits ? expected.text() : "numeric field overflow";
  if (Show(expr) == wanted) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "operator " << static_cast<int>(expr.op) << " on " << Show(expr.args.front()) << ", "
         << Show(expr.args.back()) << " gave " << Show(expr) << ", not " << wanted;
}

TEST(Unconstrained, ArithmeticHasEveryDigit) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const Written a = AnyNumber(numbers);
    const Written b = AnyNumber(numbers);
    const auto call = [&](Op op) { return Call(op, kNumeric, {a.expr(), b.expr()}); };
    const int places = std::max(a.places, b.places);
    ASSERT_TRUE(Gives(call(Op::kAdd), {a.value + b.value, places}));
    ASSERT_TRUE(Gives(call(Op::kSubtract), {a.value - b.value, places}));
    ASSERT_TRUE(Gives(call(Op::kMultiply), {a.value * b.value, a.places + b.places}));
    ASSERT_EQ(Show(Call(Op::kLess, kBool, {a.expr(), b.expr()})),
              a.value < b.value ? "true" : "false");
    if (b.value == 0) {
      ASSERT_EQ(Show(call(Op::kDivide)), "division by zero");
      continue;
    }
    const mpq_class ratio = a.value / b.value;
    const int quotient_places = QuotientPlaces(a, b);
    ASSERT_TRUE(Gives(call(Op::kDivide), {RoundHalfAway(ratio, quotient_places), quotient_places}));
    ASSERT_TRUE(
        Gives(call(Op::kModulo), {a.value - sgn(ratio) * Floor(abs(ratio)) * b.value, places}));
  }
}

TEST(Unconstrained, RoundsToAFixedScale) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const Written a = AnyNumber(numbers);
    const int places = numbers.Between(-20, kMaxDigits);
    const auto expect = [&](Op op, int scale, const mpq_class& value) {
      const bool fits = abs(value) < TenTo(kMaxDigits - scale);
      ASSERT_EQ(Show(Call(op, DataType::Numeric(kMaxDigits, scale), {a.expr()}, places)),
                (fits ? Written{value, scale}.text() : "numeric field overflow"))
          << a.text();
    };
    expect(Op::kRound, std::max(places, 0), RoundHalfAway(a.value, places));
    expect(Op::kFloor, 0, Floor(a.value));
    expect(Op::kCeil, 0, -Floor(-a.value));
  }
}

TEST(Unconstrained, BecomesTheNearestFloat) {
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const std::string text = Floor(AnyNumber(numbers).value).get_str() + "e" +
                             std::to_string(numbers.Bits() % 2 == 0 ? numbers.Between(-390, 330)
                                                                    : numbers.Between(-60, 30));
    const auto expect = [&](DataType type, double nearest) {
      const bool is_out = std::isinf(nearest) || (nearest == 0 && !text.starts_with("0e"));
      ASSERT_EQ(Show(Cast(Literal(kNumeric, text), type)),
                is_out ? "value out of range" : Show(Constant(type, nearest + 0.0)))
          << text;
    };
    expect(kFloat8, std::strtod(text.c_str(), nullptr));
    expect(kFloat4, std::strtof(text.c_str(), nullptr));
  }
}

TEST(Unconstrained, TakesTheSignificantDigitsOfAnyFloat) {
  const auto digits_of = [](double x, int digits) {
    Written written{SignificantDigits(x, digits)};
    while (mpq_class(written.value * TenTo(written.places)).get_den() != 1) ++written.places;
    return written;
  };
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const double x = AnyDouble(numbers);
    const double narrow = std::bit_cast<float>(static_cast<uint32_t>(numbers.Bits()));
    if (!std::isfinite(x) || !std::isfinite(narrow)) continue;
    ASSERT_TRUE(Gives(Cast(Constant(kFloat8, x), kNumeric), digits_of(x, 15)));
    ASSERT_TRUE(Gives(Cast(Constant(kFloat4, narrow), kNumeric), digits_of(narrow, 6)));
  }
  EXPECT_EQ(Show(Cast(Constant(kFloat8, HUGE_VAL), kNumeric)),
            "cannot convert NaN or infinity to numeric");
}

TEST(Wide, PrefixesNeverFallAsNumbersGrow) {
  const auto prefix_of = [](Int128 number) {
    return kernels::wide_prefix(
        {static_cast<uint64_t>(number), static_cast<uint64_t>(number >> 64)});
  };
  for (int bits = 12; bits < 127; ++bits) {
    for (const Int128 number : {Int128{1} << bits, -(Int128{1} << bits)}) {
      EXPECT_LE(prefix_of(number - 1), prefix_of(number)) << bits;
      EXPECT_LE(prefix_of(number), prefix_of(number + 1)) << bits;
      EXPECT_LT(prefix_of(number), prefix_of(number + (Int128{1} << (bits - 1)))) << bits;
    }
  }
}

TEST(Unconstrained, PrefixesNeverFallAsNumbersGrow) {
  const auto prefix_of = [](const Written& number) {
    Decimal decimal;
    Unpack(std::get<Numeric>(number.expr().value), decimal);
    return kernels::decimal_prefix(&decimal);
  };
  Numbers numbers;
  for (int i = 0; i < kTrials; ++i) {
    const Written a = AnyNumber(numbers);
    const Written b =
        i % 2 == 0 ? AnyNumber(numbers) : Written{a.value + TenTo(-a.places), a.places};
    ASSERT_TRUE(a.value < b.value ? prefix_of(a) <= prefix_of(b) : prefix_of(a) >= prefix_of(b))
        << a.text() << ", " << b.text();
  }
}

// The expected digits are PostgreSQL 15's.
TEST(Unconstrained, RootsAndPowersHavePostgresScales) {
  const auto power = [](const char* base, const char* exponent) {
    return Show(Call(Op::kPower, kNumeric, {Literal(kNumeric, base), Literal(kNumeric, exponent)}));
  };
  EXPECT_EQ(Show(Call(Op::kSqrt, kNumeric, {Literal(kNumeric, "2")})), "1.414213562373095");
  EXPECT_EQ(Show(Call(Op::kSqrt, kNumeric, {Literal(kNumeric, "0.0004")})), "0.02000000000000000");
  EXPECT_EQ(power("1.5", "17"), "985.2612533569335938");
  EXPECT_EQ(power("100", "0.5"), "10.000000000000000");
  EXPECT_EQ(power("-2", "-3"), "-0.1250000000000000");
  EXPECT_EQ(power("0", "0"), "1.0000000000000000");
  EXPECT_EQ(power("0.5", "2000000000"), "0.0000000000000000");
  EXPECT_EQ(power("2", "600"), "numeric field overflow");
  EXPECT_EQ(power("10", "1e300"), "numeric field overflow");
  EXPECT_EQ(power("0", "-1"), "zero raised to a negative power is undefined");
  EXPECT_TRUE(absl::StartsWith(power("-1", "0.5"), "a negative number raised"));
}

TEST(Unconstrained, RefusesTextThatItCannotHold) {
  for (const std::string& text :
       {std::string(151, '7'), std::string("1e401"), std::string("1e-401"), std::string("0e-1001"),
        std::string("1e99999999999")}) {
    EXPECT_TRUE(absl::IsOutOfRange(ParseValue(text, kNumeric).status())) << text;
  }
  EXPECT_EQ(Show(Literal(kNumeric, "-12e3")), "-12000");
  EXPECT_EQ(Show(Literal(kNumeric, "-0.00")), "0.00");
}

}  // namespace
}  // namespace gpuagg::engine

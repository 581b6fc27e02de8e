// The math functions against MPFR, and at the edges against PostgreSQL 15's answers.

#include "kernels/functions/math.h"

#include <gtest/gtest.h>
#include <mpfr.h>

#include <cmath>
#include <string>

#include "tests/server/scalar/expressions.h"

namespace gpuagg::engine {
namespace {

constexpr int kTrials = 4000;

double Apply(Op op, double x, double y = 0) {
  std::vector<Expr> args = {Constant(kFloat8, x)};
  if (op == Op::kPower) args.push_back(Constant(kFloat8, y));
  return std::get<double>(Evaluate(Call(op, kFloat8, args), {}).value());
}

// The distance from the true value, in units of the result's last place.
double ErrorOf(Op op, double x, double y = 0) {
  mpfr_t value;
  mpfr_t exponent;
  mpfr_inits2(160, value, exponent, nullptr);
  mpfr_set_d(value, x, MPFR_RNDN);
  mpfr_set_d(exponent, y, MPFR_RNDN);
  if (op == Op::kPower) mpfr_pow(value, value, exponent, MPFR_RNDN);
  if (op == Op::kExp) mpfr_exp(value, value, MPFR_RNDN);
  if (op == Op::kLn) mpfr_log(value, value, MPFR_RNDN);
  if (op == Op::kLog10) mpfr_log10(value, value, MPFR_RNDN);
  const auto unit = mpfr_zero_p(value) ? 0 : std::max<mpfr_exp_t>(mpfr_get_exp(value) - 53, -1074);
  mpfr_sub_d(value, value, Apply(op, x, y), MPFR_RNDN);
  mpfr_mul_2si(value, value, -unit, MPFR_RNDN);
  const double error = std::abs(mpfr_get_d(value, MPFR_RNDN));
  mpfr_clears(value, exponent, nullptr);
  return error;
}

class Math : public ::testing::Test {
 protected:
  double Between(double low, double high) {
    return low + (high - low) * static_cast<double>(numbers_.Bits() >> 11) * 0x1p-53;
  }

  // Ordinary, very near 1, or of any size down to the denormals.
  double Positive() {
    const int kind = numbers_.Between(0, 2);
    if (kind == 0) return Between(0.001, 1000);
    if (kind == 1) return 1 + std::ldexp(Between(-1, 1), -numbers_.Between(1, 51));
    return std::ldexp(Between(1, 2), numbers_.Between(-1074, 1023));
  }

  Numbers numbers_;
};

TEST_F(Math, IsWithinTheDocumentedError) {
  constexpr double kMostError = 0.501;
  for (int i = 0; i < kTrials; ++i) {
    const double x = Positive();
    const double exponent = i % 2 == 0 ? Between(-744, 709) : std::ldexp(Between(-9, 9), -i % 64);
    ASSERT_EQ(Apply(Op::kSqrt, x), std::sqrt(x)) << std::hexfloat << x;
    ASSERT_LT(ErrorOf(Op::kLn, x), kMostError) << std::hexfloat << x;
    ASSERT_LT(ErrorOf(Op::kLog10, x), kMostError) << std::hexfloat << x;
    ASSERT_LT(ErrorOf(Op::kExp, exponent), kMostError) << std::hexfloat << exponent;
    const double y = x == 1 ? exponent : exponent / std::log(x);
    ASSERT_LT(ErrorOf(Op::kPower, x, y), kMostError) << std::hexfloat << x << " ^ " << y;
  }
}

TEST_F(Math, IsExactWhereAFloatHoldsTheResult) {
  for (int base = -40; base <= 40; ++base) {
    double power = 1;
    for (int exponent = 0; exponent <= 9; ++exponent, power *= base) {
      ASSERT_EQ(Apply(Op::kPower, base, exponent), power) << base << " ^ " << exponent;
    }
    ASSERT_EQ(Apply(Op::kPower, base * base * base * base, 0.25), std::abs(base));
  }
  for (int exponent = -1074; exponent <= 1023; ++exponent) {
    ASSERT_EQ(Apply(Op::kPower, 2, exponent), std::ldexp(1, exponent));
  }
  double power = 1;
  for (int exponent = 0; exponent <= 22; ++exponent, power *= 10) {
    ASSERT_EQ(Apply(Op::kLog10, power), exponent);
  }
  for (int i = 0; i < kTrials; ++i) {
    const double x = std::round(Between(-3e8, 3e8));  // the squares of many lie half way
    ASSERT_EQ(Apply(Op::kPower, x, 2), x * x);
  }
}

TEST_F(Math, HasPostgresSpecialCases) {
  const auto show = [](Op op, const auto&... args) {
    return Show(Call(op, kFloat8, {Literal(kFloat8, args)...}));
  };
  const std::string overflow = "value out of range";
  for (const Op op : {Op::kSqrt, Op::kExp, Op::kLn, Op::kLog10}) {
    EXPECT_EQ(show(op, "NaN"), "NaN");
    EXPECT_EQ(show(op, "inf"), "Infinity");
  }
  EXPECT_EQ(show(Op::kExp, "-inf"), "0");
  EXPECT_EQ(show(Op::kExp, "0"), "1");
  EXPECT_EQ(show(Op::kExp, "-745"), "5e-324");
  EXPECT_EQ(show(Op::kLn, "0"), "cannot take logarithm of zero");
  EXPECT_EQ(show(Op::kLn, "-inf"), "cannot take logarithm of a negative number");
  for (const char* x : {"710", "-746", "1e300", "-1e300"}) EXPECT_EQ(show(Op::kExp, x), overflow);
  const struct {
    const char* x;
    const char* y;
    std::string result;
  } powers[] = {
      {"1", "NaN", "1"},
      {"-1", "inf", "1"},
      {"-1", "3", "-1"},
      {"-1", "1e300", "1"},
      {"0.5", "inf", "0"},
      {"-2", "inf", "Infinity"},
      {"0.5", "-inf", "Infinity"},
      {"0", "inf", "0"},
      {"-inf", "3", "-Infinity"},
      {"-inf", "2", "Infinity"},
      {"-inf", "-3", "0"},
      {"0", "-inf", "zero raised to a negative power is undefined"},
      {"-inf", "0.5", "a negative number raised to a non-integer power yields a complex result"},
      {"2", "1024", overflow},
      {"2", "-1075", overflow},
      {"1e-200", "2", overflow},
  };
  for (const auto& [x, y, result] : powers) EXPECT_EQ(show(Op::kPower, x, y), result) << x << y;
}

// This file is built with the undefined-behaviour sanitizer, which is the main check here.
TEST_F(Math, SurvivesGarbage) {
  for (int i = 0; i < 25 * kTrials; ++i) {
    uint32_t errors = 0;
    const int64_t x = ToOrdered(std::bit_cast<double>(numbers_.Integer()));
    const int64_t result = kernels::apply_math_function(
        numbers_.Between(kernels::kMathSqrt, kernels::kMathLog10), x, numbers_.Integer(), &errors);
    ASSERT_TRUE(errors != 0 || result == ToOrdered(FromOrdered(result))) << x;
  }
}

}  // namespace
}  // namespace gpuagg::engine

#include "server/scalar/numeric_powers.h"

#include <gmpxx.h>
#include <mpfr.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/abi/row_error.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

constexpr int kLeastSignificantDigits = 16;
// A power is first rounded this many places past its last, so that an exact half is seen as one.
constexpr int kGuardDigits = 30;
constexpr size_t kStepsPerNumericPower = 8192;  // see RequestScope::Spend()

mpq_class PowerOfTenRatio(int exponent) {
  mpz_class power;
  mpz_ui_pow_ui(power.get_mpz_t(), 10, std::abs(exponent));
  return exponent < 0 ? mpq_class(1, power) : mpq_class(power);
}

mpq_class RatioOf(const Decimal& x) {
  mpz_class magnitude;
  mpz_import(magnitude.get_mpz_t(), x.magnitude.size, -1, sizeof(uint32_t), 0, 0,
             x.magnitude.limbs);
  return (x.negative ? -1 : 1) * magnitude * PowerOfTenRatio(-x.scale);
}

// Rounds digits * 10^-(scale + extra) to `scale` decimal places.
absl::StatusOr<Numeric> Rounded(mpz_class digits, int extra, int scale) {
  Decimal result{.negative = digits < 0, .scale = scale, .display_scale = scale};
  const mpz_class unit = PowerOfTenRatio(extra).get_num();
  digits = (abs(digits) + unit / 2) / unit;
  if (digits != 0) {
    result.scale -= static_cast<int>(
        mpz_remove(digits.get_mpz_t(), digits.get_mpz_t(), mpz_class(10).get_mpz_t()));
  }
  if (mpz_sizeinbase(digits.get_mpz_t(), 2) > 32 * size_t{kernels::kMaxLimbs}) {
    return RowErrorStatus(kernels::kNumericOverflow);
  }
  size_t limbs = 0;
  mpz_export(result.magnitude.limbs, &limbs, -1, sizeof(uint32_t), 0, 0, digits.get_mpz_t());
  result.magnitude.size = static_cast<int32_t>(limbs);
  return Pack(result);
}

// MPFR keeps constants for each thread, and would lose them when the thread ends.
struct ThreadConstants {
  ~ThreadConstants() { mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE); }
};

class BigFloat {
 public:
  BigFloat(const mpq_class& value, mpfr_prec_t bits) {
    static thread_local const ThreadConstants kConstants;
    mpfr_init2(value_, bits);
    mpfr_set_q(value_, value.get_mpq_t(), MPFR_RNDN);
  }
  BigFloat(const BigFloat&) = delete;
  BigFloat& operator=(const BigFloat&) = delete;
  ~BigFloat() { mpfr_clear(value_); }

  mpfr_ptr get() { return value_; }

 private:
  mpfr_t value_;
};

// The precision in which to work out a result of so many digits.
mpfr_prec_t BitsFor(double digits) {
  return static_cast<mpfr_prec_t>((std::max(digits, 0.0) + 2 * kGuardDigits) * std::log2(10));
}

// Rounds to `scale` decimal places. It changes `x`.
absl::StatusOr<Numeric> RoundedToScale(BigFloat& x, int scale) {
  mpfr_mul_q(x.get(), x.get(), PowerOfTenRatio(scale + kGuardDigits).get_mpq_t(), MPFR_RNDN);
  mpz_class digits;
  mpfr_get_z(digits.get_mpz_t(), x.get(), MPFR_RNDN);
  return Rounded(digits, kGuardDigits, scale);
}

// REQUIRES: the base is not zero.
double LogOfMagnitude(const mpq_class& base) {
  // Enough bits to tell the base from 1.
  BigFloat log(abs(base), static_cast<mpfr_prec_t>(mpz_sizeinbase(base.get_den_mpz_t(), 2) + 96));
  mpfr_log(log.get(), log.get(), MPFR_RNDN);
  return mpfr_get_d(log.get(), MPFR_RNDN);
}

// PostgreSQL estimates the decimal exponent of a power from logarithms of about eight digits. Their
// rounding decides the scale wherever the power is near a power of ten, as the root of 100 is.
int EstimatedExponent(double log, double exponent) {
  const double weight = log == 0 ? 0 : std::log10(std::abs(log));
  const bool is_near_one = log >= std::log(0.9) && log <= std::log(1.1);
  const double unit = std::pow(10, 8 - (is_near_one ? std::floor(weight) : std::trunc(weight)));
  return static_cast<int>(std::round(std::round(log * unit) * exponent) / unit *
                          std::numbers::log10e);
}

absl::StatusOr<Numeric> NumericPower(const Numeric& base, const Numeric& exponent) {
  Decimal unpacked;
  Unpack(base, unpacked);
  const mpq_class x = RatioOf(unpacked);
  const int base_scale = unpacked.display_scale;
  Unpack(exponent, unpacked);
  const mpq_class y = RatioOf(unpacked);
  if (x == 0 && y < 0) return RowErrorStatus(kernels::kZeroToNegativePower);
  if (x < 0 && y.get_den() != 1) return RowErrorStatus(kernels::kComplexPower);

  const bool is_whole = y.get_den() == 1 && y.get_num().fits_sint_p();
  int scale = std::max(kLeastSignificantDigits, is_whole ? base_scale : 0);
  if (x == 0) return Rounded(y == 0 ? PowerOfTenRatio(scale).get_num() : 0, 0, scale);

  const double log = LogOfMagnitude(x);
  const double whole_digits = log * y.get_d() * std::numbers::log10e;
  if (!(whole_digits <= int{kernels::kMaxNumericExponent})) {
    return RowErrorStatus(kernels::kNumericOverflow);
  }
  if (whole_digits < -2 * kernels::kMaxDisplayScale) {
    return Rounded(0, 0, is_whole ? scale : kernels::kMaxDisplayScale);
  }
  if (!is_whole) {
    scale =
        std::clamp<int>(kLeastSignificantDigits - EstimatedExponent(log, y.get_d()),
                        std::max(base_scale, unpacked.display_scale), kernels::kMaxDisplayScale);
  }
  // The base's rounding error grows with the exponent, so add as many bits as the exponent has.
  const mpfr_prec_t bits = BitsFor(whole_digits + scale) +
                           static_cast<mpfr_prec_t>(mpz_sizeinbase(y.get_num_mpz_t(), 2));
  BigFloat power(x, bits);
  mpfr_pow(power.get(), power.get(), BigFloat(y, bits).get(), MPFR_RNDN);
  return RoundedToScale(power, scale);
}

// The scale of a result whose first digit is estimated to be at 10^exponent.
int ScaleFor(int exponent, int least_scale) {
  return std::clamp<int>(kLeastSignificantDigits - exponent, least_scale,
                         kernels::kMaxDisplayScale);
}

struct LogArgument {
  mpq_class value;
  int display_scale = 0;
  // PostgreSQL's estimate of the decimal exponent of the value's natural logarithm.
  int exponent_of_log = 0;
};

absl::StatusOr<LogArgument> ReadLogArgument(const Numeric& numeric) {
  Decimal x;
  Unpack(numeric, x);
  LogArgument argument{RatioOf(x), x.display_scale};
  const mpq_class& value = argument.value;
  if (value == 0) return RowErrorStatus(kernels::kLogarithmOfZero);
  if (value < 0) return RowErrorStatus(kernels::kLogarithmOfNegative);
  if (mpq_class distance = abs(value - 1); distance * 10 <= 1) {
    for (; distance != 0 && distance < 1; distance *= 10) --argument.exponent_of_log;
    return argument;
  }
  // It reads only the first two groups of four digits.
  int place = 0;
  kernels::decimal_first_group(&x, &place);
  const int exponent = 4 * (place - 1);
  const mpz_class digits(value * PowerOfTenRatio(-exponent));
  const double log = std::log(digits.get_d()) + exponent * std::numbers::ln10;
  argument.exponent_of_log = static_cast<int>(std::log10(std::abs(log)));
  return argument;
}

}  // namespace

absl::StatusOr<Numeric> RootAtScale(const Decimal& x, int scale) {
  const mpz_class square(RatioOf(x) * PowerOfTenRatio(2 * (scale + 1)));
  return Rounded(sqrt(square), 1, scale);
}

absl::StatusOr<Value> SquareRoot(const Arguments& args) {
  if (!RequestScope::Spend(kStepsPerNumericPower)) return RequestScope::status();
  Decimal square;
  Unpack(std::get<Numeric>(args[0]), square);
  if (kernels::decimal_sign(&square) < 0) return RowErrorStatus(kernels::kRootOfNegative);
  int place = 0;
  kernels::decimal_first_group(&square, &place);
  return RootAtScale(square, std::clamp<int>(kLeastSignificantDigits - (2 * place + 1),
                                             square.display_scale, kernels::kMaxDisplayScale));
}

absl::StatusOr<Value> Power(const Arguments& args) {
  if (!RequestScope::Spend(kStepsPerNumericPower)) return RequestScope::status();
  return NumericPower(std::get<Numeric>(args[0]), std::get<Numeric>(args[1]));
}

absl::StatusOr<Value> Exponential(const Arguments& args) {
  if (!RequestScope::Spend(kStepsPerNumericPower)) return RequestScope::status();
  Decimal exponent;
  Unpack(std::get<Numeric>(args[0]), exponent);
  const mpq_class x = RatioOf(exponent);
  // Far below this, every result is zero at the greatest scale.
  if (x < -3 * kernels::kMaxDisplayScale) return Rounded(0, 0, kernels::kMaxDisplayScale);
  if (x > 3 * kernels::kMaxNumericExponent) return RowErrorStatus(kernels::kNumericOverflow);
  // PostgreSQL's own rounding of log10(e).
  const auto whole_digits = static_cast<int>(x.get_d() * 0.434294481903252);
  const int scale = ScaleFor(whole_digits, exponent.display_scale);
  BigFloat power(x, BitsFor(whole_digits + scale));
  mpfr_exp(power.get(), power.get(), MPFR_RNDN);
  return RoundedToScale(power, scale);
}

absl::StatusOr<Value> NaturalLogarithm(const Arguments& args) {
  if (!RequestScope::Spend(kStepsPerNumericPower)) return RequestScope::status();
  ASSIGN_OR_RETURN(const LogArgument x, ReadLogArgument(std::get<Numeric>(args[0])));
  const int scale = ScaleFor(x.exponent_of_log, x.display_scale);
  BigFloat log(x.value, BitsFor(scale));
  mpfr_log(log.get(), log.get(), MPFR_RNDN);
  return RoundedToScale(log, scale);
}

absl::StatusOr<Value> Logarithm(const Arguments& args) {
  if (!RequestScope::Spend(2 * kStepsPerNumericPower)) return RequestScope::status();
  constexpr Numeric kTen{.mantissa = {10}};
  ASSIGN_OR_RETURN(const LogArgument base,
                   ReadLogArgument(args.size() == 2 ? std::get<Numeric>(args[0]) : kTen));
  ASSIGN_OR_RETURN(const LogArgument x, ReadLogArgument(std::get<Numeric>(args.back())));
  if (base.value == 1) return RowErrorStatus(kernels::kDivisionByZero);
  const int scale = ScaleFor(x.exponent_of_log - base.exponent_of_log,
                             std::max(x.display_scale, base.display_scale));
  // A base near 1 loses digits in its logarithm, and gives the quotient as many more.
  const mpfr_prec_t bits = BitsFor(scale + 2 * std::abs(base.exponent_of_log));
  BigFloat log(x.value, bits);
  BigFloat log_of_base(base.value, bits);
  mpfr_log(log.get(), log.get(), MPFR_RNDN);
  mpfr_log(log_of_base.get(), log_of_base.get(), MPFR_RNDN);
  mpfr_div(log.get(), log.get(), log_of_base.get(), MPFR_RNDN);
  return RoundedToScale(log, scale);
}

}  // namespace gpuagg::engine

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

constexpr char kNegativeRoot[] = "cannot take square root of a negative number";
constexpr char kZeroToNegativePower[] = "zero raised to a negative power is undefined";
constexpr char kComplexPower[] =
    "a negative number raised to a non-integer power yields a complex result";

absl::Status PowerError(const char* message) {
  return WithSqlState(absl::OutOfRangeError(message), sql_state::kInvalidArgumentForPowerFunction);
}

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
  if (x == 0 && y < 0) return PowerError(kZeroToNegativePower);
  if (x < 0 && y.get_den() != 1) return PowerError(kComplexPower);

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
  const double digits = std::max(whole_digits + scale, 0.0) + 2 * kGuardDigits;
  const auto bits =
      static_cast<mpfr_prec_t>(digits * std::log2(10) + mpz_sizeinbase(y.get_num_mpz_t(), 2));
  BigFloat power(x, bits);
  mpfr_pow(power.get(), power.get(), BigFloat(y, bits).get(), MPFR_RNDN);
  mpfr_mul_q(power.get(), power.get(), PowerOfTenRatio(scale + kGuardDigits).get_mpq_t(),
             MPFR_RNDN);
  mpz_class result;
  mpfr_get_z(result.get_mpz_t(), power.get(), MPFR_RNDN);
  return Rounded(result, kGuardDigits, scale);
}

}  // namespace

absl::StatusOr<Numeric> RootAtScale(const Decimal& x, int scale) {
  const mpz_class square(RatioOf(x) * PowerOfTenRatio(2 * (scale + 1)));
  return Rounded(sqrt(square), 1, scale);
}

absl::StatusOr<Value> SquareRoot(const Arguments& args) {
  if (const double* x = std::get_if<double>(&args[0])) {
    if (*x < 0) return PowerError(kNegativeRoot);
    return Value(std::sqrt(*x));
  }
  if (!RequestScope::Spend(kStepsPerNumericPower)) return RequestScope::status();
  Decimal square;
  Unpack(std::get<Numeric>(args[0]), square);
  if (kernels::decimal_sign(&square) < 0) return PowerError(kNegativeRoot);
  int place = 0;
  kernels::decimal_first_group(&square, &place);
  return RootAtScale(square, std::clamp<int>(kLeastSignificantDigits - (2 * place + 1),
                                             square.display_scale, kernels::kMaxDisplayScale));
}

absl::StatusOr<Value> Power(const Arguments& args) {
  if (args.call.type.is_unconstrained()) {
    if (!RequestScope::Spend(kStepsPerNumericPower)) return RequestScope::status();
    return NumericPower(std::get<Numeric>(args[0]), std::get<Numeric>(args[1]));
  }
  const double x = std::get<double>(args[0]);
  const double y = std::get<double>(args[1]);
  if (x == 0 && y < 0) return PowerError(kZeroToNegativePower);
  if (x < 0 && std::floor(y) < y) return PowerError(kComplexPower);
  const double result = std::pow(x, y);
  if (std::isfinite(x) && std::isfinite(y)) {
    if (std::isinf(result)) return RowErrorStatus(kernels::kFloatOverflow);
    if (result == 0 && x != 0) return RowErrorStatus(kernels::kFloatUnderflow);
  }
  return Value(FromOrdered(ToOrdered(result)));
}

}  // namespace gpuagg::engine

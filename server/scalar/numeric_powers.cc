#include "server/scalar/numeric_powers.h"

#include <gmpxx.h>
#include <mpfr.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/abi/row_error.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {
namespace {

constexpr int kLeastSignificantDigits = 16;
// A power is first rounded this many places past its last, so that an exact half is seen as one.
constexpr int kGuardDigits = 30;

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

// Rounds the last `extra` digits off a number that has that many more places than `scale`.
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

}  // namespace

absl::StatusOr<Numeric> RootAtScale(const Decimal& x, int scale) {
  const mpz_class square(RatioOf(x) * PowerOfTenRatio(2 * (scale + 1)));
  return Rounded(sqrt(square), 1, scale);
}

absl::StatusOr<Numeric> NumericRoot(const Numeric& x) {
  Decimal square;
  Unpack(x, square);
  if (kernels::decimal_sign(&square) < 0) return NegativeRootError();
  int place = 0;
  kernels::decimal_first_group(&square, &place);
  return RootAtScale(square, std::clamp<int>(kLeastSignificantDigits - (2 * place + 1),
                                             square.display_scale, kernels::kMaxDisplayScale));
}

absl::StatusOr<Numeric> NumericPower(const Numeric& base, const Numeric& exponent) {
  Decimal unpacked;
  Unpack(base, unpacked);
  const mpq_class x = RatioOf(unpacked);
  const int base_scale = unpacked.display_scale;
  Unpack(exponent, unpacked);
  const mpq_class y = RatioOf(unpacked);
  if (x == 0 && y < 0) return ZeroToNegativePowerError();
  if (x < 0 && y.get_den() != 1) return ComplexPowerError();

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
  // An error in the base grows with the exponent.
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

absl::Status NegativeRootError() {
  return absl::OutOfRangeError("cannot take square root of a negative number");
}

absl::Status ZeroToNegativePowerError() {
  return absl::OutOfRangeError("zero raised to a negative power is undefined");
}

absl::Status ComplexPowerError() {
  return absl::OutOfRangeError(
      "a negative number raised to a non-integer power yields a complex result");
}

}  // namespace gpuagg::engine

#pragma once

#include <gmpxx.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "tests/server/scalar/expressions.h"

// Exact arithmetic by GMP and the C library, which the engine's numbers are checked against.
namespace gpuagg::engine {

inline mpz_class Big(Int128 value) {
  return (mpz_class(static_cast<int64_t>(value >> 64)) << 64) + static_cast<uint64_t>(value);
}

inline mpq_class TenTo(int exponent) {
  const mpq_class power(mpz_class("1" + std::string(std::abs(exponent), '0')));
  return exponent < 0 ? 1 / power : power;
}

inline mpq_class Rational(const Expr& constant) {
  return Big(std::get<Int128>(constant.value)) / TenTo(constant.type.scale);
}

inline mpz_class Floor(const mpq_class& x) {
  mpz_class result;
  mpz_fdiv_q(result.get_mpz_t(), x.get_num_mpz_t(), x.get_den_mpz_t());
  return result;
}

inline mpq_class RoundHalfAway(const mpq_class& x, int places) {
  return sgn(x) * Floor(abs(x) * TenTo(places) + mpq_class(1, 2)) / TenTo(places);
}

// Writes enough digits to hold any tie between two floats, and one more that marks a remainder.
inline std::string DecimalFor(const mpq_class& x) {
  const mpq_class scaled = abs(x) * TenTo(1100);
  return (x < 0 ? "-" : "") + Floor(scaled).get_str() + (scaled.get_den() == 1 ? "0" : "1") +
         "e-1101";
}

inline double NearestDouble(const mpq_class& x) {
  return std::strtod(DecimalFor(x).c_str(), nullptr);
}

inline mpq_class SignificantDigits(double x, int digits) {
  std::array<char, 40> buffer{};
  std::snprintf(buffer.data(), buffer.size(), "%.*e", digits - 1, x);
  std::string text = buffer.data();
  text.erase(text.find('.'), 1);
  const size_t e = text.find('e');
  return mpz_class(text.substr(0, e), 10) * TenTo(std::stoi(text.substr(e + 1)) - digits + 1);
}

inline double AnyDouble(Numbers& numbers) {
  const auto whole = static_cast<double>(numbers.Integer());
  switch (numbers.Between(0, 3)) {
    case 0:
      return std::ldexp(whole, numbers.Between(-220, 100));
    case 1:
      return std::ldexp(whole, numbers.Between(-8, 0));
    case 2:
      return std::ldexp(whole, numbers.Between(-1130, 950));
    default:
      return static_cast<double>(numbers.Unscaled(17)) / std::pow(10, numbers.Between(0, 20));
  }
}

}  // namespace gpuagg::engine

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>

#include "kernels/abi/stages.h"

namespace gpuagg::kernels {
namespace {

// Compares both ranks with those of PostgreSQL's arithmetic.
::testing::AssertionResult HasPlainRanks(double fraction, uint32_t count) {
  const double continuous = std::floor(fraction * (count - 1));
  const double discrete = std::fmax(std::ceil(fraction * count), 1) - 1;
  for (const uint32_t is_continuous : {0U, 1U}) {
    const uint32_t rank = rank_of_quantile(
        {.fraction = std::bit_cast<uint64_t>(fraction), .is_continuous = is_continuous}, count);
    if (rank == (is_continuous != 0 ? continuous : discrete)) continue;
    return ::testing::AssertionFailure()
           << (is_continuous != 0 ? "continuous " : "discrete ") << std::hexfloat << fraction
           << " of " << count << " values has rank " << rank;
  }
  return ::testing::AssertionSuccess();
}

TEST(QuantileRank, EverydayFractions) {
  for (uint32_t count = 1; count <= 1001; ++count) {
    for (int thousandths = 0; thousandths <= 1000; ++thousandths) {
      ASSERT_TRUE(HasPlainRanks(thousandths / 1000.0, count));
    }
  }
}

TEST(QuantileRank, FractionsOfEveryMagnitude) {
  for (const uint32_t count : {1U, 2U, 3U, 2049U, 1U << 22, std::numeric_limits<uint32_t>::max()}) {
    for (int exponent = -1074; exponent <= 0; ++exponent) {
      const double power = std::ldexp(1, exponent);
      ASSERT_TRUE(HasPlainRanks(power, count));
      ASSERT_TRUE(HasPlainRanks(std::nextafter(power, 0), count));
      ASSERT_TRUE(HasPlainRanks(std::nextafter(power, 1), count));
    }
  }
}

// The rounding of such a product decides the rank.
TEST(QuantileRank, ProductsThatAreNearlyWhole) {
  std::mt19937_64 random(5);  // NOLINT(cert-msc51-cpp)
  for (int trial = 0; trial < 200'000; ++trial) {
    const auto count = static_cast<uint32_t>(2 + (random() >> (33 + random() % 31)));
    const uint32_t factor = count - trial % 2;
    const double fraction = static_cast<double>(random() % (uint64_t{factor} + 1)) / factor;
    ASSERT_TRUE(HasPlainRanks(fraction, count));
    ASSERT_TRUE(HasPlainRanks(std::nextafter(fraction, 0), count));
    ASSERT_TRUE(HasPlainRanks(std::nextafter(fraction, 1), count));
  }
}

}  // namespace
}  // namespace gpuagg::kernels

// Float results against their textbook definitions, worked out in GMP's rationals.

#include <gmpxx.h>
#include <gtest/gtest.h>
#include <mpfr.h>

#include <cfloat>
#include <cmath>
#include <random>

#include "tests/server/result/fake_device.h"
#include "tests/server/result/query.h"

namespace gpuagg::engine::result_test {
namespace {

using enum AggregateKind;

constexpr char kOverflow[] = "OUT_OF_RANGE: value out of range: overflow";
constexpr AggregateKind kOneArgument[] = {kAvg,       kVarPop,     kVarSamp,
                                          kStddevPop, kStddevSamp, kSumOfSquaredDeviations};
constexpr AggregateKind kTwoArguments[] = {kCovarPop,      kCovarSamp, kRegrSxy, kRegrSlope,
                                           kRegrIntercept, kRegrR2,    kCorr};

// The precision is so far beyond that of any rational here that the first rounding cannot matter.
double Nearest(const mpq_class& value, bool take_root = false) {
  mpfr_t real;
  mpfr_init2(real, 30000);
  mpfr_set_q(real, value.get_mpq_t(), MPFR_RNDN);
  if (take_root) mpfr_sqrt(real, real, MPFR_RNDN);
  const double nearest = mpfr_get_d(real, MPFR_RNDN);
  mpfr_clear(real);
  return nearest;
}

mpq_class Rational(const Value& value, DataType type) {
  if (type.is_float()) return std::get<double>(value);
  return mpq_class(static_cast<int64_t>(std::get<Int128>(value))) /
         mpz_class("1" + std::string(type.scale, '0'));
}

class Oracle {
 public:
  Oracle(const Rows& rows, DataType x_type, DataType y_type) : n_(rows.size()) {
    for (const Row& row : rows) {
      mean_x_ += Rational(row[0], x_type) / n_;
      mean_y_ += Rational(row[1], y_type) / n_;
    }
    for (const Row& row : rows) {
      const mpq_class dx = Rational(row[0], x_type) - mean_x_;
      const mpq_class dy = Rational(row[1], y_type) - mean_y_;
      xx_ += dx * dx;
      xy_ += dx * dy;
      yy_ += dy * dy;
    }
  }

  Lines Expected(AggregateKind kind) const {
    const Value value = Of(kind);
    if (IsNull(value)) return {"NULL"};
    const double real = std::get<double>(value);
    return std::isinf(real) ? Lines{kOverflow} : Show(Rows{{real == 0 ? 0.0 : real}});
  }

 private:
  Value Of(AggregateKind kind) const {
    switch (kind) {
      case kSum:
        return Nearest(mean_x_ * n_);
      case kAvg:
        return Nearest(mean_x_);
      case kVarPop:
      case kStddevPop:
        return Nearest(xx_ / n_, kind == kStddevPop);
      case kVarSamp:
      case kStddevSamp:
        return n_ == 1 ? kNull : Nearest(xx_ / (n_ - 1), kind == kStddevSamp);
      case kSumOfSquaredDeviations:
        return Nearest(xx_);
      case kCovarPop:
        return Nearest(xy_ / n_);
      case kCovarSamp:
        return n_ == 1 ? kNull : Nearest(xy_ / (n_ - 1));
      case kRegrSxy:
        return Nearest(xy_);
      case kRegrSlope:
        return xx_ == 0 ? kNull : Nearest(xy_ / xx_);
      case kRegrIntercept:
        return xx_ == 0 ? kNull : Nearest(mean_y_ - mean_x_ * xy_ / xx_);
      case kRegrR2:
        return xx_ == 0 ? kNull : yy_ == 0 ? 1.0 : Nearest(xy_ * xy_ / (xx_ * yy_));
      default:
        return xx_ * yy_ == 0 ? kNull : sgn(xy_) * Nearest(xy_ * xy_ / (xx_ * yy_), true);
    }
  }

  mpq_class n_, mean_x_, mean_y_, xx_, xy_, yy_;
};

// Few bits in a narrow band of exponents make for ties and cancellation.
Row RandomColumn(size_t rows, DataType type, std::mt19937_64& random) {
  const int bands[][2] = {{-60, 8},  {-60, 70},  {-1074, 3}, {-1074, 2045},
                          {960, 12}, {-570, 30}, {440, 30},  {0, 1}};
  const auto [least, width] = bands[random() % std::size(bands)];
  const int max_bits = type.is_float() ? 53 : type.is_numeric() ? 59 : 63;
  const int bits = random() % 2 == 0 ? max_bits : 1 + static_cast<int>(random() % max_bits);
  Row column;
  for (size_t i = 0; i < rows; ++i) {
    const int64_t number = static_cast<int64_t>(random()) >> (63 - bits);
    const int exponent = least + static_cast<int>(random() % width);
    if (i > 0 && random() % 8 == 0) {
      column.push_back(column[random() % i]);
    } else {
      column.push_back(type.is_float() ? std::ldexp(number, exponent) : Int(number));
    }
  }
  return column;
}

TEST(Exactness, EveryStatisticIsTheNearestDouble) {
  const DataType types[][2] = {{kFloat8, kFloat8},
                               {kFloat8, kFloat8},
                               {kFloat8, kFloat8},
                               {kInt8, kInt8},
                               {DataType::Numeric(18, 2), DataType::Numeric(18, 25)},
                               {DataType::Numeric(18, 38), kInt8}};
  Accumulator accumulator;
  for (int seed = 0; seed < 600; ++seed) {
    std::mt19937_64 random(seed);
    const auto [x_type, y_type] = types[seed % std::size(types)];
    const size_t count = 1 + random() % 8;
    const Row xs = RandomColumn(count, x_type, random);
    const Row ys = RandomColumn(count, y_type, random);
    Rows rows;
    for (size_t i = 0; i < count; ++i) rows.push_back({xs[i], ys[i]});
    const Oracle oracle(rows, x_type, y_type);

    Query query;
    const Expr x = Col(0, x_type);
    if (x_type.is_float()) query.Sum(x);
    for (const AggregateKind kind : kOneArgument) query.Of(kind, x);
    for (const AggregateKind kind : kTwoArguments) query.Of(kind, x, Col(1, y_type));
    query.Start(accumulator);
    FakeDevice device(seed);
    const auto middle = rows.begin() + static_cast<int>(random() % count);
    ASSERT_TRUE(device.Feed(query.plan, {rows.begin(), middle}, accumulator).ok());
    ASSERT_TRUE(device.Feed(query.plan, {middle, rows.end()}, accumulator).ok());

    // One at a time, since an overflow fails the whole row.
    for (int i = 0; i < std::ssize(query.plan.aggregates); ++i) {
      query.plan.outputs = {{"", {Op::kAggregate, kFloat8, {}, i}}};
      ASSERT_EQ(Show(query.Finish(accumulator)), oracle.Expected(query.plan.aggregates[i].kind))
          << "seed " << seed << ", aggregate " << i;
    }
  }
}

Lines RunOn(AggregateKind kind, const std::vector<double>& values) {
  Query query;
  query.Output({kind == kSum ? query.Sum(Col(0, kFloat8)) : query.Of(kind, Col(0, kFloat8))});
  Rows rows;
  for (const double value : values) rows.push_back({value});
  return query.Run(rows);
}

void ExpectResult(AggregateKind kind, const std::vector<double>& values, double expected) {
  EXPECT_EQ(RunOn(kind, values), Show(Rows{{expected}})) << testing::PrintToString(values);
}

TEST(Exactness, TiesGoToEvenAndTheLeastBitBreaksThem) {
  for (const AggregateKind kind : {kSum, kAvg}) {
    const double scale = kind == kSum ? 1 : 0.25;
    ExpectResult(kind, {1, 0x1p-53, 0, 0}, scale);
    ExpectResult(kind, {1, 0x1p-52, 0x1p-53, 0}, scale * (1 + 0x1p-51));
    for (int exponent = -54; exponent >= -1074; exponent -= exponent > -260 ? 1 : 37) {
      const double nudge = std::ldexp(1, exponent);
      ExpectResult(kind, {1, 0x1p-53, nudge, 0}, scale * (1 + 0x1p-52));
      ExpectResult(kind, {-1, -0x1p-52, -0x1p-53, nudge}, -scale * (1 + 0x1p-52));
    }
  }
}

TEST(Exactness, EndsOfTheRange) {
  ExpectResult(kSum, {DBL_MAX, 0x1p970, -DBL_TRUE_MIN}, DBL_MAX);
  EXPECT_EQ(RunOn(kSum, {DBL_MAX, 0x1p970}), Lines{kOverflow});
  EXPECT_EQ(RunOn(kSum, {-DBL_MAX, -DBL_MAX}), Lines{kOverflow});
  ExpectResult(kAvg, {DBL_MAX, DBL_MAX}, DBL_MAX);
  ExpectResult(kStddevPop, {DBL_MAX, -DBL_MAX}, DBL_MAX);
  ExpectResult(kSum, {DBL_MIN, -DBL_TRUE_MIN}, std::nextafter(DBL_MIN, 0));
  ExpectResult(kAvg, {DBL_TRUE_MIN, 0}, 0);
  ExpectResult(kAvg, {DBL_TRUE_MIN, DBL_TRUE_MIN, 0}, DBL_TRUE_MIN);
  ExpectResult(kAvg, {3 * DBL_TRUE_MIN, 0}, 2 * DBL_TRUE_MIN);
}

TEST(Exactness, ANegativeResultThatRoundsToZeroHasNoSign) {
  Query query;
  query.Output({query.Of(kAvg, Col(0, kFloat8))});
  Accumulator accumulator;
  query.Start(accumulator);
  ASSERT_TRUE(FakeDevice(0).Feed(query.plan, {{-DBL_TRUE_MIN}, {0.0}}, accumulator).ok());
  std::vector<Column> columns = query.EmptyColumns();
  ASSERT_TRUE(accumulator.Finish(columns).ok());
  EXPECT_EQ(columns[0].values, std::string(8, '\0'));
}

// The expected lines are PostgreSQL 15's.
TEST(Exactness, NullAndNonFiniteResults) {
  Query query;
  for (const AggregateKind kind : kOneArgument) query.Output({query.Of(kind, Col(0, kFloat8))});
  for (const AggregateKind kind : kTwoArguments) {
    query.Output({query.Of(kind, Col(0, kFloat8), Col(1, kFloat8))});
  }
  const double nan = std::nan("");
  const double inf = HUGE_VAL;
  const std::pair<Rows, std::string> cases[] = {
      {{{kNull, kNull}}, "NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL"},
      {{{1.0, 2.0}}, "1|0|NULL|0|NULL|0|0|NULL|0|NULL|NULL|NULL|NULL"},
      {{{inf, 2.0}}, "inf|nan|NULL|nan|NULL|nan|nan|NULL|nan|nan|nan|1|NULL"},
      {{{1.0, inf}}, "1|0|NULL|0|NULL|0|nan|NULL|nan|NULL|NULL|NULL|NULL"},
      {{{1.0, 2.0}, {3.0, 2.0}}, "2|1|2|1|1.4142135623730951|2|0|0|0|0|2|1|NULL"},
      {{{nan, 2.0}, {3.0, 2.0}}, "nan|nan|nan|nan|nan|nan|nan|nan|nan|nan|nan|1|NULL"},
      {{{1.0, nan}, {1.0, 3.0}}, "1|0|0|0|0|0|nan|nan|nan|NULL|NULL|NULL|NULL"},
      {{{inf, 1.0}, {-inf, 2.0}}, "nan|nan|nan|nan|nan|nan|nan|nan|nan|nan|nan|nan|nan"},
      {{{1.0, 2.0}, {2.0, -inf}},
       "1.5|0.25|0.5|0.5|0.7071067811865476|0.5|nan|nan|nan|nan|nan|nan|nan"},
  };
  for (const auto& [rows, expected] : cases) EXPECT_EQ(query.Run(rows), Lines{expected});
  ExpectResult(kSum, {DBL_MAX, DBL_MAX, -inf}, -inf);
}

TEST(Exactness, DigitsMayBeAnyInt64InAnyNumberOfMerges) {
  Query query;
  query.Output({query.CountRows(), query.Sum(Col(0, kFloat8)), query.Of(kAvg, Col(1, kInt8))});
  Accumulator accumulator;
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    const int digits = 1 + seed % 9;
    const int low_exponent = -132 + 32 * (seed % 7 - 3);
    const EntryLayout layout{{}, {{0}, {0}, {3, digits, low_exponent}, {0}, {1, 2}}, 0, 4 + digits};
    const size_t count = seed % 10 == 0 ? 1000 : 3;
    std::vector<uint64_t> words(count * layout.words);
    mpz_class floats;
    mpz_class integers;
    for (size_t i = 0; i < count; ++i) {
      uint64_t* entry = &words[i * layout.words];
      entry[0] = uint64_t{1} << 40;
      for (int word = 1; word < 3 + digits; ++word) {
        const int64_t choices[] = {INT64_MAX, INT64_MIN, static_cast<int64_t>(random()), 0, -1};
        const int64_t digit = choices[seed % 3 < 2 ? seed % 3 : random() % 5];
        entry[word] = digit;
        (word < 3 ? integers : floats) += mpz_class(digit)
                                          << 32UL * (word < 3 ? word - 1 : word - 3);
      }
    }
    query.Start(accumulator);
    ASSERT_TRUE(
        accumulator.Add(0, {&layout, words.data(), count, words.size() / count}, false).ok());
    EXPECT_EQ(Show(query.Finish(accumulator)),
              Show(Rows{{Int(count << 40), Nearest(mpq_class(floats) >> -low_exponent),
                         Nearest(mpq_class(integers) / (count << 40))}}))
        << "seed " << seed;
  }
}

TEST(Exactness, ASumStraightFromAnEntryIsTheNearestDouble) {
  Query query;
  query.Key(Col(0, kInt4));
  query.Output({query.Sum(Col(1, kFloat8))});
  Accumulator accumulator;
  for (int seed = 0; seed < 4000; ++seed) {
    std::mt19937_64 random(seed);
    const int digits = 1 + seed % 6;
    const int low_exponent = -132 - 32 * (seed % 5);
    const EntryLayout layout{{{0, 8}}, {{1}, {2, digits, low_exponent}}, 1, 3 + digits};
    std::vector<uint64_t> entry = {kernels::kKeyWordUsed, 1};
    mpz_class sum;
    for (int i = 0; i < digits; ++i) {
      // Lone bits make ties, and the ends of the range test the limit of 128 bits.
      const int64_t bit = int64_t{1} << random() % 63;
      const int64_t any = static_cast<int64_t>(random()) / bit;
      const int64_t choices[] = {INT64_MAX, INT64_MIN, any, any, bit, -bit, 0, 0, -1};
      const int64_t digit = choices[random() % std::size(choices)];
      entry.push_back(digit);
      sum += mpz_class(digit) << 32UL * i;
    }
    entry.push_back(0);
    query.Start(accumulator);
    ASSERT_TRUE(accumulator.Add(0, {&layout, entry.data(), 1, entry.size()}, true).ok());
    ASSERT_EQ(Show(query.Finish(accumulator)),
              Show(Rows{{Nearest(mpq_class(sum) >> -low_exponent)}}))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace gpuagg::engine::result_test

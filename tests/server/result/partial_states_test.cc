#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "absl/strings/escaping.h"
#include "server/base/status.h"
#include "server/plan/version_1_plan.h"
#include "server/result/encoding.h"
#include "server/result/fingerprint.h"
#include "tests/server/result/fake_device.h"
#include "tests/server/result/query.h"

namespace gpuagg::engine::result_test {
namespace {

using enum AggregateKind;
using Parts = std::vector<std::string>;

// Has every form of state, over a text, an int2, a float8 and an int8.
Query EveryState(bool grouped) {
  Query query;
  const Expr text = Col(0, kText);
  const Expr real = Col(2, kFloat8);
  const Expr integer = Col(3, kInt8);
  if (grouped) query.Output({query.Key(text), query.Key(Col(1, kInt2))});
  query.Output({query.CountRows(), query.Sum(real), query.Sum(integer), query.Of(kStddevPop, real),
                query.Of(kVarPop, integer), query.Of(kCorr, real, real),
                query.Of(StateKind::kMin, text), query.Of(StateKind::kMax, real),
                query.Of(StateKind::kBitAnd, integer), query.Of(StateKind::kBitXor, Col(1, kInt2)),
                query.CountDistinct(text),
                query.Percentile(kPercentileCont, real, Const(0.5, kFloat8))});
  // The query has no numerics, so version 1 planned it alike.
  query.plan.plan_version_1 = [plan = query.plan](Version1Plan& stored) {
    stored.plan = plan;
    for (int i = 0; i < std::ssize(plan.first_stage().keys); ++i) stored.keys.push_back(i);
    for (int i = 0; i < std::ssize(plan.first_stage().states); ++i) {
      stored.states.push_back({.index = i});
    }
    for (int i = 0; i < std::ssize(plan.scans()); ++i) stored.scans.push_back(i);
    return absl::OkStatus();
  };
  return query;
}

Rows RandomRows(size_t count, std::mt19937_64& random) {
  Rows rows;
  for (size_t i = 0; i < count; ++i) {
    const auto bits = static_cast<int64_t>(random());
    const int exponent = random() % 8 == 0 ? static_cast<int>(random() % 1900) - 1000 : -60;
    Row row = {std::string(random() % 3, 'x'), Int(static_cast<int>(random() % 3) - 1),
               random() % 60 == 0 ? -HUGE_VAL : std::ldexp(bits, exponent), Int(bits)};
    if (random() % 3 == 0) row[random() % row.size()] = kNull;
    rows.push_back(row);
  }
  return rows;
}

Parts Export(const Query& query, const Rows& rows, size_t part_bytes = kMiB, uint64_t seed = 0) {
  Accumulator accumulator;
  query.Start(accumulator);
  Parts parts;
  EXPECT_TRUE(FakeDevice(seed).Feed(query.plan, rows, accumulator).ok());
  EXPECT_TRUE(accumulator.ExportPartialStates(part_bytes, parts).ok());
  return parts;
}

absl::StatusOr<Rows> Merge(const Query& query, const Parts& parts) {
  Accumulator accumulator;
  query.Start(accumulator);
  for (const std::string& part : parts) RETURN_IF_ERROR(accumulator.MergePartialStates(part));
  return query.Finish(accumulator);
}

// Appends a valid checksum.
std::string Seal(std::string bytes) {
  uint64_t hash = 14695981039346656037U;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 1099511628211U;
  for (int i = 0; i < 8; ++i) bytes.push_back(static_cast<char>(hash >> (8 * i)));
  return bytes;
}

// A part for the query, whose blocks are given in hex.
std::string Craft(const Query& query, const std::string& blocks) {
  return Seal(Export(query, {})[0].substr(0, 13) + absl::HexStringToBytes(blocks));
}

constexpr char kDamaged[] = "INVALID_ARGUMENT: the partial states are damaged";

TEST(PartialStates, AnySplitAndOrderGivesTheSameBits) {
  for (int seed = 0; seed < 40; ++seed) {
    std::mt19937_64 random(seed);
    const Query query = EveryState(seed % 4 != 0);
    Rows all;
    Parts parts;
    for (int shard = 0; shard < 3; ++shard) {
      const Rows rows = RandomRows(random() % 25, random);
      all.insert(all.end(), rows.begin(), rows.end());
      for (const std::string& part : Export(query, rows, random() % 600, random())) {
        parts.push_back(part);
      }
    }
    std::shuffle(parts.begin(), parts.end(), random);
    const Lines whole = query.Run(all);
    ASSERT_FALSE(whole.at(0).starts_with("OUT_OF_RANGE"));
    EXPECT_EQ(Show(Merge(query, parts)), whole) << "seed " << seed;

    Accumulator relay;
    query.Start(relay);
    for (const std::string& part : parts) ASSERT_TRUE(relay.MergePartialStates(part).ok());
    Parts relayed;
    ASSERT_TRUE(relay.ExportPartialStates(kMiB, relayed).ok());
    EXPECT_EQ(Show(Merge(query, relayed)), whole) << "seed " << seed;
  }
}

TEST(PartialStates, PartsAreAboutTheSizeAskedFor) {
  Query query;
  query.Output({query.Key(Col(0, kInt4)), query.CountRows()});
  for (const int groups : {0, 63, 64, 65, 500}) {
    Rows rows;
    for (int i = 0; i < groups; ++i) rows.push_back({Int(i)});
    const Parts parts = Export(query, rows, 400);
    ASSERT_FALSE(parts.empty());
    for (const std::string& part : parts) {
      EXPECT_LE(part.size(), 420);
      EXPECT_GE(part.size(), &part == &parts.back() ? 0 : 400);
    }
    EXPECT_EQ(Show(Merge(query, parts)), query.Run(rows));
  }
}

// Users keep such bytes. If this fails, it is the code that has to change.
TEST(PartialStates, Version1AlwaysMerges) {
  const std::string stored = absl::HexStringToBytes(
      "474150530104423668e7d3bb4c000201050202c3a9010102000000000000000000000100000180808080808080"
      "f0ff0100010105020200050100000000000000800100000000000000028b808080808080808002000401000000"
      "000000004004000000000000000004002400000000000000000000000000004002020102c3a901808080808080"
      "80e07f01ffffffffffffffffff01000001010202c3a902c3a90202030202c3a980808080808080e07f0202c3a9"
      "ffffffffffffffff7f010580808080808080f0ff010101014a06be6ba6c8fd45");
  const Query query = EveryState(true);
  const Rows rows = {{"é", kNull, 0.5, Int(-6)},
                     {"é", kNull, -2.0, Int(INT64_MIN)},
                     {kNull, Int(-3), HUGE_VAL, kNull}};
  EXPECT_EQ(Show(Merge(query, {stored})), query.Run(rows));

  // Fingerprints are made of these numbers too, so new enumerators go last.
  EXPECT_EQ(static_cast<int>(Op::kSplitPart), 47);
  EXPECT_EQ(static_cast<int>(DatePart::kEpoch), 17);
  EXPECT_EQ(static_cast<int>(StateKind::kBitXor), 7);
}

TEST(PartialStates, AreForOneSetOfKeysAndStates) {
  const auto make = [](int key, const Expr& summed, const Expr& bound, int parameter) {
    Query query;
    query.Output({query.Key(Col(key, kInt4)), query.Sum(summed)});
    query.plan.first_stage().states[1].filter = {Op::kLess, kBool, {summed, bound}};
    query.parameters = {Int(parameter)};
    return query;
  };
  const Parts parts = Export(make(0, Col(1, kInt4), Param(0, kInt4), 9), {{Int(1), Int(2)}});
  Query reordered = make(5, Col(2, kInt4), Param(0, kInt4), 9);
  reordered.plan.column_names = {"u", "v", "b", "w", "x", "a"};
  EXPECT_EQ(Show(Merge(reordered, parts)), Lines{"1|2"});
  EXPECT_EQ(Show(Merge(make(0, Col(1, kInt4), Const(Int(9), kInt4), 0), parts)), Lines{"1|2"});
  for (const Query& other :
       {make(0, Col(1, kInt4), Param(0, kInt4), 8), make(0, Col(0, kInt4), Param(0, kInt4), 9),
        make(0, Col(2, kInt4), Param(0, kInt4), 9), make(0, Col(1, kInt2), Param(0, kInt4), 9),
        EveryState(true)}) {
    EXPECT_TRUE(Show(Merge(other, parts))[0].starts_with(
        "INVALID_ARGUMENT: the partial states were made for other"));
  }
}

TEST(PartialStates, ASelectionHasNone) {
  Query query;
  query.SelectRows({Col(0, kInt4)});
  Accumulator accumulator;
  query.Start(accumulator);
  Parts parts;
  const absl::Status none =
      absl::InvalidArgumentError("a plain selection of rows has no partial states");
  EXPECT_EQ(accumulator.ExportPartialStates(kMiB, parts), none);
  EXPECT_EQ(accumulator.MergePartialStates("GAPS"), none);
}

TEST(PartialStates, ObeyBothLimits) {
  Query query = EveryState(true);
  std::mt19937_64 random(0);
  const Rows rows = RandomRows(10, random);
  const Parts parts = Export(query, rows);
  Accumulator accumulator;
  for (const size_t limit : {size_t{50}, parts[0].size() - 1, parts[0].size()}) {
    query.limits.max_result_bytes = limit;
    query.Start(accumulator);
    ASSERT_TRUE(accumulator.MergePartialStates(parts[0]).ok());
    Parts again;
    EXPECT_EQ(absl::IsResourceExhausted(accumulator.ExportPartialStates(kMiB, again)),
              limit < parts[0].size());
    EXPECT_EQ(again, limit < parts[0].size() ? Parts() : parts);
  }
  query.limits.max_group_bytes = 500;
  EXPECT_TRUE(absl::IsResourceExhausted(Merge(query, parts).status()));
}

TEST(PartialStates, AnyChangedOrMissingByteIsRefused) {
  const Query query = EveryState(true);
  const std::string part = Export(query, {{"a", Int(1), 1.5, Int(2)}})[0];
  for (size_t i = 0; i < part.size(); ++i) {
    std::string changed = part;
    changed[i] = static_cast<char>(changed[i] ^ 1 << i % 8);
    EXPECT_TRUE(absl::IsInvalidArgument(Merge(query, {changed}).status())) << i;
    EXPECT_TRUE(absl::IsInvalidArgument(Merge(query, {part.substr(0, i)}).status())) << i;
  }
  EXPECT_EQ(Show(Merge(query, {"GAPS\3 and the rest"})),
            Lines{"INVALID_ARGUMENT: the partial states have version 3, and this server reads "
                  "versions 1 to 2"});
}

TEST(PartialStates, ValuesMustFitTheirTypes) {
  Query query;
  query.Output({query.Key(Col(0, kBool)), query.Of(StateKind::kMin, Col(1, kInt2))});
  const auto merge = [&](const std::string& blocks) {
    return Show(Merge(query, {Craft(query, blocks)}))[0];
  };
  EXPECT_EQ(merge("000100020101feff03"), "1|32767");
  EXPECT_EQ(merge("000100020101808004"), kDamaged);  // 32768
  EXPECT_EQ(merge("00010004010102"), kDamaged);      // a bool that is 2
  EXPECT_EQ(merge("000100020100"), kDamaged);        // rows, but no minimum
  EXPECT_EQ(merge("01010002010102"), kDamaged);      // no such scan
  EXPECT_EQ(merge("00410002010102"), kDamaged);      // 65 groups in a block
}

TEST(PartialStates, ACountCannotWrap) {
  Query query;
  query.Output({query.CountRows()});
  const std::string most = Craft(query, "000100ffffffffffffffff7f");
  EXPECT_EQ(Show(Merge(query, {most})), Lines{"9223372036854775807"});
  EXPECT_EQ(Show(Merge(query, {most, Craft(query, "00010001")})),
            Lines{"OUT_OF_RANGE: bigint out of range"});
}

TEST(PartialStates, TheWidestSumsCanBeFinishedAndWiderAreRefused) {
  Query query;
  query.Output({query.Of(kRegrR2, Col(0, kFloat8), Col(1, kFloat8))});
  const auto part = [&](const std::string& sum_header, size_t limbs) {
    const std::string sum = sum_header + std::string(16 * limbs, 'f');
    const std::string products = "00900147" + std::string(16UL * 72, 'f');
    return Craft(query, "000100ffffffffffffffff1f" + sum + sum + products + products + products);
  };
  EXPECT_EQ(Show(Merge(query, Parts(3, part("004823", 36)))), Lines{"1"});
  EXPECT_EQ(Show(Merge(query, {part("004821", 36)})), Lines{kDamaged});
  EXPECT_EQ(Show(Merge(query, {part("004825", 36)})), Lines{kDamaged});
  EXPECT_EQ(Show(Merge(query, {part("004a23", 37)})), Lines{kDamaged});
}

TEST(PartialStates, ForgedBytesGiveAnAnswerOrAnError) {
  int answers = 0;
  int refusals = 0;
  for (const bool grouped : {false, true}) {
    const Query query = EveryState(grouped);
    std::mt19937_64 random(grouped ? 1 : 0);
    const std::string part = Export(query, RandomRows(4, random))[0];
    std::string version_1_header = "GAPS\1";
    result::PutWord(result::Version1Fingerprint(query.plan, {}), version_1_header);
    for (int trial = 0; trial < 4000; ++trial) {
      std::string bytes = part.substr(0, part.size() - 8);
      if (trial % 2 == 1) bytes.replace(0, 13, version_1_header);
      for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
        const size_t at = 13 + random() % (bytes.size() - 13);
        bytes.replace(at, random() % 8 == 0 ? random() % 3 : 1, 1, static_cast<char>(random()));
      }
      const absl::Status status = Merge(query, {part, Seal(bytes)}).status();
      ASSERT_TRUE(status.ok() || absl::IsInvalidArgument(status) || absl::IsOutOfRange(status));
      ++(status.ok() ? answers : refusals);
    }
  }
  EXPECT_GT(answers, 1000);
  EXPECT_GT(refusals, 1000);
}

}  // namespace
}  // namespace gpuagg::engine::result_test

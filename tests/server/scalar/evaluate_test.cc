#include "server/scalar/evaluate.h"

#include <gtest/gtest.h>

#include <span>
#include <string>
#include <vector>

#include "tests/server/scalar/expressions.h"

namespace gpuagg::engine {
namespace {

Expr Text(const std::string& text) { return Constant(kText, text); }
Expr Int(int value) { return Constant(kInt4, Int128{value}); }
Expr Bool(bool value) { return Constant(kBool, Int128{value ? 1 : 0}); }
Expr Failing() { return Cast(Call(Op::kDivide, kInt4, {Int(1), Int(0)}), kBool); }

std::string Like(const std::string& text, const std::string& pattern,
                 const std::string& escape = "\\", Op op = Op::kLike) {
  return Show(Call(op, kBool, {Text(text), Text(pattern), Text(escape)}));
}

TEST(Logic, HasThreeValuesAndStopsOnceDecided) {
  const Expr null = Null(kBool);
  EXPECT_EQ(Show(Call(Op::kAnd, kBool, {null, Bool(false), Failing()})), "false");
  EXPECT_EQ(Show(Call(Op::kAnd, kBool, {null, Bool(true)})), "NULL");
  EXPECT_EQ(Show(Call(Op::kAnd, kBool, {null, Failing()})), "division by zero");
  EXPECT_EQ(Show(Call(Op::kOr, kBool, {null, Bool(true), Failing()})), "true");
  EXPECT_EQ(Show(Call(Op::kOr, kBool, {Bool(false), Bool(false)})), "false");
  EXPECT_EQ(Show(Call(Op::kNot, kBool, {null})), "NULL");
  EXPECT_EQ(Show(Call(Op::kIsNull, kBool, {null})), "true");
  EXPECT_EQ(Show(Call(Op::kIsDistinct, kBool, {null, null})), "false");
  EXPECT_EQ(Show(Call(Op::kIsDistinct, kBool, {null, Bool(false)})), "true");
  EXPECT_EQ(Show(Call(Op::kEqual, kBool, {null, Failing()})), "division by zero");
  EXPECT_EQ(Show(Call(Op::kCase, kBool, {null, Failing(), Bool(true), Bool(false), Failing()})),
            "false");
  EXPECT_EQ(Show(Call(Op::kCoalesce, kBool, {null, Bool(true), Failing()})), "true");
  EXPECT_EQ(Show(Call(Op::kIn, kBool, {Int(1), Null(kInt4), Int(1)})), "true");
  EXPECT_EQ(Show(Call(Op::kIn, kBool, {Int(2), Null(kInt4), Int(1)})), "NULL");
  EXPECT_EQ(Show(Call(Op::kIn, kBool, {Int(2), Int(1)})), "false");
}

TEST(Leaves, ReadTheirBindings) {
  const std::vector<Value> parameters = {Int128{1}, Int128{20}};
  const std::vector<Value> keys = {Int128{300}};
  const std::vector<Value> aggregates = {Int128{4000}};
  const Value entry = "héllo";
  Expr sum = Call(Op::kLength, kInt4, {Call(Op::kColumn, kText, {})});
  for (const Expr& leaf : {Call(Op::kParameter, kInt4, {}, 1), Call(Op::kKey, kInt4, {}),
                           Call(Op::kAggregate, kInt4, {})}) {
    sum = Call(Op::kAdd, kInt4, {sum, leaf});
  }
  EXPECT_EQ(Show(Evaluate(sum, {parameters, {&entry, 1}, keys, aggregates}), kInt4), "4325");
  EXPECT_TRUE(absl::IsInternal(Evaluate(sum, {}).status()));
}

TEST(Ordering, FollowsPostgres) {
  EXPECT_GT(Compare(Literal(kFloat8, "NaN").value, Literal(kFloat8, "inf").value), 0);
  EXPECT_EQ(Compare(Literal(kFloat8, "NaN").value, Literal(kFloat8, "NaN").value), 0);
  EXPECT_GT(Compare(Value("é"), Value("z")), 0);
  EXPECT_LT(Compare(Value("Z"), Value("a")), 0);
  EXPECT_EQ(Show(Call(Op::kEqual, kBool, {Number("1.000"), Int(1)})), "true");
}

// Tries every way to match. Each string is one character.
bool NaiveLike(std::span<const std::string> text, std::span<const std::string> pattern) {
  if (pattern.empty()) return text.empty();
  if (pattern[0] == "%") {
    return NaiveLike(text, pattern.subspan(1)) ||
           (!text.empty() && NaiveLike(text.subspan(1), pattern));
  }
  return !text.empty() &&
         (pattern[0] == "_" || pattern[0] == "\\" + text[0] || pattern[0] == text[0]) &&
         NaiveLike(text.subspan(1), pattern.subspan(1));
}

TEST(Text, LikeMatchesANaiveSearch) {
  Numbers numbers;
  const auto draw = [&](const std::vector<std::string>& alphabet, std::string& joined) {
    std::vector<std::string> characters(numbers.Between(0, 6));
    for (std::string& character : characters) {
      character = alphabet[numbers.Bits() % alphabet.size()];
      joined += character;
    }
    return characters;
  };
  for (int i = 0; i < 20000; ++i) {
    std::string text;
    std::string pattern;
    const bool expected = NaiveLike(draw({"a", "a", "é", "%", "_"}, text),
                                    draw({"a", "é", "%", "%", "_", "\\%", "\\_"}, pattern));
    ASSERT_EQ(Like(text, pattern), expected ? "true" : "false") << text << " LIKE " << pattern;
  }
}

TEST(Text, LikeHandlesEscapesCaseAndManyWildcards) {
  EXPECT_EQ(Like("a\\", "a\\", ""), "true");
  EXPECT_EQ(Like("a%", "aé%", "é"), "true");
  EXPECT_EQ(Like("ab", "a\\"), "LIKE pattern must not end with escape character");
  EXPECT_EQ(Like("a", "a", "ab"), "invalid escape string");
  EXPECT_EQ(Like("aB", "Ab", "\\", Op::kILike), "true");
  EXPECT_EQ(Like("é", "É", "\\", Op::kILike), "false");
  std::string pattern;
  for (int i = 0; i < 100; ++i) pattern += "%a";
  EXPECT_EQ(Like(std::string(1000, 'a'), pattern + "b"), "false");
}

TEST(Text, FunctionsCountCharacters) {
  const auto substring = [](int start, int count) {
    return Show(Call(Op::kSubstring, kText, {Text("héllo"), Int(start), Int(count)}));
  };
  EXPECT_EQ(substring(2, 2), "él");
  EXPECT_EQ(substring(-1, 4), "hé");
  EXPECT_EQ(substring(-9, 4), "");
  EXPECT_EQ(substring(4, INT32_MAX), "lo");
  EXPECT_EQ(substring(1, -1), "negative substring length not allowed");
  EXPECT_EQ(Show(Call(Op::kSubstring, kText, {Text("héllo"), Int(3)})), "llo");

  const auto part = [](const char* delimiter, int field) {
    return Show(Call(Op::kSplitPart, kText, {Text("a,,,b,,c"), Text(delimiter), Int(field)}));
  };
  EXPECT_EQ(part(",,", 2), ",b");
  EXPECT_EQ(part(",,", 4), "");
  EXPECT_EQ(part(",,", -1), "c");
  EXPECT_EQ(part(",,", -3), "a");
  EXPECT_EQ(part(",,", -4), "");
  EXPECT_EQ(part("", -1), "a,,,b,,c");
  EXPECT_EQ(part(",", 0), "field position must not be zero");

  const auto trim = [](TrimSide side) {
    return Show(Call(Op::kTrim, kText, {Text("éxèaxé"), Text("xé")}, static_cast<int>(side)));
  };
  EXPECT_EQ(trim(TrimSide::kBoth), "èa");
  EXPECT_EQ(trim(TrimSide::kLeading), "èaxé");
  EXPECT_EQ(trim(TrimSide::kTrailing), "éxèa");
  EXPECT_EQ(Show(Call(Op::kUpper, kText, {Text("héllo")})), "HéLLO");
  EXPECT_EQ(Show(Call(Op::kLower, kText, {Text("HÉLLO")})), "hÉllo");
  EXPECT_EQ(Show(Cast(Cast(Text(" 1.5 "), DataType::Numeric(4, 2)), kText)), "1.50");
}

}  // namespace
}  // namespace gpuagg::engine

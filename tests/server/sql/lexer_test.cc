#include <gtest/gtest.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "server/sql/parse/shape.h"
#include "tests/server/sql/planning.h"

namespace gpuagg::engine::sql {
namespace {

// Writes each literal as its kind, any count, and its text in angle brackets.
std::string Literals(const std::string& text) {
  constexpr const char* kKinds[] = {"int4", "int8", "decimal", "long", "string", "array"};
  Shape shape;
  FindShape(text, shape);
  std::string found;
  for (const Literal& literal : shape.literals) {
    absl::StrAppend(&found, found.empty() ? "" : " ", kKinds[static_cast<int>(literal.kind)],
                    literal.count > 1 ? absl::StrCat("*", literal.count) : "", "<", literal.text,
                    ">");
  }
  return found;
}

std::string KeyOf(const std::string& text) {
  Shape shape;
  FindShape(text, shape);
  return shape.key;
}

TEST(Lexer, FindsNumbers) {
  ExpectAll(Literals,
            {
                {"1", "int4<1>"},
                {"x=2147483647 or x=2147483648", "int4<2147483647> int8<2147483648>"},
                {"x=-2147483648 or x = -2147483649", "int4<-2147483648> int8<-2147483649>"},
                {"9223372036854775807 9223372036854775808",
                 "int8<9223372036854775807> decimal<9223372036854775808>"},
                {"000000000000001 1. .5 1.5",
                 "int4<000000000000001> decimal<1.> decimal<.5> decimal<1.5>"},
                {"1e5 1.5E-999999999999", "long<1e5> long<1.5E-999999999999>"},
                {std::string(500, '9'), "long<" + std::string(500, '9') + ">"},
                {"1x 1e 0x10 1_000", ""},
            });
}

TEST(Lexer, TakesAMinusOnlyWhereItMayBeASign) {
  ExpectAll(Literals,
            {
                {"x<=-1 and (-2)", "int4<-1> int4<-2>"},
                {"x-1 (x)-2 x!=-3", "int4<1> int4<2> int4<3>"},
                {"x = -1::int or x = -2 ::int or x = -3/**/::int", "int4<1> int4<2> int4<3>"},
            });
}

TEST(Lexer, LeavesNamesAndParameters) {
  ExpectAll(Literals, {
                          {"t1.c2, a$3, $4, _5, é6, 日7", ""},
                          {R"("8", "it's 9", "a""1" = 2)", "int4<2>"},
                          {R"("open 1)", ""},
                      });
}

TEST(Lexer, FindsPlainStrings) {
  ExpectAll(Literals, {
                          {R"('' 'it''s' '\' 'é 1 "')",
                           R"(string<''> string<'it''s'> string<'\'> string<'é 1 "'>)"},
                          {"date'2025-03-01'", "string<'2025-03-01'>"},
                          {"'-- /* $$' 1", "string<'-- /* $$'> int4<1>"},
                          {"'open 1", ""},
                      });
}

TEST(Lexer, LeavesOtherStrings) {
  ExpectAll(Literals, {
                          {R"(E'\' 1 '' 2' 3)", "int4<3>"},
                          {R"(e'\\' 1)", "int4<1>"},
                          {"E'a'\n'\\' 1 ' 2", ""},
                          {"b'01' X'1f' N'2' 3", "int4<3>"},
                          {"$$ ' 1 $$ 2 $a$ $$ 3 $b$ $a$ 4", "int4<2> int4<4>"},
                          {"$a$ open 1", ""},
                          {R"(U&"t!0031" UESCAPE '!')", ""},
                      });
}

TEST(Lexer, DropsComments) {
  ExpectAll(Literals, {
                          {"1 -- it's 2\n3 --4", "int4<1> int4<3>"},
                          {"1 /* ' /* 2 */ 3 */ 4 /*/ 5 */", "int4<1> int4<4>"},
                          {"1 /* open 2", "int4<1>"},
                      });
  EXPECT_EQ(KeyOf("x /* trace 1 */ -- a\n"), KeyOf("x /* trace 22 */ -- bb\n"));
  EXPECT_NE(KeyOf("x /* open"), KeyOf("x /* shut */"));
}

TEST(Lexer, FindsListsAndArrays) {
  ExpectAll(Literals,
            {
                {"x IN ( 1,-2 , 3000000000 )", "int8*3<1,-2 , 3000000000>"},
                {"array['a', 'b,c']", "string*2<'a', 'b,c'>"},
                {"x in (1)", "int4<1>"},
                {"x in (1, '2') or x in (3, 4, y)", "int4<1> string<'2'> int4<3> int4<4>"},
                {"min(1, 2)", "int4<1> int4<2>"},
                {"'{1,2}' '{}' '{1,NULL}'", "array*2<'{1,2}'> string<'{}'> string<'{1,NULL}'>"},
            });
}

TEST(Lexer, GivesOneKeyToTextsOfOneShape) {
  EXPECT_EQ(KeyOf("a = 1 and b = 'x' and c in (1, 2)"),
            KeyOf("a = -75 and b = '' and c in (3,4,5)"));
  for (const char* other : {"a = 1.0", "a = '1'", "a = 3000000000", "b = 1", "a = $1"}) {
    EXPECT_NE(KeyOf("a = 1"), KeyOf(other)) << other;
  }
}

}  // namespace
}  // namespace gpuagg::engine::sql

#pragma once

#include "server/plan/expression.h"

// The names under which EXPLAIN shows operators and functions.

namespace gpuagg::engine {

// What is written between an operator's arguments; null if `op` is no such operator.
inline const char* OperatorSymbol(Op op) {
  using enum Op;
  constexpr std::pair<Op, const char*> kSymbols[] = {{kAnd, "AND"},
                                                     {kOr, "OR"},
                                                     {kEqual, "="},
                                                     {kNotEqual, "<>"},
                                                     {kLess, "<"},
                                                     {kLessOrEqual, "<="},
                                                     {kGreater, ">"},
                                                     {kGreaterOrEqual, ">="},
                                                     {kIsDistinct, "IS DISTINCT FROM"},
                                                     {kAdd, "+"},
                                                     {kSubtract, "-"},
                                                     {kMultiply, "*"},
                                                     {kDivide, "/"},
                                                     {kModulo, "%"},
                                                     {kLike, "LIKE"},
                                                     {kILike, "ILIKE"}};
  for (const auto& [known, symbol] : kSymbols) {
    if (known == op) return symbol;
  }
  return nullptr;
}

// The name of the function that `expr` calls.
inline const char* FunctionName(const Expr& expr) {
  using enum Op;
  constexpr const char* kTrims[] = {"btrim", "ltrim", "rtrim"};
  if (expr.op == kTrim) return kTrims[expr.index];
  constexpr std::pair<Op, const char*> kNames[] = {{kCoalesce, "coalesce"},
                                                   {kAbs, "abs"},
                                                   {kFloor, "floor"},
                                                   {kCeil, "ceil"},
                                                   {kRound, "round"},
                                                   {kRoundToEven, "round"},
                                                   {kSqrt, "sqrt"},
                                                   {kPower, "power"},
                                                   {kAddDays, "add_days"},
                                                   {kDaysBetween, "days_between"},
                                                   {kAddMonths, "add_months"},
                                                   {kAddMicros, "add_microseconds"},
                                                   {kDateTrunc, "date_trunc"},
                                                   {kExtract, "extract"},
                                                   {kLength, "length"},
                                                   {kLower, "lower"},
                                                   {kUpper, "upper"},
                                                   {kSubstring, "substring"},
                                                   {kSplitPart, "split_part"}};
  for (const auto& [known, name] : kNames) {
    if (known == expr.op) return name;
  }
  return "";
}

inline const char* DatePartName(DatePart part) {
  constexpr const char* kNames[] = {
      "microseconds", "milliseconds", "second",  "minute", "hour",    "day",
      "week",         "month",        "quarter", "year",   "decade",  "century",
      "millennium",   "dow",          "isodow",  "doy",    "isoyear", "epoch"};
  return kNames[static_cast<int>(part)];
}

}  // namespace gpuagg::engine

#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gpuagg/result.h"
#include "tests/server/exec/support/table.h"

namespace gpuagg::test {

// A result's rows, with floats in hexadecimal: equal lines mean equal bits.
using Lines = std::vector<std::string>;

Lines LinesOf(const Result& result);

// Says where they first differ.
::testing::AssertionResult Gives(const absl::StatusOr<Result>& result, const Lines& expected);

// SQL, and a computation of its answer that shares nothing with the engine.
enum class Plain : uint8_t {
  kTotals,        // counts, sums, minima and maxima of n, f and t
  kTotalsByKey,   // the same for each k
  kCountsByKey,   // entries of few words
  kCountsByText,  // keys that are dense, once the host has coded them
  kSelection,     // the rows with n > 0, in their order
};

// Each call names the table differently, so that the server has learnt nothing about the query.
std::string FreshSql(Plain query);
Lines PlainAnswer(Plain query, std::span<const Row> rows);

}  // namespace gpuagg::test

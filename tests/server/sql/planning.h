#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "server/sql/planner.h"

namespace gpuagg::engine {

// b bool, i2, i4, i8, f4, f8, n numeric(10,2), m numeric(6,4), d date, ts timestamp,
// tz timestamptz, s text, u text
const Schema& TestSchema();

// Also fails the test if the plan breaks the contract of expression.h.
absl::StatusOr<Plan> PlanFor(const std::string& sql, const std::vector<Parameter>& parameters = {},
                             const Schema& schema = TestSchema(), const Limits& limits = {});

// As in "UNIMPLEMENTED at 8: JOIN is not supported".
std::string ErrorText(const absl::Status& status);

// Each of these gives the ErrorText if planning fails.
std::string Shape(const std::string& sql, const std::vector<Parameter>& parameters = {});
// The filters of `WHERE condition`.
std::string Filters(const std::string& condition, const std::vector<Parameter>& parameters = {});
// Of `SELECT expressions FROM t`, with commas between. Values are those of constants.
std::string Types(const std::string& expressions);
std::string Values(const std::string& expressions);

struct Example {
  std::string input;
  std::string expected;
};

void ExpectAll(std::string (*actual)(const std::string&), std::initializer_list<Example> examples);
void ExpectShapes(std::initializer_list<Example> examples);
void ExpectFilters(std::initializer_list<Example> examples);

// Each input has a ^ before the character that its error points at, and expects the message.
void ExpectError(absl::StatusCode code, std::initializer_list<Example> examples);

}  // namespace gpuagg::engine

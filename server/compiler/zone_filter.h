#pragma once

#include <cstdint>
#include <vector>

#include "server/data/time_zone.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {

inline constexpr int kNoConstant = -1;

// A function that keeps or reverses the order of its first argument, and that fails only toward
// the ends of that argument's range. One that works in a time zone keeps the order only roughly.
struct MonotoneStep {
  RowFunction function;
  // Its second argument is this one of Program::constants, or the zone's shift, or the literal.
  int constant = kNoConstant;
  TimeZone time_zone;
  TimeZone::Direction direction = TimeZone::Direction::kToLocal;
  int64_t literal = 0;
};

struct ZoneBound {
  int constant = kNoConstant;  // in Program::constants; without one, this side is open
  int added_places = 0;        // the value's scale less the constant's
  bool is_strict = false;
};

// What a filter asks of a row, in terms that a zone (server/data/zones.h) can answer. It holds for
// every row on which the filter is true, and may hold for others. It refers to the program's
// constants, so it serves every call.
struct ZoneTest {
  enum class Kind : uint8_t {
    kUnknown,  // any row may pass
    kMayFail,  // any row may raise an error, and so must be read
    kAll,      // of `args`
    kAny,
    kIsTrue,  // of the constant `lower`
    kIsFalse,
    kIsNull,   // of the column
    kBetween,  // the value is within `lower` and `upper`
    kAmong,    // the value is one of `literals` and `constants`
  };

  Kind kind = Kind::kUnknown;
  std::vector<ZoneTest> args;

  // The *value* is the column's, after each of the steps.
  int column = 0;                // in Plan::columns
  bool is_of_high_word = false;  // of an interval or a uuid
  std::vector<MonotoneStep> steps;

  ZoneBound lower;
  ZoneBound upper;
  std::vector<int64_t> literals;
  std::vector<int> constants;  // in Program::constants
};

// The tests of a scan's filters, in the order in which they run. A row that one of them rejects
// need not be read, unless that test or an earlier one may fail.
using ZoneFilter = std::vector<ZoneTest>;

}  // namespace gpuagg::engine

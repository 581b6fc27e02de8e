#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "server/data/time_zone.h"
#include "server/scalar/functions.h"

// The functions that work in a time zone. Their Expr::index holds the zone and one byte of options.

namespace gpuagg::engine {

inline int ZonedIndex(TimeZone zone, int option = 0) { return zone.id() << 8 | option; }
inline TimeZone ZoneOfIndex(int index) { return TimeZone::WithId(index >> 8); }
inline int OptionOfIndex(int index) { return index & 0xff; }

// Whether the operator looks up a shift, which its row function then takes as a second argument.
inline bool LooksUpShift(Op op) {
  return op == Op::kToLocal || op == Op::kFromLocal || op == Op::kTruncateInZone;
}

inline TimeZone::Direction DirectionOf(Op op) {
  return op == Op::kFromLocal ? TimeZone::Direction::kFromLocal : TimeZone::Direction::kToLocal;
}

// The zone that the operator works in. UTC if it has none.
inline TimeZone ZoneOf(const Expr& expr) {
  return LooksUpShift(expr.op) || expr.op == Op::kCast ? ZoneOfIndex(expr.index) : TimeZone();
}

// The host's and the device's code for the operators that look up a shift.
absl::StatusOr<Value> ApplyInZone(const Arguments& args);
RowFunction CallWithShift(const Expr& call);

}  // namespace gpuagg::engine

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/scalar/functions.h"

// to_char() of a timestamp, in the C locale.
//
// No device writes text. So a query that groups by to_char() groups by a *format key*: a number
// made of just the *fields* of the time that the format shows, such as its month for 'Mon'. Two
// times have the same key exactly if they have the same text, which the host writes from the key.

namespace gpuagg::engine {

// Its value is abs(extract(part)) / divisor % modulus, and is below `radix`.
struct TimeField {
  DatePart part = DatePart::kYear;
  int64_t radix = 0;
  int64_t modulus = 0;  // 0 for none
  int64_t divisor = 1;
  int64_t addend = 0;  // is added before dividing

  auto operator<=>(const TimeField&) const = default;
};

// The fields of a format's key, from the most significant: each multiplies those before it by its
// radix. None if the format has no key, as with 'FMMMFMDD', where 111 may be 1 November or
// 11 January. Fails with UNIMPLEMENTED if the format has a pattern that to_char() lacks here.
absl::StatusOr<std::optional<std::vector<TimeField>>> FormatKeyFields(absl::string_view format);

// Takes a timestamp or its format key, and then the format.
absl::StatusOr<Value> ToChar(const Arguments& args);

}  // namespace gpuagg::engine

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "gpuagg/types.h"

namespace gpuagg::cli {

// What a field looks like. Each is a bit, so that they form sets.
enum Look : uint16_t {
  kLooksEmpty = 1 << 0,  // "" or spaces: text in a text column, and NULL in any other
  kLooksBool = 1 << 1,
  kLooksInteger = 1 << 2,
  kLooksHugeInteger = 1 << 3,
  kLooksFraction = 1 << 4,
  kLooksInfinite = 1 << 5,  // a float, a date or a timestamp
  kLooksDate = 1 << 6,
  kLooksTimestamp = 1 << 7,
  kLooksTimestampTz = 1 << 8,
  kLooksMissing = 1 << 9,   // NA and the like
  kLooksForeign = 1 << 10,  // a number or a date in a form that is not read, such as 1,5
  kLooksText = 1 << 11,
};

// `text` has no surrounding spaces.
Look LookOf(std::string_view text);

// Whether digits start with a needless zero, as a code like 007 does and a number does not.
bool HasLeadingZero(std::string_view text);

// The narrowest type that holds all the fields seen so far in one column.
class TypeGuess {
 public:
  bool HasSeen(Look look) const { return (looks_ & look) != 0; }

  // `example` is the first field with this look, and `place` where it is.
  void Add(Look look, std::string_view example, std::string place);

  // Empty while every field has been NULL.
  std::optional<Type> type() const;

  // Too little has been seen for a value that `type()` can hold to leave the guess as it is.
  bool is_vague() const { return (looks_ & ~(kLooksEmpty | kLooksInfinite)) == 0; }

  // No further field can change the outcome.
  bool is_settled() const { return HasSeen(kLooksText); }

  // An error if the fields are probably not text, and yet can only be read as that.
  absl::Status CheckPlausible() const;

  // For a column that began as something else, why it is text. Otherwise empty.
  std::string WhyText() const;

 private:
  struct Sighting {
    Look look;
    std::string description;
  };

  const std::string& Describe(Look look) const;

  unsigned looks_ = 0;
  std::vector<Sighting> sightings_;
};

}  // namespace gpuagg::cli

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/scalar/regex/character_set.h"

// Reads PostgreSQL's regular expressions, as it does under the C collation.

namespace gpuagg::engine::regex {

// PostgreSQL gives each quantifier and each alternation a *preference*, for the longest text that
// it can match or for the shortest. These are bits.
enum Preference : uint8_t { kNoPreference = 0, kLongest = 1, kShortest = 2 };

// A part of a pattern. The first four fields describe it together with all that it holds.
struct Node {
  enum class Kind : uint8_t { kCharacter, kStart, kEnd, kSequence, kAlternatives, kRepeat, kGroup };
  static constexpr int kUnbounded = -1;

  std::optional<int64_t> length = 0;  // in characters, if all its matches have one length
  bool may_be_empty = true;
  int preferences = kNoPreference;
  // Bit n is set if it has group n. The bit after those that a replacement can name stands for all
  // later groups.
  uint32_t groups = 0;

  Kind kind = Kind::kSequence;
  // Alternatives that each have one length are in order of length, the longest first.
  std::vector<Node> parts;
  CharacterSet characters;  // of a kCharacter
  int least = 0;            // these three are of a kRepeat
  int most = 0;
  bool is_lazy = false;
  uint32_t group_bit = 0;  // of a kGroup
};

// A replacement can name the groups from 1 to this.
inline constexpr int kLastNamedGroup = 9;

// The result is a kSequence or a kAlternatives. Fails with PostgreSQL's error if the pattern is
// invalid, and with UNIMPLEMENTED if it has syntax that RE2 lacks.
absl::StatusOr<Node> Parse(absl::string_view pattern, bool ignores_case);

// The UNIMPLEMENTED error for a pattern that has `what`.
absl::Status Refusal(absl::string_view what);

}  // namespace gpuagg::engine::regex

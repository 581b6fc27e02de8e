#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/scalar/regex/syntax.h"

// PostgreSQL's regular expressions, run by RE2. A pattern is parsed by PostgreSQL's rules
// (syntax.h) and written out again in RE2's syntax, so RE2 never reads a client's text. It is
// refused if the two could choose different matches (agreement.h).

namespace re2 {
class RE2;
}

namespace gpuagg::engine::regex {

// A compiled pattern. Thread-safe, though threads that share one contend for its lock.
class Regex {
 public:
  // The most memory that one holds.
  static constexpr size_t kMaxBytes = size_t{2} << 20;

  struct Spec {
    absl::string_view pattern;
    bool ignores_case = false;
    // Bit n asks for group n, and bit 0 for the whole match. With none, only Matches() may be used.
    uint32_t wanted = 0;

    bool operator==(const Spec&) const = default;
  };

  // The whole match and the wanted groups. A group that took no part in it has no data().
  using Groups = std::array<absl::string_view, 1 + kLastNamedGroup>;

  static absl::StatusOr<std::shared_ptr<const Regex>> Compile(const Spec& spec);

  bool has_groups() const { return has_groups_; }
  // About the steps (see RequestScope) that a search takes for each byte, at worst.
  size_t steps_per_byte() const { return steps_per_byte_; }

  bool Matches(absl::string_view text) const;
  // Finds the first match that starts at byte `from` or later.
  bool Find(absl::string_view text, size_t from, Groups& groups) const;

 private:
  void Write(const Node& node, uint32_t wanted, std::string& out);

  std::shared_ptr<const re2::RE2> program_;
  // The pattern's number for each of RE2's groups.
  std::vector<int> numbers_{0};
  bool has_groups_ = false;
  // The pattern ends in .*, which is left out of the program so that a search can stop early.
  bool takes_rest_ = false;
  size_t steps_per_byte_ = 1;
};

}  // namespace gpuagg::engine::regex

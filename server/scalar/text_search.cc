#include "server/scalar/text_search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "server/base/request_scope.h"
#include "server/base/utf8.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kNotFound = absl::string_view::npos;
constexpr uint64_t kOneInEachByte = 0x0101010101010101;

// Every CPU has instructions for vectors of this size.
using Bytes = uint8_t __attribute__((vector_size(16)));

template <typename T>
T Load(const char* at) {
  T loaded;
  std::memcpy(&loaded, at, sizeof loaded);
  return loaded;
}

bool AreSame(absl::string_view a, absl::string_view b, bool ignores_case) {
  return ignores_case ? absl::EqualsIgnoreCase(a, b) : a == b;
}

// Tests 16 places at a time for the piece's first and last bytes, and compares only where both are.
// REQUIRES: the piece is not empty.
size_t FindPiece(absl::string_view text, absl::string_view piece, bool ignores_case) {
  if (text.size() < piece.size()) return kNotFound;
  const size_t places = text.size() - piece.size() + 1;
  const auto is_at = [&](size_t at) {
    // An interrupted search ends as if it had found the piece.
    return AreSame({text.data() + at, piece.size()}, piece, ignores_case) ||
           !RequestScope::Spend(piece.size());
  };
  const auto case_bit = [&](char byte) -> uint8_t {
    return ignores_case && absl::ascii_isalpha(byte) ? 'a' - 'A' : 0;
  };
  const uint8_t first_bit = case_bit(piece.front());
  const uint8_t last_bit = case_bit(piece.back());
  const uint8_t first = piece.front() | first_bit;
  const uint8_t last = piece.back() | last_bit;
  if (places < sizeof(Bytes)) {
    for (size_t at = 0; at < places; ++at) {
      if (static_cast<uint8_t>(text[at] | first_bit) == first && is_at(at)) return at;
    }
    return kNotFound;
  }
  for (size_t next = 0; next < places; next += sizeof(Bytes)) {
    const size_t start = std::min(next, places - sizeof(Bytes));
    const char* const bytes = text.data() + start;
    const auto halves = std::bit_cast<std::array<uint64_t, 2>>(
        ((Load<Bytes>(bytes) | first_bit) == first) &
        ((Load<Bytes>(bytes + piece.size() - 1) | last_bit) == last));
    if ((halves[0] | halves[1]) == 0) continue;
    for (size_t half = 0; half < halves.size(); ++half) {
      for (uint64_t found = halves[half] & kOneInEachByte; found != 0; found &= found - 1) {
        const size_t at = start + 8 * half + std::countr_zero(found) / 8;
        if (is_at(at)) return at;
      }
    }
  }
  return kNotFound;
}

}  // namespace

int64_t CharacterCount(absl::string_view text) {
  int64_t count = std::ssize(text);
  for (; text.size() >= sizeof(uint64_t); text.remove_prefix(sizeof(uint64_t))) {
    const auto word = Load<uint64_t>(text.data());
    count -= static_cast<int64_t>((word >> 7 & ~word >> 6 & kOneInEachByte) * kOneInEachByte >> 56);
  }
  return count - std::ranges::count_if(text, ContinuesCharacter);
}

bool IsPlainPattern(absl::string_view pattern, absl::string_view escape) {
  return !absl::StrContains(pattern, '_') &&
         (escape.empty() || (escape.size() == 1 && !absl::StrContains(pattern, escape[0])));
}

bool MatchesPlainPattern(absl::string_view text, absl::string_view pattern, bool ignores_case) {
  const auto next_piece = [&pattern] {
    return pattern.substr(0, std::ranges::find(pattern, '%') - pattern.begin());
  };
  absl::string_view piece = next_piece();
  if (piece.size() == pattern.size()) return AreSame(text, piece, ignores_case);
  if (!AreSame(text.substr(0, piece.size()), piece, ignores_case)) return false;
  // Each piece between two % takes the first place that it can, which leaves the most for the rest.
  for (size_t at = 0; at != kNotFound;) {
    text.remove_prefix(at + piece.size());
    pattern.remove_prefix(piece.size() + 1);
    piece = next_piece();
    if (piece.size() == pattern.size()) {
      return text.size() >= piece.size() &&
             AreSame(text.substr(text.size() - piece.size()), piece, ignores_case);
    }
    at = piece.empty() ? 0 : FindPiece(text, piece, ignores_case);
  }
  return false;
}

}  // namespace gpuagg::engine

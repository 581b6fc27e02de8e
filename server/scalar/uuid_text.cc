#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "server/data/uuid.h"
#include "server/scalar/input_error.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {

// As in PostgreSQL, it may have braces around it, and a hyphen after any group of four digits.
absl::StatusOr<Value> ParseUuid(absl::string_view text) {
  constexpr int kDigits = 32;
  absl::string_view rest = text;
  if (absl::ConsumePrefix(&rest, "{") && !absl::ConsumeSuffix(&rest, "}")) rest = {};
  UInt128 bits = 0;
  int digits = 0;
  while (digits < kDigits && !rest.empty() && absl::ascii_isxdigit(rest[0])) {
    const char digit = absl::ascii_tolower(rest[0]);
    bits = bits << 4 | (absl::ascii_isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    rest.remove_prefix(1);
    if (++digits % 4 == 0 && digits < kDigits) absl::ConsumePrefix(&rest, "-");
  }
  if (digits < kDigits || !rest.empty()) return InputSyntaxError("uuid", text);
  return Value(static_cast<Int128>(bits ^ kUuidSignBit));
}

std::string FormatUuid(Int128 value) {
  const UInt128 bits = static_cast<UInt128>(value) ^ kUuidSignBit;
  std::string text =
      absl::StrFormat("%016x%016x", static_cast<uint64_t>(bits >> 64), static_cast<uint64_t>(bits));
  for (const size_t place : {8, 13, 18, 23}) text.insert(place, 1, '-');
  return text;
}

}  // namespace gpuagg::engine

#include "server/scalar/time_zone_names.h"

#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "server/scalar/input_error.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxNameBytes = 255;

struct Abbreviation {
  absl::string_view name;
  int minutes_east;
};

// The common ones of PostgreSQL's default set. It must have all that are also zones of the
// database, since they hide those.
// clang-format off
constexpr Abbreviation kAbbreviations[] = {
    {"Z", 0}, {"UTC", 0}, {"GMT", 0}, {"UT", 0}, {"UCT", 0}, {"ZULU", 0},
    // The Americas.
    {"NST", -210}, {"NDT", -150}, {"AST", -240}, {"ADT", -180}, {"EST", -300}, {"EDT", -240},
    {"CST", -360}, {"CDT", -300}, {"MST", -420}, {"MDT", -360}, {"PST", -480}, {"PDT", -420},
    {"AKST", -540}, {"AKDT", -480}, {"HST", -600}, {"BRT", -180}, {"BRST", -120}, {"COT", -300},
    {"PET", -300}, {"BOT", -240}, {"UYT", -180},
    // Europe and Africa.
    {"WET", 0}, {"BST", 60}, {"CET", 60}, {"CEST", 120}, {"MET", 60}, {"MEST", 120}, {"MEZ", 60},
    {"MESZ", 120}, {"EET", 120}, {"EEST", 180}, {"WAT", 60}, {"SAST", 120}, {"EAT", 180},
    // Asia and the Pacific. IST is Israel's.
    {"IST", 120}, {"IDT", 180}, {"PKT", 300}, {"NPT", 345}, {"ICT", 420}, {"HKT", 480},
    {"MYT", 480}, {"PHT", 480}, {"JST", 540}, {"KST", 540}, {"AWST", 480}, {"ACST", 570},
    {"ACDT", 630}, {"AEST", 600}, {"AEDT", 660}, {"NZST", 720}, {"NZDT", 780},
};
// clang-format on

// Removes a POSIX label and offset, such as "EST5" or "<+0530>-5:30", from the start of `text`.
std::optional<TimeZone> ConsumePosixOffset(absl::string_view& text) {
  if (absl::ConsumePrefix(&text, "<")) {
    ConsumeWhile(text, [](char c) { return c != '>'; });
    if (!absl::ConsumePrefix(&text, ">")) return std::nullopt;
  } else {
    ConsumeWhile(text, [](char c) { return !absl::StrContains("0123456789,+-", c); });
  }
  const int sign = ConsumeSign(text);
  int64_t seconds = 0;
  for (const int unit : {3600, 60, 1}) {
    if (unit != 3600 && !absl::ConsumePrefix(&text, ":")) break;
    int count = 0;
    if (!absl::SimpleAtoi(ConsumeWhile(text, absl::ascii_isdigit), &count)) return std::nullopt;
    if (unit != 3600 && count > (unit == 60 ? 59 : 60)) return std::nullopt;
    seconds += int64_t{count} * unit;
  }
  return TimeZone::Fixed(-sign * seconds);
}

absl::StatusOr<TimeZone> ParseNameOrOffset(absl::string_view name) {
  if (name.size() <= kMaxNameBytes) {
    if (const std::optional<TimeZone> zone = TimeZone::InDatabase(name)) return *zone;
    absl::string_view rest = name;
    const std::optional<TimeZone> zone = ConsumePosixOffset(rest);
    if (zone && rest.empty()) return *zone;
    if (zone && (absl::ascii_isalpha(rest[0]) || rest[0] == '<')) {
      return absl::UnimplementedError(
          absl::StrCat("the POSIX rule for daylight saving in time zone ", QuoteInput(name),
                       " is not supported; use a name such as \"Europe/Paris\""));
    }
  }
  return InvalidInput(sql_state::kInvalidParameterValue,
                      absl::StrCat("time zone ", QuoteInput(name), " not recognized"));
}

}  // namespace

absl::StatusOr<TimeZone> ParseTimeZone(absl::string_view name) {
  for (const auto& [abbreviation, minutes_east] : kAbbreviations) {
    if (absl::EqualsIgnoreCase(name, abbreviation)) {
      return TimeZone::Fixed(int64_t{60} * minutes_east).value_or(TimeZone());
    }
  }
  return ParseNameOrOffset(name);
}

absl::StatusOr<TimeZone> ParseTimeZoneSetting(absl::string_view name) {
  // These two need no database.
  if (absl::EqualsIgnoreCase(name, "UTC") || absl::EqualsIgnoreCase(name, "GMT")) return TimeZone();
  if (double hours = 0; absl::SimpleAtod(name, &hours) && std::abs(hours) < 1000) {
    if (const auto zone = TimeZone::Fixed(static_cast<int64_t>(hours * 3600))) return *zone;
  }
  return ParseNameOrOffset(name);
}

}  // namespace gpuagg::engine

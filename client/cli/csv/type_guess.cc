#include "client/cli/csv/type_guess.h"

#include <algorithm>
#include <array>
#include <utility>

#include "client/cli/csv/parse_value.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

constexpr char kDigits[] = "0123456789";
constexpr size_t kNowhere = std::string_view::npos;

struct Candidate {
  TypeId type;
  unsigned holds;
};

constexpr unsigned kDateLooks = kLooksDate | kLooksInfinite;

// The narrowest first.
constexpr Candidate kCandidates[] = {
    {TypeId::kBool, kLooksBool},
    {TypeId::kInt8, kLooksInteger},
    {TypeId::kFloat8, kLooksInteger | kLooksHugeInteger | kLooksFraction | kLooksInfinite},
    {TypeId::kDate, kDateLooks},
    {TypeId::kTimestamp, kDateLooks | kLooksTimestamp},
    {TypeId::kTimestampTz, kDateLooks | kLooksTimestamp | kLooksTimestampTz},
};

TypeId TypeHolding(unsigned looks) {
  looks &= ~kLooksEmpty;
  // Long whole numbers are usually identifiers, which float8 would round together.
  if (looks == 0 || (looks & ~kLooksInteger) == kLooksHugeInteger) return TypeId::kText;
  for (const Candidate& candidate : kCandidates) {
    if ((looks & ~candidate.holds) == 0) return candidate.type;
  }
  return TypeId::kText;
}

std::string_view WithoutSign(std::string_view text) {
  return text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
}

// 1,5 or 1,234.50 or 1.234,50
bool IsNumberWithComma(std::string_view text) {
  text = WithoutSign(text);
  return !text.empty() && IsDigit(text.front()) && IsDigit(text.back()) &&
         text.find(',') != kNowhere && text.find_first_not_of("0123456789,.") == kNowhere;
}

// 1/2/24 or 31.12.2024 or 2024-02-30, perhaps with a time. Not a version such as 1.2.3.
bool IsOtherDate(std::string_view text) {
  const std::string_view date = text.substr(0, text.find_first_of(" T"));
  const size_t first = date.find_first_not_of(kDigits);
  if (first == kNowhere || std::string_view("/.-").find(date[first]) == kNowhere) return false;
  const size_t second = date.find_first_not_of(kDigits, first + 1);
  if (second == kNowhere || date[second] != date[first]) return false;
  if (date.find_first_not_of(kDigits, second + 1) != kNowhere) return false;
  const auto is_short = [](size_t digits) { return digits == 1 || digits == 2; };
  const size_t last = date.size() - second - 1;
  if (!is_short(second - first - 1)) return false;
  return first == 4 ? is_short(last)
                    : is_short(first) && (last == 4 || (last == 2 && date[first] == '/'));
}

}  // namespace

bool HasLeadingZero(std::string_view text) {
  text = WithoutSign(text);
  return text.size() > 1 && text[0] == '0' && IsDigit(text[1]);
}

Look LookOf(std::string_view text) {
  if (text.empty()) return kLooksEmpty;
  const auto is = [&](std::string_view word) { return EqualsIgnoringCase(text, word); };
  if (!HasLeadingZero(text)) {
    if (ParseNumber<int64_t>(text)) return kLooksInteger;
    if (ParseNumber<double>(text)) {
      if (EqualsIgnoringCase(WithoutSign(text), "infinity")) return kLooksInfinite;
      return std::ranges::all_of(WithoutSign(text), IsDigit) ? kLooksHugeInteger : kLooksFraction;
    }
  }
  if (const std::optional<Moment> moment = ParseMoment(text)) {
    if (moment->zone_seconds) return kLooksTimestampTz;
    return moment->time_microseconds ? kLooksTimestamp : kLooksDate;
  }
  if (is("true") || is("false")) return kLooksBool;
  if (std::ranges::any_of(std::array{"na", "n/a", "#n/a", "null", "none", "\\n", "-", "?"}, is)) {
    return kLooksMissing;
  }
  return IsNumberWithComma(text) || IsOtherDate(text) ? kLooksForeign : kLooksText;
}

void TypeGuess::Add(Look look, std::string_view example, std::string place) {
  looks_ |= look;
  sightings_.push_back({look, std::move(place) + ": " + Quoted(example)});
}

std::optional<Type> TypeGuess::type() const {
  if (looks_ == 0) return std::nullopt;
  return TypeHolding(looks_);
}

const std::string& TypeGuess::Describe(Look look) const {
  return std::ranges::find(sightings_, look, &Sighting::look)->description;
}

absl::Status TypeGuess::CheckPlausible() const {
  if (is_settled()) return absl::OkStatus();
  if (HasSeen(kLooksForeign)) {
    return absl::InvalidArgumentError(
        Describe(kLooksForeign) +
        " looks like a number or a date, but is not one in the form 1234.5 or 2024-12-31; to read "
        "the column as text, say so with --type");
  }
  if (HasSeen(kLooksMissing) && TypeHolding(looks_ & ~kLooksMissing) != TypeId::kText) {
    return absl::InvalidArgumentError(
        Describe(kLooksMissing) + " is among " + TypeName(TypeHolding(looks_ & ~kLooksMissing)) +
        " values; read it as NULL with --null, or the column as text with --type");
  }
  return absl::OkStatus();
}

std::string TypeGuess::WhyText() const {
  unsigned looks = 0;
  for (const Sighting& sighting : sightings_) {
    const bool was_text = TypeHolding(looks) == TypeId::kText;
    looks |= sighting.look;
    if (TypeHolding(looks_) == TypeId::kText && TypeHolding(looks) == TypeId::kText &&
        (!was_text || sighting.look == kLooksHugeInteger)) {
      return sighting.description + " makes the column text; --type overrides that";
    }
  }
  return "";
}

}  // namespace gpuagg::cli

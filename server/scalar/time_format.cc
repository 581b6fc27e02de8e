#include "server/scalar/time_format.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "kernels/functions/calendar.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

using enum DatePart;

constexpr int64_t kYears = 300'000;
constexpr size_t kStepsPerFormatByte = 16;  // see RequestScope::Spend()

constexpr const char* kMonths[] = {"January",   "February", "March",    "April",
                                   "May",       "June",     "July",     "August",
                                   "September", "October",  "November", "December"};
constexpr const char* kDays[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                 "Thursday", "Friday", "Saturday"};

enum class Form : uint8_t {
  kNumber,
  kFraction,  // a number that keeps its zeros under FM
  kFromOne,   // the number plus one
  kHour12,
  kMonthName,
  kDayName,
  kMeridiem,
  kEra,
  kNothing,
  kRefused,
};

struct Pattern {
  absl::string_view word;  // also taken in lower case, and for a name with one capital
  Form form = Form::kRefused;
  int width = 0;  // what it is padded to, or a name cut to
  TimeField field = {};
};

constexpr TimeField LastDigits(DatePart part, int64_t modulus) { return {part, modulus, modulus}; }
constexpr TimeField Fraction(int64_t units) {
  return {kMicroseconds, units, units, kernels::kMicrosPerSecond / units};
}
constexpr TimeField kHalfOfDay{kHour, 2, 0, 12};

// A word comes before those that it starts with.
constexpr Pattern kPatterns[] = {
    {"Y,YYY"},
    {"YYYY", Form::kNumber, 4, {kYear, kYears}},
    {"YYY", Form::kNumber, 3, LastDigits(kYear, 1000)},
    {"YY", Form::kNumber, 2, LastDigits(kYear, 100)},
    {"Y", Form::kNumber, 1, LastDigits(kYear, 10)},
    {"MONTH", Form::kMonthName, 9, {kMonth, 13}},
    {"MON", Form::kMonthName, 3, {kMonth, 13}},
    {"MM", Form::kNumber, 2, {kMonth, 13}},
    {"MI", Form::kNumber, 2, {kMinute, 60}},
    {"MS", Form::kFraction, 3, Fraction(1000)},
    {"DAY", Form::kDayName, 9, {kDayOfWeek, 7}},
    {"DY", Form::kDayName, 3, {kDayOfWeek, 7}},
    {"DDD", Form::kNumber, 3, {kDayOfYear, 367}},
    {"DD", Form::kNumber, 2, {kDay, 32}},
    {"D", Form::kFromOne, 1, {kDayOfWeek, 7}},
    {"HH24", Form::kNumber, 2, {kHour, 24}},
    {"HH12", Form::kHour12, 2, LastDigits(kHour, 12)},
    {"HH", Form::kHour12, 2, LastDigits(kHour, 12)},
    {"SSSS"},
    {"SS", Form::kNumber, 2, {kMicroseconds, 60, 0, kernels::kMicrosPerSecond}},
    {"US", Form::kFraction, 6, Fraction(1'000'000)},
    {"FF1", Form::kFraction, 1, Fraction(10)},
    {"FF2", Form::kFraction, 2, Fraction(100)},
    {"FF3", Form::kFraction, 3, Fraction(1000)},
    {"FF4", Form::kFraction, 4, Fraction(10'000)},
    {"FF5", Form::kFraction, 5, Fraction(100'000)},
    {"FF6", Form::kFraction, 6, Fraction(1'000'000)},
    {"Q", Form::kNumber, 1, {kQuarter, 5}},
    {"WW", Form::kNumber, 2, {kDayOfYear, 54, 0, 7, 6}},
    {"W", Form::kNumber, 1, {kDay, 6, 0, 7, 6}},
    {"IYYY", Form::kNumber, 4, {kIsoYear, kYears}},
    {"IYY", Form::kNumber, 3, LastDigits(kIsoYear, 1000)},
    {"IY", Form::kNumber, 2, LastDigits(kIsoYear, 100)},
    {"IW", Form::kNumber, 2, {kWeek, 54}},
    {"IDDD"},
    {"ID", Form::kNumber, 1, {kIsoDayOfWeek, 8}},
    {"I", Form::kNumber, 1, LastDigits(kIsoYear, 10)},
    {"AM", Form::kMeridiem, 2, kHalfOfDay},
    {"PM", Form::kMeridiem, 2, kHalfOfDay},
    {"A.M.", Form::kMeridiem, 4, kHalfOfDay},
    {"P.M.", Form::kMeridiem, 4, kHalfOfDay},
    {"AD", Form::kEra, 2},
    {"BC", Form::kEra, 2},
    {"A.D.", Form::kEra, 4},
    {"B.C.", Form::kEra, 4},
    {"FX", Form::kNothing},
    {"CC"},
    {"J"},
    {"OF"},
    {"RM"},
    {"TZH"},
    {"TZM"},
    {"TZ"},
};

// A pattern as the format writes it, or else one byte of literal text.
struct Item {
  bool is_number() const { return pattern != nullptr && pattern->form <= Form::kHour12; }

  const Pattern* pattern = nullptr;
  absl::string_view text;
  bool drops_padding = false;  // FM
  char ordinal = '\0';         // the first letter of TH or th
};

bool Spells(absl::string_view text, const Pattern& pattern) {
  if (!absl::StartsWithIgnoreCase(text, pattern.word)) return false;
  const absl::string_view word = text.substr(0, pattern.word.size());
  const bool is_name = pattern.form == Form::kMonthName || pattern.form == Form::kDayName;
  return word == pattern.word ||
         std::ranges::none_of(word.substr(is_name ? 1 : 0), absl::ascii_isupper);
}

absl::Status Refused(absl::string_view pattern) {
  return absl::UnimplementedError(absl::StrCat(pattern, " in to_char's format is not supported"));
}

// Reads one pattern, one character or one quoted text, and gives its items to `use`.
absl::Status ConsumeItems(absl::string_view& rest, const auto& use) {
  const auto take = [&](absl::string_view upper, absl::string_view lower) {
    return absl::ConsumePrefix(&rest, upper) || absl::ConsumePrefix(&rest, lower);
  };
  const auto use_byte = [&] {
    use(Item{.text = rest.substr(0, 1)});
    rest.remove_prefix(1);
  };
  const bool drops_padding = take("FM", "fm");
  if (!drops_padding && take("TM", "tm")) return Refused("TM");
  if (rest.empty()) return absl::OkStatus();
  const Pattern* pattern =
      std::ranges::find_if(kPatterns, [&](const Pattern& one) { return Spells(rest, one); });
  if (pattern != std::end(kPatterns)) {
    if (pattern->form == Form::kRefused) return Refused(pattern->word);
    Item item{pattern, rest.substr(0, pattern->word.size()), drops_padding};
    rest.remove_prefix(item.text.size());
    if (const absl::string_view suffix = rest; take("TH", "th")) {
      item.ordinal = suffix[0];
    } else if (absl::StartsWith(rest, "SP")) {
      return Refused("SP");
    }
    if (pattern->form != Form::kNothing) use(item);
  } else if (absl::ConsumePrefix(&rest, "\"")) {
    while (!rest.empty() && !absl::ConsumePrefix(&rest, "\"")) {
      if (rest.size() > 1) absl::ConsumePrefix(&rest, "\\");
      use_byte();
    }
  } else {
    if (absl::StartsWith(rest, "\\\"")) rest.remove_prefix(1);
    use_byte();
  }
  return absl::OkStatus();
}

absl::Status ForEachItem(absl::string_view format, const auto& use) {
  while (!format.empty()) {
    if (!RequestScope::Spend(kStepsPerFormatByte)) return RequestScope::status();
    RETURN_IF_ERROR(ConsumeItems(format, use));
  }
  return absl::OkStatus();
}

// REQUIRES: the time is finite.
int64_t PartOf(int64_t time, DatePart part) {
  uint32_t no_error = 0;
  return kernels::calendar_extract(time, false, static_cast<uint32_t>(part), &no_error);
}

int64_t ValueOf(const TimeField& field, int64_t time) {
  const int64_t value = (std::abs(PartOf(time, field.part)) + field.addend) / field.divisor;
  return field.modulus == 0 ? value : value % field.modulus;
}

std::string NumberText(const Item& item, int64_t value) {
  const Form form = item.pattern->form;
  if (form == Form::kFromOne || (form == Form::kHour12 && value == 0)) {
    value += form == Form::kFromOne ? 1 : 12;
  }
  const bool is_padded = !item.drops_padding || form == Form::kFraction;
  std::string text = absl::StrFormat("%0*d", is_padded ? item.pattern->width : 0, value);
  if (item.ordinal == '\0') return text;
  constexpr const char* kSuffixes[] = {"th", "st", "nd", "rd"};
  text += kSuffixes[value / 10 % 10 == 1 || value % 10 > 3 ? 0 : value % 10];
  return item.ordinal == 'T' ? absl::AsciiStrToUpper(text) : text;
}

// The word takes the case of its pattern.
std::string WordText(const Item& item, int64_t value) {
  const Pattern& pattern = *item.pattern;
  std::string text;
  if (pattern.form == Form::kMeridiem || pattern.form == Form::kEra) {
    text = pattern.form == Form::kEra ? (value != 0 ? "BC" : "AD") : (value != 0 ? "PM" : "AM");
    if (pattern.width == 4) text = {text[0], '.', text[1], '.'};
  } else {
    text = pattern.form == Form::kMonthName ? kMonths[(value + 11) % 12] : kDays[value];
    if (!item.drops_padding || std::ssize(text) > pattern.width) text.resize(pattern.width, ' ');
  }
  if (item.text == pattern.word) absl::AsciiStrToUpper(&text);
  if (absl::ascii_islower(item.text[0])) absl::AsciiStrToLower(&text);
  return text;
}

}  // namespace

absl::StatusOr<std::optional<std::vector<TimeField>>> FormatKeyFields(absl::string_view format) {
  std::vector<TimeField> fields;
  bool has_key = true;
  // A run of digits can be taken apart again if at most one of its numbers varies in length.
  int varying_in_run = 0;
  RETURN_IF_ERROR(ForEachItem(format, [&](const Item& item) {
    if (item.pattern == nullptr) {
      if (!absl::ascii_isdigit(item.text[0])) varying_in_run = 0;
      return;
    }
    const TimeField& field = item.pattern->field;
    if (std::ranges::count(fields, field) == 0) fields.push_back(field);
    const bool varies = item.is_number() && (item.drops_padding || field.radix == kYears);
    if (item.pattern->form == Form::kEra || (varies && ++varying_in_run > 1)) has_key = false;
    if (!item.is_number() || item.ordinal != '\0') varying_in_run = 0;
  }));
  if (!has_key || fields.empty()) return std::nullopt;
  // A table has few of all the years, so the keys are dense if the year leads.
  std::ranges::sort(fields, std::greater(), &TimeField::radix);
  int64_t keys = 1;
  for (const TimeField& field : fields) {
    if (__builtin_mul_overflow(keys, field.radix, &keys)) return std::nullopt;
  }
  return fields;
}

absl::StatusOr<Value> ToChar(const Arguments& args) {
  const absl::string_view format = args.text(1);
  const int64_t given = args.integer(0);
  const bool is_key = args.call.args[0].type.is_integer();
  if (format.empty() || !kernels::timestamp_is_finite(given)) return Value();
  std::map<TimeField, int64_t> key_values;
  if (is_key) {
    ASSIGN_OR_RETURN(const auto fields, FormatKeyFields(format));
    if (!fields) return absl::InternalError("to_char's format has no key");
    auto rest = static_cast<uint64_t>(given);
    for (auto field = fields->rbegin(); field != fields->rend(); ++field) {
      key_values[*field] = static_cast<int64_t>(rest % field->radix);
      rest /= field->radix;
    }
  }
  std::string text;
  RETURN_IF_ERROR(ForEachItem(format, [&](const Item& item) {
    if (item.pattern == nullptr) return absl::StrAppend(&text, item.text);
    const TimeField& field = item.pattern->field;
    const int64_t value = item.pattern->form == Form::kEra ? int64_t{PartOf(given, kYear) < 0}
                          : is_key                         ? key_values[field]
                                                           : ValueOf(field, given);
    text += item.is_number() ? NumberText(item, value) : WordText(item, value);
  }));
  return text;
}

}  // namespace gpuagg::engine

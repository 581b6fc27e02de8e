#include "client/cli/csv/type_guess.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/csv/ascii.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

constexpr uint32_t kCountedFields = 1000;
// Enough for `Quoted` to show that there is more.
constexpr size_t kKeptBytes = 256;

constexpr Looks kShowsMark = kShowsPoint | kShowsComma;
constexpr Looks kSurelyText = kLooksText | kLooksCode | kLooksMeasured;
// pandas writes NaN for a missing value of any type.
constexpr Looks kDateColumnLooks = kDateLooks | kLooksInfinite | kLooksNan;
constexpr Looks kBoolColumnLooks = kBoolLooks | kLooksNan;

char MarkShownBy(Looks looks) { return (looks & kShowsComma) != 0 ? ',' : '.'; }

// The one order that these looks leave, if there is just one.
std::optional<DateOrder> OnlyOrder(Looks looks) {
  const Looks possible = (~looks & kOrderLooks) / kIsNotDayFirst;
  if (!std::has_single_bit(possible)) return std::nullopt;
  return static_cast<DateOrder>(std::countr_zero(possible));
}

// A --type flag, as it would be typed in a shell.
std::string TypeFlag(std::string_view place, const char* type) {
  const std::string_view name = place.substr(place.rfind(", column \"") + 10);
  return absl::StrCat("--type '", std::string(name.substr(0, name.size() - 1)), "=", type, "'");
}

}  // namespace

bool IsNumberType(Type type) { return type.id >= TypeId::kInt2 && type.id <= TypeId::kNumeric; }
bool IsDateType(Type type) { return type.id >= TypeId::kDate && type.id <= TypeId::kTimestampTz; }

void TypeGuess::Add(Looks looks, std::string_view field, const std::string& place) {
  sightings_.push_back({looks, place, std::string(field.substr(0, kKeptBytes))});
  looks_ |= looks;
}

void TypeGuess::Count(Looks looks) {
  if (has_full_count() || (looks & kNullLooks) != 0) return;
  const bool is_value = (looks & (kNumberLooks | kDateLooks | kLooksTrueOrFalse)) != 0;
  ++(is_value ? value_count_ : other_count_);
}

bool TypeGuess::has_full_count() const { return value_count_ + other_count_ >= kCountedFields; }

bool TypeGuess::is_settled() const {
  return declared_ ? !IsNumberType(*declared_) && !IsDateType(*declared_) : Has(kSurelyText);
}

std::vector<Type> TypeGuess::Types(const GuessContext& context) const {
  using enum TypeId;
  if (declared_) return {*declared_};
  if (looks_ == 0) return {kInt8, kText, kTimestamp, kBool};
  if (HasOnly(0)) return {kText, kInt8, kTimestamp, kBool};
  if (HasOnly(kLooksBit)) return {kInt8, kBool};
  if (HasOnly(kNumberLooks)) {
    const bool has_point = NotationIn(context).decimal_mark == '.';
    if (Has(kLooksFraction | kLooksNan | kLooksInfinite |
            (has_point ? kLooksEitherWithPoint : kLooksEitherWithComma))) {
      return {kFloat8};
    }
    // Long whole numbers are usually identifiers, which float8 would round together.
    return {Has(kLooksHugeInteger) ? kText : kInt8};
  }
  if (HasOnly(kDateColumnLooks)) {
    if (Has(kHasZone)) return {kTimestampTz};
    return {Has(kHasTime) ? kTimestamp : kDate};
  }
  if (HasOnly(kBoolColumnLooks | kLooksBit)) {
    // F alone may as well be a sex, and NO a country.
    const Looks words = looks_ & (kBoolLooks | kLooksBit);
    const bool is_bool = words == kLooksTrueOrFalse || words == (kLooksYes | kLooksNo) ||
                         words == (kLooksT | kLooksF);
    return is_bool ? std::vector<Type>{kBool, kText} : std::vector<Type>{kText, kBool};
  }
  return {kText};
}

std::optional<char> TypeGuess::DecimalMark(const GuessContext& context) const {
  if (context.notation.is_mark_given) return context.notation.decimal_mark;
  const Looks shown = looks_ & kShowsMark;
  if (!Has(kEitherLooks) || std::has_single_bit(shown)) return MarkShownBy(shown);
  if (shown != 0) return std::nullopt;
  const Looks shown_elsewhere = context.sample_looks & kShowsMark;
  // Where commas part the fields, a quoted 1,5 may be a list, so it says little of other columns.
  if (shown_elsewhere == kShowsPoint || (shown_elsewhere == kShowsComma && !context.has_commas)) {
    return MarkShownBy(shown_elsewhere);
  }
  // Semicolons are what a spreadsheet writes where the decimal mark is a comma.
  if (shown_elsewhere != 0 || context.has_semicolons || Has(kLooksEitherWithComma)) {
    return std::nullopt;
  }
  // 800 beside 8.800.
  if (!context.has_commas && Has(kLooksBit | kLooksInteger)) return std::nullopt;
  return '.';
}

std::optional<DateOrder> TypeGuess::Order(const GuessContext& context) const {
  if (context.notation.is_order_given) return context.notation.date_order;
  if (const std::optional<DateOrder> order = OnlyOrder(looks_)) return order;
  if ((looks_ & kOrderLooks) == kOrderLooks) return std::nullopt;
  if (const std::optional<DateOrder> order = OnlyOrder(looks_ | context.sample_looks)) return order;
  if (Has(kNeedsOrder)) return std::nullopt;
  return Has(kIsNotDayFirst) ? DateOrder::kMonthFirst : DateOrder::kDayFirst;
}

Notation TypeGuess::NotationIn(const GuessContext& context) const {
  Notation notation = context.notation;
  notation.decimal_mark = DecimalMark(context).value_or('.');
  if (Has(kOrderLooks | kHasShortYear)) {
    notation.date_order = Order(context).value_or(notation.date_order);
  }
  return notation;
}

const TypeGuess::Sighting* TypeGuess::First(Looks looks) const {
  const auto found = std::ranges::find_if(
      sightings_, [&](const Sighting& sighting) { return (sighting.looks & looks) != 0; });
  return found == sightings_.end() ? nullptr : &*found;
}

std::string TypeGuess::Show(Looks looks) const {
  const Sighting* sighting = First(looks);
  return sighting == nullptr ? "" : sighting->place + ": " + Quoted(sighting->text);
}

absl::Status TypeGuess::Doubt(const GuessContext& context) const {
  if (is_settled() || looks_ == 0) return absl::OkStatus();
  if (declared_) return IsNumberType(*declared_) ? NumberDoubt(context) : DateDoubt(context);
  const auto flag = [&](const char* type) { return TypeFlag(sightings_[0].place, type); };
  const bool is_numbers = HasOnly(kNumberLooks | kLooksDressed | kLooksFailed);
  const bool is_dates =
      Has(kLooksDate) && HasOnly(kDateColumnLooks | kLooksWrongDate | kLooksFailed);
  if (is_numbers && Has(kLooksDressed)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Show(kLooksDressed), " is a number with more around it; give ", flag("float8"),
                     " to read the number, or ", flag("text")));
  }
  if (((is_numbers && Has(kNumberLooks)) || is_dates) && Has(kLooksFailed | kLooksWrongDate)) {
    return absl::InvalidArgumentError(absl::StrCat(
        Show(kLooksFailed | kLooksWrongDate), " is not a ", is_dates ? "valid date" : "number",
        ", as the column's other values are; read it as NULL with --null, or give ", flag("text")));
  }
  if (is_numbers) return NumberDoubt(context);
  return is_dates ? DateDoubt(context) : absl::OkStatus();
}

absl::Status TypeGuess::NumberDoubt(const GuessContext& context) const {
  if (DecimalMark(context)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Show(kEitherLooks) +
      " is ambiguous, since its mark may be a decimal one or part the thousands; give --decimal "
      "point or --decimal comma");
}

absl::Status TypeGuess::DateDoubt(const GuessContext& context) const {
  if (Order(context)) return absl::OkStatus();
  if ((looks_ & kOrderLooks) == kOrderLooks) {
    return absl::InvalidArgumentError(absl::StrCat(
        Show(kIsNotDayFirst), " cannot have its day first, and ", Show(kIsNotMonthFirst),
        " cannot have its month first; mend one, since --date-order is for a whole column, or "
        "give ",
        TypeFlag(sightings_[0].place, "text")));
  }
  std::vector<std::string> flags;
  if (!Has(kIsNotDayFirst)) flags.emplace_back("--date-order dmy");
  if (!Has(kIsNotMonthFirst)) flags.emplace_back("--date-order mdy");
  if (!Has(kIsNotYearFirst)) flags.emplace_back("--date-order ymd");
  return absl::InvalidArgumentError(Show(kNeedsOrder) + " is an ambiguous date; give " +
                                    absl::StrJoin(flags, " or "));
}

std::string TypeGuess::WhyText() const {
  if (declared_) return "";
  const Looks others = ~(kNullLooks | kShowsMark | kEitherLooks);
  Looks cause = looks_ & (kSurelyText | kLooksWrongDate);
  if (cause == 0 && HasOnly(kNumberLooks)) cause = kLooksHugeInteger;
  // Otherwise there are values of two kinds, and the later is to blame.
  for (const Looks kind : {kDateLooks, kBoolLooks, kNumberLooks}) {
    if (const Sighting* first = First(others); cause == 0 && first && (first->looks & kind) != 0) {
      cause = looks_ & others & ~kind;
    }
  }
  if (!Has(cause)) return "";
  return Show(cause) + " makes the column text; --type overrides that";
}

std::string TypeGuess::Note(std::string_view name, Type type, const GuessContext& context) const {
  if (type.id == TypeId::kText) {
    const bool is_mostly_values = value_count_ > 0 && value_count_ >= other_count_;
    const bool is_nearly_values = Has(kLooksMeasured | kLooksWrongDate) && !Has(kLooksText);
    return is_mostly_values || is_nearly_values ? WhyText() : "";
  }
  if (IsDateType(type)) {
    if (!Has(kHasShortYear)) return "";
    return Show(kHasShortYear) + " has a year of two digits, which is read as from 1970 to 2069";
  }
  if (!IsNumberType(type)) return "";
  if (!context.notation.is_mark_given && Has(kShowsComma) &&
      (context.has_commas || Has(kShowsPoint))) {
    return Show(kShowsComma) +
           " is read with a comma for its decimal mark; see --decimal and --type";
  }
  if (!context.notation.is_mark_given && !context.has_commas && Has(kLooksEitherWithPoint) &&
      ((looks_ | context.sample_looks) & kShowsMark) == 0) {
    return Show(kEitherLooks) + " is read with a point for its decimal mark; see --decimal";
  }
  // Days from 1900 have had five digits since 1927.
  const std::string example = Example();
  const std::string lower_name = absl::AsciiStrToLower(std::string(name));
  if (!declared_ && (lower_name.starts_with("date") || lower_name.ends_with("date")) &&
      std::ranges::find_if_not(example, IsDigit) - example.begin() == 5) {
    return Show(kNumberLooks) +
           " is read as a number; if it is a spreadsheet's serial date, write "
           "date '1899-12-30' + COLUMN::int4";
  }
  return "";
}

std::string TypeGuess::Form(Type type, const GuessContext& context) const {
  if (type.id == TypeId::kText) return "";
  const Notation notation = NotationIn(context);
  std::vector<std::string> parts;
  if (IsNumberType(type) && Has(kShowsMark | kEitherLooks) && DecimalMark(context)) {
    parts.emplace_back(notation.decimal_mark == ',' ? "decimal comma" : "decimal point");
  }
  if (IsDateType(type) && Has(kOrderLooks | kNeedsOrder) && Order(context)) {
    static constexpr const char* kNames[] = {"dmy", "mdy", "ymd"};
    parts.emplace_back(kNames[static_cast<size_t>(notation.date_order)]);
  }
  if (const Sighting* missing = First(kLooksMissing)) parts.push_back(missing->text + " is NULL");
  return absl::StrJoin(parts, ", ");
}

std::string TypeGuess::Example() const {
  const Sighting* first = First(~kNullLooks);
  return first == nullptr ? "" : first->text;
}

}  // namespace gpuagg::cli

#include "client/cli/csv/type_guess.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/csv/ascii.h"
#include "client/cli/csv/cursor.h"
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

// A network address is left out: it is a name, and has no order that a query would ask for.
bool IsDigitGroups(std::string_view text) {
  if (text.ends_with("AM") || text.ends_with("PM")) text.remove_suffix(2);
  return !text.empty() && IsDigit(text[0]) &&
         text.find_first_not_of("0123456789-/:. ") == std::string_view::npos &&
         std::ranges::count(text, '.') < 3;
}

absl::Status Refusal(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace

std::string TypeFlag(std::string_view place, const std::string& type) {
  const std::string_view name = place.substr(place.rfind(", column \"") + 10);
  return absl::StrCat("--type '", std::string(name.substr(0, name.size() - 1)), "=", type, "'");
}

bool IsNumberType(Type type) { return type.id >= TypeId::kInt2 && type.id <= TypeId::kNumeric; }
bool IsDateType(Type type) { return type.id >= TypeId::kDate && type.id <= TypeId::kTimestampTz; }

void TypeGuess::Add(Looks looks, std::string_view field, const std::string& place) {
  sightings_.push_back({looks, place, std::string(field.substr(0, kKeptBytes))});
  looks_ |= looks;
}

void TypeGuess::Count(Looks looks, std::string_view text) {
  if (has_full_count() || (looks & kNullLooks) != 0) return;
  const bool is_value = (looks & (kNumberLooks | kDateLooks | kLooksTrueOrFalse)) != 0;
  lengths_ |= uint64_t{1} << std::min<size_t>(text.size(), 63);
  ++(is_value ? value_count_ : other_count_);
  if (looks == kLooksText && IsDigitGroups(text) && digit_groups_count_++ == 0)
    first_digit_groups_ = text;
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
    if (Has(kLooksHugeInteger)) return {Type::Numeric(Type::kMaxPrecision, 0), kText};
    return {kInt8};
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
  // Where the decimal mark is a comma, programs part the fields by something else.
  const bool is_point = shown_elsewhere == 0 && context.has_commas && !Has(kLooksEitherWithComma);
  return is_point ? std::optional('.') : std::nullopt;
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
  if (Has(kOrderLooks | kNeedsOrder)) {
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
  const bool is_numbers = HasOnly(kNumberLooks | kLooksDressed | kLooksFailed);
  const bool is_dates =
      Has(kLooksDate) && HasOnly(kDateColumnLooks | kLooksWrongDate | kLooksFailed);
  if (is_numbers && Has(kLooksDressed)) {
    return Refusal(Show(kLooksDressed), " is a number with more around it; give ", Flag("float8"),
                   " to read the number, or ", Flag("text"));
  }
  if (((is_numbers && Has(kNumberLooks)) || is_dates) && Has(kLooksFailed | kLooksWrongDate)) {
    return Refusal(
        Show(kLooksFailed | kLooksWrongDate), " is not a ", is_dates ? "valid date" : "number",
        ", as the column's other values are; read it as NULL with --null, or give ", Flag("text"));
  }
  if (is_numbers) return NumberDoubt(context);
  return is_dates ? DateDoubt(context) : absl::OkStatus();
}

absl::Status TypeGuess::NumberDoubt(const GuessContext& context) const {
  if (!DecimalMark(context)) {
    return Refusal(Show(kEitherLooks),
                   " is ambiguous, since its mark may be a decimal one or part the thousands; give "
                   "--decimal point or --decimal comma");
  }
  if (is_users_type_) return absl::OkStatus();
  const Type type = Types(context)[0];
  const Looks too_long = type.id == TypeId::kFloat8 ? kExceedsFloat : kExceedsNumeric;
  const Looks lost = looks_ & (declared_ ? kLooksCode | kLooksDressed : 0);
  if (lost != 0 || (Has(too_long) && (!declared_ || type.id == TypeId::kFloat8))) {
    return Refusal(Show(lost != 0 ? lost : too_long), " cannot be read as ", TypeName(type),
                   " without loss; give ",
                   declared_ ? "" : Flag("text") + " to keep every digit, or ",
                   Flag(declared_ ? TypeName(type) : "float8"), " to accept the loss");
  }
  if (!declared_ && !context.notation.is_mark_given && Has(kShowsComma) &&
      (context.has_commas || Has(kShowsPoint))) {
    return Refusal(Show(kShowsComma),
                   " may be text, or a number whose decimal mark is a comma; give ",
                   Has(kShowsPoint) ? Flag("float8") : "--decimal comma", " or ", Flag("text"));
  }
  return absl::OkStatus();
}

absl::Status TypeGuess::DateDoubt(const GuessContext& context) const {
  if (!declared_ && Has(kHasZone) && Has(kLacksZone)) {
    return Refusal(Show(kLacksZone), " has no offset from UTC, but ", Show(kHasZone),
                   " has one; give ", Flag("timestamptz"), " if times without one are in UTC, or ",
                   Flag("timestamp"), " to ignore the offsets");
  }
  if (Order(context)) {
    if (!Has(kNeedsCentury)) return absl::OkStatus();
    return Refusal(
        Show(kNeedsCentury),
        " does not give its century; say where the hundred years start, as in --first-year 1930");
  }
  if ((looks_ & kOrderLooks) == kOrderLooks) {
    return Refusal(Show(kIsNotDayFirst), " cannot have its day first, and ", Show(kIsNotMonthFirst),
                   " cannot have its month first; mend one, since --date-order is for a whole "
                   "column, or give ",
                   Flag("text"));
  }
  std::vector<std::string> flags;
  if (!Has(kIsNotDayFirst)) flags.emplace_back("--date-order dmy");
  if (!Has(kIsNotMonthFirst)) flags.emplace_back("--date-order mdy");
  if (!Has(kIsNotYearFirst)) flags.emplace_back("--date-order ymd");
  return Refusal(Show(kNeedsOrder), " is an ambiguous date; give ", absl::StrJoin(flags, " or "));
}

std::string TypeGuess::WhyText() const {
  if (declared_) return "";
  const Looks others = ~(kNullLooks | kShowsMark | kEitherLooks);
  Looks cause = looks_ & (kSurelyText | kLooksWrongDate);
  // Otherwise there are values of two kinds, and the later is to blame.
  for (const Looks kind : {kDateLooks, kBoolLooks, kNumberLooks}) {
    if (const Sighting* first = First(others); cause == 0 && first && (first->looks & kind) != 0) {
      cause = looks_ & others & ~kind;
    }
  }
  return Has(cause) ? Show(cause) + " makes the column text" : "";
}

absl::Status TypeGuess::OrderDoubt() const {
  const bool is_mostly_values = value_count_ > 0 && value_count_ >= other_count_;
  const bool is_nearly_values = Has(kLooksMeasured | kLooksWrongDate) && !Has(kLooksText);
  // Codes of one length, such as postcodes, sort alike as text and as numbers.
  const bool is_codes = HasOnly(kLooksCode | kLooksInteger | kLooksHugeInteger | kExceedsFloat) &&
                        std::has_single_bit(lengths_);
  const std::string cause = (is_mostly_values || is_nearly_values) && !is_codes ? WhyText() : "";
  if (cause.empty()) return absl::OkStatus();
  return Refusal(cause, ", in which 9 sorts after 10; give ", Flag("text"),
                 " if it is text, or else another --type, or --null if the value stands for NULL");
}

bool TypeGuess::MaySortWrongly(std::string_view text) const {
  if (!IsDigitGroups(text)) return false;
  const auto shape = [](char character) { return IsDigit(character) ? '0' : character; };
  // A day or a month may come before the year.
  Cursor cursor(text);
  const bool may_end_in_year = cursor.Digits().size() <= 2 &&
                               (cursor.Skip('-') || cursor.Skip('/')) && cursor.Digits().size() > 1;
  return may_end_in_year || text.ends_with('M') ||
         !std::ranges::equal(text, first_digit_groups_, {}, shape, shape);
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

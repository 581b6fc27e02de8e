#include "client/cli/csv/column_profile.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_join.h"
#include "client/cli/base/terminal.h"
#include "client/cli/csv/cursor.h"

namespace gpuagg::cli {
namespace {

constexpr const char* kOrderNames[] = {"dmy", "mdy", "ymd"};  // by DateOrder
// pandas writes NaN for a missing value of any type.
constexpr Traits kDateColumnTraits = kDateTraits | kIsInfinite | kIsNan;

// The one order that these traits leave, if there is just one.
std::optional<DateOrder> OnlyOrder(Traits traits) {
  const Traits possible = (~traits & kOrderTraits) / kIsNotDayFirst;
  if (!std::has_single_bit(possible)) return std::nullopt;
  return static_cast<DateOrder>(std::countr_zero(possible));
}

// A network address is left out: it is a name, and has no order that a query would ask for.
bool IsDigitGroups(std::string_view text) {
  if (text.ends_with("AM") || text.ends_with("PM")) text.remove_suffix(2);
  return !text.empty() && IsDigit(text[0]) &&
         text.find_first_not_of("0123456789-/:. ") == text.npos &&
         std::ranges::count(text, '.') < 3;
}

}  // namespace

Traits ColumnProfile::Classify(std::string_view text, bool is_quoted) {
  constexpr uint32_t kCountedFields = 1000;
  if (IsSettled() && count_ == kCountedFields) return TextTraits(text, is_quoted);
  const Traits traits = TraitsOf(text, file_.notation);
  if (count_ < kCountedFields && (traits & kNullTraits) == 0) {
    ++count_;
    value_count_ += (traits & (kNumberTraits | kDateTraits | kIsTrueOrFalse)) != 0 ? 1 : 0;
    lengths_ |= uint64_t{1} << std::min<size_t>(text.size(), 63);
    if (traits == kIsText && IsDigitGroups(text) && digit_groups_count_++ == 0) {
      first_digit_groups_ = text;
    }
    checks_order_ = file_.may_sort && !declared_ && 2 * digit_groups_count_ > count_;
  }
  return traits | TextTraits(text, is_quoted);
}

bool ColumnProfile::MaySortWrongly(std::string_view text) const {
  if (!IsDigitGroups(text)) return false;
  const auto shape = [](char character) { return IsDigit(character) ? '0' : character; };
  // A day or a month may come before the year.
  Cursor cursor(text);
  const bool may_end_in_year = cursor.Digits().size() <= 2 &&
                               (cursor.Skip('-') || cursor.Skip('/')) && cursor.Digits().size() > 1;
  return may_end_in_year || text.ends_with('M') ||
         !std::ranges::equal(text, first_digit_groups_, {}, shape, shape);
}

void ColumnProfile::Add(Traits traits, std::string_view text, std::string place) {
  constexpr size_t kKeptBytes = 256;  // enough for `Quoted` to show that there is more
  examples_.push_back({traits, std::move(place), std::string(text.substr(0, kKeptBytes))});
  traits_ |= traits;
}

ColumnProfile::Example ColumnProfile::First(Traits traits) const {
  const auto has = [&](const Example& example) { return (example.traits & traits) != 0; };
  return Has(traits) ? *std::ranges::find_if(examples_, has) : Example{};
}

std::string ColumnProfile::Show(Traits traits) const {
  return First(traits).place + ": " + Quoted(First(traits).text);
}

std::string ColumnProfile::Flag(const std::string& type) const {
  return "--type '" + Printable(name_) + "=" + type + "'";
}

std::vector<Type> ColumnProfile::Types() const {
  using enum TypeId;
  if (declared_) return {*declared_};
  if (traits_ == 0) return {kInt8, kText, kTimestamp, kBool};
  if (HasOnly(0)) return {kText, kInt8, kTimestamp, kBool};
  if (HasOnly(kIsZeroOrOne)) return {kInt8, kBool};
  if (HasOnly(kNumberTraits)) {
    const Traits fraction = InferNotation().decimal_mark == '.' ? kAmbiguousPoint : kAmbiguousComma;
    if (Has(kIsFraction | kIsNan | kIsInfinite | fraction)) return {kFloat8};
    if (Has(kIsHugeInteger)) return {Type::Numeric(Type::kMaxPrecision, 0), kText};
    return {kInt8};
  }
  if (HasOnly(kDateColumnTraits)) {
    if (Has(kHasZone)) return {kTimestampTz};
    return {Has(kHasTime) ? kTimestamp : kDate};
  }
  if (!HasOnly(kBoolTraits | kIsNan | kIsZeroOrOne)) return {kText};
  // F alone may as well be a sex, and NO a country.
  const Traits words = traits_ & (kBoolTraits | kIsZeroOrOne);
  const bool is_bool =
      words == kIsTrueOrFalse || words == (kIsYes | kIsNo) || words == (kIsT | kIsF);
  return is_bool ? std::vector<Type>{kBool, kText} : std::vector<Type>{kText, kBool};
}

std::optional<char> ColumnProfile::DecimalMark() const {
  if (file_.notation.is_mark_given) return file_.notation.decimal_mark;
  if (!Has(kAmbiguousMark)) return Has(kShowsComma) ? ',' : '.';
  const Traits shown = (Has(kShowsMark) ? traits_ : file_.traits) & kShowsMark;
  // Where the decimal mark is a comma, programs part the fields by something else.
  if (shown == kShowsPoint || (shown == 0 && file_.has_commas && !Has(kAmbiguousComma))) return '.';
  // Where commas part the fields, a quoted 1,5 may be a list, so it says little of other columns.
  if (shown == kShowsComma && (Has(kShowsComma) || !file_.has_commas)) return ',';
  return std::nullopt;
}

std::optional<DateOrder> ColumnProfile::Order() const {
  if (file_.notation.is_order_given) return file_.notation.date_order;
  if (const std::optional<DateOrder> order = OnlyOrder(traits_)) return order;
  if (const std::optional<DateOrder> order = OnlyOrder(traits_ | file_.traits)) return order;
  if (Has(kNeedsOrder) || (traits_ & kOrderTraits) == kOrderTraits) return std::nullopt;
  return Has(kIsNotDayFirst) ? DateOrder::kMonthFirst : DateOrder::kDayFirst;
}

Notation ColumnProfile::InferNotation() const {
  Notation notation = file_.notation;
  notation.decimal_mark = DecimalMark().value_or('.');
  if (Has(kOrderTraits | kNeedsOrder)) notation.date_order = Order().value_or(notation.date_order);
  return notation;
}

absl::Status ColumnProfile::CheckValues() const {
  if (IsSettled() || traits_ == 0) return absl::OkStatus();
  if (declared_) return IsNumberType(*declared_) ? CheckNumbers() : CheckDates();
  constexpr Traits kBadValue = kIsFormulaError | kIsInvalidDate;
  const bool is_numbers = HasOnly(kNumberTraits | kIsFormatted | kIsFormulaError);
  const bool is_dates = Has(kIsDate) && HasOnly(kDateColumnTraits | kBadValue);
  if (is_numbers && Has(kIsFormatted)) {
    return Refusal(Show(kIsFormatted), " is a number with more around it; give ", Flag("float8"),
                   " to read the number, or ", Flag("text"));
  }
  if (((is_numbers && Has(kNumberTraits)) || is_dates) && Has(kBadValue)) {
    return Refusal(Show(kBadValue), " is not a ", is_dates ? "valid date" : "number",
                   ", as the column's other values are; read it as NULL with --null, or give ",
                   Flag("text"));
  }
  if (is_numbers) return CheckNumbers();
  return is_dates ? CheckDates() : absl::OkStatus();
}

absl::Status ColumnProfile::CheckNumbers() const {
  if (!DecimalMark()) {
    return Refusal(Show(kAmbiguousMark),
                   " is ambiguous, since its mark may be a decimal one or part the thousands; give "
                   "--decimal point or --decimal comma");
  }
  const Type type = Types()[0];
  Traits lost = declared_ ? kIsCode | kIsFormatted : kExceedsNumeric;
  if (type.id == TypeId::kFloat8) lost = (lost & ~kExceedsNumeric) | kExceedsFloat;
  if (!has_users_type_ && Has(lost)) {
    return Refusal(Show(lost), " cannot be read as ", TypeName(type), " without loss; give ",
                   declared_ ? "" : Flag("text") + " to keep every digit, or ",
                   Flag(declared_ ? TypeName(type) : "float8"), " to accept the loss");
  }
  if (!declared_ && !file_.notation.is_mark_given && Has(kShowsComma) &&
      (file_.has_commas || Has(kShowsPoint))) {
    return Refusal(Show(kShowsComma),
                   " may be text, or a number whose decimal mark is a comma; give ",
                   Has(kShowsPoint) ? Flag("float8") : "--decimal comma", " or ", Flag("text"));
  }
  return absl::OkStatus();
}

absl::Status ColumnProfile::CheckDates() const {
  if (!declared_ && Has(kHasZone) && Has(kLacksZone)) {
    return Refusal(Show(kLacksZone), " has no offset from UTC, but ", Show(kHasZone),
                   " has one; give ", Flag("timestamptz"), " if times without one are in UTC, or ",
                   Flag("timestamp"), " to ignore the offsets");
  }
  if (Order()) {
    if (!Has(kNeedsCentury)) return absl::OkStatus();
    return Refusal(Show(kNeedsCentury), " does not give its century; say where the hundred years ",
                   "start, as in --first-year 1930");
  }
  std::vector<std::string> flags;
  for (size_t order = 0; order < std::size(kOrderNames); ++order) {
    if (!Has(kIsNotDayFirst << order))
      flags.push_back(absl::StrCat("--date-order ", kOrderNames[order]));
  }
  if (flags.empty()) {
    return Refusal(Show(kIsNotDayFirst), " cannot have its day first, and ", Show(kIsNotMonthFirst),
                   " cannot have its month first; mend one, since --date-order is for a whole ",
                   "column, or give ", Flag("text"));
  }
  return Refusal(Show(kNeedsOrder), " is an ambiguous date; give ", absl::StrJoin(flags, " or "));
}

absl::Status ColumnProfile::Check(Type type) const {
  if (absl::Status status = CheckValues(); !status.ok() || type.id != TypeId::kText) return status;
  const bool is_mostly_values = value_count_ > 0 && 2 * value_count_ >= count_;
  const bool is_nearly_values = Has(kHasUnit | kIsInvalidDate) && !Has(kIsText);
  // Codes of one length, such as postcodes, sort alike as text and as numbers.
  const bool is_codes = HasOnly(kIsCode | kIsInteger | kIsHugeInteger | kExceedsFloat) &&
                        std::has_single_bit(lengths_);
  if (file_.may_sort && (is_mostly_values || is_nearly_values) && !is_codes && !WhyText().empty()) {
    return Refusal(
        WhyText(), ", in which 9 sorts after 10; give ", Flag("text"),
        " if it is text, or else another --type, or --null if the value stands for NULL");
  }
  if (Has(kMayMeanNull) && !has_users_type_) {
    return Refusal(Show(kMayMeanNull), " may stand for NULL; give --null '",
                   First(kMayMeanNull).text, "' if so, or ", Flag("text"), " if it is text");
  }
  if (Has(kMaySortWrongly) && checks_order_ && !declared_) {
    return Refusal(Show(kMaySortWrongly), " is text, in which 9:05 sorts after 10:00, and 12/2023 ",
                   "after 01/2024; give ", Flag("text"),
                   " to sort it so, or write 09:05 and 2023-12");
  }
  return absl::OkStatus();
}

std::string ColumnProfile::WhyText() const {
  constexpr Traits kKinds = ~(kNullTraits | kShowsMark | kAmbiguousMark | kMaySortWrongly);
  Traits cause = traits_ & (kIsText | kIsCode | kHasUnit | kIsInvalidDate);
  // Otherwise there are values of two kinds, and the later is to blame.
  for (const Traits kind : {kDateTraits, kBoolTraits, kNumberTraits}) {
    if (cause == 0 && (First(kKinds).traits & kind) != 0) cause = traits_ & kKinds & ~kind;
  }
  return cause != 0 && !declared_ ? Show(cause) + " makes the column text" : "";
}

std::string ColumnProfile::Form(Type type) const {
  std::vector<std::string> parts;
  if (IsNumberType(type) && Has(kShowsMark | kAmbiguousMark) && DecimalMark()) {
    parts.emplace_back(DecimalMark() == ',' ? "decimal comma" : "decimal point");
  }
  if (IsDateType(type) && Has(kOrderTraits | kNeedsOrder) && Order()) {
    parts.emplace_back(kOrderNames[static_cast<size_t>(*Order())]);
  }
  if (type.id != TypeId::kText && Has(kIsMissing))
    parts.push_back(First(kIsMissing).text + " is NULL");
  return absl::StrJoin(parts, ", ");
}

}  // namespace gpuagg::cli

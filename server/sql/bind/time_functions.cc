#include "server/sql/bind/time_functions.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "absl/time/time.h"
#include "server/data/interval.h"
#include "server/scalar/time_format.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/interval.h"
#include "server/sql/bind/time_zones.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using Result = absl::StatusOr<const Term*>;
using enum SqlType;

const Term* WithInt8(Builder& b, Op op, const Term* term, int64_t number) {
  return b.Apply(op, term->type, {term, b.Constant(kInt8, Int128{number}, term->at)}, term->at);
}

const Term* ExtractAsInt8(Builder& b, DatePart part, const Term* time) {
  return b.Apply(Op::kExtract, kInt8, {time}, time->at, static_cast<int>(part));
}

// PostgreSQL prefers timestamptz for a date, or for a literal.
SqlType TimestampTypeFor(const Term* time) {
  return time->sql() == kTimestamp ? kTimestamp : kTimestampTz;
}

absl::StatusOr<std::optional<TimeZone>> TimeZoneOfInterval(Builder& b, const Term* term) {
  ASSIGN_OR_RETURN(const std::optional<Interval> offset, IntervalNow(b, term, "a time zone"));
  if (!offset) return std::nullopt;
  if (offset->months != 0 || offset->days != 0) {
    return Invalid(sql_state::kInvalidParameterValue, term->at,
                   "interval time zone must not include months or days");
  }
  const std::optional<TimeZone> zone =
      TimeZone::Fixed(absl::ToInt64Seconds(absl::Microseconds(offset->micros)));
  if (!zone) return Unsupported(term->at, "a time zone that is a week or more from UTC");
  return zone;
}

// The grammar spells `time AT TIME ZONE zone` as timezone(zone, time).
Result BindAtTimeZone(Builder& b, Call& call) {
  if (call.args.size() != 2) return call.NoSuchFunction();
  const bool is_offset = call.args[0]->sql() == kInterval;
  RETURN_IF_ERROR(
      call.CoerceTo(b, {is_offset ? kInterval : kText, TimestampTypeFor(call.args[1])}));
  ASSIGN_OR_RETURN(const std::optional<TimeZone> zone, is_offset
                                                           ? TimeZoneOfInterval(b, call.args[0])
                                                           : TimeZoneNamedBy(b, call.args[0]));
  const Term* time = call.args[1];
  const bool is_local = time->sql() == kTimestamp;
  if (!zone) return b.Null(is_local ? kTimestampTz : kTimestamp, call.at);
  return is_local ? FromLocal(b, time, *zone) : ToLocal(b, time, *zone);
}

absl::StatusOr<int64_t> MicrosOfStride(const Interval& stride, int at) {
  if (stride.months != 0) {
    return Invalid(sql_state::kFeatureNotSupported, at,
                   "timestamps cannot be binned into intervals containing months or years");
  }
  const Int128 micros = Int128{stride.days} * kMicrosPerDay + stride.micros;
  if (micros > 0 && micros <= std::numeric_limits<int64_t>::max()) {
    return static_cast<int64_t>(micros);
  }
  return OutOfRange(sql_state::kDatetimeFieldOverflow, at,
                    micros > 0 ? "interval out of range" : "stride must be greater than zero");
}

Result BindDateBin(Builder& b, Call& call) {
  if (call.args.size() != 3) return call.NoSuchFunction();
  const SqlType latest = std::max(call.args[1]->sql(), call.args[2]->sql());
  const SqlType type = latest == kTimestamp ? kTimestamp : kTimestampTz;
  RETURN_IF_ERROR(call.CoerceTo(b, {kInterval, type, type}));
  const Term* time = call.args[1];
  const Term* origin = call.args[2];
  ASSIGN_OR_RETURN(const std::optional<Interval> interval,
                   IntervalNow(b, call.args[0], "a stride"));
  if (!interval || origin->is_null()) return b.Null(type, call.at);
  const auto is_infinite = [](Int128 time) {
    return time == std::numeric_limits<int64_t>::min() ||
           time == std::numeric_limits<int64_t>::max();
  };
  if (origin->is_constant() && is_infinite(std::get<Int128>(origin->value))) {
    return OutOfRange(sql_state::kDatetimeFieldOverflow, origin->at, "origin out of range");
  }
  ASSIGN_OR_RETURN(const int64_t stride, MicrosOfStride(*interval, call.args[0]->at));

  // Moving the times forward by `lead` puts the start of each bin at a multiple of the stride.
  const Term* phase = WithInt8(b, Op::kModulo, ExtractAsInt8(b, DatePart::kEpoch, origin), stride);
  const Term* back = WithInt8(b, Op::kModulo, WithInt8(b, Op::kSubtract, phase, stride), stride);
  const Term* lead = b.Apply(Op::kNegate, kInt8, {back}, call.at);
  const auto moved = [&](const Term* term, const Term* by) {
    const bool is_zero = by->is_constant() && by->value == Value(Int128{0});
    return is_zero ? term : b.Apply(Op::kAddMicros, type, {term, by}, call.at);
  };
  return b.WithCost(moved(WithInt8(b, Op::kFloorTime, moved(time, lead), stride), back),
                    time->cost + origin->cost + kCallCost);
}

Result BindToTimestamp(Builder& b, Call& call) {
  if (call.args.size() == 2) return Unsupported(call.at, "to_timestamp with a format");
  if (call.args.size() != 1) return call.NoSuchFunction();
  const Term* given = call.args[0];
  RETURN_IF_ERROR(call.CoerceTo(b, {kFloat8}));
  const Term* time = b.Apply(Op::kToTimestamp, kTimestampTz, call.args, call.at);
  // Whole seconds stay apart, and as integers they can index a table.
  const bool is_whole = given->type.data.is_exact_number() && given->type.data.scale == 0;
  return is_whole && time->varies ? b.WithStandIn(time, given) : time;
}

const Term* FormatKey(Builder& b, const Term* local, const std::vector<TimeField>& fields) {
  const Term* finite = b.Apply(Op::kIfFinite, local->type, {local}, local->at);
  const Term* key = nullptr;
  for (const TimeField& field : fields) {
    const Term* value = ExtractAsInt8(b, field.part, finite);
    if (field.part == DatePart::kYear || field.part == DatePart::kIsoYear) {
      value = b.Apply(Op::kAbs, kInt8, {value}, local->at);
    }
    if (field.addend != 0) value = WithInt8(b, Op::kAdd, value, field.addend);
    if (field.divisor != 1) value = WithInt8(b, Op::kDivide, value, field.divisor);
    if (field.modulus != 0) value = WithInt8(b, Op::kModulo, value, field.modulus);
    key = key == nullptr
              ? value
              : b.Apply(Op::kAdd, kInt8, {WithInt8(b, Op::kMultiply, key, field.radix), value},
                        local->at);
  }
  return key;
}

Result BindToChar(Builder& b, Call& call) {
  if (call.args.size() != 2) return call.NoSuchFunction();
  const SqlType given = call.args[0]->sql();
  if (given == kUnknown) return call.NotUnique();
  if (IsNumber(given) || given == kInterval) {
    return Unsupported(call.at, "to_char of type ", NameOf(given));
  }
  RETURN_IF_ERROR(call.CoerceTo(b, {TimestampTypeFor(call.args[0]), kText}));
  const Term* local = InRequestZone(b, call.args[0]);
  const int format_at = call.args[1]->at;
  ASSIGN_OR_RETURN(const std::optional<Value> value, b.ValueNow(call.args[1], "a format"));
  if (value && IsNull(*value)) return b.Null(kText, call.at);
  // Any format will do to describe the plan, if those of different parameters differ.
  const std::string format =
      value ? std::get<std::string>(*value) : absl::StrCat("MM", call.args[1]->id);
  const auto fields = FormatKeyFields(format);
  if (!fields.ok()) return At(format_at, fields.status());
  const Term* text =
      b.Apply(Op::kToChar, kText, {local, b.Constant(kText, format, format_at)}, call.at);
  return *fields && text->varies ? b.WithStandIn(text, FormatKey(b, local, **fields)) : text;
}

const Term* Now(Builder& b, int at) {
  return b.Leaf(Op::kParameter, kTimestampTz, b.parameters().UseClock(), at);
}

Result BindNow(Builder& b, Call& call) {
  if (!call.args.empty()) return call.NoSuchFunction();
  return Now(b, call.at);
}

struct TimeFunction {
  absl::string_view name;
  Result (*bind)(Builder&, Call&);
};

constexpr TimeFunction kTimeFunctions[] = {
    {"timezone", BindAtTimeZone},       {"date_bin", BindDateBin}, {"to_char", BindToChar},
    {"to_timestamp", BindToTimestamp},  {"now", BindNow},          {"statement_timestamp", BindNow},
    {"transaction_timestamp", BindNow},
};

}  // namespace

bool IsTimeFunction(absl::string_view name) {
  return std::ranges::count(kTimeFunctions, name, &TimeFunction::name) > 0;
}

absl::StatusOr<const Term*> BindTimeFunction(Builder& b, Call& call) {
  return std::ranges::find(kTimeFunctions, call.name, &TimeFunction::name)->bind(b, call);
}

absl::StatusOr<const Term*> BindValueFunction(Builder& b, const Node& node, int at) {
  const std::string name = Describe(node);
  const bool is_date = name == "CURRENT_DATE";
  const bool is_local = name == "LOCALTIMESTAMP";
  if (!is_date && !is_local && name != "CURRENT_TIMESTAMP") return Unsupported(at, name);
  const Term* now = Now(b, at);
  if (const int places = node.sqlvalue_function->typmod; places >= 0 && places < 6) {
    const auto unit = static_cast<int64_t>(PowerOfTen(6 - places));
    now = WithInt8(b, Op::kFloorTime, WithInt8(b, Op::kAddMicros, now, unit / 2), unit);
  }
  return Cast(b, now, is_date ? kDate : is_local ? kTimestamp : kTimestampTz);
}

}  // namespace gpuagg::engine::sql

#include "absl/strings/ascii.h"
#include "server/scalar/date_parts.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/functions.h"
#include "server/sql/bind/interval_functions.h"
#include "server/sql/bind/time_zones.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

constexpr int64_t kMicrosPerSecond = 1'000'000;

// Casts the arguments, a date to `for_date`, and returns the field; nullopt if the field is NULL.
absl::StatusOr<std::optional<DatePart>> ReadField(Builder& b, Call& call, SqlType for_date,
                                                  DatePart last_allowed) {
  if (call.args.size() != 2) return call.NoSuchFunction();
  const SqlType given = call.args[1]->sql();
  if (given == SqlType::kUnknown) return call.NotUnique();
  if (!IsDateOrTime(given)) return call.NoSuchFunction();
  const SqlType type = given == SqlType::kDate ? for_date : given;
  RETURN_IF_ERROR(call.CoerceTo(b, {SqlType::kText, type}));

  ASSIGN_OR_RETURN(const std::optional<Value> value, b.ValueNow(call.args[0], "a date field"));
  if (!value) return DatePart::kYear;  // any field will do to describe the plan
  if (IsNull(*value)) return std::nullopt;
  const std::string name = absl::AsciiStrToLower(std::get<std::string>(*value));
  const int at = call.args[0]->at;
  if (name == "julian" || name.starts_with("timezone")) return Unsupported(at, "the field ", name);
  const std::optional<DatePart> part = DatePartNamed(name);
  if (!part || *part > last_allowed) {
    return Invalid(sql_state::kInvalidParameterValue, at, "unit \"", name,
                   "\" not recognized for type ", NameOf(type));
  }
  if (type == SqlType::kDate && *part < DatePart::kDay) {
    return Invalid(sql_state::kFeatureNotSupported, at, "unit \"", name,
                   "\" not supported for type date");
  }
  return part;
}

// What extract() reads the part of.
const Term* TimeFor(Builder& b, DatePart part, const Term* time) {
  return part == DatePart::kEpoch ? time : InRequestZone(b, time);
}

absl::StatusOr<const Term*> BindDateTrunc(Builder& b, Call& call) {
  std::optional<TimeZone> zone = b.time_zone();
  if (call.args.size() == 3) {
    RETURN_IF_ERROR(call.CoerceTo(b, {SqlType::kText, SqlType::kTimestampTz, SqlType::kText}));
    ASSIGN_OR_RETURN(zone, TimeZoneNamedBy(b, call.args[2]));
    call.args.pop_back();
  }
  ASSIGN_OR_RETURN(const std::optional<DatePart> part,
                   ReadField(b, call, SqlType::kTimestampTz, DatePart::kMillennium));
  const Term* time = call.args[1];
  if (!part || !zone) return b.Null(time->type, call.at);
  if (time->sql() == SqlType::kTimestampTz) return TruncateInZone(b, *part, time, *zone, call.at);
  return b.Apply(Op::kDateTrunc, time->type, {time}, call.at, static_cast<int>(*part));
}

const Term* Extracted(Builder& b, DatePart part, const Term* time, int at) {
  return b.Apply(Op::kExtract, ExtractedType(part, time->type.data), {time}, at,
                 static_cast<int>(part));
}

// Computes date_part() in the same float8 steps as PostgreSQL, so that it rounds alike.
const Term* ExtractedAsFloat(Builder& b, DatePart part, const Term* time, int at) {
  if (ExtractedType(part, time->type.data).scale == 0) {
    return Cast(b, Extracted(b, part, time, at), SqlType::kFloat8);
  }
  const auto with_int8 = [&](Op op, const Term* term, int64_t number) {
    return b.Apply(op, SqlType::kInt8, {term, b.Constant(SqlType::kInt8, Int128{number}, at)}, at);
  };
  const int64_t unit = part == DatePart::kMilliseconds ? 1000 : kMicrosPerSecond;
  const auto in_units = [&](const Term* micros) {
    const Term* divisor = b.Constant(SqlType::kFloat8, static_cast<double>(unit), at);
    return b.Apply(Op::kDivide, SqlType::kFloat8, {Cast(b, micros, SqlType::kFloat8), divisor}, at);
  };
  const Term* micros = b.Apply(Op::kExtract, SqlType::kInt8, {time}, at, static_cast<int>(part));
  if (part == DatePart::kEpoch) return in_units(micros);
  const Term* seconds = with_int8(Op::kDivide, micros, kMicrosPerSecond);
  const Term* whole = with_int8(Op::kMultiply, seconds, kMicrosPerSecond / unit);
  const Term* fraction = in_units(with_int8(Op::kModulo, micros, kMicrosPerSecond));
  return b.Apply(Op::kAdd, SqlType::kFloat8, {Cast(b, whole, SqlType::kFloat8), fraction}, at);
}

}  // namespace

absl::StatusOr<const Term*> BindDateFunction(Builder& b, Call& call) {
  if (call.args.size() == 2 && call.args[1]->sql() != SqlType::kUnknown &&
      CastsImplicitly(call.args[1]->sql(), SqlType::kInterval)) {
    return BindIntervalField(b, call);
  }
  std::optional<DatePart> part;
  if (call.name == "extract") {
    ASSIGN_OR_RETURN(part, ReadField(b, call, SqlType::kDate, DatePart::kEpoch));
    if (!part) return b.Null(NumericType(1, 0), call.at);
    return Extracted(b, *part, TimeFor(b, *part, call.args[1]), call.at);
  }
  if (call.name == "date_part") {
    ASSIGN_OR_RETURN(part, ReadField(b, call, SqlType::kTimestamp, DatePart::kEpoch));
    if (!part) return b.Null(SqlType::kFloat8, call.at);
    const Term* time = TimeFor(b, *part, call.args[1]);
    return b.WithCost(ExtractedAsFloat(b, *part, time, call.at), time->cost + kCallCost);
  }
  return BindDateTrunc(b, call);
}

}  // namespace gpuagg::engine::sql

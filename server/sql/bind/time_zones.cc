#include "server/sql/bind/time_zones.h"

#include "server/data/interval.h"
#include "server/scalar/time_functions.h"
#include "server/scalar/time_zone_names.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/logic.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using enum SqlType;

// The option of Op::kCast and Op::kFromLocal for a value that is only compared, and must not fail.
constexpr int kSaturates = 1;

const Term* Convert(Builder& b, Op op, SqlType to, const Term* time, TimeZone zone) {
  return b.Apply(zone.is_utc() ? Op::kCast : op, to, {time}, time->at, ZonedIndex(zone));
}

// Whether the local days that exist all start at different instants. Two could share one if the
// clocks skipped 24 hours from some other time than midnight.
bool HasDistinctMidnights(TimeZone zone) {
  const ShiftTable* table = zone.table(TimeZone::Direction::kFromLocal);
  for (size_t i = 1; table != nullptr && i < table->starts.size(); ++i) {
    const int64_t skipped = table->shifts[i - 1] - table->shifts[i];
    if (skipped >= kMicrosPerDay &&
        (skipped > kMicrosPerDay || table->starts[i] % kMicrosPerDay != 0)) {
      return false;
    }
  }
  return true;
}

}  // namespace

const Term* ToLocal(Builder& b, const Term* instant, TimeZone zone) {
  return Convert(b, Op::kToLocal, kTimestamp, instant, zone);
}

const Term* FromLocal(Builder& b, const Term* local, TimeZone zone) {
  return Convert(b, Op::kFromLocal, kTimestampTz, local, zone);
}

const Term* InRequestZone(Builder& b, const Term* time) {
  if (time->sql() != kTimestampTz || b.time_zone().is_utc()) return time;
  return b.WithCost(ToLocal(b, time, b.time_zone()), time->cost);
}

const Term* CastInRequestZone(Builder& b, const Term* term, Type to) {
  const TimeZone zone = b.time_zone();
  const SqlType from = term->sql();
  if (zone.is_utc() || (from == kTimestampTz) == (to.sql == kTimestampTz)) return nullptr;
  if (from == kText || to.sql == kText) {
    return b.Apply(Op::kCast, to, {term}, term->at, ZonedIndex(zone));
  }
  if (!IsDateOrTime(from)) return nullptr;
  return b.WithCost(from == kTimestampTz ? Cast(b, ToLocal(b, term, zone), to)
                                         : FromLocal(b, Cast(b, term, kTimestamp), zone),
                    term->cost + kCallCost);
}

Operands ComparedInRequestZone(Builder& b, Operands operands) {
  const bool is_left_instant = operands.left->sql() == kTimestampTz;
  if (b.time_zone().is_utc() || is_left_instant == (operands.right->sql() == kTimestampTz)) {
    return operands;
  }
  const Term*& local = is_left_instant ? operands.right : operands.left;
  const size_t cost = local->cost;
  if (local->sql() == kDate) local = b.Apply(Op::kCast, kTimestamp, {local}, local->at, kSaturates);
  local = b.WithCost(b.Apply(Op::kFromLocal, kTimestampTz, {local}, local->at,
                             ZonedIndex(b.time_zone(), kSaturates)),
                     cost);
  return operands;
}

const Term* TruncateInZone(Builder& b, DatePart part, const Term* instant, TimeZone zone, int at) {
  const int option = static_cast<int>(part);
  // Offsets are whole seconds.
  if (zone.is_utc() || part <= DatePart::kSecond) {
    return b.Apply(Op::kDateTrunc, kTimestampTz, {instant}, at, option);
  }
  if (part < DatePart::kDay) {
    return b.Apply(Op::kTruncateInZone, kTimestampTz, {instant}, at, ZonedIndex(zone, option));
  }
  const Term* day = b.Apply(Op::kDateTrunc, kTimestamp, {ToLocal(b, instant, zone)}, at, option);
  const Term* start = b.WithCost(FromLocal(b, day, zone), instant->cost + kCallCost);
  // Local days are evenly spaced, which makes them dense as keys. Their starts are not.
  return start->varies && HasDistinctMidnights(zone) ? b.WithStandIn(start, day) : start;
}

const Term* AddInRequestZone(Builder& b, Op op, const Term* instant, const Term* amount, int at) {
  const Term* zero = b.Constant(kInt8, Int128{0}, at);
  if (amount->id == zero->id) return instant;
  const Term* local = b.Apply(op, kTimestamp, {ToLocal(b, instant, b.time_zone()), amount}, at);
  const Term* sum = FromLocal(b, local, b.time_zone());
  if (amount->is_constant()) return sum;
  // Going there and back would move a time in an hour that is repeated.
  return Case(b, {b.Apply(Op::kEqual, kBool, {amount, zero}, at)}, {instant, sum}, at);
}

absl::StatusOr<std::optional<TimeZone>> TimeZoneNamedBy(Builder& b, const Term* name) {
  ASSIGN_OR_RETURN(const std::optional<Value> value, b.ValueNow(name, "a time zone"));
  if (!value) return TimeZone();  // any zone will do to describe the plan
  if (IsNull(*value)) return std::nullopt;
  const absl::StatusOr<TimeZone> zone = ParseTimeZone(std::get<std::string>(*value));
  if (!zone.ok()) return At(name->at, zone.status());
  return *zone;
}

}  // namespace gpuagg::engine::sql

#include "gpuagg/types.h"

#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace gpuagg {
namespace {

struct Spelling {
  const char* name;
  TypeId id;
};

// TypeName() gives a type's first spelling.
constexpr Spelling kSpellings[] = {
    {"bool", TypeId::kBool},
    {"boolean", TypeId::kBool},
    {"int2", TypeId::kInt2},
    {"smallint", TypeId::kInt2},
    {"int4", TypeId::kInt4},
    {"int", TypeId::kInt4},
    {"integer", TypeId::kInt4},
    {"int8", TypeId::kInt8},
    {"bigint", TypeId::kInt8},
    {"float4", TypeId::kFloat4},
    {"real", TypeId::kFloat4},
    {"float8", TypeId::kFloat8},
    {"float", TypeId::kFloat8},
    {"double", TypeId::kFloat8},
    {"double precision", TypeId::kFloat8},
    {"numeric", TypeId::kNumeric},
    {"decimal", TypeId::kNumeric},
    {"dec", TypeId::kNumeric},
    {"date", TypeId::kDate},
    {"timestamp", TypeId::kTimestamp},
    {"timestamp without time zone", TypeId::kTimestamp},
    {"timestamptz", TypeId::kTimestampTz},
    {"timestamp with time zone", TypeId::kTimestampTz},
    {"text", TypeId::kText},
    {"varchar", TypeId::kText},
    {"character varying", TypeId::kText},
    {"time", TypeId::kTime},
    {"time without time zone", TypeId::kTime},
    {"interval", TypeId::kInterval},
    {"uuid", TypeId::kUuid},
};

absl::StatusOr<Type> ParseNumeric(absl::string_view arguments) {
  const std::vector<absl::string_view> numbers = absl::StrSplit(arguments, ',');
  int precision = 0;
  int scale = 0;
  if (numbers.size() > 2 || !absl::SimpleAtoi(numbers[0], &precision) ||
      (numbers.size() == 2 && !absl::SimpleAtoi(numbers[1], &scale)) || precision < 1 ||
      precision > Type::kMaxPrecision || scale < 0 || scale > precision) {
    return absl::InvalidArgumentError(
        "numeric needs a precision from 1 to 38 and a scale no greater, as in numeric(12,2)");
  }
  return Type::Numeric(precision, scale);
}

// The type that float(n), varchar(n) or timestamp(6) stands for, or nullopt. The length of a
// varchar is not enforced, and timestamps always hold microseconds.
std::optional<TypeId> WithModifier(const Spelling& spelling, absl::string_view modifier) {
  const TypeId id = spelling.id;
  int number = 0;
  if (!absl::SimpleAtoi(modifier, &number) || number < 1) return std::nullopt;
  if (absl::string_view(spelling.name) == "float") {
    if (number <= std::numeric_limits<float>::digits) return TypeId::kFloat4;
    if (number <= std::numeric_limits<double>::digits) return TypeId::kFloat8;
  }
  const bool is_timestamp = id == TypeId::kTimestamp || id == TypeId::kTimestampTz;
  if (id == TypeId::kText || (is_timestamp && number == 6)) return id;
  return std::nullopt;
}

}  // namespace

std::string TypeName(Type type) {
  if (type.id == TypeId::kNumeric) {
    return absl::StrCat("numeric(", int{type.precision}, ",", int{type.scale}, ")");
  }
  for (const Spelling& spelling : kSpellings) {
    if (spelling.id == type.id) return spelling.name;
  }
  return "unknown";
}

std::string TypeNameOf(const Field& field) {
  const std::vector<std::string>& labels = field.enum_type.labels;
  return labels.empty() ? TypeName(field.type)
                        : absl::StrCat("enum(", absl::StrJoin(labels, ","), ")");
}

absl::StatusOr<Type> ParseType(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(std::string(name));
  std::string rest = lower;
  std::optional<std::string> modifier;  // which may be in the middle: timestamp(6) with time zone
  if (const size_t open = lower.find('('), close = lower.find(')', open);
      close != std::string::npos) {
    modifier = lower.substr(open + 1, close - open - 1);
    rest = absl::StrCat(lower.substr(0, open), " ", lower.substr(close + 1));
  }
  const std::string words =
      absl::StrJoin(absl::StrSplit(rest, absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), " ");
  for (const Spelling& spelling : kSpellings) {
    if (words != spelling.name) continue;
    if (spelling.id == TypeId::kNumeric) return ParseNumeric(modifier.value_or(""));
    if (!modifier) return Type(spelling.id);
    if (const std::optional<TypeId> id = WithModifier(spelling, *modifier)) return Type(*id);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown type \"", std::string(name),
                   "\"; the types are bool, int2, int4, int8, float4, float8, numeric(p,s), date, "
                   "timestamp, timestamptz, time, interval, uuid and text"));
}

}  // namespace gpuagg

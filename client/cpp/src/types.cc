#include "gpuagg/types.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace gpuagg {
namespace {

struct Spelling {
  const char* name;
  TypeId id;
};

// A type's first spelling is the one written.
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
};

// `arguments` is what follows the opening parenthesis.
absl::StatusOr<Type> ParseNumeric(absl::string_view arguments) {
  const bool closed = absl::ConsumeSuffix(&arguments, ")");
  const std::vector<absl::string_view> numbers = absl::StrSplit(arguments, ',');
  int precision = 0;
  int scale = 0;
  if (!closed || numbers.size() > 2 || !absl::SimpleAtoi(numbers[0], &precision) ||
      (numbers.size() == 2 && !absl::SimpleAtoi(numbers[1], &scale)) || precision < 1 ||
      precision > Type::kMaxInputPrecision || scale < 0 || scale > precision) {
    return absl::InvalidArgumentError(
        "numeric needs a precision from 1 to 18 and a scale no greater, as in numeric(12,2)");
  }
  return Type::Numeric(precision, scale);
}

// The length of a varchar is not enforced, and microseconds are what timestamps hold anyway.
bool IsHarmlessModifier(TypeId id, absl::string_view arguments) {
  int number = 0;
  if (!absl::ConsumeSuffix(&arguments, ")") || !absl::SimpleAtoi(arguments, &number)) return false;
  if (id == TypeId::kText) return number > 0;
  return (id == TypeId::kTimestamp || id == TypeId::kTimestampTz) && number == 6;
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

absl::StatusOr<Type> ParseType(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(std::string(name));
  const std::vector<absl::string_view> parts =
      absl::StrSplit(absl::StripAsciiWhitespace(lower), absl::MaxSplits('(', 1));
  const std::string words = absl::StrJoin(absl::StrSplit(parts[0], ' ', absl::SkipEmpty()), " ");
  for (const Spelling& spelling : kSpellings) {
    if (words != spelling.name) continue;
    if (spelling.id == TypeId::kNumeric) return ParseNumeric(parts.size() > 1 ? parts[1] : "");
    if (parts.size() == 1 || IsHarmlessModifier(spelling.id, parts[1])) return Type(spelling.id);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown type \"", std::string(name),
                   "\"; the types are bool, int2, int4, int8, float4, float8, numeric(p,s), date, "
                   "timestamp, timestamptz and text"));
}

}  // namespace gpuagg

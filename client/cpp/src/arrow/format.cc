#include "client/cpp/src/arrow/format.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "proto/status_macros.h"

namespace gpuagg::internal {
namespace {

using Storage = ArrowStorage;

constexpr int kMaxScale = 38;
constexpr int64_t kDayNanoseconds = 86'400'000'000'000;
constexpr int64_t kMicrosecondNanoseconds = 1'000;
constexpr size_t kMaxIndirections = 4;

// What an Arrow format string says about an array's values.
struct Values {
  Storage storage;
  Type type;
  // Set for an integer or a decimal.
  int scale = 0;
  // Set for a date, a timestamp, a time or an interval.
  int64_t unit_nanoseconds = 0;
};

constexpr std::pair<const char*, Values> kFixedFormats[] = {
    {"n", {{Storage::kNothing}, TypeId::kText}},
    {"b", {{Storage::kBits}, TypeId::kBool}},
    {"c", {{Storage::kSigned, 1}, TypeId::kInt2}},
    {"s", {{Storage::kSigned, 2}, TypeId::kInt2}},
    {"i", {{Storage::kSigned, 4}, TypeId::kInt4}},
    {"l", {{Storage::kSigned, 8}, TypeId::kInt8}},
    {"C", {{Storage::kUnsigned, 1}, TypeId::kInt2}},
    {"S", {{Storage::kUnsigned, 2}, TypeId::kInt4}},
    {"I", {{Storage::kUnsigned, 4}, TypeId::kInt8}},
    {"L", {{Storage::kUnsigned, 8}, Type::Numeric(20, 0)}},
    {"e", {{Storage::kFloat, 2}, TypeId::kFloat4}},
    {"f", {{Storage::kFloat, 4}, TypeId::kFloat4}},
    {"g", {{Storage::kFloat, 8}, TypeId::kFloat8}},
    {"u", {{Storage::kOffsets, 4}, TypeId::kText}},
    {"U", {{Storage::kOffsets, 8}, TypeId::kText}},
    {"vu", {{Storage::kViews}, TypeId::kText}},
    {"tdD", {{Storage::kSigned, 4}, TypeId::kDate, 0, kDayNanoseconds}},
    {"tdm", {{Storage::kSigned, 8}, TypeId::kDate, 0, 1'000'000}},
    {"tts", {{Storage::kSigned, 4}, TypeId::kTime, 0, 1'000'000'000}},
    {"ttm", {{Storage::kSigned, 4}, TypeId::kTime, 0, 1'000'000}},
    {"ttu", {{Storage::kSigned, 8}, TypeId::kTime, 0, 1'000}},
    {"ttn", {{Storage::kSigned, 8}, TypeId::kTime, 0, 1}},
    {"tDs", {{Storage::kSigned, 8}, TypeId::kInterval, 0, 1'000'000'000}},
    {"tDm", {{Storage::kSigned, 8}, TypeId::kInterval, 0, 1'000'000}},
    {"tDu", {{Storage::kSigned, 8}, TypeId::kInterval, 0, 1'000}},
    {"tDn", {{Storage::kSigned, 8}, TypeId::kInterval, 0, 1}},
    {"tin", {{Storage::kBytes, 16}, TypeId::kInterval, 0, 1}},
    {"w:16", {{Storage::kBytes, 16}, TypeId::kUuid}},
};

constexpr std::pair<const char*, int64_t> kTimestampUnits[] = {
    {"tss:", 1'000'000'000}, {"tsm:", 1'000'000}, {"tsu:", 1'000}, {"tsn:", 1}};

// The Arrow types that gpuagg lacks, by the start of their format strings.
constexpr std::pair<const char*, const char*> kMissingTypes[] = {
    {"z", "binary"}, {"Z", "binary"}, {"vz", "binary"}, {"w:", "binary"}, {"ti", "interval"},
    {"+l", "list"},  {"+L", "list"},  {"+v", "list"},   {"+w", "list"},   {"+s", "struct"},
    {"+m", "map"},   {"+u", "union"}, {"d:", "decimal"}};

// Reads "precision,scale" or "precision,scale,bits".
std::optional<Values> ReadDecimal(absl::string_view arguments) {
  const std::vector<absl::string_view> words = absl::StrSplit(arguments, ',');
  int precision = 0;
  int scale = 0;
  size_t bits = 128;
  if (words.size() < 2 || !absl::SimpleAtoi(words[0], &precision) ||
      !absl::SimpleAtoi(words[1], &scale) ||
      (words.size() > 2 && !absl::SimpleAtoi(words[2], &bits)) || precision < 1 ||
      scale > kMaxScale || scale < -Type::kMaxPrecision ||
      (bits != 32 && bits != 64 && bits != 128 && bits != 256)) {
    return std::nullopt;
  }
  const int64_t digits = int64_t{precision} + std::max(-scale, 0);
  return Values{{Storage::kSigned, bits / 8},
                Type::Numeric(std::min<int64_t>(digits, Type::kMaxPrecision), std::max(scale, 0)),
                scale};
}

std::optional<Values> ReadValues(absl::string_view format) {
  for (const auto& [name, values] : kFixedFormats) {
    if (format == name) return values;
  }
  for (const auto& [prefix, nanoseconds] : kTimestampUnits) {
    if (!absl::StartsWith(format, prefix)) continue;
    // With any zone, Arrow counts from midnight in UTC.
    const TypeId type = format == prefix ? TypeId::kTimestamp : TypeId::kTimestampTz;
    return Values{{Storage::kSigned, 8}, type, 0, nanoseconds};
  }
  return absl::ConsumePrefix(&format, "d:") ? ReadDecimal(format) : std::nullopt;
}

absl::Status Unsupported(absl::string_view format) {
  const auto* known = std::ranges::find_if(
      kMissingTypes, [&](const auto& type) { return absl::StartsWith(format, type.first); });
  return absl::UnimplementedError(absl::StrCat(
      "gpuagg has no type for Arrow's ", known == std::end(kMissingTypes) ? "type" : known->second,
      " (format \"", absl::CHexEscape(format), "\")"));
}

bool IsInteger(Type type) { return type.id >= TypeId::kInt2 && type.id <= TypeId::kInt8; }
bool IsExact(Type type) { return IsInteger(type) || type.id == TypeId::kNumeric; }
bool IsMoment(Type type) { return type.id >= TypeId::kDate && type.id <= TypeId::kTimestampTz; }

absl::Status SetType(const Values& values, Type type, ArrowFormat& format) {
  format.values = values.storage;
  format.type = type;
  if (type.id == TypeId::kNumeric &&
      (type.precision < 1 || type.precision > Type::kMaxPrecision || type.scale > kMaxScale)) {
    return absl::InvalidArgumentError(TypeName(type) + " is not a type that a column can have");
  }
  if (IsExact(values.type) && IsExact(type)) {
    const int shift = type.scale - values.scale;
    (shift > 0 ? format.multiplier : format.divisor) =
        PowerOfTen(std::min(std::abs(shift), kMaxScale));
  } else if (values.unit_nanoseconds != 0 &&
             (IsMoment(values.type) ? IsMoment(type) : type == values.type)) {
    const int64_t unit = type.id == TypeId::kDate ? kDayNanoseconds : kMicrosecondNanoseconds;
    format.multiplier = std::max<int64_t>(values.unit_nanoseconds / unit, 1);
    format.divisor = std::max<int64_t>(unit / values.unit_nanoseconds, 1);
    format.has_infinities = IsMoment(type) && values.unit_nanoseconds > 1;
  } else if (type != values.type && values.storage.kind != Storage::kNothing &&
             !(values.type.id == TypeId::kFloat4 && type.id == TypeId::kFloat8)) {
    return absl::InvalidArgumentError(
        absl::StrCat("its ", TypeName(values.type), " values cannot be read as ", TypeName(type)));
  }
  return absl::OkStatus();
}

// A timestamp's zone. Empty if that is UTC, or if the format has no zone.
std::string LocalZone(absl::string_view format) {
  constexpr std::string_view kUtc[] = {"utc", "etc/utc", "gmt",    "etc/gmt",
                                       "z",   "+00:00",  "-00:00", "+0000"};
  if (!absl::StartsWith(format, "ts")) return "";
  const absl::string_view zone = format.substr(format.find(':') + 1);
  return std::ranges::count(kUtc, absl::AsciiStrToLower(zone)) > 0 ? "" : absl::CHexEscape(zone);
}

absl::Status Malformed() { return absl::InvalidArgumentError("its Arrow schema is malformed"); }

}  // namespace

absl::int128 PowerOfTen(int exponent) {
  absl::int128 power = 1;
  for (int i = 0; i < exponent; ++i) power *= 10;
  return power;
}

absl::StatusOr<ArrowFormat> ReadArrowFormat(const ArrowSchema& column, std::optional<Type> wanted) {
  ArrowFormat format;
  const ArrowSchema* schema = &column;
  while (true) {
    if (schema == nullptr || schema->format == nullptr) return Malformed();
    const bool is_run_ends = absl::string_view(schema->format) == "+r";
    if (!is_run_ends && schema->dictionary == nullptr) break;
    if (is_run_ends && (schema->n_children != 2 || schema->children == nullptr)) return Malformed();
    const ArrowSchema* index = is_run_ends ? schema->children[0] : schema;
    if (index == nullptr || index->format == nullptr) return Malformed();
    const std::optional<Values> integers = ReadValues(index->format);
    const bool is_index =
        integers && (IsInteger(integers->type) || integers->storage.kind == Storage::kUnsigned);
    if (!is_index || format.indirections.size() == kMaxIndirections) {
      return Malformed();
    }
    format.indirections.push_back({is_run_ends, integers->storage});
    format.is_ordered |= !is_run_ends && (schema->flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0;
    schema = is_run_ends ? schema->children[1] : schema->dictionary;
  }
  const std::optional<Values> values = ReadValues(schema->format);
  if (!values) return Unsupported(schema->format);
  format.zone = LocalZone(schema->format);
  if (!format.zone.empty() && wanted.value_or(values->type) != values->type) {
    return absl::InvalidArgumentError(absl::StrCat("its times in the zone ", format.zone,
                                                   " cannot be read as ", TypeName(*wanted),
                                                   "; convert them to local times first"));
  }
  RETURN_IF_ERROR(SetType(*values, wanted.value_or(values->type), format));
  return format;
}

}  // namespace gpuagg::internal

#include "server/engine/wire_layout.h"

#include <bit>
#include <cstring>
#include <string>
#include <vector>

#include "server/base/status.h"
#include "server/data/interval.h"
#include "server/data/uuid.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

constexpr uint32_t kNoRow = ~uint32_t{0};

absl::Status BadRow(absl::string_view state, size_t row, absl::string_view problem) {
  return InvalidInput(state, absl::StrCat("row ", row, ": ", problem));
}

// Fills `storage` with what `convert` makes of each row that is not NULL, and returns its view.
template <typename Convert>
absl::StatusOr<ColumnView> Converted(const ColumnView& column, DataType type, Column& storage,
                                     const Convert& convert) {
  const size_t width = ValueBytes(type);
  storage.Reset(type);
  char* const values = storage.Extend(column.rows);
  storage.validity.assign(column.validity.data(), column.validity.size());
  for (size_t row = 0; row < column.rows; ++row) {
    if (column.IsNull(row)) continue;
    ASSIGN_OR_RETURN(const Int128 value, convert(row));
    std::memcpy(values + row * width, &value, width);  // little-endian
  }
  return storage.view();
}

}  // namespace

absl::StatusOr<ColumnView> FromWireLayout(const ColumnView& column, Column& storage) {
  if (column.type.id == TypeId::kTime) {
    for (size_t row = 0; row < column.rows; ++row) {
      const auto micros = ElementAt<int64_t>(column.values, row);
      if ((micros < 0 || micros > kMicrosPerDay) && !column.IsNull(row)) {
        return BadRow(sql_state::kDatetimeFieldOverflow, row, "time out of range");
      }
    }
    return column;
  }
  return Converted(column, column.type, storage, [&](size_t row) -> absl::StatusOr<Int128> {
    if (column.type.id == TypeId::kUuid) return UuidValue(ElementAt<UInt128>(column.values, row));
    const auto parts = ElementAt<IntervalParts>(column.values, row);
    if (const auto value = IntervalValue(parts.months, parts.days, parts.micros)) return *value;
    return BadRow(sql_state::kDatetimeFieldOverflow, row, "interval out of range");
  });
}

void ToWireLayout(DataType type, std::span<char> values) {
  if (!type.is_word_pair()) return;
  for (size_t at = 0; at < values.size(); at += sizeof(Int128)) {
    Int128 value = 0;
    std::memcpy(&value, &values[at], sizeof value);
    const UInt128 bytes = type.id == TypeId::kUuid ? BytesOfUuid(value)
                                                   : std::bit_cast<UInt128>(PartsOfInterval(value));
    std::memcpy(&values[at], &bytes, sizeof bytes);
  }
}

absl::StatusOr<ColumnView> ReadTexts(const ColumnView& texts, const Field& field, Column& storage) {
  const auto read = [&](absl::string_view text) -> absl::StatusOr<Int128> {
    if (field.enum_type != nullptr) return field.enum_type->RankOf(text);
    ASSIGN_OR_RETURN(const Value value, ParseValue(text, field.type));
    return std::get<Int128>(value);
  };
  // Many rows can share one long entry of a dictionary, so each entry is read once.
  std::vector<uint32_t> first_rows(texts.has_dictionary ? texts.strings.size() : 0, kNoRow);
  return Converted(texts, field.type, storage, [&](size_t row) -> absl::StatusOr<Int128> {
    const size_t entry = texts.has_dictionary ? ElementAt<uint32_t>(texts.values, row) : row;
    if (entry >= texts.strings.size()) {
      return BadRow(sql_state::kDataException, row, "its index is past its dictionary");
    }
    if (texts.has_dictionary) {
      if (first_rows[entry] != kNoRow)
        return std::get<Int128>(storage.view().ValueAt(first_rows[entry]));
      first_rows[entry] = static_cast<uint32_t>(row);
    }
    const absl::StatusOr<Int128> value = read(texts.strings[entry]);
    if (!value.ok()) return BadRow(SqlStateOf(value.status()), row, value.status().message());
    return *value;
  });
}

Column LabelsOfRanks(const ColumnView& ranks, size_t first, size_t count, const EnumType& type) {
  Column texts;
  texts.Reset({TypeId::kText});
  for (size_t row = first; row < first + count; ++row) {
    // Only a forged partial state can give a rank that has no label.
    const auto rank = ElementAt<uint32_t>(ranks.values, row);
    const bool is_null = ranks.IsNull(row) || rank >= type.labels().size();
    texts.Append(is_null ? Value() : std::string(type.labels()[rank]));
  }
  return texts;
}

}  // namespace gpuagg::engine

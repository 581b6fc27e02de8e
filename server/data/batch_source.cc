#include "server/data/batch_source.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"

namespace gpuagg::engine {

kernels::Encoding EncodingOf(DataType type) {
  switch (type.id) {
    case TypeId::kBool:
      return kernels::kBits;
    case TypeId::kInt2:
      return kernels::kInt16s;
    case TypeId::kInt4:
    case TypeId::kDate:
    case TypeId::kText:
      return kernels::kInt32s;
    case TypeId::kFloat4:
      return kernels::kFloat32s;
    case TypeId::kFloat8:
      return kernels::kFloat64s;
    default:
      return type.is_wide() ? kernels::kInt128s : kernels::kInt64s;
  }
}

absl::StatusOr<ValueRange> MeasureWideColumn(const ColumnView& column) {
  const ValueRange of_type = RangeOfType(column.type);
  ValueRange range{0, 0};
  for (size_t row = 0; row < column.rows; ++row) {
    const Int128 value = column.IsNull(row) ? 0 : ElementAt<Int128>(column.values, row);
    if (!of_type.Contains({value, value})) {
      return absl::InvalidArgumentError(
          absl::StrCat("row ", row, " has more digits than ", TypeName(column.type), " holds"));
    }
    range = {std::min(range.least, value), std::max(range.greatest, value)};
  }
  return range;
}

void BatchSource::Reset(size_t schema_columns, size_t rows, int64_t first_position) {
  columns_.resize(schema_columns);
  chunk_columns_.resize(schema_columns);
  used_texts_ = 0;
  chunk_ = {0, static_cast<uint32_t>(rows), chunk_columns_};
  source_ = {rows, first_position, columns_, {&chunk_, rows == 0 ? 0U : 1U}};
}

absl::Status BatchSource::SetColumn(size_t index, const ColumnView& column) {
  columns_[index] = {.stats = {.has_nulls = !column.validity.empty()},
                     .value_bits = BitsPerValue(EncodingOf(column.type))};
  chunk_columns_[index] = {EncodingOf(column.type), column.values, column.validity};
  if (column.type.is_wide()) {
    ASSIGN_OR_RETURN(columns_[index].stats.range, MeasureWideColumn(column));
  }
  if (!column.type.is_text()) return absl::OkStatus();

  if (used_texts_ == texts_.size()) texts_.push_back(std::make_unique<CodedText>());
  CodedText& coded = *texts_[used_texts_++];
  RETURN_IF_ERROR(Code(column, coded));
  columns_[index].dictionary = &coded.dictionary;
  chunk_columns_[index].values = {reinterpret_cast<const char*>(coded.codes.data()),
                                  coded.codes.size() * sizeof(int32_t)};
  return absl::OkStatus();
}

// A sender's dictionary is coded again, since its entries may repeat or go unused.
absl::Status BatchSource::Code(const ColumnView& column, CodedText& coded) {
  constexpr int32_t kUnseen = -1;
  constexpr size_t kRowsPerCharge = 1024;
  const size_t code_bytes = (column.rows + column.strings.size()) * sizeof(int32_t);
  RETURN_IF_ERROR(coded.charge.Cover(code_bytes));
  coded.dictionary.Clear();
  coded.codes.assign(column.rows, 0);
  coded.code_of_entry.assign(column.has_dictionary ? column.strings.size() : 0, kUnseen);
  for (size_t row = 0; row < column.rows; ++row) {
    if (row % kRowsPerCharge == kRowsPerCharge - 1) {
      const size_t entries = coded.dictionary.entries().size();
      RETURN_IF_ERROR(coded.charge.Cover(code_bytes + entries * ViewDictionary::kBytesPerEntry));
    }
    if (column.IsNull(row)) continue;
    if (!column.has_dictionary) {
      coded.codes[row] = coded.dictionary.Add(column.strings[row]);
      continue;
    }
    const auto entry = ElementAt<int32_t>(column.values, row);
    if (static_cast<uint32_t>(entry) >= coded.code_of_entry.size()) {
      return absl::InvalidArgumentError(absl::StrCat("row ", row, " has dictionary index ", entry,
                                                     ", but the dictionary has ",
                                                     coded.code_of_entry.size(), " entries"));
    }
    int32_t& code = coded.code_of_entry[entry];
    if (code == kUnseen) code = coded.dictionary.Add(column.strings[entry]);
    coded.codes[row] = code;
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

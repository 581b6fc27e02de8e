#include "server/exec/distinct_rows.h"

#include "kernels/abi/row_error.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {
namespace {

// The value as a kernel holds it.
std::optional<Int128> RowValue(const ChunkColumn& column, size_t row) {
  if (!column.validity.empty() && !BitAt(column.validity, row)) return std::nullopt;
  switch (column.encoding) {
    case kernels::kBits:
      return BitAt(column.values, row) ? 1 : 0;
    case kernels::kInt64s:
      return ElementAt<int64_t>(column.values, row);
    case kernels::kInt128s:
      return ElementAt<Int128>(column.values, row);
    case kernels::kFloat32s:
      return ToOrdered(ElementAt<float>(column.values, row));
    case kernels::kFloat64s:
      return ToOrdered(ElementAt<double>(column.values, row));
    default:
      return CodeAt(column, row);
  }
}

}  // namespace

const std::string& DistinctRows::KeyOf(const SourceChunk& chunk, uint32_t row) const {
  key_.clear();
  for (const Expr& column : input_->row_columns) {
    const std::optional value = RowValue(chunk.columns[query_->plan().columns[column.index]], row);
    key_.push_back(value ? 'v' : 'n');
    const size_t bytes = column.type.is_wide() ? sizeof(Int128) : sizeof(int64_t);
    if (value) key_.append(reinterpret_cast<const char*>(&*value), bytes);  // little-endian
  }
  return key_;
}

bool DistinctRows::Add(const SourceChunk& chunk, uint32_t row) {
  return numbers_.try_emplace(KeyOf(chunk, row), numbers_.size()).second;
}

std::optional<uint32_t> DistinctRows::Find(const SourceChunk& chunk, uint32_t row) const {
  const auto found = numbers_.find(KeyOf(chunk, row));
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

absl::Status DistinctRows::Read(const SourceChunk& chunk, uint32_t row,
                                std::span<Value> values) const {
  for (const Expr& column : input_->row_columns) {
    const int index = query_->plan().columns[column.index];
    const std::optional<Int128> held = RowValue(chunk.columns[index], row);
    Value& value = values[column.index];
    if (!held) {
      value = {};
    } else if (column.type.is_text()) {
      value = std::string(
          query_->source.columns[index].dictionary->entries()[static_cast<size_t>(*held)]);
    } else if (column.type.is_float()) {
      value = FromOrdered(static_cast<int64_t>(*held));
    } else if (column.type.is_numeric() && !RangeOfType(column.type).Contains({*held, *held})) {
      return RowErrorStatus(kernels::kBadNumericInput);
    } else {
      value = *held;
    }
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

#include "server/result/cell.h"

#include <cstring>
#include <string>
#include <type_traits>

#include "absl/strings/str_cat.h"

namespace gpuagg::engine::result {
namespace {

// Each of the appending functions returns whether all cells have values.
template <typename T>
bool AppendFixed(std::span<const Cell> cells, Column& column) {
  char* out = column.Extend(cells.size());
  bool all_valid = true;
  for (const Cell& cell : cells) {
    T element;
    if constexpr (std::is_floating_point_v<T>) {
      element = static_cast<T>(FromOrdered(static_cast<int64_t>(cell.number)));
    } else {
      element = static_cast<T>(cell.number);
    }
    all_valid &= cell.has_value();
    std::memcpy(out, &element, sizeof element);
    out += sizeof element;
  }
  return all_valid;
}

void AddValidRows(size_t count, Column& column) {
  column.rows += count;
  if (!column.validity.empty()) column.validity.resize(BitmapBytes(column.rows), '\xff');
}

bool AppendBools(std::span<const Cell> cells, Column& column) {
  size_t row = column.rows;
  AddValidRows(cells.size(), column);
  column.values.resize(BitmapBytes(column.rows));
  auto* bitmap = reinterpret_cast<uint8_t*>(column.values.data());
  bool all_valid = true;
  for (const Cell& cell : cells) {
    bitmap[row / 8] |= (cell.number != 0 ? 1U : 0U) << (row % 8);
    all_valid &= cell.has_value();
    ++row;
  }
  return all_valid;
}

bool AppendTexts(std::span<const Cell> cells, Column& column) {
  AddValidRows(cells.size(), column);
  bool all_valid = true;
  size_t end = column.values.size();
  size_t added = 0;
  for (const Cell& cell : cells) {
    __builtin_prefetch(cell.text().data());
    added += cell.text().size();
    all_valid &= cell.has_value();
  }
  column.values.resize(end + added);
  column.offsets.resize((column.rows + 1) * sizeof(int32_t));
  char* const bytes = column.values.data();
  char* offsets = column.offsets.data() + column.offsets.size() - cells.size() * sizeof(int32_t);
  for (const Cell& cell : cells) {
    std::ranges::copy(cell.text(), bytes + end);
    end += cell.text().size();
    const auto offset = static_cast<int32_t>(end);
    std::memcpy(offsets, &offset, sizeof offset);
    offsets += sizeof offset;
  }
  return all_valid;
}

bool AppendValues(std::span<const Cell> cells, Column& column) {
  switch (column.type.id) {
    case TypeId::kBool:
      return AppendBools(cells, column);
    case TypeId::kText:
      return AppendTexts(cells, column);
    case TypeId::kFloat4:
      return AppendFixed<float>(cells, column);
    case TypeId::kFloat8:
      return AppendFixed<double>(cells, column);
    default:
      break;
  }
  switch (ValueBytes(column.type)) {
    case sizeof(int16_t):
      return AppendFixed<int16_t>(cells, column);
    case sizeof(int32_t):
      return AppendFixed<int32_t>(cells, column);
    case sizeof(int64_t):
      return AppendFixed<int64_t>(cells, column);
    default:
      return AppendFixed<Int128>(cells, column);
  }
}

}  // namespace

Numeric Cell::numeric() const {
  Numeric value;
  std::memcpy(&value, std::bit_cast<const void*>(static_cast<uint64_t>(number)), sizeof value);
  value.scales =
      kernels::pack_scales(kernels::scale_in(value.scales), static_cast<int>(number >> 64));
  return value;
}

Cell CellViewing(const Value& value) {
  if (const auto* integer = std::get_if<Int128>(&value)) return Cell::Number(*integer);
  if (const auto* real = std::get_if<double>(&value)) return Cell::Float(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return Cell::Text(*text);
  if (const auto* numeric = std::get_if<Numeric>(&value)) return Cell::Unconstrained(*numeric);
  return Cell::Null();
}

void AssignCell(const Cell& cell, DataType type, Value& value) {
  if (!cell.has_value()) {
    value = std::monostate();
  } else if (type.is_float()) {
    value = FromOrdered(static_cast<int64_t>(cell.number));
  } else if (type.is_unconstrained()) {
    value = cell.numeric();
  } else if (!type.is_text()) {
    value = cell.number;
  } else if (auto* text = std::get_if<std::string>(&value)) {
    text->assign(cell.text().data(), cell.text().size());
  } else {
    value.emplace<std::string>(cell.text());
  }
}

absl::Status OverflowError(DataType type) {
  if (type.is_float()) return absl::OutOfRangeError("value out of range: overflow");
  if (type.is_numeric()) return absl::OutOfRangeError("numeric field overflow");
  return absl::OutOfRangeError(absl::StrCat(TypeName(type), " out of range"));
}

void AppendCells(std::span<const Cell> cells, Column& column) {
  const size_t first_row = column.rows;
  if (AppendValues(cells, column)) return;
  MarkNulls(
      first_row, [cells](size_t i) { return !cells[i].has_value(); }, column);
}

}  // namespace gpuagg::engine::result

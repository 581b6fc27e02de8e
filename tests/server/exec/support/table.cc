#include "tests/server/exec/support/table.h"

#include <array>
#include <cmath>
#include <limits>
#include <random>

namespace gpuagg::test {
namespace {

// The keys that a hash table might be tempted to reserve come first.
std::optional<int64_t> KeyNumbered(uint64_t number, bool has_nulls) {
  constexpr std::array<int64_t, 4> kEdges = {0, -1, std::numeric_limits<int64_t>::min(),
                                             std::numeric_limits<int64_t>::max()};
  if (number < kEdges.size()) return kEdges[number];
  if (number == kEdges.size() && has_nulls) return std::nullopt;
  return static_cast<int64_t>(number * 0x9e3779b97f4a7c15);
}

double RandomFloat(Floats floats, std::mt19937_64& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const bool is_rare = random() % 300 == 0;
  if (floats == Floats::kNonFinite && is_rare) {
    return std::array{kInfinity, -kInfinity, std::nan("")}[random() % 3];
  }
  const bool is_wide = floats == Floats::kWide || (floats == Floats::kRareOutliers && is_rare);
  const int reach = is_wide ? 400 : 20;
  const int exponent = static_cast<int>(random() % (2 * reach + 1)) - reach;
  return std::ldexp(static_cast<double>(static_cast<int64_t>(random())), exponent - 63);
}

template <typename T, typename Append>
void AppendOrNull(Column& column, const std::optional<T>& value, Append append) {
  value ? (column.*append)(*value) : column.AppendNull();
}

}  // namespace

Rows MakeRows(const Shape& shape) {
  std::mt19937_64 random(shape.seed);
  const auto has_value = [&] { return !shape.has_nulls || random() % 8 != 0; };
  Rows rows(shape.rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    Row& row = rows[i];
    row.id = static_cast<int32_t>(i);
    const uint64_t later_key = shape.has_hot_key && random() % 10 != 0 ? 0 : random() % shape.keys;
    row.k = KeyNumbered(i < shape.keys ? i : later_key, shape.has_nulls);
    const auto bits = static_cast<int64_t>(random());
    if (has_value()) row.n = bits >> (random() % 4 * 20);
    if (has_value()) row.f = RandomFloat(shape.floats, random);
    const uint64_t text = i < shape.texts ? i : random() % shape.texts;
    if (i < shape.texts || has_value()) row.t = text == 0 ? "" : "é" + std::to_string(text);
  }
  return rows;
}

Table::Table(std::span<const Row> rows)
    : columns_{{"id", TypeId::kInt4},  {"k", TypeId::kInt8},       {"n", TypeId::kInt8},
               {"f", TypeId::kFloat8}, {"t", TypeId::kText},       {"b", TypeId::kBool},
               {"s", TypeId::kInt2},   {"r", TypeId::kFloat4},     {"m", Type::Numeric(12, 2)},
               {"d", TypeId::kDate},   {"ts", TypeId::kTimestamp}, Column::DictionaryText("u")} {
  constexpr std::array kWords = {"red", "Green", "blue", "black", "grey"};
  for (const Row& row : rows) {
    const int64_t mixed = (row.id * int64_t{2654435761} >> 7) % 1000003;
    auto column = columns_.begin();
    column++->AppendInt32(row.id);
    AppendOrNull(*column++, row.k, &Column::AppendInt64);
    AppendOrNull(*column++, row.n, &Column::AppendInt64);
    AppendOrNull(*column++, row.f, &Column::AppendDouble);
    AppendOrNull(*column++, row.t, &Column::AppendText);
    AppendOrNull(*column++, mixed % 11 == 3 ? std::nullopt : std::optional(mixed % 3 == 0),
                 &Column::AppendBool);
    column++->AppendInt16(static_cast<int16_t>(mixed % 201 - 100));
    column++->AppendFloat(static_cast<float>(mixed % 977) / 7);
    column++->AppendInt64(mixed * 997 - 400'000'000);
    column++->AppendInt32(static_cast<int32_t>(19000 + mixed % 800));
    column++->AppendInt64(mixed * 86'400'017);
    column->AppendText(kWords[mixed % kWords.size()]);
  }
  views_.assign(columns_.begin(), columns_.end());
}

std::vector<ColumnView> Table::Slice(size_t first, size_t count) const {
  std::vector<ColumnView> slices = views_;
  for (ColumnView& view : slices) view = view.Slice(first, count);
  return slices;
}

std::vector<Field> Table::schema() const {
  std::vector<Field> fields;
  fields.reserve(views_.size());
  for (const ColumnView& view : views_) fields.push_back({std::string(view.name()), view.type()});
  return fields;
}

}  // namespace gpuagg::test

#include "client/cli/bench/datasets.h"

#include <array>
#include <utility>

namespace gpuagg::cli {
namespace {

class RowsBuilder {
 public:
  RowsBuilder(size_t first_row, size_t row_count) : first_row_(first_row), row_count_(row_count) {}

  template <typename ValueOf>
  void Add(std::string_view name, Type type, ValueOf value_of, ColumnView::Buffers buffers = {}) {
    using Stored = decltype(value_of(0));
    const auto values = std::make_shared<std::vector<Stored>>(row_count_);
    Stored* out = values->data();
    for (size_t row = first_row_, end = row + row_count_; row < end; ++row) *out++ = value_of(row);
    buffers.values = values->data();
    rows_.columns.emplace_back(name, type, row_count_, buffers);
    rows_.buffers.push_back(values);
    rows_.bytes += row_count_ * sizeof(Stored);
  }

  // Text that is one of up to three letters.
  template <typename IndexOf>
  void AddLetters(std::string_view name, std::string_view letters, IndexOf index_of) {
    static constexpr std::array<int32_t, 4> kOffsets = {0, 1, 2, 3};
    Add(name, TypeId::kText, index_of,
        {.offsets = kOffsets.data(), .text = letters, .dictionary_size = std::ssize(letters)});
  }

  Rows Build() && { return std::move(rows_); }

 private:
  const size_t first_row_;
  const size_t row_count_;
  Rows rows_;
};

Rows GenerateLineitem(const DataOptions& options, size_t first_row, size_t row_count) {
  constexpr Type kDecimal = Type::Numeric(15, 2);
  const Lineitem table(options);
  RowsBuilder rows(first_row, row_count);
  rows.Add("l_quantity", kDecimal, [=](size_t row) { return table.Quantity(row); });
  rows.Add("l_extendedprice", kDecimal, [=](size_t row) { return table.ExtendedPrice(row); });
  rows.Add("l_discount", kDecimal, [=](size_t row) { return table.Discount(row); });
  rows.Add("l_tax", kDecimal, [=](size_t row) { return table.Tax(row); });
  rows.AddLetters("l_returnflag", Lineitem::kReturnFlags,
                  [=](size_t row) { return table.ReturnFlag(row); });
  rows.AddLetters("l_linestatus", Lineitem::kLineStatuses,
                  [=](size_t row) { return table.LineStatus(row); });
  rows.Add("l_shipdate", TypeId::kDate, [=](size_t row) { return table.ShipDate(row); });
  return std::move(rows).Build();
}

Rows GenerateX(const DataOptions& options, size_t first_row, size_t row_count) {
  const X table(options);
  RowsBuilder rows(first_row, row_count);
  rows.Add("id4", TypeId::kInt4, [=](size_t row) { return table.Id4(row); });
  rows.Add("id6", TypeId::kInt4, [=](size_t row) { return table.Id6(row); });
  rows.Add("v1", TypeId::kInt4, [=](size_t row) { return table.V1(row); });
  rows.Add("v2", TypeId::kInt4, [=](size_t row) { return table.V2(row); });
  rows.Add("v3", TypeId::kFloat8, [=](size_t row) { return table.V3(row); });
  return std::move(rows).Build();
}

Rows GenerateWords(const DataOptions& options, size_t first_row, size_t row_count) {
  RowsBuilder rows(first_row, row_count);
  rows.Add("word", TypeId::kInt8, [seed = options.seed](size_t row) { return WordAt(seed, row); });
  return std::move(rows).Build();
}

}  // namespace

const Dataset kLineitem = {"lineitem", 60'000'000, GenerateLineitem};
const Dataset kX = {"x", 100'000'000, GenerateX};
const Dataset kWords = {"words", 100'000'000, GenerateWords};

}  // namespace gpuagg::cli

#include "client/cli/bench/datasets.h"

#include <utility>

#include "client/cli/bench/rows_builder.h"

namespace gpuagg::cli {
namespace {

Rows GenerateLineitem(const DataOptions& options, size_t first_row, size_t row_count) {
  constexpr Type kDecimal = Type::Numeric(15, 2);
  const Lineitem table(options);
  RowsBuilder rows(first_row, row_count);
  rows.Add("l_quantity", kDecimal, [=](size_t row) { return table.Quantity(row); });
  rows.Add("l_extendedprice", kDecimal, [=](size_t row) { return table.ExtendedPrice(row); });
  rows.Add("l_discount", kDecimal, [=](size_t row) { return table.Discount(row); });
  rows.Add("l_tax", kDecimal, [=](size_t row) { return table.Tax(row); });
  rows.AddCoded("l_returnflag", Lineitem::kReturnFlags,
                [=](size_t row) { return table.ReturnFlag(row); });
  rows.AddCoded("l_linestatus", Lineitem::kLineStatuses,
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

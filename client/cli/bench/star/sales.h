#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "client/cli/bench/datasets.h"
#include "client/cli/bench/random_column.h"

namespace gpuagg::cli {

// What a sale refers to. The first four are tables. The others are columns of the sale itself,
// which a query filters in the same way.
enum class Dimension : uint8_t { kDay, kCustomer, kSupplier, kPart, kSaleQuantity, kSaleDiscount };
inline constexpr size_t kDimensionCount = 6;

// A column that queries filter or group by. Its values are numbered from 0 in sorted order, and
// those numbers are its codes.
struct Attribute {
  Dimension dimension;
  const char* name;
  int32_t code_count;
  // Gives the code of a row of the dimension.
  int32_t (*code_of)(uint64_t seed, size_t row);
  // Exactly one of these is set. Each gives the value of a code.
  std::string (*text)(int32_t code);
  int32_t (*number)(int32_t code) = nullptr;
};

extern const Attribute kYear, kMonthNumber, kMonthName, kWeek;
extern const Attribute kCustomerRegion, kCustomerNation, kCustomerCity;
extern const Attribute kSupplierRegion, kSupplierNation, kSupplierCity;
extern const Attribute kMaker, kCategory, kBrand;
extern const Attribute kQuantity, kDiscount;

extern const Dataset kSales;
// In the order of Dimension.
extern const std::array<Dataset, 4> kDimensionTables;

// The facts, as functions of a row's index. Money is in cents. tests/bench/duckdb_star.py has the
// same steps in SQL.
class Sales {
 public:
  // For each dimension, a number of rows or the index of one.
  using PerDimension = std::array<int32_t, kDimensionCount>;

  explicit Sales(const DataOptions& options);

  const PerDimension& dimension_sizes() const { return sizes_; }

  int32_t RowIn(Dimension dimension, size_t sale) const {
    const auto index = static_cast<size_t>(dimension);
    // The four lines of an order have the same day and customer.
    const bool is_of_order = dimension == Dimension::kDay || dimension == Dimension::kCustomer;
    return references_[index].Below(sizes_[index], is_of_order ? sale / 4 : sale);
  }

  int32_t Price(size_t sale) const {
    return (1 + RowIn(Dimension::kSaleQuantity, sale)) * UnitPrice(sale);
  }
  int32_t Revenue(size_t sale) const {
    return Price(sale) * (100 - RowIn(Dimension::kSaleDiscount, sale)) / 100;
  }
  int32_t Cost(size_t sale) const { return UnitPrice(sale) * 6 / 10; }

 private:
  int32_t UnitPrice(size_t sale) const { return 90'000 + unit_price_.Below(120'000, sale); }

  PerDimension sizes_;
  uint64_t seed_;
  std::array<RandomColumn, kDimensionCount> references_ = {
      {{seed_, 0}, {seed_, 1}, {seed_, 2}, {seed_, 3}, {seed_, 4}, {seed_, 5}}};
  RandomColumn unit_price_{seed_, 6};
};

}  // namespace gpuagg::cli

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/bench/random_column.h"
#include "gpuagg/column.h"

// The tables of the benchmarks, as functions of a row's index.
namespace gpuagg::cli {

struct DataOptions {
  size_t row_count = 0;
  uint64_t seed = 0;
  // Half the rows of `x` get the same keys.
  bool skewed = false;
  // `events` holds this many copies of each event, of which only the first is ever asked about.
  size_t copies = 1;
  // The columns by which the server is to keep the table in order.
  std::vector<std::string> order_by;
};

// Some rows of a table.
struct Rows {
  std::vector<ColumnView> columns;
  std::vector<std::shared_ptr<void>> buffers;
  size_t bytes = 0;
};

struct Dataset {
  const char* name;
  size_t full_row_count;
  Rows (*generate)(const DataOptions& options, size_t first_row, size_t row_count);
};

extern const Dataset kLineitem;
extern const Dataset kX;
extern const Dataset kWords;

// The columns of TPC-H's lineitem that Q1 and Q6 read, unsorted. Decimals are in hundredths.
class Lineitem {
 public:
  // In days since 1970.
  static constexpr int32_t kFirstShipDate = 8036;  // 1992-01-02
  static constexpr int32_t kLastShipDate = 10561;  // 1998-12-01
  static constexpr int32_t kCurrentDate = 9298;    // 1995-06-17
  static constexpr int32_t kShipDates = kLastShipDate - kFirstShipDate + 1;
  static constexpr int64_t kLeastQuantity = 100;
  static constexpr std::string_view kReturnFlags = "ANR";
  static constexpr std::string_view kLineStatuses = "FO";

  explicit Lineitem(const DataOptions& options) : seed_(options.seed) {}

  int64_t Quantity(size_t row) const { return kLeastQuantity * Units(row); }
  int64_t ExtendedPrice(size_t row) const {
    return Units(row) * (90'000 + unit_price_.Below(120'000, row));
  }
  int64_t Discount(size_t row) const { return discount_.Below(11, row); }
  int64_t Tax(size_t row) const { return tax_.Below(9, row); }
  int32_t ShipDate(size_t row) const { return kFirstShipDate + ship_date_.Below(kShipDates, row); }
  // Indexes into the letters above.
  int32_t ReturnFlag(size_t row) const {
    const bool received = ShipDate(row) + 1 + transit_.Below(30, row) <= kCurrentDate;
    const int32_t returned = returned_.Below(2, row);
    return received ? 2 * returned : 1;
  }
  int32_t LineStatus(size_t row) const { return ShipDate(row) > kCurrentDate ? 1 : 0; }

 private:
  int64_t Units(size_t row) const { return 1 + units_.Below(50, row); }

  uint64_t seed_;
  RandomColumn units_{seed_, 0};
  RandomColumn unit_price_{seed_, 1};
  RandomColumn discount_{seed_, 2};
  RandomColumn tax_{seed_, 3};
  RandomColumn ship_date_{seed_, 4};
  RandomColumn transit_{seed_, 5};
  RandomColumn returned_{seed_, 6};
};

// The columns of db-benchmark's group-by table that its questions 4 and 5 read.
class X {
 public:
  static constexpr int32_t kId4Values = 100;

  explicit X(const DataOptions& options)
      : options_(options),
        id6_values_(static_cast<int32_t>(std::max<size_t>(options.row_count / 100, 1))) {}

  int32_t id6_values() const { return id6_values_; }

  // Keys count from 1.
  int32_t Id4(size_t row) const { return IsHot(row) ? 1 : 1 + id4_.Below(kId4Values, row); }
  int32_t Id6(size_t row) const { return IsHot(row) ? 1 : 1 + id6_.Below(id6_values_, row); }
  int32_t V1(size_t row) const { return 1 + v1_.Below(5, row); }
  int32_t V2(size_t row) const { return 1 + v2_.Below(15, row); }
  // Below 100, with six decimal places.
  double V3(size_t row) const { return v3_.Below(100'000'000, row) / 1e6; }

 private:
  bool IsHot(size_t row) const { return options_.skewed && hot_.Below(2, row) == 0; }

  DataOptions options_;
  int32_t id6_values_;
  RandomColumn id4_{options_.seed, 0};
  RandomColumn id6_{options_.seed, 1};
  RandomColumn v1_{options_.seed, 2};
  RandomColumn v2_{options_.seed, 3};
  RandomColumn v3_{options_.seed, 4};
  RandomColumn hot_{options_.seed, 5};
};

}  // namespace gpuagg::cli

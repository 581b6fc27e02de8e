#include "client/cli/bench/star/sales.h"

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/civil_time.h"
#include "client/cli/bench/rows_builder.h"

namespace gpuagg::cli {
namespace {

using enum Dimension;

constexpr int32_t kFirstYear = 2016;
constexpr int32_t kYears = 7;
constexpr int32_t kDays = 2557;
constexpr int32_t kCities = 250;
constexpr int32_t kBrands = 1000;

absl::CivilDay DayAt(size_t row) {
  return absl::CivilDay(kFirstYear) + static_cast<absl::civil_diff_t>(row);
}

int32_t YearCode(uint64_t /*seed*/, size_t row) {
  return static_cast<int32_t>(DayAt(row).year() - kFirstYear);
}
int32_t MonthCode(uint64_t seed, size_t row) {
  return 12 * YearCode(seed, row) + DayAt(row).month() - 1;
}
int32_t WeekCode(uint64_t /*seed*/, size_t row) { return (absl::GetYearDay(DayAt(row)) - 1) / 7; }
int32_t RowCode(uint64_t /*seed*/, size_t row) { return static_cast<int32_t>(row); }

// Each row has a random city or brand, and each `kWidth` of those make a nation, a category, etc.
template <uint32_t kColumn, int32_t kCount, int32_t kWidth>
int32_t RandomCode(uint64_t seed, size_t row) {
  return RandomColumn(seed, kColumn).Below(kCount, row) / kWidth;
}

template <int32_t kFirst>
int32_t From(int32_t code) {
  return kFirst + code;
}
int32_t MonthNumber(int32_t code) { return 100 * (kFirstYear + code / 12) + code % 12 + 1; }
std::string MonthName(int32_t code) {
  return absl::StrFormat("%d-%02d", kFirstYear + code / 12, code % 12 + 1);
}
std::string Region(int32_t code) { return absl::StrFormat("region-%d", code); }
std::string Nation(int32_t code) { return absl::StrFormat("nation-%02d", code); }
std::string City(int32_t code) { return absl::StrFormat("city-%03d", code); }
std::string Maker(int32_t code) { return absl::StrFormat("maker-%d", code); }
std::string Category(int32_t code) { return absl::StrFormat("category-%02d", code); }
std::string Brand(int32_t code) { return absl::StrFormat("brand-%03d", code); }

// A day's key is a number such as 20160229, so those keys have gaps.
int32_t KeyOf(Dimension dimension, size_t row) {
  static const std::vector<int32_t> kDayKeys = [] {
    std::vector<int32_t> keys(kDays);
    for (size_t day = 0; day < keys.size(); ++day) {
      keys[day] = 100 * MonthNumber(MonthCode(0, day)) + DayAt(day).day();
    }
    return keys;
  }();
  return dimension == kDay ? kDayKeys[row] : static_cast<int32_t>(row) + 1;
}

template <const Attribute*... kAttributes>
Rows GenerateDimension(const DataOptions& options, size_t first_row, size_t row_count) {
  const std::array attributes = {kAttributes...};
  RowsBuilder rows(first_row, row_count);
  rows.Add("id", TypeId::kInt4, [&](size_t row) { return KeyOf(attributes[0]->dimension, row); });
  for (const Attribute* attribute : attributes) {
    const auto code_of = [&](size_t row) { return attribute->code_of(options.seed, row); };
    if (attribute->text != nullptr) {
      rows.AddText(attribute->name,
                   [&](size_t row, std::string& text) { text += attribute->text(code_of(row)); });
    } else {
      rows.Add(attribute->name, TypeId::kInt4,
               [&](size_t row) { return attribute->number(code_of(row)); });
    }
  }
  return std::move(rows).Build();
}

Rows GenerateSales(const DataOptions& options, size_t first_row, size_t row_count) {
  const Sales sales(options);
  RowsBuilder rows(first_row, row_count);
  const auto add_key = [&](const char* name, Dimension dimension) {
    rows.Add(name, TypeId::kInt4,
             [&](size_t row) { return KeyOf(dimension, sales.RowIn(dimension, row)); });
  };
  add_key("day_id", kDay);
  add_key("customer_id", kCustomer);
  add_key("supplier_id", kSupplier);
  add_key("part_id", kPart);
  for (const Attribute* attribute : {&kQuantity, &kDiscount}) {
    rows.Add(attribute->name, TypeId::kInt4,
             [&](size_t row) { return attribute->number(sales.RowIn(attribute->dimension, row)); });
  }
  rows.Add("price", TypeId::kInt4, [&](size_t row) { return sales.Price(row); });
  rows.Add("revenue", TypeId::kInt4, [&](size_t row) { return sales.Revenue(row); });
  rows.Add("cost", TypeId::kInt4, [&](size_t row) { return sales.Cost(row); });
  return std::move(rows).Build();
}

}  // namespace

const Attribute kYear = {kDay, "year", kYears, YearCode, nullptr, From<kFirstYear>};
const Attribute kMonthNumber = {kDay, "month_number", 12 * kYears, MonthCode, nullptr, MonthNumber};
const Attribute kMonthName = {kDay, "month_name", 12 * kYears, MonthCode, MonthName};
// No query asks for the last day or two of a year, which are its week 53.
const Attribute kWeek = {kDay, "week", 52, WeekCode, nullptr, From<1>};

const Attribute kCustomerRegion = {kCustomer, "region", 5, RandomCode<7, kCities, 50>, Region};
const Attribute kCustomerNation = {kCustomer, "nation", 25, RandomCode<7, kCities, 10>, Nation};
const Attribute kCustomerCity = {kCustomer, "city", kCities, RandomCode<7, kCities, 1>, City};
const Attribute kSupplierRegion = {kSupplier, "region", 5, RandomCode<8, kCities, 50>, Region};
const Attribute kSupplierNation = {kSupplier, "nation", 25, RandomCode<8, kCities, 10>, Nation};
const Attribute kSupplierCity = {kSupplier, "city", kCities, RandomCode<8, kCities, 1>, City};
const Attribute kMaker = {kPart, "maker", 5, RandomCode<9, kBrands, 200>, Maker};
const Attribute kCategory = {kPart, "category", 25, RandomCode<9, kBrands, 40>, Category};
const Attribute kBrand = {kPart, "brand", kBrands, RandomCode<9, kBrands, 1>, Brand};

const Attribute kQuantity = {kSaleQuantity, "quantity", 50, RowCode, nullptr, From<1>};
const Attribute kDiscount = {kSaleDiscount, "discount", 11, RowCode, nullptr, From<0>};

const Dataset kSales = {"sales", 60'000'000, GenerateSales};
const std::array<Dataset, 4> kDimensionTables = {{
    {"days", kDays, GenerateDimension<&kYear, &kMonthNumber, &kMonthName, &kWeek>},
    {"customers", 300'000, GenerateDimension<&kCustomerRegion, &kCustomerNation, &kCustomerCity>},
    {"suppliers", 20'000, GenerateDimension<&kSupplierRegion, &kSupplierNation, &kSupplierCity>},
    {"parts", 800'000, GenerateDimension<&kMaker, &kCategory, &kBrand>},
}};

Sales::Sales(const DataOptions& options) : seed_(options.seed) {
  const auto one_for = [&](size_t sales) {
    return static_cast<int32_t>(std::max<size_t>(options.row_count / sales, 1));
  };
  // From 6 million sales on, the parts grow only with the logarithm.
  const auto doublings = static_cast<int32_t>(std::bit_width(options.row_count / 6'000'000));
  const int32_t parts = doublings > 0 ? 200'000 * doublings : one_for(30);
  sizes_ = {kDays, one_for(200), one_for(3000), parts, kQuantity.code_count, kDiscount.code_count};
}

}  // namespace gpuagg::cli

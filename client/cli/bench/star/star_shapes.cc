#include "client/cli/bench/star/star_shapes.h"

namespace gpuagg::cli {
namespace {

using Flight = StarShape::Flight;
using enum StarShape::Measure;

constexpr Flight kRebates = {
    "select sum(f.price * f.discount) from {sales} f join {days} d on d.id = f.day_id where $1",
    kRebate};
constexpr Flight kBrands = {
    "select $0, sum(f.revenue) from {sales} f join {days} d on d.id = f.day_id "
    "join {parts} p on p.id = f.part_id join {suppliers} s on s.id = f.supplier_id "
    "where $1 group by $0 order by $0",
    kRevenue};
constexpr Flight kTrade = {
    "select $0, sum(f.revenue) as total from {customers} c, {suppliers} s, {days} d, {sales} f "
    "where c.id = f.customer_id and s.id = f.supplier_id and d.id = f.day_id and $1 "
    "group by $0 order by 1, total desc, 2, 3",
    kRevenue, /*is_ranked=*/true};
constexpr Flight kProfits = {
    "select $0, sum(f.revenue - f.cost) from {sales} f join {days} d on d.id = f.day_id "
    "join {customers} c on c.id = f.customer_id join {suppliers} s on s.id = f.supplier_id "
    "join {parts} p on p.id = f.part_id where $1 group by $0 order by $0",
    kProfit};

}  // namespace

absl::Span<const StarShape> StarShapes() {
  static const StarShape kShapes[] = {
      {"1_1", &kRebates, {{&kYear}, {&kDiscount, 3}, {&kQuantity, 24}}, {}},
      {"1_2", &kRebates, {{&kMonthNumber}, {&kDiscount, 3}, {&kQuantity, 10}}, {}},
      {"1_3", &kRebates, {{&kWeek}, {&kYear}, {&kDiscount, 3}, {&kQuantity, 10}}, {}},
      {"2_1", &kBrands, {{&kCategory}, {&kSupplierRegion}}, {&kYear, &kBrand}},
      {"2_2", &kBrands, {{&kBrand, 8}, {&kSupplierRegion}}, {&kYear, &kBrand}},
      {"2_3", &kBrands, {{&kBrand}, {&kSupplierRegion}}, {&kYear, &kBrand}},
      {"3_1",
       &kTrade,
       {{&kCustomerRegion}, {&kSupplierRegion}, {&kYear, 6}},
       {&kYear, &kCustomerNation, &kSupplierNation}},
      {"3_2",
       &kTrade,
       {{&kCustomerNation}, {&kSupplierNation}, {&kYear, 6}},
       {&kYear, &kCustomerCity, &kSupplierCity}},
      {"3_3",
       &kTrade,
       {{&kCustomerCity, 2}, {&kSupplierCity, 2}, {&kYear, 6}},
       {&kYear, &kCustomerCity, &kSupplierCity}},
      {"3_4",
       &kTrade,
       {{&kCustomerCity, 2}, {&kSupplierCity, 2}, {&kMonthName}},
       {&kYear, &kCustomerCity, &kSupplierCity}},
      {"4_1",
       &kProfits,
       {{&kCustomerRegion}, {&kSupplierRegion}, {&kMaker, 2}},
       {&kYear, &kCustomerNation}},
      {"4_2",
       &kProfits,
       {{&kCustomerRegion}, {&kSupplierRegion}, {&kYear, 2}, {&kMaker, 2}},
       {&kYear, &kSupplierNation, &kCategory}},
      {"4_3",
       &kProfits,
       {{&kCustomerRegion}, {&kSupplierNation}, {&kYear, 2}, {&kCategory}},
       {&kYear, &kSupplierCity, &kBrand}},
  };
  return kShapes;
}

}  // namespace gpuagg::cli

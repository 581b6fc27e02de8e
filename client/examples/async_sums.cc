// Totals many small orders with asynchronous calls. Usage: async_sums [ADDRESS]

#include <cstdint>
#include <iostream>
#include <vector>

#include "gpuagg/client.h"

int main(int argc, char** argv) {
  std::vector<std::vector<int32_t>> orders;
  for (int32_t i = 1; i <= 100'000; ++i) orders.push_back({i, 2 * i, 3 * i});
  std::vector<absl::StatusOr<int64_t>> totals(orders.size());

  gpuagg::ClientOptions options;
  if (argc > 1) options.address = argv[1];

  gpuagg::Client client(options);
  const absl::StatusOr<gpuagg::Statement> sum = client.Prepare(
      {.sql = "select sum(amount) from t", .schema = {{"amount", gpuagg::TypeId::kInt4}}});
  if (!sum.ok()) {
    std::cerr << sum.status() << '\n';
    return 1;
  }
  for (size_t i = 0; i < orders.size(); ++i) {
    sum->Submit({gpuagg::ColumnView::Int4("amount", orders[i])}, {},
                [&total = totals[i]](const absl::StatusOr<gpuagg::Result>& result) {
                  if (result.ok()) {
                    total = result->column(0).GetInt(0);
                  } else {
                    total = result.status();
                  }
                });
  }
  client.Wait();

  int64_t all = 0;
  for (const absl::StatusOr<int64_t>& total : totals) {
    if (!total.ok()) {
      std::cerr << total.status() << '\n';
      return 1;
    }
    all += *total;
  }
  std::cout << totals.size() << " orders come to " << all << '\n';
  return 0;
}

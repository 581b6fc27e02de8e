#include "client/cli/bench/star/star_tables.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {

StarTables::StarTables(const ClientOptions& server, const DataOptions& data)
    : sales_(server, kSales, data) {
  const Sales sales(data);
  for (size_t i = 0; i < kDimensionTables.size(); ++i) {
    const auto row_count = static_cast<size_t>(sales.dimension_sizes()[i]);
    dimensions_.emplace_back(server, kDimensionTables[i],
                             DataOptions{.row_count = row_count, .seed = data.seed});
  }
}

absl::Status StarTables::Load() {
  for (BenchTable& table : dimensions_) RETURN_IF_ERROR(table.Load());
  return sales_.Load();
}

std::string StarTables::WithNames(std::string_view sql) const {
  std::vector<std::pair<std::string, std::string>> names = {{"{sales}", sales_.name()}};
  for (size_t i = 0; i < dimensions_.size(); ++i) {
    names.emplace_back(absl::StrCat("{", kDimensionTables[i].name, "}"), dimensions_[i].name());
  }
  return absl::StrReplaceAll(std::string(sql), names);
}

}  // namespace gpuagg::cli

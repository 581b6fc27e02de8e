#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/csv/csv_table.h"
#include "gpuagg/client.h"

namespace gpuagg::cli {

// Runs SQL on CSV files, starting again if a late row changes how a column is read.
class FileQuery {
 public:
  // REQUIRES: the arguments outlive the query, and `table` is open.
  FileQuery(Client& client, CsvTable& table, const std::string& sql,
            absl::Span<const Value> parameters, std::string_view time_zone);

  // Also prints the notes on how the files were read.
  absl::StatusOr<Result> Run();

 private:
  // Gives no result if it must be repeated.
  absl::StatusOr<std::optional<Result>> Attempt();
  // Finds types for the columns that suit the SQL, and puts them in `schema_`.
  absl::StatusOr<Description> Plan();
  // Looks among the types that the mentioned columns could also have for some that suit the SQL.
  absl::StatusOr<Description> TryOtherTypes(const absl::Status& error);
  // Asks the server to plan the SQL. The used columns that it gives are indexes into all of
  // `schema`.
  absl::StatusOr<Description> Describe(const std::vector<Field>& schema);
  // The part of `schema` that the server is told of.
  std::vector<Field> Offered(const std::vector<Field>& schema) const;

  Client& client_;
  CsvTable& table_;
  const std::string& sql_;
  const absl::Span<const Value> parameters_;
  const std::string_view time_zone_;
  // These are indexes of the table's columns.
  std::vector<size_t> mentioned_;  // whose names are words of the SQL
  std::vector<size_t> offered_;    // that the server is told of
  std::vector<size_t> used_;       // that the plan reads
  std::vector<Field> schema_;
};

}  // namespace gpuagg::cli

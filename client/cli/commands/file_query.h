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

// Runs SQL on CSV files, starting again if a late row corrects a guess.
class FileQuery {
 public:
  // All of these outlive it, and `table` is open.
  FileQuery(Client& client, CsvTable& table, const std::string& sql,
            absl::Span<const Value> parameters);

  // Also prints the notes on the guesses.
  absl::StatusOr<Result> Run();

 private:
  // Gives no result if it must be repeated.
  absl::StatusOr<std::optional<Result>> Attempt();
  // Sets `schema_`.
  absl::StatusOr<Description> Plan();
  // Looks among the types that the mentioned columns could also have for some that suit the SQL.
  absl::StatusOr<Description> TryOtherTypes(const absl::Status& error);
  // The used columns that it gives are indexes into all of `schema`.
  absl::StatusOr<Description> Describe(const std::vector<Field>& schema);
  // The part of `schema` that the server is told of.
  std::vector<Field> Offered(const std::vector<Field>& schema) const;

  Client& client_;
  CsvTable& table_;
  const std::string& sql_;
  const absl::Span<const Value> parameters_;
  // At least the columns that the SQL names.
  std::vector<size_t> mentioned_;
  std::vector<size_t> offered_;
  std::vector<size_t> used_;
  std::vector<Field> schema_;
};

}  // namespace gpuagg::cli

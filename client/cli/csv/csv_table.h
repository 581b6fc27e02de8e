#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/csv/csv_options.h"
#include "client/cli/csv/csv_reader.h"
#include "client/cli/csv/type_guess.h"
#include "gpuagg/column.h"

namespace gpuagg::cli {

// CSV files as typed columns. A type that the user has not declared is guessed from the first
// rows, and every later row is checked against the guess.
class CsvTable {
 public:
  using Sink = std::function<absl::Status(absl::Span<const ColumnView> columns, size_t row_count)>;

  CsvTable(const std::vector<std::string>& paths, CsvOptions options);

  // Reads the names and a sample of the rows.
  absl::Status Open();

  // In place of the guess, as --type does.
  void Declare(size_t column, Type type) { columns_[column] = {.declared = type}; }

  // A column with nothing but NULLs so far gets `type_of_nulls`.
  std::vector<Field> Schema(Type type_of_nulls) const;

  // Reads on from wherever reading stopped, until no further row can change these columns' types.
  // Earlier rows must have been sampled, or read by `Read`, for the same columns.
  absl::Status Settle(absl::Span<const size_t> columns);

  // Passes these columns of all rows to `sink`, in batches. Returns false, and settles the
  // columns, if a row did not fit a guess: then the schema may have changed, and it can be called
  // again.
  absl::StatusOr<bool> Read(const std::vector<Field>& schema, absl::Span<const size_t> columns,
                            const Sink& sink);

  // Guesses about these columns that the user should hear of.
  std::vector<std::string> Notes(absl::Span<const size_t> columns) const;

 private:
  struct ColumnState {
    // Whether a row yet unread could change its type.
    bool is_open() const { return !declared && !seen_to_end && !guess.is_settled(); }

    std::optional<Type> declared;
    TypeGuess guess;
    bool seen_to_end = false;
  };

  absl::Status ApplyDeclaredTypes();
  bool AnyOpen(absl::Span<const size_t> columns) const;
  bool IsNull(const CsvField& field) const;
  void Observe(absl::Span<const size_t> columns);
  absl::Status MarkEnd(absl::Span<const size_t> columns);
  // False if the field is no value of the column's type, or would change the guess.
  bool Append(size_t column, Type type, Column& out);
  absl::Status NotOfType(size_t column, Type type);

  const CsvOptions options_;
  CsvReader reader_;
  std::vector<ColumnState> columns_;
  std::string scratch_;
};

}  // namespace gpuagg::cli

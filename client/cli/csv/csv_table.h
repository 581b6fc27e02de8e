#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/csv/column_builder.h"
#include "client/cli/csv/csv_options.h"
#include "client/cli/csv/csv_reader.h"
#include "client/cli/csv/type_guess.h"
#include "client/cli/progress.h"
#include "gpuagg/column.h"

namespace gpuagg::cli {

// CSV files as typed columns. How to read a column is guessed from the first rows, and every later
// row is checked against the guess.
class CsvTable {
 public:
  using Columns = absl::Span<const size_t>;
  using Sink =
      absl::FunctionRef<absl::Status(absl::Span<const ColumnView> columns, size_t row_count)>;

  // What has been made of one column, for the user to see.
  struct Report {
    std::string form;
    std::string example;
    absl::Status doubt;
  };

  CsvTable(const std::vector<std::string>& paths, CsvOptions options);

  // Reads the names and a sample of the rows.
  absl::Status Open();

  const CsvReader& reader() const { return reader_; }
  const std::vector<std::string>& names() const { return reader_.names(); }
  std::vector<size_t> AllColumns() const;

  // In place of the guess, for rows that join a table. A value that the type would change is
  // refused.
  void Declare(size_t column, Type type) {
    columns_[column].guess.Declare(type, /*by_user=*/false);
  }

  // The types that hold all that has been seen of a column, the likeliest first.
  std::vector<Type> Types(size_t column) const { return columns_[column].guess.Types(context_); }
  // With the likeliest types. `for_keeping` makes a column of NULLs text, which holds whatever may
  // be added later.
  std::vector<Field> Schema(bool for_keeping = false) const;

  // Reads until no further row can change how these columns are read.
  absl::Status Settle(Columns columns);
  // The same, for those whose types are not declared.
  absl::Status SettleTypes(Columns columns);

  // Settles every column and counts every row, just after `Open`.
  absl::Status ObserveRest();

  // An error if one of the columns can be read in more than one way, as far as it has been seen.
  absl::Status Doubt(Columns columns) const;

  // An error if the first row may be either a header or data. The user settles that by naming a
  // column that exists in only one reading. `shows_names` says that the user will see the names.
  absl::Status HeaderDoubt(Columns named, bool shows_names) const;

  // Passes these columns of all rows to `sink`, in batches, as the schema's types. Returns false,
  // and settles the columns, if a row did not fit a guess: then it can be called again, with a new
  // schema. `may_sort` refuses text that is mostly numbers or dates.
  absl::StatusOr<bool> Read(const std::vector<Field>& schema, Columns columns, bool may_sort,
                            Sink sink);

  // Ends the progress bar, and says what was skipped, and why any of these columns is text.
  void PrintNotes(Columns text_columns = {});
  Report ReportOn(size_t column, Type type) const;

 private:
  struct ColumnState {
    // Whether a row yet unread could change how it is read.
    bool is_open() const { return !is_seen_to_end && !guess.is_settled(); }

    TypeGuess guess;
    bool is_seen_to_end = false;
    // The guess has had every row that the reader has passed.
    bool is_followed = true;
    // The first errors that `ObserveAll` had from `TextDoubt` and `DigitGroupsDoubt`.
    absl::Status text_doubt;
    absl::Status digit_groups_doubt;
  };

  absl::Status ApplyDeclaredTypes();
  // Reads on, for at least that much or to the end.
  absl::Status ObserveAll(size_t bytes);
  bool IsDeclared(size_t column) const { return columns_[column].guess.declared().has_value(); }
  bool AnyOpen(Columns columns) const;
  bool IsMarkedNull(std::string_view raw) const;
  // An error if the current field, as text, may stand for NULL.
  absl::Status TextDoubt(size_t column) const;
  // An error if the current field is like 9:05 or 12/2023, and text would sort it wrongly.
  absl::Status DigitGroupsDoubt(size_t column) const;
  void Observe(Columns columns);
  void Follow(Columns columns);
  absl::Status MarkEnd(Columns columns);

  // Each returns false if the field is no value of the column's type, or changes the guess.
  bool SetText(size_t column, size_t row, ColumnBuilder& out);
  bool SetValue(size_t column, size_t row, ColumnBuilder& out);
  // Tells the guess of a field with new looks, and returns whether the reading still stands.
  bool Learn(size_t column, Looks looks, const Reading& reading);
  // Fails unless reading again may cure a field that was not set.
  absl::Status CheckMisfit(size_t column, const Reading& reading);

  const CsvOptions options_;
  CsvReader reader_;
  ProgressBar progress_;
  GuessContext context_;
  std::vector<ColumnState> columns_;
  std::string scratch_;
};

}  // namespace gpuagg::cli

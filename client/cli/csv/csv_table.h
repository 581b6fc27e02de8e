#pragma once

#include <map>

#include "absl/functional/function_ref.h"
#include "client/cli/base/progress.h"
#include "client/cli/csv/column_builder.h"
#include "client/cli/csv/column_profile.h"
#include "client/cli/csv/csv_reader.h"

// client/cli/csv reads CSV files as typed columns, by the rules in docs/cli.md.
//
// An Input gives a file's bytes, a Decoder turns them into UTF-8, and a RecordReader cuts that into
// records of fields. A file's Layout, inferred from a Sample of its first records, says what the
// delimiter is and where the header is. A CsvReader gives the rows: the records that are data.
//
// Each field has Traits, such as "is an integer". A ColumnProfile gathers those of a column, and
// gives its type and its Notation: the decimal mark and the date order. A ColumnBuilder converts
// fields to values. Whatever could be read in two ways is refused, with the flag that settles it.

namespace gpuagg::cli {

// CSV files as typed columns. The profiles come from the first rows, and every later row is checked
// against them.
class CsvTable {
 public:
  using Columns = absl::Span<const size_t>;
  using Sink = absl::FunctionRef<absl::Status(absl::Span<const ColumnView> columns, size_t rows)>;

  CsvTable(const std::vector<std::string>& paths, CsvOptions options);

  // Reads the names, and profiles the first rows.
  absl::Status Open();
  // Profiles and counts all other rows. REQUIRES: nothing has been read since `Open`.
  absl::Status ProfileRest();
  // Profiles rows until no other can change the types of these columns.
  absl::Status SettleTypes(Columns columns);

  const CsvReader& reader() const { return reader_; }
  const std::vector<std::string>& names() const { return reader_.names(); }
  const std::vector<size_t>& all_columns() const { return all_columns_; }
  ColumnProfile& profile(size_t column) { return profiles_[column]; }
  // Fixes a column's type. A time, an interval, a uuid or an enum is sent as text, for the server
  // to read.
  void Declare(size_t column, const Field& field, bool by_user);
  // The likeliest types. `for_load` makes a column of NULLs text, which holds any later value.
  std::vector<Field> Schema(bool for_load = false) const;

  // Fails if the first row may be either a header or data. Naming a column that exists in only one
  // reading settles that. `shows_names` says that the user will see the names.
  absl::Status CheckHeader(Columns named, bool shows_names) const;

  // Passes these columns of all rows to `sink`, in batches, as the schema's types. Returns false if
  // a row changed a profile: the caller then starts again, with a new schema.
  absl::StatusOr<bool> Read(const std::vector<Field>& schema, Columns columns, Sink sink);

  // Ends the progress bar, and says what was skipped, and why any of these columns is text.
  void PrintNotes(Columns text_columns = {});

 private:
  // Profiles the rows that follow, until `is_done` or the end.
  absl::Status ProfileRows(Columns columns, absl::FunctionRef<bool()> is_done);
  // Like ProfileRows, until no profile can change. `rewinds` starts from the first row.
  absl::Status Settle(Columns columns, bool rewinds);
  void ProfileField(size_t column);
  bool IsNull(const CsvField& field, std::string_view text) const;

  // Each returns false if the field is no value of the column's type, or changes how it is read.
  bool SetText(size_t column, size_t row, ColumnBuilder& out);
  bool SetValue(size_t column, size_t row, ColumnBuilder& out);
  // Adds new traits to a profile, and returns whether `conversion` is still right.
  bool AddTraits(size_t column, Traits traits, const Conversion& conversion);
  // For a field that was not set: fails unless reading the files again may help.
  absl::Status CheckWorthRereading(size_t column, const Conversion& conversion);

  const CsvOptions options_;
  CsvReader reader_;
  ProgressBar progress_;
  FileProfile file_;
  std::vector<ColumnProfile> profiles_;
  std::vector<size_t> all_columns_;
  std::map<size_t, Field> read_by_server_;
};

}  // namespace gpuagg::cli

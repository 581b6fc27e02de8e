#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include "client/cli/csv/layout.h"
#include "client/cli/csv/record_reader.h"
#include "client/cli/csv/totals.h"

namespace gpuagg::cli {

// The data rows of one or more CSV files, in bounded memory. Each file has its own layout, and the
// same column names in any order.
class CsvReader {
 public:
  struct File {
    std::string name;
    std::string compression;
    std::string encoding;
    Layout layout;
    size_t skipped_lines = 0;
  };

  // REQUIRES: `options` outlives the reader.
  CsvReader(const std::vector<std::string>& paths, const CsvOptions& options)
      : options_(options), inputs_(paths.begin(), paths.end()) {}

  // Goes to just before the first row, and reads the names.
  absl::Status Rewind();
  // Stops keeping a copy of piped input, so that a later `Rewind` may fail.
  void StopSpooling() { std::ranges::for_each(inputs_, &Input::StopSpooling); }
  bool can_rewind() const { return std::ranges::all_of(inputs_, &Input::can_rewind); }

  // Moves to the next row. False at the end, or on an error.
  bool Next() {
    if (!status_.ok()) return false;
    const bool has_record = records_->Next();
    const bool is_row = (has_record && IsPlainRow()) || FindRow(has_record);
    row_count_ += is_row ? 1 : 0;
    return is_row;
  }
  const absl::Status& status() const { return status_; }
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<File>& files() const { return files_; }  // those reached so far

  // These describe the current row.
  const Tokenizer& record() const { return records_->record(); }
  const CsvField& field(size_t column) const { return record().field(field_of_column_[column]); }
  std::string_view Text(size_t column) const { return record().Unescaped(field(column)); }
  const Layout& layout() const { return files_[file_].layout; }
  // Names the file, line and column, for a message.
  std::string Locate(size_t column) const;

  // These count from the last `Rewind`. Bytes are counted as stored.
  uint64_t row_count() const { return row_count_; }
  uint64_t bytes_read() const { return bytes_before_file_ + inputs_[file_].position(); }
  // Unknown if some input is a pipe.
  std::optional<uint64_t> TotalBytes() const;

  // Whether a skipped row was only presumed to be a total. After `Rewind`, the sums will tell.
  bool has_presumed_total() const { return has_presumed_total_; }
  // Says which lines were skipped or mended.
  std::vector<std::string> Notes() const;
  // The error for a file whose first row may be either a header or data.
  absl::Status UnclearHeader(size_t file) const;

 private:
  // Quickly rules out everything that `KeepRecord` looks for.
  bool IsPlainRow() const {
    if (record().field_count() != names_.size() || checks_next_record_ ||
        records_->unread().text.size() < RecordReader::kLookaheadBytes) {
      return false;
    }
    const std::string_view first = record().field(0).raw;
    // Padding, and the byte order mark of a second file, start with other bytes than these.
    return !first.empty() && first[0] > ' ' && first[0] <= '~' && first != header_start_ &&
           !MayBeTotal(first, record().fields());
  }
  bool FindRow(bool has_record);
  // Each returns whether the current record is data, and may pad it.
  absl::StatusOr<bool> KeepRecord();
  absl::StatusOr<bool> KeepEmptyRecord();
  absl::StatusOr<bool> KeepRaggedRecord();
  // Says what the current record is if it is not data, and otherwise returns null.
  const char* KindOfExtraRow();
  void Note(std::string_view outcome);  // REQUIRES: `outcome` is a literal.

  absl::Status OpenFile();
  absl::Status ReadNames();
  absl::Status MatchNames(const std::vector<std::string>& names);
  // Names the file and the current line, for a message.
  std::string Place() const;

  const CsvOptions& options_;
  std::deque<Input> inputs_;
  std::vector<File> files_;
  std::vector<std::string> names_;
  absl::Status status_;
  // For each thing that was done to rows: where it first was, and to how many.
  std::map<std::string_view, std::pair<std::string, uint64_t>> notes_;
  uint64_t row_count_ = 0;
  uint64_t bytes_before_file_ = 0;
  bool has_presumed_total_ = false;
  bool sums_all_rows_ = false;

  // The rest is about the current file.
  size_t file_ = 0;
  std::optional<RecordReader> records_;
  std::vector<size_t> field_of_column_;
  std::vector<std::string> header_;  // as written, without padding
  std::string header_start_;         // its first field, as written
  TotalFinder totals_ = TotalFinder(0, /*sums_all=*/false);
  size_t rows_in_file_ = 0;
  bool follows_gap_ = false;  // the last record was empty, a total or a remark
  bool expects_subheader_ = false;
  bool has_gap_in_first_field_ = false;
  bool checks_next_record_ = false;  // it must go through `KeepRecord`, however plain it is
};

}  // namespace gpuagg::cli

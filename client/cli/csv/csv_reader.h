#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/csv/csv_options.h"
#include "client/cli/csv/input.h"
#include "client/cli/csv/layout.h"
#include "client/cli/csv/record_reader.h"
#include "client/cli/csv/totals.h"

namespace gpuagg::cli {

// The rows of one or more CSV files, in bounded memory. Each file has its own layout, and the same
// column names in any order.
class CsvReader {
 public:
  // What was found of one file.
  struct File {
    std::string name;
    bool is_compressed = false;
    size_t skipped_lines = 0;
    Layout layout;
  };

  // `options` outlives the reader.
  CsvReader(const std::vector<std::string>& paths, const CsvOptions& options);

  // Goes to just before the first row, and reads the names.
  absl::Status Start();
  // Stops keeping a copy of piped input, so that a further `Start` may fail.
  void StopSpooling();
  bool can_start() const;

  const std::vector<std::string>& names() const { return names_; }
  // Those that have been reached.
  const std::vector<File>& files() const { return files_; }

  // False at the end, or on an error.
  bool Next() {
    if (!status_.ok()) return false;
    const bool has_record = records_->Next();
    const bool is_row = (has_record && IsPlainRow()) || FindRow(has_record);
    row_count_ += is_row ? 1 : 0;
    return is_row;
  }
  const absl::Status& status() const { return status_; }

  // Of the current row.
  const CsvField& field(size_t column) const {
    return records_->record().field(field_of_column_[column]);
  }
  std::string_view Text(size_t column, std::string& scratch) const {
    return field(column).Text(layout().dialect, scratch);
  }
  const Layout& layout() const { return files_[file_].layout; }
  size_t row_bytes() const { return records_->record().record_bytes(); }
  // The file, line and column, for a message.
  std::string Locate(size_t column) const;

  // Since `Start`. Bytes are counted as stored.
  uint64_t row_count() const { return row_count_; }
  uint64_t bytes_read() const { return bytes_before_file_ + inputs_[file_].position(); }
  // Unknown if some input is a pipe.
  std::optional<uint64_t> TotalBytes() const;

  // A row was skipped that may not be a total. After another `Start`, the sums will tell.
  bool has_guessed_total() const { return has_guessed_total_; }

  // Says which lines were skipped or mended.
  std::vector<std::string> Notes() const;
  // Asks the user whether the first row of that file is a header.
  absl::Status HeaderDoubt(size_t file) const;

 private:
  // Rows of one kind that were met since `Start`.
  struct Tally {
    std::string_view outcome;
    std::string first_place;
    uint64_t count = 0;
  };

  // Rules out quickly everything that `IsRow` looks for.
  bool IsPlainRow() const {
    const Tokenizer& record = records_->record();
    if (record.field_count() != names_.size() || is_watchful_ ||
        records_->unread().size() < RecordReader::kLookaheadBytes)
      return false;
    const std::string_view first = record.field(0).raw;
    // Padding, and the byte order mark of a second file, start with other bytes than these.
    return !first.empty() && first[0] > ' ' && first[0] <= '~' && first != header_start_ &&
           !MayHoldTotal(first);
  }
  // A quick test for "Total east" as the row's first value, or "Total" in its first four fields.
  bool MayHoldTotal(std::string_view label) const {
    const auto load = [](const char* bytes) {
      return std::bit_cast<uint32_t>(std::array{bytes[0], bytes[1], bytes[2], bytes[3]}) |
             0x20202020;
    };
    const auto has = [&](std::string_view text, bool at_end, auto... words) {
      return text.size() >= 5 &&
             ((load(at_end ? text.end() - 4 : text.begin()) == load(words)) || ...);
    };
    const std::span<const CsvField> fields = records_->record().fields();
    const auto ends_so = [&](size_t i) {
      return i < fields.size() && has(fields[i].raw, true, "otal");
    };
    return label == "Sum" || has(label, false, "tota", "subt", "summ", "gesa") ||
           has(label, true, "otal", "tals", "tal:", "tal)") || ends_so(1) || ends_so(2) ||
           ends_so(3);
  }
  bool FindRow(bool has_record);
  // False if the record is to be skipped, or on an error.
  bool IsRow();
  // Null if it is not one.
  const char* KindOfExtraRow(bool is_set_off);
  bool RepeatsHeader() const;
  bool MendRaggedRow();
  void Count(std::string_view outcome);

  absl::Status StartFile();
  absl::Status ReadNames();
  absl::Status MatchNames(const std::vector<std::string>& names);
  absl::Status Fault(const std::string& problem) const;

  const CsvOptions& options_;
  std::deque<Input> inputs_;
  std::vector<File> files_;
  std::vector<std::string> names_;
  absl::Status status_;
  std::vector<Tally> tallies_;
  uint64_t row_count_ = 0;
  uint64_t bytes_before_file_ = 0;
  bool has_guessed_total_ = false;
  bool sums_all_rows_ = false;

  // Of the current file.
  size_t file_ = 0;
  std::optional<RecordReader> records_;
  std::vector<size_t> field_of_column_;
  // As written, without padding.
  std::vector<std::string> header_;
  std::string header_start_;
  size_t rows_in_file_ = 0;
  // The last record was empty, or was no data.
  bool is_set_off_ = false;
  bool expects_subheader_ = false;
  bool has_gap_in_first_field_ = false;
  Totals totals_ = Totals(0, /*sums_all=*/false);
  // Whether the next record needs a closer look for what came before it.
  bool is_watchful_ = false;
};

}  // namespace gpuagg::cli

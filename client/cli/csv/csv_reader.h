#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/csv/input.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// The rows of one or more CSV files, in bounded memory. Each file starts with the same column
// names, in any order.
class CsvReader {
 public:
  CsvReader(const std::vector<std::string>& paths, std::optional<char> delimiter);

  // Goes to just before the first row, and reads the names.
  absl::Status Start();
  // Promises that there will be no further `Start`.
  void StopSpooling();

  const std::vector<std::string>& names() const { return names_; }

  // False at the end, or on an error.
  bool Next();
  const absl::Status& status() const { return status_; }

  // Of the current row.
  const CsvField& field(size_t column) const { return tokenizer_.field(field_of_column_[column]); }
  size_t row_bytes() const { return tokenizer_.record_bytes(); }
  // The file, line and column, for a message.
  std::string Locate(size_t column) const;

 private:
  absl::Status StartFile();
  absl::Status ReadNames();
  absl::Status MatchNames(const std::vector<std::string>& names);
  // False at the end of the file, or on an error.
  bool ReadRecord();
  absl::Status Refill();
  absl::Status ErrorAt(size_t line, const std::string& problem) const;

  const std::optional<char> delimiter_;
  std::deque<Input> inputs_;
  std::vector<std::string> names_;
  absl::Status status_;

  // Of the current file.
  size_t file_ = 0;
  Tokenizer tokenizer_{','};
  std::vector<size_t> field_of_column_;
  std::string buffer_;
  std::string_view unread_;
  bool buffer_holds_end_ = false;
  size_t line_ = 0;
  size_t next_line_ = 0;
};

}  // namespace gpuagg::cli

#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "gpuagg/column.h"

namespace gpuagg::cli {

enum class Format : uint8_t {
  kTable,
  kCsv,  // no text in it is a formula to a spreadsheet
  kJson,
  kRawCsv,     // formulas are left as they are
  kQuotedCsv,  // like kCsv, with all text in quotes
};

// Writes rows to standard output: in JSON, an array of objects.
absl::Status PrintRows(absl::Span<const ColumnView> columns, size_t row_count, Format format,
                       absl::TimeZone zone = {});

// Writes an error to standard error. In JSON, a line with its SQLSTATE follows, for scripts.
void PrintError(const absl::Status& error, Format format);

// Named values that describe one thing.
class Record {
 public:
  void AddText(std::string_view name, std::string_view value);
  void AddFlag(std::string_view name, bool value);
  void AddCount(std::string_view name, uint64_t value);
  // Rounds the value to `decimals` places.
  void AddMeasure(std::string_view name, double value, int decimals);

  // Prints a line for each value, a CSV row, or a JSON object.
  absl::Status Print(Format format) const;
  // Like Print, with a list of parts that have the same names as each other: a table below the
  // lines, a CSV row for each, or an array under `name` in the object.
  absl::Status Print(Format format, std::string_view name, absl::Span<const Record> parts) const;

  // Prints each record as a row. REQUIRES: there is one at least, and all have the same names.
  static absl::Status PrintAll(absl::Span<const Record> records, Format format);

 private:
  std::string Json() const;
  std::vector<Column> columns_;
};

}  // namespace gpuagg::cli

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpuagg::cli {

struct CsvField {
  // The field's value. `scratch` holds it if quotes had to be undoubled.
  std::string_view Text(std::string& scratch) const {
    return has_doubled_quotes ? Undouble(scratch) : raw;
  }
  std::string_view Undouble(std::string& scratch) const;

  // Without its outer quotes.
  std::string_view raw;
  bool quoted = false;
  bool has_doubled_quotes = false;
};

// Cuts RFC 4180 text into fields without copying it. Lines end in LF, CRLF or CR, and a quote
// inside an unquoted field is an ordinary character.
//
// libcsv would copy every byte of every field, used or not, and it counts no lines for messages.
class Tokenizer {
 public:
  enum class Outcome : uint8_t { kRecord, kNeedMore, kUnclosedQuote, kTextAfterQuote };

  // Past this many, a record's fields are counted but not kept.
  static constexpr size_t kMaxFields = size_t{1} << 16;

  explicit Tokenizer(char delimiter);

  // Reads the first record of `text`, which a line feed must follow in memory. `is_last` says that
  // the input ends where `text` does.
  Outcome Read(std::string_view text, bool is_last);

  // These describe the record; or, after an error, what came before the field at fault.
  size_t field_count() const { return field_count_; }
  const CsvField& field(size_t index) const { return fields_[index]; }
  size_t quoted_line_breaks() const { return quoted_line_breaks_; }
  // With its line ending.
  size_t record_bytes() const { return record_bytes_; }

  bool IsBlankLine() const {
    return field_count_ == 1 && fields_[0].raw.empty() && !fields_[0].quoted;
  }

 private:
  char delimiter_;
  std::array<bool, 256> ends_field_ = {};
  std::vector<CsvField> fields_;
  size_t field_count_ = 0;
  size_t quoted_line_breaks_ = 0;
  size_t record_bytes_ = 0;
};

size_t CountLineBreaks(std::string_view text);

}  // namespace gpuagg::cli

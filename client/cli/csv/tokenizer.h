#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/csv/csv_options.h"

namespace gpuagg::cli {

struct Dialect {
  char delimiter = ',';
  char quote = '"';
  // Inside quotes, makes a quote or itself an ordinary character.
  char escape = kNoCharacter;
};

struct CsvField {
  // The field's value. `scratch` holds it if escapes had to be taken out.
  std::string_view Text(const Dialect& dialect, std::string& scratch) const {
    return has_escapes ? Unescape(dialect, scratch) : raw;
  }
  std::string_view Unescape(const Dialect& dialect, std::string& scratch) const;

  // Without its outer quotes.
  std::string_view raw;
  bool quoted = false;
  bool has_escapes = false;
};

// Cuts RFC 4180 text into fields without copying it. Lines end in LF, CRLF or CR, spaces may stand
// around quotes, and a quote inside an unquoted field is an ordinary character.
//
// libcsv would copy every byte of every field, used or not, and it counts no lines for messages.
class Tokenizer {
 public:
  enum class Outcome : uint8_t { kRecord, kNeedMore, kUnclosedQuote, kTextAfterQuote };

  // Past this many, a record's fields are counted but not kept.
  static constexpr size_t kMaxFields = size_t{1} << 16;

  explicit Tokenizer(Dialect dialect = {});

  const Dialect& dialect() const { return dialect_; }

  // Reads the first record of `text`, which a line feed must follow in memory. `is_last` says that
  // the input ends where `text` does.
  Outcome Read(std::string_view text, bool is_last);

  // Adds empty fields to the record until it has that many.
  void Pad(size_t field_count);

  // These describe the record; or, after an error, what came before the field at fault.
  size_t field_count() const { return field_count_; }
  const CsvField& field(size_t index) const { return fields_[index]; }
  std::span<const CsvField> fields() const {
    return {fields_.data(), std::min(field_count_, kMaxFields)};
  }
  size_t quoted_line_breaks() const { return quoted_line_breaks_; }
  // With its line ending.
  size_t record_bytes() const { return record_bytes_; }

 private:
  // What a byte means to the field that it starts or ends.
  enum Role : uint8_t { kEndsField = 1, kIsSpace = 2, kIsQuote = 4, kStopsQuoted = 8 };

  bool Has(Role role, char character) const {
    return (roles_[static_cast<uint8_t>(character)] & role) != 0;
  }
  // From just after the opening quote. Null if there is none before `end`.
  const char* FindClosingQuote(const char* at, const char* end, CsvField& field,
                               size_t& line_breaks) const;

  Dialect dialect_;
  std::array<uint8_t, 256> roles_ = {};
  std::vector<CsvField> fields_;
  size_t field_count_ = 0;
  size_t quoted_line_breaks_ = 0;
  size_t record_bytes_ = 0;
};

size_t CountLineBreaks(std::string_view text);

// The size of the first line with its ending, or of all the text.
size_t LineBytes(std::string_view text);

}  // namespace gpuagg::cli

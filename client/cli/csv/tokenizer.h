#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/csv/csv_options.h"

namespace gpuagg::cli {

inline constexpr std::string_view kByteOrderMark = "\ufeff";

struct Dialect {
  char delimiter = ',';
  char quote = '"';
  char escape = kNoCharacter;  // inside quotes, makes a quote or itself an ordinary character
};

// The part of a file's text that is in memory. A line feed follows it there, as a sentinel.
struct Buffered {
  std::string_view text;
  bool is_last = false;  // the file ends where `text` does
};

struct CsvField {
  std::string_view raw;  // without its outer quotes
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

  // Reads the first record of `input`.
  Outcome Read(const Buffered& input);
  // Adds empty fields to the record until it has that many.
  void Pad(size_t field_count);

  const Dialect& dialect() const { return dialect_; }
  // These describe the record; or, after an error, what came before the field at fault.
  std::string_view text() const { return text_; }  // with its line ending
  size_t quoted_line_breaks() const { return quoted_line_breaks_; }
  size_t field_count() const { return field_count_; }
  const CsvField& field(size_t index) const { return fields_[index]; }
  std::span<const CsvField> fields() const {
    return {fields_.data(), std::min(field_count_, kMaxFields)};
  }
  // A field's text without its escapes, valid until the next call.
  std::string_view Unescaped(const CsvField& field) const {
    return field.has_escapes ? Unescape(field.raw) : field.raw;
  }

 private:
  // What a byte means to the field that it starts or ends.
  enum Role : uint8_t { kEndsField = 1, kIsSpace = 2, kIsQuote = 4, kStopsQuoted = 8 };

  bool Has(Role role, char byte) const { return (roles_[static_cast<uint8_t>(byte)] & role) != 0; }
  std::string_view Unescape(std::string_view raw) const;
  // Searches from just after the opening quote. Null if there is none before `end`.
  const char* FindClosingQuote(const char* at, const char* end, CsvField& field,
                               size_t& line_breaks) const;

  Dialect dialect_;
  std::array<uint8_t, 256> roles_ = {};
  std::vector<CsvField> fields_;
  size_t field_count_ = 0;
  size_t quoted_line_breaks_ = 0;
  std::string_view text_;
  mutable std::string unescaped_;
};

size_t CountLineBreaks(std::string_view text);

// The size of the first line with its ending, or of all the text.
size_t LineBytes(std::string_view text);

}  // namespace gpuagg::cli

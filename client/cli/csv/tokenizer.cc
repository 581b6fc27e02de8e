#include "client/cli/csv/tokenizer.h"

#include <algorithm>
#include <cstring>

namespace gpuagg::cli {
namespace {

// Null if there is none before `end`.
const char* FindClosingQuote(const char* at, const char* end, bool& has_doubled_quotes) {
  while (true) {
    at = static_cast<const char*>(std::memchr(at, '"', end - at));
    if (at == nullptr || at[1] != '"') return at;
    has_doubled_quotes = true;
    at += 2;
  }
}

}  // namespace

std::string_view CsvField::Undouble(std::string& scratch) const {
  scratch.clear();
  for (size_t i = 0; i < raw.size(); i += raw[i] == '"' ? 2 : 1) scratch += raw[i];
  return scratch;
}

size_t CountLineBreaks(std::string_view text) {
  size_t count = 0;
  char previous = 0;
  for (const char character : text) {
    count += character == '\r' || (character == '\n' && previous != '\r') ? 1 : 0;
    previous = character;
  }
  return count;
}

Tokenizer::Tokenizer(char delimiter) : delimiter_(delimiter) {
  for (const char end : {delimiter, '\r', '\n'}) ends_field_[static_cast<uint8_t>(end)] = true;
}

Tokenizer::Outcome Tokenizer::Read(std::string_view text, bool is_last) {
  const char* at = text.data();
  const char* const end = at + text.size();
  field_count_ = 0;
  quoted_line_breaks_ = 0;
  while (true) {
    const size_t slot = std::min(field_count_, kMaxFields);
    if (slot == fields_.size()) fields_.emplace_back();
    CsvField& field = fields_[slot];
    field.quoted = *at == '"';
    field.has_doubled_quotes = false;
    if (field.quoted) {
      const char* close = FindClosingQuote(at + 1, end, field.has_doubled_quotes);
      if (close == nullptr) return is_last ? Outcome::kUnclosedQuote : Outcome::kNeedMore;
      field.raw = {at + 1, close};
      at = close + 1;
      if (!ends_field_[static_cast<uint8_t>(*at)]) return Outcome::kTextAfterQuote;
      quoted_line_breaks_ += CountLineBreaks(field.raw);
    } else {
      const char* begin = at;
      while (!ends_field_[static_cast<uint8_t>(*at)]) ++at;
      field.raw = {begin, at};
    }
    ++field_count_;
    if (*at != delimiter_) break;
    ++at;
  }
  if (*at == '\r' && at[1] == '\n') ++at;
  if (at == end && !is_last) return Outcome::kNeedMore;
  record_bytes_ = std::min(at + 1, end) - text.data();
  return Outcome::kRecord;
}

}  // namespace gpuagg::cli

#include "client/cli/csv/tokenizer.h"

#include <algorithm>

namespace gpuagg::cli {
namespace {

// Whether the first character only says that the second is an ordinary one.
bool IsEscape(const Dialect& dialect, char first, char second) {
  if (first == dialect.quote) return second == dialect.quote;
  return first == dialect.escape && first != kNoCharacter &&
         (second == dialect.quote || second == first);
}

}  // namespace

std::string_view Tokenizer::Unescape(std::string_view raw) const {
  unescaped_.clear();
  for (size_t i = 0; i < raw.size(); ++i) {
    if (i + 1 < raw.size() && IsEscape(dialect_, raw[i], raw[i + 1])) ++i;
    unescaped_ += raw[i];
  }
  return unescaped_;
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

size_t LineBytes(std::string_view text) {
  const size_t end = text.find_first_of("\r\n");
  if (end == std::string_view::npos) return text.size();
  return end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
}

Tokenizer::Tokenizer(Dialect dialect) : dialect_(dialect), fields_(1) {
  const auto role_of = [&](char byte) -> uint8_t& { return roles_[static_cast<uint8_t>(byte)]; };
  role_of(' ') = role_of('\t') = kIsSpace;
  role_of(dialect.escape) = kStopsQuoted;
  role_of(dialect.quote) = kIsQuote | kStopsQuoted;
  role_of(dialect.delimiter) = kEndsField;
  role_of('\r') = role_of('\n') = kEndsField | kStopsQuoted;
}

const char* Tokenizer::FindClosingQuote(const char* at, const char* end, CsvField& field,
                                        size_t& line_breaks) const {
  for (;; ++at) {
    while (!Has(kStopsQuoted, *at)) ++at;
    if (at == end) return nullptr;
    if (IsEscape(dialect_, at[0], at[1])) {
      field.has_escapes = true;
      ++at;
    } else if (*at == dialect_.quote) {
      return at;
    } else if (*at == '\r' || (*at == '\n' && at[-1] != '\r')) {
      ++line_breaks;
    }
  }
}

Tokenizer::Outcome Tokenizer::Read(const Buffered& input) {
  const auto [text, is_last] = input;
  const char* at = text.data();
  const char* const end = at + text.size();
  // A line feed is kNoCharacter, and must not be taken for the delimiter.
  const int delimiter = dialect_.delimiter == kNoCharacter ? -1000 : dialect_.delimiter;
  quoted_line_breaks_ = 0;
  CsvField* fields = fields_.data();
  size_t last_slot = fields_.size() - 1;
  size_t count = 0;
  while (true) {
    if (count > last_slot && count <= kMaxFields) [[unlikely]] {
      fields_.emplace_back();
      fields = fields_.data();
      ++last_slot;
    }
    CsvField& field = fields[std::min(count, last_slot)];
    const char* const begin = at;
    while (Has(kIsSpace, *at)) [[unlikely]] {
        ++at;
      }
    if (Has(kIsQuote, *at)) {
      field_count_ = count;
      field = {.quoted = true};
      size_t line_breaks = 0;
      const char* close = FindClosingQuote(at + 1, end, field, line_breaks);
      if (close == nullptr) return is_last ? Outcome::kUnclosedQuote : Outcome::kNeedMore;
      field.raw = {at + 1, close};
      for (at = close + 1; Has(kIsSpace, *at);) ++at;
      if (!Has(kEndsField, *at)) return Outcome::kTextAfterQuote;
      quoted_line_breaks_ += line_breaks;
    } else {
      while (!Has(kEndsField, *at)) ++at;
      field = {.raw = {begin, at}};
    }
    ++count;
    if (*at != delimiter) break;
    ++at;
  }
  field_count_ = count;
  if (*at == '\r' && at[1] == '\n') ++at;
  if (at == end && !is_last) return Outcome::kNeedMore;
  text_ = text.substr(0, static_cast<size_t>(at + 1 - text.data()));
  return Outcome::kRecord;
}

void Tokenizer::Pad(size_t field_count) {
  if (fields_.size() < field_count) fields_.resize(field_count);
  while (field_count_ < field_count) fields_[field_count_++] = {};
}

}  // namespace gpuagg::cli

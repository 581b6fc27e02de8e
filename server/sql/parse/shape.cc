#include "server/sql/parse/shape.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace gpuagg::engine::sql {
namespace {

using Kind = Literal::Kind;

constexpr size_t kNowhere = absl::string_view::npos;
constexpr size_t kMostInt4Digits = 9;
constexpr size_t kLongestPlainNumber = 36;

// In a key, a NUL byte and one of these, or a Kind, stand for what was taken out.
constexpr char kListMark = 0x10;
constexpr char kLongListMark = 0x20;
constexpr char kCommentMark = 0x40;

enum CharacterClass : uint8_t { kInName = 1, kMayStartToken = 2, kSpace = 4 };

constexpr auto kClasses = [] {
  std::array<uint8_t, 256> classes{};
  const auto mark = [&](absl::string_view characters, uint8_t bits) {
    for (const char c : characters) classes[static_cast<uint8_t>(c)] |= bits;
  };
  for (int c = 0; c < 26; ++c) classes['a' + c] = classes['A' + c] = kInName;
  for (int c = 128; c < 256; ++c) classes[c] = kInName;
  mark("_$0123456789", kInName);
  mark("0123456789.-'\"$/", kMayStartToken);
  mark(" \t\n\r\f", kSpace);
  return classes;
}();

bool Is(char c, CharacterClass wanted) { return (kClasses[static_cast<uint8_t>(c)] & wanted) != 0; }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// The end of the text in quotes that starts at `at`. Two quotes in a row stand for one.
size_t EndOfQuoted(absl::string_view text, size_t at) {
  const char quote = text[at];
  do {
    at = text.find(quote, at + 1);
    if (at == kNowhere) return kNowhere;
  } while (++at < text.size() && text[at] == quote);
  return at;
}

// Makes a string a kArray if its value looks like one.
void NoteArray(absl::string_view value, Literal& literal) {
  if (value.size() < 3 || value.front() != '{' || Is(value[1], kSpace)) return;
  const size_t count = std::ranges::count(value, ',') + 1;
  if (count > kMaxLiftedListSize) return;
  for (size_t at = 0; at < value.size(); ++at) {
    if ((value[at] | 0x20) == 'n' && absl::StartsWithIgnoreCase(value.substr(at), "null")) return;
  }
  literal.kind = Kind::kArray;
  literal.count = static_cast<uint32_t>(count);
}

class Lexer {
 public:
  Lexer(absl::string_view sql, Shape& shape) : sql_(sql), shape_(shape) {}

  // Each step returns where the next starts. After kNowhere, the rest is kept as it is.
  void Run() {
    for (size_t at = 0; at < sql_.size();) {
      at = Is(sql_[at], kMayStartToken) ? Step(at) : at + 1;
    }
    shape_.key.append(sql_.data() + kept_, sql_.size() - kept_);
  }

 private:
  struct Token {
    Kind kind;
    size_t end;
  };

  // NUL outside the text, on either side.
  char At(size_t at) const { return at < sql_.size() ? sql_[at] : '\0'; }

  size_t Skip(size_t at, CharacterClass skipped) const {
    while (Is(At(at), skipped)) ++at;
    return at;
  }

  size_t SkipDigits(size_t at) const {
    while (IsDigit(At(at))) ++at;
    return at;
  }

  size_t Step(size_t at) {
    const char c = sql_[at];
    const char before = At(at - 1);
    if (c == '\'' || c == '"') {
      // In U&'...' and U&"...", a later string can name the escape character.
      if (before == '&') return kNowhere;
      if (c == '"') return EndOfQuoted(sql_, at);
      const bool has_prefix = Is(before, kInName) && !Is(At(at - 2), kInName);
      if (!has_prefix) return TakeLiteral(at, kNowhere);
      return (before | 0x20) == 'e' ? EndOfEscapeString(at) : EndOfQuoted(sql_, at);
    }
    if (c == '-' && At(at + 1) == '-') {
      return Remove(at, std::min(sql_.find_first_of("\n\r", at), sql_.size()), kCommentMark);
    }
    if (c == '/') return At(at + 1) == '*' ? RemoveBlockComment(at) : at + 1;
    if (c == '-') return MayBeSign(at) ? TakeLiteral(at, at + 1) : at + 1;
    if (Is(before, kInName) && c != '.') return Skip(at, kInName);
    if (c == '$') return IsDigit(At(at + 1)) ? SkipDigits(at + 1) : EndOfDollarString(at);
    if (Is(before, kInName) || before == '.') return Skip(at + 1, kInName);
    return TakeLiteral(at, Skip(at + 1, kInName));
  }

  // Most operators take in a minus that follows them, as `!=-` does.
  bool MayBeSign(size_t at) const {
    while (At(at - 1) == '=' || At(at - 1) == '<' || At(at - 1) == '>') --at;
    const char before = At(at - 1);
    if (Is(before, kSpace) || before == '(' || before == '[' || before == ',') return true;
    return sql_[at] != '-' && (Is(before, kInName) || before == ')' || before == '"');
  }

  size_t EndOfEscapeString(size_t at) const {
    for (++at; at < sql_.size(); ++at) {
      if (sql_[at] == '\\' || (sql_[at] == '\'' && At(at + 1) == '\'')) {
        ++at;
      } else if (sql_[at] == '\'') {
        // A string on the next line would continue this one, with its escapes.
        const char next = At(Skip(at + 1, kSpace));
        return next == '\'' || next == '-' ? kNowhere : at + 1;
      }
    }
    return kNowhere;
  }

  size_t EndOfDollarString(size_t at) const {
    size_t end = at + 1;
    while (Is(At(end), kInName) && At(end) != '$') ++end;
    if (At(end++) != '$') return kNowhere;
    const absl::string_view tag = sql_.substr(at, end - at);
    for (; (end = sql_.find('$', end)) != kNowhere; ++end) {
      if (!absl::StartsWith(sql_.substr(end), tag)) continue;
      // What follows directly would look like the rest of a name.
      end += tag.size();
      return Is(At(end), kInName) ? kNowhere : end;
    }
    return kNowhere;
  }

  size_t RemoveBlockComment(size_t first) {
    size_t depth = 0;
    for (size_t at = first; at + 1 < sql_.size(); ++at) {
      const bool opens = sql_[at] == '/' && sql_[at + 1] == '*';
      if (!opens && (sql_[at] != '*' || sql_[at + 1] != '/')) continue;
      ++at;
      depth = opens ? depth + 1 : depth - 1;
      if (depth == 0) return Remove(first, at + 1, kCommentMark + 1);
    }
    return kNowhere;
  }

  std::optional<Token> TokenAt(size_t at) const {
    if (At(at) != '\'') return NumberAt(at);
    const size_t end = EndOfQuoted(sql_, at);
    return end == kNowhere ? std::nullopt : std::optional(Token{Kind::kString, end});
  }

  std::optional<Token> NumberAt(size_t at) const {
    const size_t first = At(at) == '-' ? at + 1 : at;
    size_t end = SkipDigits(first);
    const bool has_point = At(end) == '.';
    if (has_point) end = SkipDigits(end + 1);
    if (end - first == (has_point ? 1 : 0)) return std::nullopt;
    Kind kind = has_point ? Kind::kDecimal : Kind::kInt4;
    if ((At(end) | 0x20) == 'e') {
      const size_t digits = end + (At(end + 1) == '-' || At(end + 1) == '+' ? 2 : 1);
      end = SkipDigits(digits);
      if (end == digits) return std::nullopt;
      kind = Kind::kLongNumber;
    }
    if (Is(At(end), kInName) || At(end) == '.') return std::nullopt;
    if (first > at) {
      // A cast binds more tightly than a sign, and may follow a comment.
      const char next = At(Skip(end, kSpace));
      if (next == ':' || next == '/' || next == '-') return std::nullopt;
    }
    if (end - first > kLongestPlainNumber) return Token{Kind::kLongNumber, end};
    if (kind == Kind::kInt4 && end - first > kMostInt4Digits) {
      int64_t value = 0;
      const bool fits =
          std::from_chars(sql_.data() + at, sql_.data() + end, value).ec == std::errc();
      if (value != static_cast<int32_t>(value)) kind = Kind::kInt8;
      if (!fits) kind = Kind::kDecimal;
    }
    return Token{kind, end};
  }

  // Whether `[` or `IN (` comes just before.
  bool StartsList(size_t at) const {
    const auto back = [&] {
      do --at;
      while (Is(At(at), kSpace));
      return At(at);
    };
    const char bracket = back();
    if (bracket != '(') return bracket == '[';
    return (back() | 0x20) == 'n' && (At(at - 1) | 0x20) == 'i' && !Is(At(at - 2), kInName);
  }

  // Extends the literal over its list, if that holds only numbers or only strings.
  void ExtendOverList(size_t first, Literal& literal) const {
    Literal list = literal;
    size_t next = Skip(first + literal.text.size(), kSpace);
    if (At(next) != ',' || !StartsList(first)) return;
    for (; At(next) == ','; ++list.count) {
      const std::optional<Token> member = TokenAt(Skip(next + 1, kSpace));
      if (!member || (member->kind == Kind::kString) != (list.kind == Kind::kString)) return;
      list.kind = std::max(list.kind, member->kind);
      list.text = sql_.substr(first, member->end - first);
      next = Skip(member->end, kSpace);
    }
    if (At(next) == ')' || At(next) == ']') literal = list;
  }

  // Returns `otherwise` if no literal starts here.
  size_t TakeLiteral(size_t at, size_t otherwise) {
    const std::optional<Token> token = TokenAt(at);
    if (!token) return otherwise;
    Literal literal{.kind = token->kind, .text = sql_.substr(at, token->end - at)};
    ExtendOverList(at, literal);
    char mark = 0;
    if (literal.is_list()) {
      mark = literal.count > kMaxLiftedListSize ? kLongListMark : kListMark;
    } else if (literal.kind == Kind::kString) {
      NoteArray(literal.text.substr(1, literal.text.size() - 2), literal);
    }
    shape_.literals.push_back(literal);
    return Remove(at, at + literal.text.size(), mark | static_cast<char>(literal.kind));
  }

  size_t Remove(size_t first, size_t end, int mark) {
    shape_.key.append(sql_.data() + kept_, first - kept_);
    shape_.key.push_back('\0');
    shape_.key.push_back(static_cast<char>(mark));
    return kept_ = end;
  }

  const absl::string_view sql_;
  Shape& shape_;
  size_t kept_ = 0;  // the key covers the text up to here
};

}  // namespace

Literal Literal::OfParameter(int index, absl::string_view value) {
  Literal literal{.text = value, .parameter = index};
  NoteArray(value, literal);
  return literal;
}

void FindShape(absl::string_view sql, Shape& shape) {
  shape.key.clear();
  shape.literals.clear();
  Lexer(sql, shape).Run();
}

absl::string_view ConsumeMember(absl::string_view& list) {
  const auto is_separator = [](char c) { return c == ',' || Is(c, kSpace); };
  const size_t end = list.front() == '\'' ? EndOfQuoted(list, 0)
                                          : std::ranges::find_if(list, is_separator) - list.begin();
  const absl::string_view member = list.substr(0, end);
  list.remove_prefix(end);
  while (!list.empty() && is_separator(list.front())) list.remove_prefix(1);
  return member;
}

absl::string_view Unquote(absl::string_view written, std::string& storage) {
  if (written.front() != '\'') return written;
  const absl::string_view inside = written.substr(1, written.size() - 2);
  if (!absl::StrContains(inside, '\'')) return inside;
  return storage = absl::StrReplaceAll(inside, {{"''", "'"}});
}

}  // namespace gpuagg::engine::sql

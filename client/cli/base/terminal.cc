#include "client/cli/base/terminal.h"

#include <unicode/utf8.h>

#include <algorithm>
#include <clocale>
#include <cstdint>
#include <cstdio>
#include <cwchar>

#include "absl/strings/str_format.h"

namespace gpuagg::cli {
namespace {

std::string PrintableSql(std::string_view sql) {
  std::string text(sql);
  std::ranges::replace(text, '\t', ' ');
  return Printable(text);
}

}  // namespace

Character TakeCharacter(std::string_view& text) {
  size_t size = 0;
  UChar32 code_point = 0;
  U8_NEXT(text, size, text.size(), code_point);  // NOLINT(bugprone-*): ICU's macro
  const Character character = {code_point, text.substr(0, size)};
  text.remove_prefix(size);
  return character;
}

size_t OffsetOfCharacter(std::string_view text, size_t count) {
  std::string_view rest = text;
  for (; count > 0 && !rest.empty(); --count) TakeCharacter(rest);
  return text.size() - rest.size();
}

bool IsValidText(std::string_view text) {
  // Bytes from 1 to 127 are the usual case, and need no branch each.
  unsigned unusual = 0;
  for (const uint8_t byte : text) unusual |= byte | (byte - 1U);
  while (unusual >= 0x80 && !text.empty()) {
    if (TakeCharacter(text).code_point <= 0) return false;
  }
  return true;
}

bool IsControl(int code_point) {
  return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
         (code_point >= 0x2028 && code_point <= 0x202e) ||
         (code_point >= 0x2066 && code_point <= 0x2069);
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code_point, bytes] = TakeCharacter(text);
    if (!IsControl(code_point)) {
      shown += bytes;
    } else if (const size_t i = std::string_view("\n\r\t").find(bytes[0]); i != std::string::npos) {
      shown += {'\\', "nrt"[i]};
    } else if (code_point >= 0x80) {
      absl::StrAppendFormat(&shown, "\\u%04x", code_point);
    } else {
      for (const uint8_t byte : bytes) absl::StrAppendFormat(&shown, "\\x%02x", byte);
    }
  }
  return shown;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxCharacters = 60;
  const size_t end = OffsetOfCharacter(text, kMaxCharacters);
  return '"' + Printable(text.substr(0, end)) + (end < text.size() ? "...\"" : "\"");
}

size_t DisplayWidth(std::string_view text) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(kUtf8);
  size_t width = 0;
  while (!text.empty()) {
    const int cells = wcwidth(TakeCharacter(text).code_point);
    width += cells < 0 ? 1 : cells;
  }
  uselocale(previous);
  return width;
}

std::string PointAt(std::string_view sql, int position) {
  constexpr int kContextCharacters = 50;
  const size_t at = OffsetOfCharacter(sql, position - 1);
  const size_t line_begin = sql.substr(0, at).find_last_of("\r\n") + 1;
  const size_t line_end = std::min(sql.find_first_of("\r\n", at), sql.size());
  const size_t begin =
      std::max(line_begin, OffsetOfCharacter(sql, std::max(position - 1 - kContextCharacters, 0)));
  const size_t end = std::min(line_end, at + OffsetOfCharacter(sql.substr(at), kContextCharacters));
  const std::string before =
      (begin > line_begin ? "  ..." : "  ") + PrintableSql(sql.substr(begin, at - begin));
  return before + PrintableSql(sql.substr(at, end - at)) + (end < line_end ? "...\n" : "\n") +
         std::string(DisplayWidth(before), ' ') + '^';
}

absl::Status WithLine(const absl::Status& error, const std::string& line) {
  absl::Status longer(error.code(), absl::StrCat(error.message(), "\n", line));
  error.ForEachPayload([&](auto key, const absl::Cord& value) { longer.SetPayload(key, value); });
  return longer;
}

void PrintDiagnostic(std::string_view severity, std::string_view message) {
  std::string text = "gpuagg: " + std::string(severity) + ": ";
  for (size_t begin = 0; begin <= message.size();) {
    const size_t end = std::min(message.find('\n', begin), message.size());
    text += Printable(message.substr(begin, end - begin)) + '\n';
    begin = end + 1;
  }
  std::fputs(text.c_str(), stderr);
}

}  // namespace gpuagg::cli

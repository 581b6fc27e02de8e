#include "client/cli/terminal.h"

#include <algorithm>
#include <array>
#include <bit>
#include <clocale>
#include <cstdint>
#include <cstdio>
#include <cwchar>

#include "absl/strings/str_format.h"

namespace gpuagg::cli {
namespace {

// The offset of the character that is `count` further on, or of the end.
size_t Advance(std::string_view text, size_t count) {
  size_t offset = 0;
  for (; count > 0 && offset < text.size(); --count) {
    offset += std::max<size_t>(FirstCharacter(text.substr(offset)).size, 1);
  }
  return offset;
}

std::string PrintableSql(std::string_view sql) {
  std::string text(sql);
  std::ranges::replace(text, '\t', ' ');
  return Printable(text);
}

}  // namespace

Utf8Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t size = std::countl_one(lead);
  if (size < 2 || size > 4 || size > text.size()) return {};
  char32_t code_point = lead & 0x7fU >> size;
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return {};
    code_point = code_point << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 5> kLeastOfSize = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
  if (code_point < kLeastOfSize[size] || code_point > 0x10ffff || is_surrogate) return {};
  return {code_point, size};
}

bool IsValidText(std::string_view text) {
  // Bytes from 1 to 127 are the usual case, and need no branch each.
  unsigned unusual = 0;
  for (const char byte : text)
    unusual |= static_cast<uint8_t>(byte) | (static_cast<uint8_t>(byte) - 1U);
  if (unusual < 0x80) return true;
  while (!text.empty()) {
    const Utf8Character character = FirstCharacter(text);
    if (character.code_point == 0) return false;
    text.remove_prefix(character.size);
  }
  return true;
}

bool IsControl(char32_t code_point) {
  return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
         (code_point >= 0x2028 && code_point <= 0x202e) ||
         (code_point >= 0x2066 && code_point <= 0x2069);
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code_point, size] = FirstCharacter(text);
    if (!IsControl(code_point)) {
      shown += text.substr(0, size);
    } else if (const size_t i = std::string_view("\n\r\t").find(text[0]); i != std::string::npos) {
      shown += {'\\', "nrt"[i]};
    } else if (size > 1) {
      absl::StrAppendFormat(&shown, "\\u%04x", uint32_t{code_point});
    } else {
      absl::StrAppendFormat(&shown, "\\x%02x", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return shown;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxCharacters = 60;
  const size_t end = Advance(text, kMaxCharacters);
  return '"' + Printable(text.substr(0, end)) + (end < text.size() ? "...\"" : "\"");
}

size_t DisplayWidth(std::string_view text) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(kUtf8);
  size_t width = 0;
  for (; !text.empty(); text.remove_prefix(Advance(text, 1))) {
    const int cells = wcwidth(static_cast<wchar_t>(FirstCharacter(text).code_point));
    width += cells < 0 ? 1 : cells;
  }
  uselocale(previous);
  return width;
}

std::string PointAt(std::string_view sql, int position) {
  constexpr int kContextCharacters = 50;
  const size_t at = Advance(sql, position - 1);
  const size_t line_begin = sql.substr(0, at).find_last_of("\r\n") + 1;
  const size_t line_end = std::min(sql.find_first_of("\r\n", at), sql.size());
  const size_t begin =
      std::max(line_begin, Advance(sql, std::max(position - 1 - kContextCharacters, 0)));
  const size_t end = std::min(line_end, at + Advance(sql.substr(at), kContextCharacters));
  const std::string before =
      (begin > line_begin ? "  ..." : "  ") + PrintableSql(sql.substr(begin, at - begin));
  return before + PrintableSql(sql.substr(at, end - at)) + (end < line_end ? "...\n" : "\n") +
         std::string(DisplayWidth(before), ' ') + '^';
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

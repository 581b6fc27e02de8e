#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Showing text that came from anywhere.
namespace gpuagg::cli {

struct Utf8Character {
  char32_t code_point = 0;
  // 0 if the bytes are not UTF-8.
  size_t size = 0;
};

// `text` must not be empty.
Utf8Character FirstCharacter(std::string_view text);

// UTF-8 without a zero byte, as PostgreSQL's text is.
bool IsValidText(std::string_view text);

// With the characters that reorder or break a line.
bool IsControl(char32_t code_point);

// Spells out control characters and stray bytes, as \n, \x1b and so on.
std::string Printable(std::string_view text);

// Printable, in quotes, and cut short if long.
std::string Quoted(std::string_view text);

// How many cells of a terminal printable text takes.
size_t DisplayWidth(std::string_view text);

// Two lines: the part of `sql` around the character at `position`, counted from 1, and a caret.
std::string PointAt(std::string_view sql, int position);

// Writes to standard error, keeping only the line breaks of the message raw.
void PrintDiagnostic(std::string_view severity, std::string_view message);

}  // namespace gpuagg::cli

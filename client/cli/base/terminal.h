#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

// client/cli/base is what every command needs: a connection to a server (connection.h), results and
// records on standard output (output.h), and messages on standard error (this file).
//
// Text from files, SQL and servers may hold anything, so it is made printable before it is shown. A
// diagnostic is an error, a note or a line of statistics. A refusal is an error about the user's
// input, which names the place, the cause and the flag that settles it.

namespace gpuagg::cli {

struct Character {
  int code_point;  // negative if the bytes are not UTF-8
  std::string_view bytes;
};

// Removes the first character from `text`. REQUIRES: `text` is not empty.
Character TakeCharacter(std::string_view& text);

// The byte offset of the character that has `count` before it, or of the end.
size_t OffsetOfCharacter(std::string_view text, size_t count);

// Whether this is UTF-8 without a zero byte, as PostgreSQL's text is.
bool IsValidText(std::string_view text);

// Whether a character controls a terminal, or reorders or breaks a line. True for bad bytes too.
bool IsControl(int code_point);

// Spells out control characters and stray bytes, as \n, \x1b and so on.
std::string Printable(std::string_view text);

// Like Printable, but in quotes, and cut short if long.
std::string Quoted(std::string_view text);

// How many cells of a terminal printable text takes.
size_t DisplayWidth(std::string_view text);

// Two lines: the part of `sql` around the character at `position`, counted from 1, and a caret.
std::string PointAt(std::string_view sql, int position);

absl::Status Refusal(const auto&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

// Adds a line to an error's message, keeping its code, its SQLSTATE and its position.
absl::Status WithLine(const absl::Status& error, const std::string& line);

// Writes to standard error, keeping only the line breaks of the message raw.
void PrintDiagnostic(std::string_view severity, std::string_view message);

}  // namespace gpuagg::cli

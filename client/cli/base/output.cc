#include "client/cli/base/output.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/base/ascii.h"
#include "client/cli/base/spelling.h"
#include "client/cli/base/terminal.h"
#include "gpuagg/request.h"
#include "gpuagg/result.h"

namespace gpuagg::cli {
namespace {

using Columns = absl::Span<const ColumnView>;

void Write(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

absl::Status Flush() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write the result");
}

bool IsCsv(Format format) { return format != Format::kTable && format != Format::kJson; }

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const auto [code_point, bytes] = TakeCharacter(text);
    if (code_point == '\n') {
      json += "\\n";
    } else if (IsControl(code_point)) {
      absl::StrAppendFormat(&json, "\\u%04x", code_point < 0 ? 0xfffd : code_point);
    } else {
      if (code_point == '"' || code_point == '\\') json += '\\';
      json += bytes;
    }
  }
  return json + '"';
}

// Writes a timestamptz in the zone, and any other value as it is.
std::string CellText(const ColumnView& column, size_t row, absl::TimeZone zone) {
  if (column.type().id != TypeId::kTimestampTz || column.IsNull(row)) return column.ToString(row);
  const int64_t instant = column.GetInt(row);
  // The infinities have no offset, and times near them may have no local time.
  constexpr int64_t kLatest = 9'000'000'000'000'000'000;
  if (instant < -kLatest || instant > kLatest) return column.ToString(row);
  const int east = zone.At(absl::FromUnixMicros(instant)).offset;
  const int seconds = std::abs(east);
  std::string offset = absl::StrFormat("%c%02d", east < 0 ? '-' : '+', seconds / 3600);
  if (seconds % 3600 != 0) absl::StrAppendFormat(&offset, ":%02d", seconds / 60 % 60);
  if (seconds % 60 != 0) absl::StrAppendFormat(&offset, ":%02d", seconds % 60);
  std::string text = Value::Timestamp(instant + int64_t{east} * 1'000'000).view().ToString(0);
  return text.insert(std::min(text.find(" BC"), text.size()), offset);
}

std::string JsonValue(const ColumnView& column, size_t row, absl::TimeZone zone) {
  if (column.IsNull(row)) return "null";
  const TypeId type = column.type().id;
  const bool is_bare = type == TypeId::kFloat4 || type == TypeId::kFloat8
                           ? std::isfinite(column.GetFloat(row))
                           : IsNumberType(type) || type == TypeId::kBool;
  return is_bare ? column.ToString(row) : JsonString(CellText(column, row, zone));
}

// SQL lets columns share a name, but a reader of JSON would keep only one of them.
std::vector<std::string> JsonKeys(Columns columns) {
  absl::flat_hash_set<std::string> taken;
  for (const ColumnView& column : columns) taken.emplace(column.name());
  absl::flat_hash_set<std::string> seen;
  std::vector<std::string> keys;
  for (const ColumnView& column : columns) {
    const std::string name(column.name());
    std::string key = name;
    if (!seen.insert(name).second) {
      for (int n = 2; !taken.insert(key).second; ++n) key = absl::StrCat(name, "_", n);
    }
    keys.push_back(JsonString(key) + ": ");
  }
  return keys;
}

std::string JsonObject(Columns columns, const std::vector<std::string>& keys, size_t row,
                       absl::TimeZone zone = {}) {
  std::string object = "{";
  for (size_t i = 0; i < columns.size(); ++i) {
    absl::StrAppend(&object, i > 0 ? ", " : "", keys[i], JsonValue(columns[i], row, zone));
  }
  return object + '}';
}

void WriteJson(Columns columns, size_t row_count, absl::TimeZone zone) {
  const std::vector<std::string> keys = JsonKeys(columns);
  Write("[");
  for (size_t row = 0; row < row_count; ++row) {
    Write(row > 0 ? ",\n " : "");
    Write(JsonObject(columns, keys, row, zone));
  }
  Write("]\n");
}

// Whether a spreadsheet would run the text. It takes a sign and digits for a number.
bool IsFormula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  if (text.starts_with('+') || text.starts_with('-')) {
    return text.find_first_not_of("0123456789.", 1) != std::string_view::npos;
  }
  const auto starts = [&](auto... signs) { return (text.starts_with(signs) || ...); };
  return starts('=', '@', '\t', '\r', '\n', "＝", "＋", "－", "＠");
}

// Quotes tell the empty string and \N from NULL, and spaces from padding. They also keep a
// spreadsheet that cuts at semicolons or tabs from finding a formula inside the text.
bool NeedsQuotes(std::string_view text) {
  const size_t cut = text.find_first_of(";\t");
  return text.empty() || text == "\\N" || Trim(text) != text ||
         text.find_first_of(",\"\r\n") != std::string_view::npos ||
         text.find_first_of("=+-@", cut) != std::string_view::npos;
}

void WriteCsv(Columns columns, size_t row_count, Format format, absl::TimeZone zone) {
  const bool on_terminal = isatty(STDOUT_FILENO) != 0;
  const auto field = [&](std::string text, bool is_text) {
    const bool is_guarded = format != Format::kRawCsv && is_text && IsFormula(text);
    if (is_guarded) text.insert(text.begin(), '\'');
    if (on_terminal) text = Printable(text);
    const bool is_quoted_text = is_text && (format == Format::kQuotedCsv || MayMeanNull(text));
    if (!is_guarded && !is_quoted_text && !NeedsQuotes(text)) return text;
    return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
  };
  std::string line;
  const auto write_line = [&](const auto& field_of) {
    line.clear();
    for (const ColumnView& column : columns) {
      absl::StrAppend(&line, &column == columns.data() ? "" : ",", field_of(column));
    }
    Write(line += '\n');
  };
  write_line([&](const ColumnView& column) { return field(std::string(column.name()), true); });
  for (size_t row = 0; row < row_count; ++row) {
    write_line([&](const ColumnView& column) {
      return column.IsNull(row)
                 ? ""
                 : field(CellText(column, row, zone), column.type().id == TypeId::kText);
    });
  }
}

// Each cell is formatted twice, so that a large result is not held as text.
void WriteTable(Columns columns, size_t row_count, absl::TimeZone zone) {
  // One long value should not pad every other row to its length.
  constexpr size_t kMaxPaddedWidth = 80;
  std::vector<size_t> widths;
  for (const ColumnView& column : columns) {
    size_t width = DisplayWidth(Printable(column.name()));
    for (size_t row = 0; row < row_count; ++row) {
      width = std::max(width, DisplayWidth(Printable(CellText(column, row, zone))));
    }
    widths.push_back(std::min(width, kMaxPaddedWidth));
  }
  const auto write_line = [&](const auto& cell_of) {
    std::string line;
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string cell = Printable(cell_of(i));
      const std::string padding(widths[i] - std::min(widths[i], DisplayWidth(cell)), ' ');
      const bool to_right = IsNumberType(columns[i].type());
      absl::StrAppend(&line, i > 0 ? "  " : "", to_right ? padding : "", cell,
                      !to_right && i + 1 < columns.size() ? padding : "");
    }
    Write(line + '\n');
  };
  write_line([&](size_t i) { return columns[i].name(); });
  write_line([&](size_t i) { return std::string(widths[i], '-'); });
  for (size_t row = 0; row < row_count; ++row) {
    write_line([&](size_t i) { return CellText(columns[i], row, zone); });
  }
}

// REQUIRES: the column has one of the types that a Record holds.
void AppendFirstRow(const ColumnView& from, Column& to) {
  if (from.IsNull(0)) return to.AppendNull();
  if (from.type().id == TypeId::kText) return to.AppendText(from.GetText(0));
  if (from.type().id == TypeId::kBool) return to.AppendBool(from.GetBool(0));
  to.AppendInt64(static_cast<int64_t>(from.GetNumeric(0)));
}

}  // namespace

absl::Status PrintRows(Columns columns, size_t row_count, Format format, absl::TimeZone zone) {
  if (format == Format::kTable) WriteTable(columns, row_count, zone);
  if (IsCsv(format)) WriteCsv(columns, row_count, format, zone);
  if (format == Format::kJson) WriteJson(columns, row_count, zone);
  return Flush();
}

void PrintError(const absl::Status& error, Format format) {
  const std::string message(error.message());
  PrintDiagnostic("error", message);
  if (format != Format::kJson) return;
  const int position = SqlPosition(error);
  absl::FPrintF(stderr, "{\"error\": %s, \"sqlstate\": %s, \"position\": %s}\n",
                JsonString(message.substr(0, message.find('\n'))), JsonString(SqlState(error)),
                position > 0 ? absl::StrCat(position) : "null");
}

void Record::AddText(std::string_view name, std::string_view value) {
  columns_.emplace_back(name, TypeId::kText).AppendText(value);
}

void Record::AddFlag(std::string_view name, bool value) {
  columns_.emplace_back(name, TypeId::kBool).AppendBool(value);
}

void Record::AddCount(std::string_view name, uint64_t value) {
  columns_.emplace_back(name, TypeId::kInt8).AppendInt64(static_cast<int64_t>(value));
}

void Record::AddMeasure(std::string_view name, double value, int decimals) {
  Column& column = columns_.emplace_back(name, Type::Numeric(Type::kMaxInputPrecision, decimals));
  if (!std::isfinite(value)) return column.AppendNull();
  column.AppendInt64(std::llround(value * std::pow(10, decimals)));
}

absl::Status Record::Print(Format format) const {
  const std::vector<ColumnView> columns(columns_.begin(), columns_.end());
  if (IsCsv(format)) return PrintRows(columns, 1, format);
  if (format == Format::kJson) {
    Write(Json() + '\n');
    return Flush();
  }
  size_t width = 0;
  for (const ColumnView& column : columns) width = std::max(width, column.name().size());
  for (const ColumnView& column : columns) {
    Write(absl::StrFormat("%-*s  %s\n", width, column.name(), Printable(column.ToString(0))));
  }
  return Flush();
}

absl::Status Record::Print(Format format, std::string_view name,
                           absl::Span<const Record> parts) const {
  if (format == Format::kTable) {
    if (absl::Status status = Print(format); !status.ok()) return status;
    Write("\n");
    return PrintAll(parts, format);
  }
  if (IsCsv(format)) {
    std::vector<Record> rows(parts.size(), *this);
    for (size_t i = 0; i < parts.size(); ++i) {
      rows[i].columns_.insert(rows[i].columns_.end(), parts[i].columns_.begin(),
                              parts[i].columns_.end());
    }
    return PrintAll(rows, format);
  }
  std::string object = Json();
  object.back() = ',';
  absl::StrAppend(&object, " ", JsonString(name), ": [");
  for (const Record& part : parts)
    absl::StrAppend(&object, &part == parts.data() ? "" : ", ", part.Json());
  Write(object + "]}\n");
  return Flush();
}

absl::Status Record::PrintAll(absl::Span<const Record> records, Format format) {
  std::vector<Column> columns = records[0].columns_;
  for (const Record& record : records.subspan(1)) {
    for (size_t i = 0; i < columns.size(); ++i) AppendFirstRow(record.columns_[i], columns[i]);
  }
  return PrintRows(std::vector<ColumnView>(columns.begin(), columns.end()), records.size(), format);
}

std::string Record::Json() const {
  const std::vector<ColumnView> columns(columns_.begin(), columns_.end());
  return JsonObject(columns, JsonKeys(columns), 0);
}

}  // namespace gpuagg::cli

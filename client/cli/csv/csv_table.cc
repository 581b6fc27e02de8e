#include "client/cli/csv/csv_table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "client/cli/csv/parse_value.h"
#include "client/cli/status_macros.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kSampleBytes = size_t{1} << 20;
constexpr size_t kBatchBytes = size_t{2} << 20;

std::string_view Trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

template <typename T>
bool AppendIfParsed(const std::optional<T>& value, Column& out, void (Column::*append)(T)) {
  if (value) (out.*append)(*value);
  return value.has_value();
}

// With `is_guess`, refuses what a guess of this type would not have taken.
bool AppendMoment(std::string_view text, TypeId type, bool is_guess, Column& out) {
  const std::optional<Moment> moment = ParseMoment(text);
  if (!moment) return false;
  if (type == TypeId::kDate) {
    if (is_guess && moment->time_microseconds) return false;
    out.AppendInt32(moment->ToDate());
    return true;
  }
  const bool in_utc = type == TypeId::kTimestampTz;
  if (is_guess && !in_utc && moment->zone_seconds) return false;
  return AppendIfParsed(moment->ToTimestamp(in_utc), out, &Column::AppendInt64);
}

bool AppendParsed(std::string_view text, Type type, bool is_guess, Column& out) {
  switch (type.id) {
    case TypeId::kBool:
      return !(is_guess && LookOf(text) != kLooksBool) &&
             AppendIfParsed(ParseBool(text), out, &Column::AppendBool);
    case TypeId::kInt2:
      return AppendIfParsed(ParseNumber<int16_t>(text), out, &Column::AppendInt16);
    case TypeId::kInt4:
      return AppendIfParsed(ParseNumber<int32_t>(text), out, &Column::AppendInt32);
    case TypeId::kInt8:
      return !(is_guess && HasLeadingZero(text)) &&
             AppendIfParsed(ParseNumber<int64_t>(text), out, &Column::AppendInt64);
    case TypeId::kFloat4:
      return AppendIfParsed(ParseNumber<float>(text), out, &Column::AppendFloat);
    case TypeId::kFloat8:
      return !(is_guess && HasLeadingZero(text)) &&
             AppendIfParsed(ParseNumber<double>(text), out, &Column::AppendDouble);
    case TypeId::kNumeric:
      return AppendIfParsed(ParseNumeric(text, type), out, &Column::AppendInt64);
    default:
      return AppendMoment(text, type.id, is_guess, out);
  }
}

}  // namespace

CsvTable::CsvTable(const std::vector<std::string>& paths, CsvOptions options)
    : options_(std::move(options)), reader_(paths, options_.delimiter) {}

absl::Status CsvTable::Open() {
  RETURN_IF_ERROR(reader_.Start());
  columns_.resize(reader_.names().size());
  RETURN_IF_ERROR(ApplyDeclaredTypes());
  std::vector<size_t> all(columns_.size());
  std::iota(all.begin(), all.end(), 0);
  for (size_t bytes = 0; bytes < kSampleBytes; bytes += reader_.row_bytes()) {
    if (!reader_.Next()) return MarkEnd(all);
    Observe(all);
  }
  return absl::OkStatus();
}

absl::Status CsvTable::ApplyDeclaredTypes() {
  const std::vector<std::string>& names = reader_.names();
  for (const DeclaredType& declared : options_.types) {
    const auto is_alike = [&](const std::string& name) {
      return EqualsIgnoringCase(name, declared.column);
    };
    auto found = std::ranges::find(names, declared.column);
    if (found == names.end() && std::ranges::count_if(names, is_alike) == 1) {
      found = std::ranges::find_if(names, is_alike);
    }
    if (found == names.end()) {
      return absl::InvalidArgumentError("--type names the column " + Quoted(declared.column) +
                                        ", which the input does not have");
    }
    columns_[found - names.begin()].declared = declared.type;
  }
  return absl::OkStatus();
}

std::vector<Field> CsvTable::Schema(Type type_of_nulls) const {
  std::vector<Field> schema;
  schema.reserve(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Type guessed = columns_[i].guess.type().value_or(type_of_nulls);
    schema.push_back({reader_.names()[i], columns_[i].declared.value_or(guessed)});
  }
  return schema;
}

bool CsvTable::AnyOpen(absl::Span<const size_t> columns) const {
  return std::ranges::any_of(columns, [&](size_t i) { return columns_[i].is_open(); });
}

bool CsvTable::IsNull(const CsvField& field) const {
  const std::vector<std::string>& markers = options_.null_markers;
  if (field.raw.empty()) return !field.quoted;
  return !markers.empty() && std::ranges::find(markers, field.raw) != markers.end();
}

void CsvTable::Observe(absl::Span<const size_t> columns) {
  for (const size_t i : columns) {
    const CsvField& field = reader_.field(i);
    if (!columns_[i].is_open() || IsNull(field)) continue;
    const Look look = LookOf(Trim(field.raw));
    TypeGuess& guess = columns_[i].guess;
    if (!guess.HasSeen(look)) guess.Add(look, field.Text(scratch_), reader_.Locate(i));
  }
}

absl::Status CsvTable::MarkEnd(absl::Span<const size_t> columns) {
  RETURN_IF_ERROR(reader_.status());
  for (const size_t i : columns) columns_[i].seen_to_end = true;
  return absl::OkStatus();
}

absl::Status CsvTable::Settle(absl::Span<const size_t> columns) {
  while (AnyOpen(columns)) {
    if (!reader_.Next()) return MarkEnd(columns);
    Observe(columns);
  }
  return absl::OkStatus();
}

bool CsvTable::Append(size_t column, Type type, Column& out) {
  const CsvField& field = reader_.field(column);
  const ColumnState& state = columns_[column];
  if (IsNull(field)) {
    out.AppendNull();
    return true;
  }
  const std::string_view trimmed = Trim(field.raw);
  const bool is_guess = state.is_open();
  if (is_guess && (type.id == TypeId::kText || state.guess.is_vague()) &&
      !state.guess.HasSeen(LookOf(trimmed))) {
    return false;
  }
  if (type.id == TypeId::kText) {
    if (!IsValidText(field.raw)) return false;
    out.AppendText(field.Text(scratch_));
  } else if (trimmed.empty()) {
    out.AppendNull();
  } else {
    return AppendParsed(trimmed, type, is_guess, out);
  }
  return true;
}

absl::Status CsvTable::NotOfType(size_t column, Type type) {
  const CsvField& field = reader_.field(column);
  const std::string value = Quoted(field.Text(scratch_));
  std::string problem = "invalid input syntax for type " + TypeName(type) + ": " + value;
  if (type.id == TypeId::kText) {
    problem = value + " is not UTF-8 text; convert the file with iconv";
  } else if (IsWrittenAs(Trim(field.raw), type)) {
    problem = value + " is out of range for type " + TypeName(type);
    if (type.id == TypeId::kNumeric) problem = "numeric field overflow: " + problem;
  }
  return absl::InvalidArgumentError(reader_.Locate(column) + ": " + problem);
}

absl::StatusOr<bool> CsvTable::Read(const std::vector<Field>& schema,
                                    absl::Span<const size_t> columns, const Sink& sink) {
  std::vector<Column> batch;
  for (const size_t i : columns) {
    // A batch's columns are told apart by name.
    if (std::ranges::count(schema, schema[i].name, &Field::name) > 1) {
      return absl::InvalidArgumentError("more than one column is named " + Quoted(schema[i].name));
    }
    if (absl::Status doubt = columns_[i].guess.CheckPlausible(); !doubt.ok()) {
      // Real text further on would remove the doubt.
      if (!columns_[i].is_open()) return doubt;
      RETURN_IF_ERROR(Settle(columns));
      return false;
    }
    batch.emplace_back(schema[i].name, schema[i].type);
  }
  RETURN_IF_ERROR(reader_.Start());
  if (!AnyOpen(columns)) reader_.StopSpooling();

  size_t rows = 0;
  size_t bytes = 0;
  const auto flush = [&] {
    absl::Status status = sink(std::vector<ColumnView>(batch.begin(), batch.end()), rows);
    for (Column& column : batch) column.Clear();
    rows = bytes = 0;
    return status;
  };
  while (reader_.Next()) {
    for (size_t slot = 0; slot < columns.size(); ++slot) {
      const size_t i = columns[slot];
      if (!Append(i, schema[i].type, batch[slot])) [[unlikely]] {
        if (!columns_[i].is_open()) return NotOfType(i, schema[i].type);
        Observe(columns);
        RETURN_IF_ERROR(Settle(columns));
        return false;
      }
      bytes += schema[i].type.id == TypeId::kText ? reader_.field(i).raw.size() : 0;
    }
    ++rows;
    bytes += 1 + columns.size() * sizeof(int64_t);
    if (bytes >= kBatchBytes) RETURN_IF_ERROR(flush());
  }
  RETURN_IF_ERROR(MarkEnd(columns));
  if (rows > 0) RETURN_IF_ERROR(flush());
  return true;
}

std::vector<std::string> CsvTable::Notes(absl::Span<const size_t> columns) const {
  std::vector<std::string> notes;
  const auto is_value = [](const std::string& name) { return LookOf(name) < kLooksMissing; };
  if (std::ranges::all_of(reader_.names(), is_value)) {
    notes.emplace_back("the first line looks like data, but is taken for the columns' names");
  }
  for (const size_t i : columns) {
    std::string note = columns_[i].guess.WhyText();
    if (!note.empty()) notes.push_back(std::move(note));
  }
  return notes;
}

}  // namespace gpuagg::cli

#include "client/cli/csv/csv_table.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>
#include <utility>

#include "client/cli/csv/ascii.h"
#include "client/cli/names.h"
#include "client/cli/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kSampleBytes = size_t{1} << 20;
// Of values, and again of text.
constexpr size_t kBatchBytes = size_t{2} << 20;
// Of the files, so that the progress bar moves even if the columns in use are a small part.
constexpr size_t kMaxBatchSourceBytes = size_t{32} << 20;
constexpr uint64_t kRowsBetweenProgress = 4096;

std::string NotOfType(std::string_view text, const Reading& reading, const std::string& place) {
  const Type type = reading.type;
  const std::string value = Quoted(text);
  if (type.id == TypeId::kText) {
    if (text.find('\0') != std::string_view::npos) {
      return value +
             " holds a zero byte, which text cannot; if the file is UTF-16, give --encoding";
    }
    return value + " is not UTF-8 text; give the file's --encoding, such as windows-1252";
  }
  if (!reading.may_round &&
      ColumnBuilder("", {type, reading.notation}, 1).SetValue(0, Trim(text)) != 0) {
    return value + " does not fit the table's " + TypeName(type) + " exactly; give " +
           TypeFlag(place, TypeName(type)) + " to convert it anyway";
  }
  const WrittenNumber number = ScanNumber(Trim(text), reading.notation);
  const bool is_finite = number.looks != 0 && !IsLetter(number.body[0]);
  if (!IsNumberType(type) || !is_finite || (type.id <= TypeId::kInt8 && !number.is_whole)) {
    return "invalid input syntax for type " + TypeName(type) + ": " + value +
           "; give another --type, or --null if it stands for NULL";
  }
  return (type.id == TypeId::kNumeric ? "numeric field overflow: " : "") + value +
         " is out of range for type " + TypeName(type);
}

}  // namespace

CsvTable::CsvTable(const std::vector<std::string>& paths, CsvOptions options)
    : options_(std::move(options)),
      reader_(paths, options_),
      progress_(reader_.TotalBytes()),
      context_{.notation = NotationOf(options_)} {}

absl::Status CsvTable::Open() {
  RETURN_IF_ERROR(reader_.Start());
  columns_.resize(names().size());
  RETURN_IF_ERROR(ApplyDeclaredTypes());
  absl::Status status = ObserveAll(kSampleBytes);
  for (const CsvReader::File& file : reader_.files()) {
    context_.has_commas &= file.layout.dialect.delimiter == ',';
  }
  for (const ColumnState& column : columns_) {
    const Looks looks = column.guess.looks() & ~kNullLooks;
    const bool is_of_one_kind = (looks & ~kNumberLooks) == 0 || (looks & ~kDateLooks) == 0;
    if (is_of_one_kind) context_.sample_looks |= looks;
  }
  return status;
}

absl::Status CsvTable::ObserveRest() {
  reader_.StopSpooling();
  return ObserveAll(std::numeric_limits<size_t>::max());
}

absl::Status CsvTable::ObserveAll(size_t bytes) {
  const std::vector<size_t> all = AllColumns();
  for (size_t done = 0; done < bytes; done += reader_.row_bytes()) {
    if (!reader_.Next()) return MarkEnd(all);
    Observe(all);
    for (const size_t i : all) {
      ColumnState& state = columns_[i];
      if (state.text_doubt.ok()) state.text_doubt = TextDoubt(i);
      if (state.guess.is_digit_groups() && state.digit_groups_doubt.ok())
        state.digit_groups_doubt = DigitGroupsDoubt(i);
    }
    if (reader_.row_count() % kRowsBetweenProgress == 0) progress_.Show(reader_.bytes_read());
  }
  return absl::OkStatus();
}

std::vector<size_t> CsvTable::AllColumns() const {
  std::vector<size_t> all(columns_.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

absl::Status CsvTable::ApplyDeclaredTypes() {
  for (const DeclaredType& declared : options_.types) {
    const std::optional<size_t> column = FindName(names(), declared.column);
    if (!column) {
      return absl::InvalidArgumentError("--type names the column " + Quoted(declared.column) +
                                        ", which the input does not have\n" +
                                        SuggestColumn(declared.column, names()));
    }
    columns_[*column].guess.Declare(declared.type, /*by_user=*/true);
  }
  return absl::OkStatus();
}

std::vector<Field> CsvTable::Schema(bool for_keeping) const {
  std::vector<Field> schema;
  schema.reserve(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    const bool is_null = columns_[i].guess.looks() == 0 && !IsDeclared(i);
    schema.push_back({names()[i], for_keeping && is_null ? Type(TypeId::kText) : Types(i)[0]});
  }
  return schema;
}

bool CsvTable::AnyOpen(Columns columns) const {
  return std::ranges::any_of(columns, [&](size_t i) { return columns_[i].is_open(); });
}

inline bool CsvTable::IsMarkedNull(std::string_view raw) const {
  const auto marks = [&](const std::string& marker) {
    return marker == raw || (!marker.empty() && marker == Trim(raw));
  };
  return !options_.null_markers.empty() && std::ranges::any_of(options_.null_markers, marks);
}

absl::Status CsvTable::TextDoubt(size_t column) const {
  const CsvField& field = reader_.field(column);
  const bool is_settled =
      field.quoted || !context_.notation.has_usual_nulls || columns_[column].guess.is_users_type();
  if (is_settled || !MayMeanNull(Trim(field.raw)) || IsMarkedNull(field.raw))
    return absl::OkStatus();
  const std::string place = reader_.Locate(column);
  const std::string word(Trim(field.raw));
  return absl::InvalidArgumentError(place + ": \"" + word + "\" may stand for NULL; give --null '" +
                                    word + "' if so, or " + TypeFlag(place, "text") +
                                    " if it is text");
}

absl::Status CsvTable::DigitGroupsDoubt(size_t column) const {
  const std::string_view text = Trim(reader_.field(column).raw);
  if (!columns_[column].guess.MaySortWrongly(text) || IsMarkedNull(text)) return absl::OkStatus();
  const std::string place = reader_.Locate(column);
  return absl::InvalidArgumentError(
      place + ": " + Quoted(text) +
      " is text, in which 9:05 sorts after 10:00, and 12/2023 after " + "01/2024; give " +
      TypeFlag(place, "text") + " to sort it so, or write 09:05 and 2023-12");
}

void CsvTable::Observe(Columns columns) {
  for (const size_t i : columns) {
    TypeGuess& guess = columns_[i].guess;
    if (columns_[i].is_seen_to_end || (guess.is_settled() && guess.has_full_count())) continue;
    const CsvField& field = reader_.field(i);
    const std::string_view text = Trim(field.raw);
    if ((text.empty() && !field.quoted) || IsMarkedNull(field.raw)) continue;
    const Looks looks = LooksOf(text, context_.notation);
    guess.Count(looks, text);
    if (guess.IsNews(looks)) guess.Add(looks, Trim(reader_.Text(i, scratch_)), reader_.Locate(i));
  }
}

void CsvTable::Follow(Columns columns) {
  for (ColumnState& column : columns_) column.is_followed = false;
  for (const size_t i : columns) columns_[i].is_followed = true;
}

absl::Status CsvTable::MarkEnd(Columns columns) {
  RETURN_IF_ERROR(reader_.status());
  for (const size_t i : columns) columns_[i].is_seen_to_end = true;
  return absl::OkStatus();
}

absl::Status CsvTable::Settle(Columns columns) {
  if (!AnyOpen(columns)) return absl::OkStatus();
  const auto has_gap = [&](size_t i) { return columns_[i].is_open() && !columns_[i].is_followed; };
  if (std::ranges::any_of(columns, has_gap)) RETURN_IF_ERROR(reader_.Start());
  Follow(columns);
  while (AnyOpen(columns)) {
    if (!reader_.Next()) return MarkEnd(columns);
    Observe(columns);
    if (reader_.row_count() % kRowsBetweenProgress == 0) progress_.Show(reader_.bytes_read());
  }
  return absl::OkStatus();
}

absl::Status CsvTable::SettleTypes(Columns columns) {
  std::vector<size_t> undeclared(columns.begin(), columns.end());
  std::erase_if(undeclared, [&](size_t i) { return IsDeclared(i); });
  return Settle(undeclared);
}

absl::Status CsvTable::Doubt(Columns columns) const {
  for (const size_t i : columns) RETURN_IF_ERROR(columns_[i].guess.Doubt(context_));
  return absl::OkStatus();
}

absl::Status CsvTable::HeaderDoubt(Columns named, bool shows_names) const {
  const Layout& layout = reader_.files()[0].layout;
  bool is_settled =
      layout.header_certainty == Certainty::kSure ||
      (layout.header_certainty == Certainty::kAssumed && layout.has_header && shows_names);
  for (size_t i = 0; i < std::min(layout.is_filled.size(), columns_.size()); ++i) {
    is_settled |= layout.is_filled[i] &&
                  (columns_[i].guess.is_users_type() || std::ranges::binary_search(named, i));
  }
  return is_settled ? absl::OkStatus() : reader_.HeaderDoubt(0);
}

bool CsvTable::Learn(size_t column, Looks looks, const Reading& reading) {
  TypeGuess& guess = columns_[column].guess;
  guess.Add(looks, Trim(reader_.Text(column, scratch_)), reader_.Locate(column));
  const Notation notation = guess.NotationIn(context_);
  // A value that could be read in only one way has been read rightly.
  const bool keeps_mark =
      notation.decimal_mark == reading.notation.decimal_mark || (guess.looks() & kEitherLooks) == 0;
  const bool keeps_order = notation.date_order == reading.notation.date_order;
  const bool keeps_type = guess.Types(context_)[0] == reading.type;
  return keeps_mark && keeps_order && keeps_type && guess.Doubt(context_).ok();
}

inline bool CsvTable::SetValue(size_t column, size_t row, ColumnBuilder& out) {
  const CsvField& field = reader_.field(column);
  const std::string_view text = Trim(field.raw);
  if ((text.empty() && !field.quoted) || IsMarkedNull(field.raw)) {
    out.SetNull(row);
    return true;
  }
  Looks looks = text.empty() ? 0 : out.SetValue(row, text);
  if (looks == 0) [[unlikely]] {
    looks = LooksOf(text, context_.notation);
    const bool is_null =
        (looks & kNullLooks) != 0 || (looks == kLooksNan && !IsNumberType(out.reading().type));
    if (!is_null) return false;
    out.SetNull(row);
  }
  const ColumnState& state = columns_[column];
  return !state.guess.IsNews(looks) || !state.is_open() || Learn(column, looks, out.reading());
}

inline bool CsvTable::SetText(size_t column, size_t row, ColumnBuilder& out) {
  const CsvField& field = reader_.field(column);
  ColumnState& state = columns_[column];
  std::string_view text = reader_.Text(column, scratch_);
  const std::string_view bare = Trim(text);
  if (MayMeanNull(bare) && !TextDoubt(column).ok()) return false;
  if (bare.size() != text.size() && !field.quoted) [[unlikely]] {
    if (options_.trims.value_or(reader_.layout().is_padded || !state.guess.is_users_type()))
      text = bare;
  }
  // \N is how MySQL, PostgreSQL and Hive write NULL.
  const bool is_null = text.empty() || (text == "\\N" && context_.notation.has_usual_nulls);
  if ((is_null && !field.quoted) || IsMarkedNull(field.raw)) {
    out.SetNull(row);
    return true;
  }
  if (!IsValidText(text)) return false;
  out.SetText(row, text);
  if (!state.is_open()) return true;
  const Looks looks = LooksOf(bare, context_.notation);
  return !state.guess.IsNews(looks) || Learn(column, looks, out.reading());
}

absl::Status CsvTable::CheckMisfit(size_t column, const Reading& reading) {
  const ColumnState& state = columns_[column];
  Observe({column});
  const std::string_view text = reader_.Text(column, scratch_);
  const bool is_bad_text = reading.type.id == TypeId::kText && !IsValidText(text);
  if (reading.type.id == TypeId::kText && !state.is_open()) RETURN_IF_ERROR(TextDoubt(column));
  if (!is_bad_text && !state.is_seen_to_end) {
    if (!IsDeclared(column)) return absl::OkStatus();
    const bool may_be_notation =
        state.guess.NotationIn(context_) != reading.notation || !state.guess.Doubt(context_).ok();
    if (may_be_notation && reader_.can_start()) return absl::OkStatus();
    RETURN_IF_ERROR(state.guess.Doubt(context_));
    if (may_be_notation) {
      return absl::InvalidArgumentError(
          reader_.Locate(column) + ": " + Quoted(text) +
          " is written otherwise than the first rows suggested; give --decimal or --date-order");
    }
  }
  const std::string place = reader_.Locate(column);
  return absl::InvalidArgumentError(place + ": " + NotOfType(text, reading, place));
}

absl::StatusOr<bool> CsvTable::Read(const std::vector<Field>& schema, Columns columns,
                                    bool may_sort, Sink sink) {
  // A batch's columns are told apart by name.
  std::multiset<std::string_view> all_names(names().begin(), names().end());
  for (const size_t i : columns) {
    if (all_names.count(names()[i]) == 1) continue;
    return absl::InvalidArgumentError("more than one column is named " + Quoted(names()[i]) +
                                      "; --names gives them others");
  }
  if (absl::Status doubt = Doubt(columns); !doubt.ok()) {
    // A later row may remove the doubt.
    if (!AnyOpen(columns)) return doubt;
    RETURN_IF_ERROR(Settle(columns));
    return false;
  }

  const size_t max_rows = kBatchBytes / sizeof(int64_t) / std::max<size_t>(columns.size(), 1);
  std::vector<ColumnBuilder> batch;
  std::vector<size_t> digit_groups;
  for (const size_t i : columns) {
    const TypeGuess& guess = columns_[i].guess;
    if (may_sort && schema[i].type.id == TypeId::kText) RETURN_IF_ERROR(guess.OrderDoubt());
    if (may_sort && guess.is_digit_groups()) digit_groups.push_back(i);
    const bool may_round = !IsDeclared(i) || guess.is_users_type();
    batch.emplace_back(schema[i].name,
                       Reading{schema[i].type, guess.NotationIn(context_), may_round}, max_rows);
  }
  RETURN_IF_ERROR(reader_.Start());
  Follow(columns);
  if (std::ranges::none_of(columns,
                           [&](size_t i) { return columns_[i].is_open() && !IsDeclared(i); })) {
    reader_.StopSpooling();
  }

  size_t rows = 0;
  size_t text_bytes = 0;
  size_t source_bytes = 0;
  const auto flush = [&] {
    std::vector<ColumnView> views;
    views.reserve(batch.size());
    for (const ColumnBuilder& column : batch) views.push_back(column.View(rows));
    absl::Status status = sink(views, rows);
    for (ColumnBuilder& column : batch) column.Clear();
    rows = text_bytes = source_bytes = 0;
    progress_.Show(reader_.bytes_read());
    return status;
  };
  while (reader_.Next()) {
    for (size_t slot = 0; slot < columns.size(); ++slot) {
      const size_t i = columns[slot];
      ColumnBuilder& out = batch[slot];
      if (out.is_text()) text_bytes += reader_.field(i).raw.size();
      if (!(out.is_text() ? SetText(i, rows, out) : SetValue(i, rows, out))) [[unlikely]] {
        RETURN_IF_ERROR(CheckMisfit(i, out.reading()));
        Observe(columns);
        RETURN_IF_ERROR(Settle(columns));
        return false;
      }
    }
    for (const size_t i : digit_groups) RETURN_IF_ERROR(DigitGroupsDoubt(i));
    source_bytes += reader_.row_bytes();
    if (++rows == max_rows || text_bytes >= kBatchBytes || source_bytes >= kMaxBatchSourceBytes) {
      RETURN_IF_ERROR(flush());
    }
  }
  if (reader_.status().ok() && reader_.has_guessed_total()) return false;
  RETURN_IF_ERROR(MarkEnd(columns));
  if (rows > 0) RETURN_IF_ERROR(flush());
  return true;
}

void CsvTable::PrintNotes(Columns text_columns) {
  std::vector<std::string> notes = reader_.Notes();
  for (const size_t i : text_columns) {
    const std::string cause = columns_[i].guess.WhyText();
    if (!cause.empty()) notes.push_back(cause + "; --type overrides that");
  }
  progress_.Hide();
  for (const std::string& note : notes) PrintDiagnostic("note", note);
}

CsvTable::Report CsvTable::ReportOn(size_t column, Type type) const {
  const TypeGuess& guess = columns_[column].guess;
  absl::Status doubt = guess.Doubt(context_);
  if (type.id == TypeId::kText) {
    doubt.Update(guess.OrderDoubt());
    doubt.Update(columns_[column].text_doubt);
    if (guess.is_digit_groups()) doubt.Update(columns_[column].digit_groups_doubt);
  }
  return {guess.Form(type, context_), guess.Example(), doubt};
}

}  // namespace gpuagg::cli

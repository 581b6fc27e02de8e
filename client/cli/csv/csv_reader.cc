#include "client/cli/csv/csv_reader.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/cli/base/ascii.h"
#include "client/cli/base/terminal.h"
#include "client/cli/csv/sample.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

bool IsEmpty(const CsvField& field) { return Trim(field.raw).empty(); }
bool IsBlank(const CsvField& field) { return !field.quoted && IsEmpty(field); }

std::string Counted(uint64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// Each name in lower case, as it is, and with its index. Sorted.
auto SortedNames(const std::vector<std::string>& names) {
  std::vector<std::tuple<std::string, std::string, size_t>> sorted;
  sorted.reserve(names.size());
  for (const auto& name : names)
    sorted.emplace_back(absl::AsciiStrToLower(name), name, sorted.size());
  std::ranges::sort(sorted);
  return sorted;
}

}  // namespace

absl::Status CsvReader::Rewind() {
  if (std::ranges::count(inputs_, "-", &Input::path) > 1) {
    return Refusal("standard input can be read only once");
  }
  inputs_[std::exchange(file_, 0)].Release();
  notes_.clear();
  // A pipe may not be there to read again, so its rows are all added up the first time.
  sums_all_rows_ |= std::exchange(has_presumed_total_, false) ||
                    (options_.extra_rows == RowPolicy::kSkip && !TotalBytes());
  row_count_ = bytes_before_file_ = 0;
  return status_ = OpenFile();
}

std::optional<uint64_t> CsvReader::TotalBytes() const {
  uint64_t total = 0;
  for (const Input& input : inputs_) {
    const std::optional<uint64_t> size = input.Size();
    if (!size) return std::nullopt;
    total += *size;
  }
  return total;
}

absl::Status CsvReader::OpenFile() {
  const std::string& name = inputs_[file_].name();
  RecordReader& records = records_.emplace(inputs_[file_]);
  RETURN_IF_ERROR(records.Open(options_));
  if (file_ == files_.size()) {
    std::vector<std::string> known_names = options_.names.empty() ? names_ : options_.names;
    if (known_names.empty()) {
      for (const DeclaredType& type : options_.types) known_names.push_back(type.column);
    }
    const absl::StatusOr<Layout> layout =
        InferLayout(records.unread(), records.next_line(), options_, known_names,
                    file_ == 0 ? nullptr : &files_[0].layout);
    if (!layout.ok()) return Refusal(name, ": ", layout.status().message());
    files_.push_back(
        {name, records.decoder().compression(), records.decoder().encoding(), *layout});
  }
  if (layout().bytes_above > records.unread().text.size()) return Refusal(name, " has changed");
  records.Skip(layout().bytes_above);
  records.SetDialect(layout().dialect);
  files_[file_].skipped_lines = records.next_line() - 1;
  // The names in the SQL can settle the first file's header, and those of the others must match it.
  const Layout& first = files_[0].layout;
  const bool is_unlike_first =
      !layout().has_header && first.has_header && first.evidence != HeaderEvidence::kClear;
  if (layout().evidence != HeaderEvidence::kClear && (!options_.names.empty() || is_unlike_first)) {
    return UnclearHeader(file_);
  }
  if (layout().header_fields > Tokenizer::kMaxFields) {
    return Refusal(Place(), ": more than ", Tokenizer::kMaxFields, " columns");
  }
  totals_ = TotalFinder(layout().column_count, sums_all_rows_);
  rows_in_file_ = 0;
  follows_gap_ = has_gap_in_first_field_ = false;
  expects_subheader_ = layout().has_subheader;
  checks_next_record_ = true;
  return ReadNames();
}

absl::Status CsvReader::ReadNames() {
  const size_t count = layout().column_count;
  std::vector<std::string> names = names_;
  if (names.size() != count) names.assign(count, "");
  header_.clear();
  header_start_.clear();
  if (layout().has_header) {
    if (!records_->Next() || record().field_count() < count) {
      return records_->status().ok() ? Refusal(files_[file_].name, " has changed")
                                     : records_->status();
    }
    header_start_ = record().field(0).raw;
    for (size_t i = 0; i < count; ++i) {
      header_.emplace_back(Trim(record().field(i).raw));
      names[i] = Trim(record().Unescaped(record().field(i)));
    }
  }
  if (!options_.names.empty()) names = options_.names;
  if (names.size() != count) {
    return Refusal(Place(), ": --names gives ", Counted(names.size(), "name"), " for ",
                   Counted(count, "column"));
  }
  for (size_t i = 0; i < count; ++i) {
    if (names[i].empty()) names[i] = absl::StrCat("column", i + 1);
    if (IsValidText(names[i])) continue;
    return Refusal(
        Place(), ": the name ", Quoted(names[i]),
        " is not UTF-8 text; give the file's --encoding, such as windows-1252 or utf-16le");
  }
  if (names_.empty()) names_ = names;
  return MatchNames(names);
}

absl::Status CsvReader::MatchNames(const std::vector<std::string>& names) {
  const std::string& first = files_[0].name;
  if (names.size() != names_.size()) {
    return Refusal(Place(), ": ", Counted(names.size(), "column"), ", but ", first, " has ",
                   names_.size());
  }
  const auto columns = SortedNames(names_);
  const auto fields = SortedNames(names);
  field_of_column_.resize(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (get<0>(columns[i]) != get<0>(fields[i])) {
      return Refusal(Place(), ": the columns are not those of ", first, ": only one has ",
                     Quoted(get<1>(std::min(columns[i], fields[i]))),
                     "; --names matches them by their places");
    }
    field_of_column_[get<2>(columns[i])] = get<2>(fields[i]);
  }
  return absl::OkStatus();
}

bool CsvReader::FindRow(bool has_record) {
  for (;; has_record = records_->Next()) {
    if (has_record) {
      const absl::StatusOr<bool> keeps = KeepRecord();
      if (keeps.value_or(false)) return true;
      status_ = keeps.status();
    } else {
      status_ = records_->status();
      if (!status_.ok() || file_ + 1 == inputs_.size()) return false;
      bytes_before_file_ += inputs_[file_].position();
      inputs_[file_++].Release();
      status_ = OpenFile();
    }
    if (!status_.ok()) return false;
  }
}

absl::StatusOr<bool> CsvReader::KeepRecord() {
  checks_next_record_ = std::ranges::all_of(record().fields(), IsBlank);
  if (checks_next_record_) return KeepEmptyRecord();
  if (const char* kind = options_.extra_rows == RowPolicy::kKeep ? nullptr : KindOfExtraRow()) {
    checks_next_record_ = true;
    if (options_.extra_rows == RowPolicy::kSkip) {
      Note("not data, and skipped");
      return false;
    }
    if (record().field_count() >= names_.size()) {
      return Refusal(Place(), ": ", Quoted(Trim(record().text())), " looks like ", kind,
                     ", not data; give --extra-rows skip, or --extra-rows keep");
    }
  }
  ++rows_in_file_;
  return record().field_count() == names_.size() ? true : KeepRaggedRecord();
}

absl::StatusOr<bool> CsvReader::KeepEmptyRecord() {
  // A blank line cannot be a row of a table that has several columns.
  const bool is_blank_line = record().field_count() == 1 && names_.size() > 1;
  const bool keeps = !is_blank_line && options_.empty_rows == RowPolicy::kKeep;
  follows_gap_ = !keeps && options_.extra_rows != RowPolicy::kKeep;
  if (keeps) records_->record().Pad(names_.size());
  if (is_blank_line || options_.empty_rows != RowPolicy::kUnset) return keeps;
  const auto [rest, is_last] = records_->unread();
  if (names_.size() == 1 && is_last && Trim(rest).empty()) {
    records_->Skip(rest.size());
  } else if (layout().may_have_null_rows && record().field_count() == names_.size()) {
    return Refusal(Place(), ": the row is empty, and may be spacing or a row of NULLs; give ",
                   "--empty-rows skip, or --empty-rows keep");
  } else {
    Note("empty and skipped; --empty-rows keep overrides that");
  }
  return false;
}

const char* CsvReader::KindOfExtraRow() {
  const bool follows_gap = std::exchange(follows_gap_, false);
  const std::span<const CsvField> fields = record().fields();
  if (std::exchange(expects_subheader_, false)) return "units or a second header";
  if (names_.size() == 1) return nullptr;
  const auto is_name = [&](const std::string& name, const CsvField& field) {
    return Trim(field.raw) == name ||
           (&field == &fields[0] && field.raw.starts_with(kByteOrderMark));
  };
  if (!header_.empty() && std::ranges::mismatch(header_, fields, is_name).in1 == header_.end()) {
    return "the header of another file";
  }
  // A spreadsheet pads a remark to the table's width.
  follows_gap_ = (fields.size() == 1 || (follows_gap && names_.size() > 2)) &&
                 std::ranges::all_of(fields.subspan(1), IsEmpty) &&
                 Cell(fields[0].raw).kind == Cell::kWord;
  if (follows_gap_) return "a remark";

  const bool is_first_gap = IsEmpty(fields[0]) && !std::exchange(has_gap_in_first_field_, true);
  checks_next_record_ = totals_.is_summing();
  if (totals_.is_summing() || follows_gap || is_first_gap ||
      records_->unread().text.size() < RecordReader::kLookaheadBytes ||
      MayBeTotal(Trim(std::ranges::find_if_not(fields, IsBlank)->raw), fields)) {
    follows_gap_ = totals_.IsTotal(record(), records_->unread());
    has_presumed_total_ |= totals_.has_presumed();
  }
  return follows_gap_ ? "a total" : nullptr;
}

absl::StatusOr<bool> CsvReader::KeepRaggedRecord() {
  const size_t count = record().field_count();
  const bool is_short = count < names_.size();
  if (!is_short && (count == layout().usual_fields || count == layout().header_fields) &&
      std::ranges::all_of(record().fields().subspan(names_.size()), IsEmpty)) {
    return true;
  }
  if (options_.ragged_rows == RowPolicy::kUnset) {
    const size_t lacking = std::ranges::find(field_of_column_, count) - field_of_column_.begin();
    return Refusal(
        Place(), ", column ", is_short ? Quoted(names_[lacking]) : absl::StrCat(names_.size() + 1),
        ": the row has ", Counted(count, "field"), ", but the table has ",
        Counted(names_.size(), "column"), "; give --ragged-rows skip, or --ragged-rows keep to ",
        is_short ? "read what it lacks as NULL" : "drop what it has too many",
        follows_gap_ ? ", or --extra-rows skip if it is a remark" : "",
        names_.size() == 1 ? ", or --delimiter none to read whole lines" : "",
        rows_in_file_ > 1
            ? ""
            : ". If the header or the delimiter is wrong, see --skip and --delimiter");
  }
  const bool keeps = options_.ragged_rows == RowPolicy::kKeep;
  Note(keeps ? "ragged, and made to fit" : "ragged, and skipped");
  records_->record().Pad(names_.size());
  return keeps;
}

void CsvReader::Note(std::string_view outcome) {
  auto& [first_place, count] = notes_[outcome];
  if (count++ == 0) first_place = Place();
}

std::vector<std::string> CsvReader::Notes() const {
  std::vector<std::string> notes;
  for (const File& file : files_) {
    // Files that come in hundreds are alike, so one note serves for all.
    if (!file.layout.has_title || !notes.empty()) continue;
    notes.push_back(absl::StrCat(file.name, ": what is above line ", file.skipped_lines + 1,
                                 " is skipped as a title; --skip overrides that"));
  }
  for (const auto& [outcome, rows] : notes_) {
    const std::string several = absl::StrCat(": this row and ", rows.second - 1, " more are ");
    notes.push_back((rows.first + (rows.second == 1 ? ": the row is " : several)).append(outcome));
  }
  return notes;
}

absl::Status CsvReader::UnclearHeader(size_t file) const {
  return Refusal(files_[file].name, ", line ", files_[file].skipped_lines + 1,
                 ": the row could be the columns' names or data; give --header or --no-header");
}

std::string CsvReader::Place() const {
  return records_->Locate(records_->line() > 0 ? records_->line() : records_->next_line());
}

std::string CsvReader::Locate(size_t column) const {
  size_t line = records_->line();
  if (record().quoted_line_breaks() > 0) {
    for (size_t i = 0; i < field_of_column_[column]; ++i)
      line += CountLineBreaks(record().field(i).raw);
  }
  return records_->Locate(line) + ", column " + Quoted(names_[column]);
}

}  // namespace gpuagg::cli

#include "client/cli/csv/csv_reader.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/csv/ascii.h"
#include "client/cli/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

bool IsBlank(const CsvField& field) { return !field.quoted && Trim(field.raw).empty(); }

std::string Counted(uint64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// Regardless of case first, so that files may differ in it.
std::vector<size_t> SortedOrder(const std::vector<std::string>& names) {
  std::vector<size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) {
    if (EqualsIgnoringCase(names[a], names[b])) return names[a] < names[b];
    return std::ranges::lexicographical_compare(names[a], names[b], {}, ToLower, ToLower);
  });
  return order;
}

}  // namespace

CsvReader::CsvReader(const std::vector<std::string>& paths, const CsvOptions& options)
    : options_(options) {
  for (const std::string& path : paths) inputs_.emplace_back(path);
}

absl::Status CsvReader::Start() {
  if (std::ranges::count_if(inputs_, &Input::is_standard_input) > 1) {
    return absl::InvalidArgumentError("standard input can be read only once");
  }
  inputs_[file_].Release();
  file_ = 0;
  tallies_.clear();
  // A pipe may not be there to read again.
  sums_all_rows_ |= std::exchange(has_guessed_total_, false) ||
                    (options_.extra_rows == RowPolicy::kSkip && !TotalBytes());
  row_count_ = bytes_before_file_ = 0;
  return status_ = StartFile();
}

void CsvReader::StopSpooling() {
  for (Input& input : inputs_) input.StopSpooling();
}

bool CsvReader::can_start() const { return std::ranges::all_of(inputs_, &Input::can_start); }

std::optional<uint64_t> CsvReader::TotalBytes() const {
  uint64_t total = 0;
  for (const Input& input : inputs_) {
    const std::optional<uint64_t> size = input.Size();
    if (!size) return std::nullopt;
    total += *size;
  }
  return total;
}

absl::Status CsvReader::StartFile() {
  Input& input = inputs_[file_];
  RETURN_IF_ERROR(input.Start());
  RecordReader& records = records_.emplace(input, options_.encoding);
  RETURN_IF_ERROR(records.Start(options_.skipped_lines.value_or(0)));
  if (file_ == files_.size()) {
    std::vector<std::string> known_names = options_.names;
    if (known_names.empty()) {
      known_names = names_;
      for (const DeclaredType& type : options_.types) {
        if (file_ == 0) known_names.push_back(type.column);
      }
    }
    absl::StatusOr<Layout> layout =
        GuessLayout(records.unread(), records.holds_end(), records.next_line(), options_,
                    {known_names}, file_ == 0 ? nullptr : &files_[0].layout);
    if (!layout.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(input.name(), ": ", layout.status().message()));
    }
    files_.push_back({input.name(), records.is_compressed(), 0, *std::move(layout)});
  }
  if (layout().title_bytes > records.unread().size()) return Fault("the file has changed");
  records.Skip(layout().title_bytes);
  records.SetDialect(layout().dialect);
  files_[file_].skipped_lines = records.next_line() - 1;
  // The names in the SQL can settle the first file's header, and those of the others must match it.
  const Layout& first = files_[0].layout;
  const bool is_unlike_first =
      !layout().has_header && first.has_header && first.header_certainty != Certainty::kSure;
  if (layout().header_certainty != Certainty::kSure &&
      (!options_.names.empty() || is_unlike_first)) {
    return HeaderDoubt(file_);
  }
  rows_in_file_ = 0;
  is_set_off_ = has_gap_in_first_field_ = false;
  expects_subheader_ = layout().has_subheader;
  is_watchful_ = true;
  totals_ = Totals(std::min(layout().column_count, Tokenizer::kMaxFields), sums_all_rows_);
  return ReadNames();
}

absl::Status CsvReader::ReadNames() {
  if (layout().has_header && !records_->Next()) {
    return records_->status().ok() ? Fault("the file has changed") : records_->status();
  }
  const size_t count = layout().column_count;
  if (layout().header_fields > Tokenizer::kMaxFields) {
    return Fault(absl::StrCat("more than ", Tokenizer::kMaxFields, " columns"));
  }
  std::vector<std::string> names(count);
  header_.clear();
  header_start_.clear();
  if (layout().has_header) {
    const Tokenizer& record = records_->record();
    if (record.field_count() < count) return Fault("the file has changed");
    header_start_ = record.field(0).raw;
    std::string scratch;
    for (size_t i = 0; i < count; ++i) {
      header_.emplace_back(Trim(record.field(i).raw));
      names[i] = Trim(record.field(i).Text(record.dialect(), scratch));
    }
  }
  if (!options_.names.empty()) {
    if (options_.names.size() != count) {
      return Fault(absl::StrCat("--names gives ", Counted(options_.names.size(), "name"), " for ",
                                Counted(count, "column")));
    }
    names = options_.names;
  } else if (!layout().has_header && count == names_.size()) {
    names = names_;
  }
  for (size_t i = 0; i < count; ++i) {
    if (names[i].empty()) names[i] = absl::StrCat("column", i + 1);
    if (IsValidText(names[i])) continue;
    return Fault(
        "the name " + Quoted(names[i]) +
        " is not UTF-8 text; give the file's --encoding, such as windows-1252 or utf-16le");
  }
  if (names_.empty()) names_ = names;
  return MatchNames(names);
}

absl::Status CsvReader::MatchNames(const std::vector<std::string>& names) {
  const std::string first = inputs_[0].name();
  if (names.size() != names_.size()) {
    return Fault(
        absl::StrCat(Counted(names.size(), "column"), ", but ", first, " has ", names_.size()));
  }
  const std::vector<size_t> columns = SortedOrder(names_);
  const std::vector<size_t> fields = SortedOrder(names);
  field_of_column_.resize(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string& wanted = names_[columns[i]];
    const std::string& found = names[fields[i]];
    if (!EqualsIgnoringCase(wanted, found)) {
      const size_t lesser = SortedOrder({wanted, found})[0];
      return Fault(absl::StrCat("the columns are not those of ", first, ": only one has ",
                                Quoted(lesser == 0 ? wanted : found),
                                "; --names matches them by their places"));
    }
    field_of_column_[columns[i]] = fields[i];
  }
  return absl::OkStatus();
}

bool CsvReader::FindRow(bool has_record) {
  while (true) {
    if (has_record) {
      if (IsRow()) return true;
    } else {
      status_ = records_->status();
      if (!status_.ok() || file_ + 1 == inputs_.size()) return false;
      bytes_before_file_ += inputs_[file_].position();
      inputs_[file_++].Release();
      status_ = StartFile();
    }
    if (!status_.ok()) return false;
    has_record = records_->Next();
  }
}

bool CsvReader::IsRow() {
  Tokenizer& record = records_->record();
  if (std::ranges::all_of(record.fields(), IsBlank)) {
    is_watchful_ = is_set_off_ = true;
    // A blank line cannot be a row of a table that has several columns.
    if (record.field_count() == 1 && names_.size() > 1) return false;
    if (options_.empty_rows == RowPolicy::kUnset) {
      const std::string_view rest = records_->unread();
      if (names_.size() == 1 && records_->holds_end() && Trim(rest).empty()) {
        records_->Skip(rest.size());
        return false;
      }
      if (layout().may_have_null_rows && record.field_count() == names_.size()) {
        status_ = Fault(
            "the row is empty, and may be spacing or a row of NULLs; give --empty-rows skip, or "
            "--empty-rows keep");
        return false;
      }
      Count("empty and skipped; --empty-rows keep overrides that");
    }
    const bool keeps = options_.empty_rows == RowPolicy::kKeep;
    // A row of NULLs does not set off a footer.
    is_set_off_ = !keeps;
    record.Pad(names_.size());
    return keeps;
  }
  is_watchful_ = false;
  const bool is_set_off = std::exchange(is_set_off_, false);
  if (options_.extra_rows != RowPolicy::kKeep) {
    if (const char* kind = KindOfExtraRow(is_set_off)) {
      is_watchful_ = true;
      if (options_.extra_rows == RowPolicy::kSkip) {
        Count("not data, and skipped");
        return false;
      }
      if (record.field_count() >= names_.size()) {
        status_ = Fault(absl::StrCat(Quoted(Trim(records_->from_record().substr(0, row_bytes()))),
                                     " looks like ", kind,
                                     ", not data; give --extra-rows skip, or --extra-rows keep"));
        return false;
      }
    }
  }
  ++rows_in_file_;
  return record.field_count() == names_.size() || MendRaggedRow();
}

const char* CsvReader::KindOfExtraRow(bool is_set_off) {
  if (std::exchange(expects_subheader_, false)) return "units or a second header";
  if (RepeatsHeader()) return "the header of another file";
  const std::span<const CsvField> fields = records_->record().fields();
  const std::string_view rest = records_->unread();
  if (names_.size() == 1) return nullptr;
  if (is_set_off || fields.size() == 1) {
    const std::string row = std::string(records_->from_record().substr(0, row_bytes())) + '\n';
    is_set_off_ = IsRemark({row.data(), row_bytes()}, layout(), is_set_off);
    if (is_set_off_) return "a remark";
  }
  const bool is_first_gap =
      Trim(fields[0].raw).empty() && !std::exchange(has_gap_in_first_field_, true);
  is_watchful_ = totals_.is_summing();
  if (!is_watchful_ && !is_set_off && !is_first_gap &&
      rest.size() >= RecordReader::kLookaheadBytes &&
      !MayHoldTotal(Trim(std::ranges::find_if_not(fields, IsBlank)->raw))) {
    return nullptr;
  }
  const char empty_row[] = {' ', '\r', '\n', layout().dialect.delimiter, 0};
  const bool is_last = records_->holds_end() && rest.find_first_not_of(empty_row) == rest.npos;
  is_set_off_ = totals_.Take(records_->record(), rest, records_->holds_end(), is_last);
  has_guessed_total_ |= totals_.has_guessed();
  return is_set_off_ ? "a total" : nullptr;
}

bool CsvReader::RepeatsHeader() const {
  const Tokenizer& record = records_->record();
  if (header_.size() < 2 || record.field_count() < header_.size()) return false;
  for (size_t i = 0; i < header_.size(); ++i) {
    std::string_view text = Trim(record.field(i).raw);
    if (i == 0 && text.starts_with(kByteOrderMark)) continue;
    if (text != header_[i]) return false;
  }
  return true;
}

bool CsvReader::MendRaggedRow() {
  Tokenizer& record = records_->record();
  const size_t count = record.field_count();
  if (count > names_.size() &&
      (count == layout().usual_fields || count == layout().header_fields)) {
    const auto is_empty = [](const CsvField& field) { return Trim(field.raw).empty(); };
    if (std::ranges::all_of(record.fields().subspan(names_.size()), is_empty)) return true;
  }
  if (options_.ragged_rows == RowPolicy::kUnset) {
    const bool is_short = count < names_.size();
    const size_t first_lacking =
        std::ranges::find(field_of_column_, count) - field_of_column_.begin();
    status_ = absl::InvalidArgumentError(absl::StrCat(
        records_->Locate(records_->line()), ", column ",
        is_short ? Quoted(names_[first_lacking]) : absl::StrCat(names_.size() + 1),
        ": the row has ", Counted(count, "field"), ", but the table has ",
        Counted(names_.size(), "column"), "; give --ragged-rows skip, or --ragged-rows keep to ",
        is_short ? "read what it lacks as NULL" : "drop what it has too many",
        is_set_off_ ? ", or --extra-rows skip if it is a remark" : "",
        names_.size() == 1 ? ", or --delimiter none to read whole lines" : "",
        rows_in_file_ == 1 ? ". If the header or the delimiter is wrong, see --skip and --delimiter"
                           : ""));
    return false;
  }
  const bool keeps = options_.ragged_rows == RowPolicy::kKeep;
  Count(keeps ? "ragged, and made to fit" : "ragged, and skipped");
  record.Pad(names_.size());
  return keeps;
}

void CsvReader::Count(std::string_view outcome) {
  auto tally = std::ranges::find(tallies_, outcome, &Tally::outcome);
  if (tally == tallies_.end()) {
    tally = tallies_.insert(tally, {outcome, records_->Locate(records_->line())});
  }
  ++tally->count;
}

absl::Status CsvReader::HeaderDoubt(size_t file) const {
  return absl::InvalidArgumentError(
      absl::StrCat(files_[file].name, ", line ", files_[file].skipped_lines + 1,
                   ": the row could be the columns' names or data; give --header or --no-header"));
}

std::vector<std::string> CsvReader::Notes() const {
  std::vector<std::string> notes;
  // Files that come in hundreds are alike.
  const auto titled =
      std::ranges::find_if(files_, [](const File& file) { return file.layout.has_title; });
  if (titled != files_.end()) {
    notes.push_back(absl::StrCat(titled->name, ": what is above line ", titled->skipped_lines + 1,
                                 " is skipped as a title; --skip overrides that"));
  }
  for (const auto& [outcome, place, count] : tallies_) {
    notes.push_back(absl::StrCat(
        place,
        count == 1 ? ": the row is " : absl::StrCat(": this row and ", count - 1, " more are "),
        std::string(outcome)));
  }
  return notes;
}

std::string CsvReader::Locate(size_t column) const {
  size_t line = records_->line();
  if (records_->record().quoted_line_breaks() > 0) {
    for (const CsvField& field : records_->record().fields().first(field_of_column_[column])) {
      line += CountLineBreaks(field.raw);
    }
  }
  return absl::StrCat(records_->Locate(line), ", column ", Quoted(names_[column]));
}

absl::Status CsvReader::Fault(const std::string& problem) const {
  const size_t line = records_->line() > 0 ? records_->line() : records_->next_line();
  return absl::InvalidArgumentError(absl::StrCat(records_->Locate(line), ": ", problem));
}

}  // namespace gpuagg::cli

#include "client/cli/csv/csv_reader.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/csv/sniffer.h"
#include "client/cli/status_macros.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 10;
constexpr size_t kMaxRecordMiB = 16;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::vector<size_t> SortedOrder(const std::vector<std::string>& names) {
  std::vector<size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return names[a] < names[b]; });
  return order;
}

}  // namespace

CsvReader::CsvReader(const std::vector<std::string>& paths, std::optional<char> delimiter)
    : delimiter_(delimiter) {
  for (const std::string& path : paths) inputs_.emplace_back(path);
}

absl::Status CsvReader::Start() {
  if (std::ranges::count_if(inputs_, &Input::is_standard_input) > 1) {
    return absl::InvalidArgumentError("standard input can be read only once");
  }
  inputs_[file_].Release();
  file_ = 0;
  return status_ = StartFile();
}

void CsvReader::StopSpooling() {
  for (Input& input : inputs_) input.StopSpooling();
}

absl::Status CsvReader::StartFile() {
  Input& input = inputs_[file_];
  RETURN_IF_ERROR(input.Start());
  unread_ = {};
  next_line_ = 1;
  RETURN_IF_ERROR(Refill());
  const auto about_file = [&](const absl::Status& error) {
    return absl::InvalidArgumentError(absl::StrCat(input.name(), ": ", error.message()));
  };
  if (absl::Status other = RefuseOtherFormats(unread_); !other.ok()) return about_file(other);
  if (unread_.starts_with(kByteOrderMark)) unread_.remove_prefix(kByteOrderMark.size());
  // The guess needs all of the names.
  while (!buffer_holds_end_ && unread_.find_first_of("\r\n") == std::string_view::npos) {
    RETURN_IF_ERROR(Refill());
  }
  const absl::StatusOr<char> delimiter =
      delimiter_ ? *delimiter_ : GuessDelimiter(unread_, buffer_holds_end_);
  if (!delimiter.ok()) return about_file(delimiter.status());
  tokenizer_ = Tokenizer(*delimiter);
  return ReadNames();
}

absl::Status CsvReader::ReadNames() {
  do {
    if (ReadRecord()) continue;
    RETURN_IF_ERROR(status_);
    return absl::InvalidArgumentError(inputs_[file_].name() +
                                      " is empty; its first line should name the columns");
  } while (tokenizer_.IsBlankLine());
  if (tokenizer_.field_count() > Tokenizer::kMaxFields) {
    return ErrorAt(line_, absl::StrCat("more than ", Tokenizer::kMaxFields, " columns"));
  }
  std::vector<std::string> names;
  std::string scratch;
  size_t unnamed = 0;
  for (size_t i = 0; i < tokenizer_.field_count(); ++i) {
    std::string& name = names.emplace_back(tokenizer_.field(i).Text(scratch));
    if (!IsValidText(name))
      return ErrorAt(line_, "the name " + Quoted(name) + " is not UTF-8 text");
    if (!tokenizer_.field(i).quoted) absl::StripAsciiWhitespace(&name);
    if (!name.empty()) continue;
    name = absl::StrCat("column", i + 1);
    if (i > 0) ++unnamed;
  }
  if (unnamed > 1 && unnamed + 1 == names.size()) {
    return ErrorAt(line_, "this looks like a title; the first line should name the columns");
  }
  if (names_.empty()) names_ = names;
  return MatchNames(names);
}

absl::Status CsvReader::MatchNames(const std::vector<std::string>& names) {
  const std::string first = inputs_[0].name();
  if (names.size() != names_.size()) {
    return ErrorAt(line_,
                   absl::StrCat(names.size(), " columns, but ", first, " has ", names_.size()));
  }
  const std::vector<size_t> columns = SortedOrder(names_);
  const std::vector<size_t> fields = SortedOrder(names);
  field_of_column_.resize(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string& wanted = names_[columns[i]];
    const std::string& found = names[fields[i]];
    if (wanted != found) {
      return ErrorAt(line_, absl::StrCat("the columns are not those of ", first, ": only one has ",
                                         Quoted(std::min(wanted, found))));
    }
    field_of_column_[columns[i]] = fields[i];
  }
  return absl::OkStatus();
}

bool CsvReader::Next() {
  while (status_.ok()) {
    if (!ReadRecord()) {
      if (!status_.ok() || file_ + 1 == inputs_.size()) break;
      inputs_[file_++].Release();
      status_ = StartFile();
    } else if (tokenizer_.field_count() == names_.size()) {
      return true;
    } else if (!tokenizer_.IsBlankLine()) {
      status_ = ErrorAt(line_, absl::StrCat("the row has ", tokenizer_.field_count(),
                                            " fields, but there are ", names_.size(), " columns"));
    }
  }
  return false;
}

bool CsvReader::ReadRecord() {
  using Outcome = Tokenizer::Outcome;
  while (!unread_.empty() || !buffer_holds_end_) {
    const Outcome outcome = tokenizer_.Read(unread_, buffer_holds_end_);
    if (outcome == Outcome::kRecord) [[likely]] {
      unread_.remove_prefix(tokenizer_.record_bytes());
      line_ = next_line_;
      next_line_ += 1 + tokenizer_.quoted_line_breaks();
      return true;
    }
    status_ = outcome == Outcome::kNeedMore
                  ? Refill()
                  : ErrorAt(next_line_ + tokenizer_.quoted_line_breaks(),
                            absl::StrCat("field ", tokenizer_.field_count() + 1,
                                         outcome == Outcome::kUnclosedQuote
                                             ? " opens a quote that is never closed"
                                             : " goes on after its closing quote; write a quote "
                                               "inside quotes as \"\""));
    if (!status_.ok()) break;
  }
  return false;
}

absl::Status CsvReader::Refill() {
  const size_t kept = unread_.size();
  if (kept >= kMaxRecordMiB << 20) {
    return ErrorAt(next_line_, absl::StrCat("the row is longer than ", kMaxRecordMiB,
                                            " MiB; is a quote left open?"));
  }
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  // Doubling keeps the cost of reading a long record again in proportion to its length.
  const size_t wanted = std::max(kBlockBytes, std::min(kept, (kMaxRecordMiB << 20) - kept));
  if (buffer_.size() < kept + wanted + 1) buffer_.resize(kept + wanted + 1);
  ASSIGN_OR_RETURN(const size_t got, inputs_[file_].Read(&buffer_[kept], wanted));
  buffer_holds_end_ = got < wanted;
  buffer_[kept + got] = '\n';
  unread_ = {buffer_.data(), kept + got};
  return absl::OkStatus();
}

std::string CsvReader::Locate(size_t column) const {
  size_t line = line_;
  for (size_t i = 0; i < field_of_column_[column]; ++i) {
    line += CountLineBreaks(tokenizer_.field(i).raw);
  }
  return absl::StrCat(inputs_[file_].name(), ", line ", line, ", column ", Quoted(names_[column]));
}

absl::Status CsvReader::ErrorAt(size_t line, const std::string& problem) const {
  return absl::InvalidArgumentError(
      absl::StrCat(inputs_[file_].name(), ", line ", line, ": ", problem));
}

}  // namespace gpuagg::cli

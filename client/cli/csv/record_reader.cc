#include "client/cli/csv/record_reader.h"

#include <algorithm>
#include <cstring>

#include "client/cli/base/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 10;
constexpr size_t kMaxRecordBytes = size_t{16} << 20;
constexpr size_t kSpareBytes = 64;  // so that a read always has room for a whole character
constexpr size_t kLeastSampleLines = 16;

}  // namespace

absl::Status RecordReader::Open(const CsvOptions& options) {
  auto& [text, is_last] = unread_;
  RETURN_IF_ERROR(decoder_.Open(input_, options.encoding));
  RETURN_IF_ERROR(Refill());
  while (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  while (next_line_ <= options.skipped_lines.value_or(0) && !(text.empty() && is_last)) {
    while (LineBytes(text) == text.size() && !is_last) RETURN_IF_ERROR(Refill());
    Skip(LineBytes(text));
  }
  while (!is_last && text.size() < kMaxRecordBytes &&
         (text.size() < kBlockBytes / 2 || CountLineBreaks(text) < kLeastSampleLines)) {
    RETURN_IF_ERROR(Refill());
  }
  // With no line break at all, this refuses the row for its length.
  return is_last || CountLineBreaks(text) > 0 ? absl::OkStatus() : Refill();
}

void RecordReader::Skip(size_t bytes) {
  next_line_ += CountLineBreaks(unread_.text.substr(0, bytes));
  unread_.text.remove_prefix(bytes);
}

bool RecordReader::RefillAndRead() {
  using enum Tokenizer::Outcome;
  if (!unread_.is_last && unread_.text.size() < 2 * kLookaheadBytes) status_ = Refill();
  for (; status_.ok() && !(unread_.text.empty() && unread_.is_last); status_ = Refill()) {
    const Tokenizer::Outcome outcome = record_.Read(unread_);
    if (outcome == kRecord) return true;
    if (outcome == kNeedMore) continue;
    status_ = Refusal(
        Locate(next_line_ + record_.quoted_line_breaks()), ", column ", record_.field_count() + 1,
        outcome == kUnclosedQuote
            ? ": a quote is opened and never closed; if quotes are ordinary characters, give "
              "--quote none"
            : R"(: the field goes on after its closing quote; write a quote inside quotes as "", )"
              R"(or give --escape '\' or --quote none)");
    break;
  }
  return false;
}

absl::Status RecordReader::Refill() {
  size_t size = unread_.text.size();
  if (size >= kMaxRecordBytes) {
    return Refusal(Locate(next_line_), ": the row is longer than ", kMaxRecordBytes >> 20,
                   " MiB; if a quote is left open, give --quote none");
  }
  if (size > 0) std::memmove(buffer_.data(), unread_.text.data(), size);
  // Doubling keeps the cost of reading a long record again in proportion to its length.
  const size_t wanted = size + std::max(kBlockBytes, std::min(size, kMaxRecordBytes - size));
  if (buffer_.size() <= wanted + kSpareBytes) buffer_.resize(wanted + kSpareBytes + 1);
  while (size < wanted && !unread_.is_last) {
    ASSIGN_OR_RETURN(const size_t got,
                     decoder_.text().Read(&buffer_[size], wanted + kSpareBytes - size));
    unread_.is_last = got == 0;
    size += got;
  }
  buffer_[size] = '\n';
  unread_.text = {buffer_.data(), size};
  return absl::OkStatus();
}

std::string RecordReader::Locate(size_t line) const {
  return absl::StrCat(input_.name(), ", line ", line);
}

}  // namespace gpuagg::cli

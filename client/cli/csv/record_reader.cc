#include "client/cli/csv/record_reader.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 10;
constexpr size_t kMaxRecordMiB = 16;
constexpr size_t kMaxRecordBytes = kMaxRecordMiB << 20;
// Room for the longest character, with plenty to spare.
constexpr size_t kLeastReadBytes = 64;
constexpr size_t kLeastLinesToGuessFrom = 16;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

}  // namespace

RecordReader::RecordReader(Input& input, const std::string& encoding)
    : name_(input.name()), decoder_(input, encoding) {}

absl::Status RecordReader::Start(size_t skipped_lines) {
  RETURN_IF_ERROR(decoder_.Start());
  RETURN_IF_ERROR(Refill());
  while (unread_.starts_with(kByteOrderMark)) unread_.remove_prefix(kByteOrderMark.size());
  while (next_line_ <= skipped_lines && !(unread_.empty() && holds_end_)) {
    const size_t bytes = LineBytes(unread_);
    if (bytes == unread_.size() && !holds_end_) {
      RETURN_IF_ERROR(Refill());
    } else {
      Skip(bytes);
    }
  }
  while (!holds_end_ && unread_.size() < kMaxRecordBytes &&
         (unread_.size() < kBlockBytes / 2 || CountLineBreaks(unread_) < kLeastLinesToGuessFrom)) {
    RETURN_IF_ERROR(Refill());
  }
  // With no line break at all, this fails for the length of the row.
  return holds_end_ || CountLineBreaks(unread_) > 0 ? absl::OkStatus() : Refill();
}

void RecordReader::Skip(size_t bytes) {
  next_line_ += CountLineBreaks(unread_.substr(0, bytes));
  unread_.remove_prefix(bytes);
}

bool RecordReader::ReadNearEnd() {
  using enum Tokenizer::Outcome;
  if (!holds_end_ && unread_.size() < 2 * kLookaheadBytes) status_ = Refill();
  while (status_.ok() && !(unread_.empty() && holds_end_)) {
    const Tokenizer::Outcome outcome = tokenizer_.Read(unread_, holds_end_);
    if (outcome == kRecord) return true;
    if (outcome == kNeedMore) {
      status_ = Refill();
      continue;
    }
    status_ = absl::InvalidArgumentError(absl::StrCat(
        Locate(next_line_ + tokenizer_.quoted_line_breaks()), ", column ",
        tokenizer_.field_count() + 1,
        outcome == kUnclosedQuote
            ? ": a quote is opened and never closed; if quotes are ordinary characters, give "
              "--quote none"
            : R"(: the field goes on after its closing quote; write a quote inside quotes as "", )"
              R"(or give --escape '\' or --quote none)"));
  }
  return false;
}

absl::Status RecordReader::Refill() {
  size_t size = unread_.size();
  if (size >= kMaxRecordBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(Locate(next_line_), ": the row is longer than ", kMaxRecordMiB,
                     " MiB; if a quote is left open, give --quote none"));
  }
  if (size > 0) std::memmove(buffer_.data(), unread_.data(), size);
  // Doubling keeps the cost of reading a long record again in proportion to its length.
  const size_t wanted = size + std::max(kBlockBytes, std::min(size, kMaxRecordBytes - size));
  if (buffer_.size() <= wanted + kLeastReadBytes) buffer_.resize(wanted + kLeastReadBytes + 1);
  while (size < wanted && !holds_end_) {
    ASSIGN_OR_RETURN(const size_t got,
                     decoder_.Read(&buffer_[size], wanted + kLeastReadBytes - size));
    holds_end_ = got == 0;
    size += got;
  }
  buffer_[size] = '\n';
  unread_ = {buffer_.data(), size};
  return absl::OkStatus();
}

std::string RecordReader::Locate(size_t line) const { return absl::StrCat(name_, ", line ", line); }

}  // namespace gpuagg::cli

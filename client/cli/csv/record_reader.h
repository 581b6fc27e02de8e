#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/csv/decoder.h"
#include "client/cli/csv/input.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// The records of one file, through a buffer of bounded size.
class RecordReader {
 public:
  // When fewer bytes than this remain in the file, `unread` holds them all.
  static constexpr size_t kLookaheadBytes = size_t{4} << 10;

  RecordReader(Input& input, const std::string& encoding);

  // Skips a byte order mark and that many lines, and reads far enough for `unread` to show the
  // file's form.
  absl::Status Start(size_t skipped_lines);

  // A line feed follows it in memory.
  std::string_view unread() const { return unread_; }
  bool holds_end() const { return holds_end_; }
  bool is_compressed() const { return decoder_.is_compressed(); }
  size_t next_line() const { return next_line_; }

  // Passes over whole lines of `unread`.
  void Skip(size_t bytes);
  void SetDialect(Dialect dialect) { tokenizer_ = Tokenizer(dialect); }

  // False at the end, or on an error.
  bool Next() {
    if (unread_.size() < 2 * kLookaheadBytes ||
        tokenizer_.Read(unread_, holds_end_) != Tokenizer::Outcome::kRecord) [[unlikely]] {
      if (!ReadNearEnd()) return false;
    }
    unread_.remove_prefix(tokenizer_.record_bytes());
    line_ = next_line_;
    next_line_ += 1 + tokenizer_.quoted_line_breaks();
    return true;
  }
  const absl::Status& status() const { return status_; }

  // Of the current record.
  Tokenizer& record() { return tokenizer_; }
  const Tokenizer& record() const { return tokenizer_; }
  size_t line() const { return line_; }
  // The record, and what is in the buffer after it.
  std::string_view from_record() const {
    return {unread_.data() - tokenizer_.record_bytes(), unread_.data() + unread_.size()};
  }

  // The file and the line, for a message.
  std::string Locate(size_t line) const;

 private:
  bool ReadNearEnd();
  absl::Status Refill();

  const std::string& name_;
  Decoder decoder_;
  Tokenizer tokenizer_;
  absl::Status status_;
  std::string buffer_;
  std::string_view unread_;
  bool holds_end_ = false;
  size_t line_ = 0;
  size_t next_line_ = 1;
};

}  // namespace gpuagg::cli

#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/csv/decoder.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// The records of one file, through a buffer of bounded size.
class RecordReader {
 public:
  // When fewer bytes than this remain in the file, `unread` holds them all.
  static constexpr size_t kLookaheadBytes = size_t{4} << 10;

  explicit RecordReader(Input& input) : input_(input) {}

  // Skips a byte order mark and the lines of --skip, and buffers enough to infer the layout from.
  absl::Status Open(const CsvOptions& options);
  // Passes over whole lines of `unread`.
  void Skip(size_t bytes);
  void SetDialect(Dialect dialect) { record_ = Tokenizer(dialect); }

  // Moves to the next record. False at the end, or on an error.
  bool Next() {
    if (unread_.text.size() < 2 * kLookaheadBytes ||
        record_.Read(unread_) != Tokenizer::Outcome::kRecord) [[unlikely]] {
      if (!RefillAndRead()) return false;
    }
    unread_.text.remove_prefix(record_.text().size());
    line_ = next_line_;
    next_line_ += 1 + record_.quoted_line_breaks();
    return true;
  }

  const absl::Status& status() const { return status_; }
  const Decoder& decoder() const { return decoder_; }
  Tokenizer& record() { return record_; }
  const Tokenizer& record() const { return record_; }
  size_t line() const { return line_; }
  const Buffered& unread() const { return unread_; }
  size_t next_line() const { return next_line_; }
  // Names the file and the line, for a message.
  std::string Locate(size_t line) const;

 private:
  bool RefillAndRead();
  absl::Status Refill();

  Input& input_;
  Decoder decoder_;
  Tokenizer record_;
  absl::Status status_;
  std::string buffer_;
  Buffered unread_;
  size_t line_ = 0;
  size_t next_line_ = 1;
};

}  // namespace gpuagg::cli

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/csv/input.h"

namespace gpuagg::cli {

bool IsKnownEncoding(const std::string& encoding);

// A file's text in UTF-8: its bytes, through zlib if they are gzip, and then through iconv if
// --encoding or a byte order mark names another encoding.
class Decoder {
 public:
  // Starts at the start of `input`, which must outlive the decoder. Refuses, by name, the kinds of
  // file that are often mistaken for CSV.
  absl::Status Open(Input& input, const std::string& encoding);

  ByteStream& text() { return *text_; }
  const char* compression() const { return gzip_ ? "gzip" : "none"; }
  const std::string& encoding() const { return encoding_; }

 private:
  std::string encoding_;
  std::unique_ptr<ByteStream> gzip_;
  std::unique_ptr<ByteStream> transcoder_;
  ByteStream* text_ = nullptr;  // the last stage
};

}  // namespace gpuagg::cli

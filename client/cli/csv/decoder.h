#pragma once

#include <iconv.h>
#include <zlib.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/csv/input.h"

namespace gpuagg::cli {

bool IsKnownEncoding(const std::string& encoding);

// A file's text: its bytes, through gzip if they are compressed and through iconv if an encoding
// is named.
class Decoder {
 public:
  // `input` is at its start, and outlives the decoder. An empty `encoding` means UTF-8.
  Decoder(Input& input, std::string encoding);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  // Refuses, by name, the kinds of file that are often mistaken for CSV.
  absl::Status Start();

  bool is_compressed() const { return is_compressed_; }

  // Gives 0 only at the end. `size` is enough for a few characters.
  absl::StatusOr<size_t> Read(char* buffer, size_t size);

 private:
  // Bytes that one stage has read ahead.
  struct Backlog {
    size_t MoveTo(char* buffer, size_t size);

    std::string storage;
    std::string_view bytes;
  };
  using Stage = absl::StatusOr<size_t> (Decoder::*)(char* buffer, size_t size);

  // False if `stage` has no more.
  absl::StatusOr<bool> Extend(Backlog& backlog, Stage stage);
  absl::StatusOr<size_t> ReadRaw(char* buffer, size_t size);
  absl::StatusOr<size_t> ReadInflated(char* buffer, size_t size);
  absl::StatusOr<size_t> ReadConverted(char* buffer, size_t size);
  absl::Status Fault(const std::string& problem) const;

  Input& input_;
  const std::string encoding_;
  Backlog raw_;
  Backlog inflated_;
  bool is_compressed_ = false;
  bool is_in_member_ = false;
  z_stream zlib_ = {};
  iconv_t converter_ = nullptr;
  size_t converted_lines_ = 0;
};

}  // namespace gpuagg::cli

#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace gpuagg::cli {

class ByteStream {
 public:
  ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  // Returns 0 only at the end. REQUIRES: `size` has room for a few characters.
  virtual absl::StatusOr<size_t> Read(char* buffer, size_t size) = 0;
};

// The bytes of a file or a pipe, which can be read again from the start. For that, a pipe is
// spooled: its first bytes in memory, and the rest in a temporary file.
class Input final : public ByteStream {
 public:
  // "-" is standard input.
  explicit Input(std::string path);
  ~Input() override;

  // Opens the file, or goes back to its start.
  absl::Status Rewind();
  absl::StatusOr<size_t> Read(char* buffer, size_t size) override;
  // Closes a regular file until the next `Rewind`.
  void Release();
  // After this, reading further in a pipe makes `Rewind` fail.
  void StopSpooling() { spooling_ = false; }

  const std::string& path() const { return path_; }
  const std::string& name() const { return name_; }
  bool can_rewind() const { return spool_error_.ok(); }
  uint64_t position() const { return position_; }
  // Unknown for a pipe.
  std::optional<uint64_t> Size() const;

 private:
  absl::Status Spool(const char* bytes, size_t size);

  const std::string path_;
  const std::string name_;  // for messages
  int fd_ = -1;
  bool is_regular_file_ = false;
  bool pipe_has_ended_ = false;
  off_t position_ = 0;

  bool spooling_ = true;
  std::string head_;
  int spool_fd_ = -1;
  off_t spooled_bytes_ = 0;   // in `head_` and the temporary file together
  absl::Status spool_error_;  // why the spool lacks some of what has been read
};

}  // namespace gpuagg::cli

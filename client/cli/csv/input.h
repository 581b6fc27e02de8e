#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace gpuagg::cli {

// The bytes of a file, which can be read again from the start. What comes from a pipe is spooled
// for that purpose: its start in memory, and the rest in a temporary file.
class Input {
 public:
  // "-" is standard input.
  explicit Input(std::string path);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  // For messages.
  const std::string& name() const { return name_; }
  bool is_standard_input() const { return path_ == "-"; }

  // Opens the file, or goes back to its start.
  absl::Status Start();

  // Less than `size` only at the end.
  absl::StatusOr<size_t> Read(char* buffer, size_t size);

  // After this, reading on from a pipe makes `Start` fail.
  void StopSpooling() { spooling_ = false; }
  bool can_start() const { return spool_fault_.ok(); }

  // How far reading has come, and how far it will go if that is known.
  uint64_t position() const { return position_; }
  std::optional<uint64_t> Size() const;

  // Frees the descriptor of a file that can be opened again.
  void Release();

 private:
  absl::StatusOr<size_t> ReadSome(char* buffer, size_t size);
  absl::Status Spool(const char* bytes, size_t size);

  const std::string path_;
  const std::string name_;
  int fd_ = -1;
  bool is_regular_file_ = false;
  bool pipe_has_ended_ = false;
  off_t position_ = 0;

  bool spooling_ = true;
  std::string head_;
  int spool_fd_ = -1;
  // With the head.
  off_t spooled_bytes_ = 0;
  // Why the spool lacks some of what has been read.
  absl::Status spool_fault_;
};

}  // namespace gpuagg::cli

#include "client/cli/csv/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "client/cli/base/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {

Input::Input(std::string path)
    : path_(std::move(path)), name_(path_ == "-" ? "standard input" : Printable(path_)) {}

Input::~Input() {
  if (fd_ >= 0) close(fd_);
  if (spool_fd_ >= 0) close(spool_fd_);
}

absl::Status Input::Rewind() {
  RETURN_IF_ERROR(spool_error_);
  if (fd_ < 0) {
    fd_ = path_ == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                       : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd_ < 0) return absl::ErrnoToStatus(errno, "cannot open " + name_);
    is_regular_file_ = Size().has_value();
  }
  // A shell may already have read some of the file that it passes as standard input.
  position_ = is_regular_file_ ? lseek(fd_, 0, SEEK_CUR) : 0;
  return absl::OkStatus();
}

std::optional<uint64_t> Input::Size() const {
  struct stat about = {};
  const int result = path_ == "-" ? fstat(STDIN_FILENO, &about) : stat(path_.c_str(), &about);
  if (result != 0 || !S_ISREG(about.st_mode)) return std::nullopt;
  return about.st_size;
}

void Input::Release() {
  if (is_regular_file_ && fd_ >= 0) close(std::exchange(fd_, -1));
}

absl::StatusOr<size_t> Input::Read(char* buffer, size_t size) {
  ssize_t got = 0;
  if (position_ < std::ssize(head_)) {
    got = head_.copy(buffer, size, position_);
  } else if (is_regular_file_ || position_ < spooled_bytes_) {
    const int fd = is_regular_file_ ? fd_ : spool_fd_;
    got = TEMP_FAILURE_RETRY(pread(fd, buffer, size, position_ - std::ssize(head_)));
  } else if (!pipe_has_ended_) {
    got = TEMP_FAILURE_RETRY(read(fd_, buffer, size));
    pipe_has_ended_ = got == 0;
    // Most input is read only once, so a full disk matters only if it must be read again.
    if (got > 0 && spool_error_.ok()) spool_error_ = Spool(buffer, got);
    if (!spool_error_.ok() && spool_fd_ >= 0) close(std::exchange(spool_fd_, -1));
  }
  if (got < 0) return absl::ErrnoToStatus(errno, "cannot read " + name_);
  position_ += got;
  return got;
}

absl::Status Input::Spool(const char* bytes, size_t size) {
  // More than the sample, which is always read twice.
  constexpr size_t kHeadBytes = size_t{2} << 20;
  if (head_.size() < kHeadBytes) {
    spooled_bytes_ = std::ssize(head_.append(bytes, size));
    return absl::OkStatus();
  }
  if (!spooling_) {
    return absl::FailedPreconditionError(name_ + " cannot be sent again, since no copy was kept");
  }
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable != nullptr && *variable != 0 ? variable : "/tmp";
  if (spool_fd_ < 0) {
    std::string path = folder + "/gpuagg-spool-XXXXXX";
    spool_fd_ = mkostemp(path.data(), O_CLOEXEC);
    if (spool_fd_ >= 0) unlink(path.c_str());
  }
  for (size_t done = 0; done < size;) {
    const ssize_t wrote = spool_fd_ < 0 ? -1 : write(spool_fd_, bytes + done, size - done);
    if (wrote < 0) {
      return absl::ErrnoToStatus(
          errno, name_ + " must be read a second time, but no copy of it could be kept in " +
                     folder + " (TMPDIR)");
    }
    done += wrote;
    spooled_bytes_ += wrote;
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::cli

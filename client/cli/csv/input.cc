#include "client/cli/csv/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "client/cli/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

// More than the sample, which is always read twice.
constexpr size_t kHeadBytes = size_t{2} << 20;

}  // namespace

Input::Input(std::string path)
    : path_(std::move(path)), name_(path_ == "-" ? "standard input" : Printable(path_)) {}

Input::~Input() {
  if (fd_ >= 0) close(fd_);
  if (spool_fd_ >= 0) close(spool_fd_);
}

absl::Status Input::Start() {
  RETURN_IF_ERROR(spool_fault_);
  if (fd_ < 0) {
    fd_ = path_ == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                       : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    struct stat about = {};
    if (fd_ < 0 || fstat(fd_, &about) != 0) {
      return absl::ErrnoToStatus(errno, "cannot open " + name_);
    }
    is_regular_file_ = S_ISREG(about.st_mode);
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
  size_t total = 0;
  while (total < size) {
    ASSIGN_OR_RETURN(const size_t got, ReadSome(buffer + total, size - total));
    if (got == 0) break;
    total += got;
    position_ += static_cast<off_t>(got);
  }
  return total;
}

absl::StatusOr<size_t> Input::ReadSome(char* buffer, size_t size) {
  if (position_ < std::ssize(head_)) return head_.copy(buffer, size, position_);
  const bool from_pipe = !is_regular_file_ && position_ >= spooled_bytes_;
  if (from_pipe && pipe_has_ended_) return 0;
  const ssize_t got =
      TEMP_FAILURE_RETRY(from_pipe ? read(fd_, buffer, size)
                                   : pread(is_regular_file_ ? fd_ : spool_fd_, buffer, size,
                                           position_ - std::ssize(head_)));
  if (got < 0) return absl::ErrnoToStatus(errno, "cannot read " + name_);
  if (from_pipe) {
    pipe_has_ended_ = got == 0;
    // Most input is read only once, so a full disk matters only if it must be read again.
    if (got > 0 && spool_fault_.ok()) spool_fault_ = Spool(buffer, got);
    if (!spool_fault_.ok() && spool_fd_ >= 0) close(std::exchange(spool_fd_, -1));
  }
  return got;
}

absl::Status Input::Spool(const char* bytes, size_t size) {
  if (!spooling_)
    return absl::FailedPreconditionError(name_ + " cannot be sent again, since no copy was kept");
  if (spool_fd_ < 0 && head_.size() < kHeadBytes) {
    head_.append(bytes, size);
    spooled_bytes_ = std::ssize(head_);
    return absl::OkStatus();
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

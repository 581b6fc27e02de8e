#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace gpuagg::cli {

// A gpuagg-server of this program's own, on a Unix socket in a folder that only this user can
// enter. It is killed when the thread that started it ends, however that happens.
class PrivateServer {
 public:
  // Makes the folder, and no more.
  static absl::StatusOr<std::unique_ptr<PrivateServer>> Create(std::vector<std::string> flags);

  PrivateServer(const PrivateServer&) = delete;
  PrivateServer& operator=(const PrivateServer&) = delete;
  ~PrivateServer();

  std::string address() const { return "unix:" + socket_path_; }
  pid_t pid() const { return pid_; }

  // What it has written to standard output and standard error.
  std::string Output() const;

  // OK while it runs. Afterwards, how it ended and what it wrote.
  absl::Status CheckRunning();

  // Signals it, kills it if it lingers, and returns its status as `waitpid` gives it.
  int Stop(int signal);

  // Runs the gpuagg-server beside this program, or else the one on PATH, and waits until it
  // listens. If it exits first, the error holds what it wrote. May be repeated after `Stop`.
  absl::Status Launch();

  // Safe in a signal handler.
  void RemoveFolder() const;

 private:
  PrivateServer() = default;

  bool HasEnded();

  std::vector<std::string> flags_;
  std::string folder_;
  std::string socket_path_;
  int output_fd_ = -1;
  pid_t pid_ = -1;
  std::optional<int> wait_status_ = 0;  // empty while it runs
};

}  // namespace gpuagg::cli

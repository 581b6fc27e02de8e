#include "client/cli/private_server/private_server.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace gpuagg::cli {
namespace {

constexpr char kProgram[] = "gpuagg-server";
constexpr int kCannotRunExitCode = 127;
constexpr std::chrono::milliseconds kPollInterval{1};
constexpr std::chrono::seconds kStopPatience{10};

std::string FindProgram() {
  std::error_code error;
  const std::filesystem::path beside =
      std::filesystem::read_symlink("/proc/self/exe", error).replace_filename(kProgram);
  return !error && access(beside.c_str(), X_OK) == 0 ? beside.string() : kProgram;
}

// A socket's path must be short, and gRPC reads it as a URI.
std::string TemporaryRoot() {
  constexpr size_t kMaxLength = 70;
  const char* variable = std::getenv("TMPDIR");
  const std::string root = variable == nullptr ? "" : variable;
  const bool suits = root.starts_with('/') && !root.starts_with("//") &&
                     root.size() <= kMaxLength && root.find_first_of("%?#") == std::string::npos;
  return suits ? root : "/tmp";
}

bool IsListening(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  std::ranges::copy(path, address.sun_path);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool connected = connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  close(fd);
  return connected;
}

// The GPUAGG_* variables are meant for the user's own server.
std::vector<char*> ServerEnvironment() {
  std::vector<char*> settings;
  for (char** setting = environ; *setting != nullptr; ++setting) {
    if (!std::string_view(*setting).starts_with("GPUAGG_")) settings.push_back(*setting);
  }
  settings.push_back(nullptr);
  return settings;
}

// Runs between fork and exec, where little is safe.
[[noreturn]] void BecomeServer(char* const* arguments, char* const* environment, pid_t parent,
                               int output_fd) {
  // A group of its own keeps the terminal's signals from it, so that only its owner stops it.
  setpgid(0, 0);
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent) {
    dup2(output_fd, STDOUT_FILENO);
    dup2(output_fd, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    execvpe(arguments[0], arguments, environment);
  }
  _exit(kCannotRunExitCode);
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateServer>> PrivateServer::Create(
    std::vector<std::string> flags) {
  std::string folder = TemporaryRoot() + "/gpuagg-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, "cannot make a folder in " + TemporaryRoot());
  }
  std::unique_ptr<PrivateServer> server(new PrivateServer);
  server->flags_ = std::move(flags);
  server->socket_path_ = folder + "/socket";
  server->folder_ = std::move(folder);
  server->output_fd_ = memfd_create(kProgram, MFD_CLOEXEC);
  if (server->output_fd_ < 0) return absl::ErrnoToStatus(errno, "cannot start a server");
  return server;
}

PrivateServer::~PrivateServer() {
  Stop(SIGTERM);
  RemoveFolder();
  close(output_fd_);
}

absl::Status PrivateServer::Launch() {
  std::vector<std::string> words = {FindProgram(), "--listen", address()};
  words.insert(words.end(), flags_.begin(), flags_.end());
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const std::vector<char*> environment = ServerEnvironment();

  unlink(socket_path_.c_str());
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) return absl::ErrnoToStatus(errno, "cannot start a server");
  if (pid_ == 0) BecomeServer(arguments.data(), environment.data(), parent, output_fd_);
  wait_status_.reset();
  // There is no limit, since the first compilation of the kernels can take minutes.
  while (!IsListening(socket_path_)) {
    if (HasEnded()) return CheckRunning();
    std::this_thread::sleep_for(kPollInterval);
  }
  // Otherwise the user would take the CPU's speed for their GPU's.
  const std::string output = Output();
  for (const absl::string_view line : absl::StrSplit(output, '\n')) {
    if (absl::StartsWith(line, "passing over ")) std::cerr << "gpuagg: note: " << line << "\n";
  }
  return absl::OkStatus();
}

std::string PrivateServer::Output() const {
  std::string output;
  std::array<char, 4096> block;
  for (ssize_t size = 0; (size = pread(output_fd_, block.data(), block.size(),
                                       static_cast<off_t>(output.size()))) > 0;) {
    output.append(block.data(), size);
  }
  return output;
}

bool PrivateServer::HasEnded() {
  int status = 0;
  if (!wait_status_ && waitpid(pid_, &status, WNOHANG) != 0) wait_status_ = status;
  return wait_status_.has_value();
}

absl::Status PrivateServer::CheckRunning() {
  if (!HasEnded()) return absl::OkStatus();
  const int status = wait_status_.value_or(0);
  const std::string output(absl::StripTrailingAsciiWhitespace(Output()));
  if (WIFEXITED(status) && WEXITSTATUS(status) == kCannotRunExitCode && output.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "cannot run ", kProgram, "; put it beside this program or on PATH, or give --server"));
  }
  return absl::UnavailableError(
      absl::StrCat(kProgram, WIFEXITED(status) ? " exited with status " : " was killed by signal ",
                   WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status),
                   output.empty() ? "" : ":\n", output));
}

int PrivateServer::Stop(int signal) {
  if (!HasEnded()) kill(pid_, signal);
  const auto deadline = std::chrono::steady_clock::now() + kStopPatience;
  while (!HasEnded()) {
    if (std::chrono::steady_clock::now() > deadline) kill(pid_, SIGKILL);
    std::this_thread::sleep_for(kPollInterval);
  }
  return wait_status_.value_or(0);
}

void PrivateServer::RemoveFolder() const {
  unlink(socket_path_.c_str());
  rmdir(folder_.c_str());
}

}  // namespace gpuagg::cli

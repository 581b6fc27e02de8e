#include "tests/support/run_program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

namespace gpuagg::test {
namespace {

int Checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

void Inherit(std::vector<std::string>& environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    const std::string_view name = setting.substr(0, setting.find('=') + 1);
    const auto overrides = [&](const std::string& own) { return own.starts_with(name); };
    if (name != "GPUAGG_SERVER=" && std::ranges::none_of(environment, overrides)) {
      environment.emplace_back(setting);
    }
  }
}

std::string ReadAndClose(int fd) {
  lseek(fd, 0, SEEK_SET);
  std::string contents;
  std::array<char, 4096> block;
  for (ssize_t size = 0; (size = read(fd, block.data(), block.size())) > 0;) {
    contents.append(block.data(), size);
  }
  close(fd);
  return contents;
}

int OpenTerminal() {
  const int terminal = Checked(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "posix_openpt");
  Checked(grantpt(terminal), "grantpt");
  Checked(unlockpt(terminal), "unlockpt");
  return terminal;
}

}  // namespace

std::filesystem::path ProgramFolder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

Outcome RunProgram(Invocation invocation) {
  invocation.arguments[0] = ProgramFolder() / invocation.arguments[0];
  Inherit(invocation.environment);
  // Unlike a pipe, a socket can be written without SIGPIPE after the program has gone.
  std::array<int, 2> input;
  Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input.data()), "socketpair");
  const int output =
      invocation.on_terminal ? OpenTerminal() : Checked(memfd_create("", MFD_CLOEXEC), "memfd");
  const int errors = Checked(memfd_create("", MFD_CLOEXEC), "memfd");

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  if (invocation.on_terminal) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, ptsname(output), O_RDWR | O_NOCTTY,
                                     0);
  } else {
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  }
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, invocation.arguments[0].c_str(), &actions, nullptr,
                  Pointers(invocation.arguments).data(), Pointers(invocation.environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), invocation.arguments[0]);

  close(input[0]);
  for (std::string_view rest = invocation.input; !rest.empty();) {
    const ssize_t sent = send(input[1], rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0) break;
    rest.remove_prefix(sent);
  }
  close(input[1]);
  int status = 0;
  Checked(waitpid(pid, &status, 0), "waitpid");
  return {.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          .output = ReadAndClose(output),
          .errors = ReadAndClose(errors)};
}

TemporaryFolder::TemporaryFolder() {
  std::string path = "/tmp/gpuagg-test-XXXXXX";
  Checked(mkdtemp(path.data()) == nullptr ? -1 : 0, "mkdtemp");
  path_ = path;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::Write(const std::string& name, std::string_view contents) const {
  std::ofstream(path_ / name, std::ios::binary) << contents;
  return path_ / name;
}

}  // namespace gpuagg::test

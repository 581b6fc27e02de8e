#include "client/cli/commands/columnar_files.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "client/cli/base/ascii.h"
#include "client/cli/base/terminal.h"

namespace gpuagg::cli {
namespace {

namespace fs = std::filesystem;
using std::string_view_literals::operator""sv;

constexpr char kPython[] = "python3";

bool HoldsCsv(const std::string& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (IsAnyOf(entry->path().extension().string(), {".csv", ".tsv"})) return true;
  }
  return false;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

bool IsPackageInstalled() {
  std::vector<std::string> words = {
      kPython, "-c", "import importlib.util as u, sys; sys.exit(u.find_spec('gpuagg') is None)"};
  pid_t pid = 0;
  int status = 0;
  return posix_spawnp(&pid, kPython, nullptr, nullptr, Pointers(words).data(), environ) == 0 &&
         waitpid(pid, &status, 0) == pid && status == 0;
}

void PrepareEnvironment() {
  // Otherwise a gpuagg.py among the user's data would be run.
  setenv("PYTHONSAFEPATH", "1", /*overwrite=*/1);
  // The package finds a private server on PATH. This folder goes last, so as to hide no python3.
  std::error_code error;
  const fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path();
  if (const char* path = std::getenv("PATH"); path != nullptr && !error) {
    setenv("PATH", (path + (':' + folder.string())).c_str(), /*overwrite=*/1);
  }
}

}  // namespace

bool IsColumnar(const std::string& path) {
  std::error_code error;
  if (path == "-") return false;
  if (fs::is_directory(path, error)) return true;
  // Looking into a pipe would take bytes from it.
  if (!fs::is_regular_file(path, error)) return false;
  std::ifstream file(path, std::ios::binary);
  std::array<char, 8> bytes = {};
  file.read(bytes.data(), bytes.size());
  const std::string_view start(bytes.data(), file.gcount());
  if (start.starts_with("ARROW1\0"sv) || start.starts_with("\xff\xff\xff\xff")) return true;
  if (!start.starts_with("PAR1") && !start.starts_with("PARE")) return false;
  // A CSV file may start with PARENT, but Parquet ends as it starts.
  std::array<char, 4> end = {};
  file.seekg(-std::ssize(end), std::ios::end).read(end.data(), end.size());
  return start.starts_with({end.data(), end.size()}) || start.starts_with("PAR1\x15");
}

absl::Status LoadColumnar(const std::string& address, const std::string& table,
                          const std::vector<std::string>& files) {
  std::vector<std::string> words = {"gpuagg", "load", "--server", address, "--", table};
  words.insert(words.end(), files.begin(), files.end());
  // The GPUAGG_* variables are meant for the user's own server.
  std::vector<std::string> environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("GPUAGG_")) environment.emplace_back(*variable);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, Pointers(words).data(),
                                Pointers(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot run gpuagg load");
  int status = 0;
  if (waitpid(pid, &status, 0) == pid && status == 0) return absl::OkStatus();
  return absl::InvalidArgumentError("the table " + Printable(table) + " could not be read");
}

absl::Status ExecPythonIfColumnar(const std::vector<std::string>& files,
                                  std::span<char* const> arguments) {
  const auto columnar = std::ranges::find_if(files, IsColumnar);
  if (columnar == files.end()) return absl::OkStatus();
  std::error_code error;
  const bool is_folder = fs::is_directory(*columnar, error);
  if (is_folder && HoldsCsv(*columnar)) {
    return absl::InvalidArgumentError(Printable(*columnar) +
                                      " is a folder; name the CSV files in it, as with *.csv");
  }
  const std::string what =
      Printable(*columnar) + (is_folder
                                  ? " is a folder, so it is taken to hold Parquet or Arrow files"
                                  : " is Parquet or Arrow");
  for (const std::string& other : files) {
    if (!fs::is_regular_file(other, error) || IsColumnar(other)) continue;
    return absl::InvalidArgumentError(what + ", but " + Printable(other) +
                                      " is not; one command reads either those or CSV");
  }
  PrepareEnvironment();
  if (!IsPackageInstalled()) {
    return absl::FailedPreconditionError(
        what +
        ". Reading that takes the Python package gpuagg, which the python3 on PATH lacks.\n"
        "Install it from gpuagg's source, in a virtual environment:\n"
        "  python3 -m pip install ./client/python");
  }
  std::vector<std::string> words = {kPython, "-m", "gpuagg"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  execvp(kPython, Pointers(words).data());
  return absl::ErrnoToStatus(errno, "cannot run python3");
}

}  // namespace gpuagg::cli

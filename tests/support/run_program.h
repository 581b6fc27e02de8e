#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gpuagg::test {

// Where the test program is, and so the project's other programs.
std::filesystem::path ProgramFolder();

struct Invocation {
  // The first is a program in `ProgramFolder`, or an absolute path.
  std::vector<std::string> arguments;
  // Piped to standard input.
  std::string_view input;
  // NAME=VALUE, added to this process's environment. GPUAGG_SERVER is never inherited.
  std::vector<std::string> environment;
  // Makes standard output a terminal. The program must write little to it.
  bool on_terminal = false;
};

struct Outcome {
  // Or 128 plus the signal that killed it.
  int exit_code = 0;
  std::string output;
  std::string errors;
};

Outcome RunProgram(Invocation invocation);

// A folder that is removed with everything in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

  // Returns the file's path.
  std::string Write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace gpuagg::test

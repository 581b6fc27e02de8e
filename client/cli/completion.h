#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuagg::cli {

struct FlagSyntax {
  // The flag's name, with its dashes.
  std::string name;
  std::string help;
  bool takes_value = false;
  bool takes_file = false;
  std::vector<std::string> choices;
};

struct CommandSyntax {
  std::string name;
  std::string help;
  std::vector<FlagSyntax> flags;
  // The values that the command's arguments can take.
  bool takes_files = false;
  std::vector<std::string> choices;
};

// A script that teaches bash, zsh or fish the commands.
std::string CompletionScript(std::string_view shell, const std::vector<CommandSyntax>& commands);

}  // namespace gpuagg::cli

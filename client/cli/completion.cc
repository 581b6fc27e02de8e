#include "client/cli/completion.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"

namespace gpuagg::cli {
namespace {

// Bash cuts --flag=value into three words.
constexpr char kBash[] = R"sh(_gpuagg() {
  local word=$${COMP_WORDS[COMP_CWORD]} before=$${COMP_WORDS[COMP_CWORD-1]} words= files=
  [[ $$before == = ]] && before=$${COMP_WORDS[COMP_CWORD-2]}
  [[ $$word == = ]] && word=
  if ((COMP_CWORD == 1)); then
    words='$0 --help --version'
  else
    case "$${COMP_WORDS[1]} $$before" in
$1    esac
  fi
  COMPREPLY=($$(compgen -W "$$words" -- "$$word"))
  [[ -n $$files ]] || compopt +o default 2>/dev/null
  return 0
}
complete -o default -F _gpuagg gpuagg
)sh";

std::string Offer(bool files, const std::vector<std::string>& choices) {
  return files ? "files=1" : absl::StrCat("words='", absl::StrJoin(choices, " "), "'");
}

std::string BashScript(const std::vector<CommandSyntax>& commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const CommandSyntax& command : commands) {
    names.push_back(command.name);
    std::vector<std::string> flags;
    for (const FlagSyntax& flag : command.flags) {
      flags.push_back(flag.name);
      if (!flag.takes_value) continue;
      absl::StrAppend(&cases, "      '", command.name, " ", flag.name, "') ",
                      Offer(flag.takes_file, flag.choices), " ;;\n");
    }
    absl::StrAppend(&cases, "      '", command.name, " '*) if [[ $word == -* ]]; then ",
                    Offer(false, flags), "; else ", Offer(command.takes_files, command.choices),
                    "; fi ;;\n");
  }
  return absl::Substitute(kBash, absl::StrJoin(names, " "), cases);
}

std::string InFishQuotes(const std::string& text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}), "'");
}

std::string FishScript(const std::vector<CommandSyntax>& commands) {
  const auto offer = [](const std::vector<std::string>& choices) {
    return choices.empty() ? "" : " -a " + InFishQuotes(absl::StrJoin(choices, " "));
  };
  std::string script = "complete -c gpuagg -f\n";
  for (const CommandSyntax& command : commands) {
    absl::StrAppend(&script, "complete -c gpuagg -n __fish_use_subcommand -a ", command.name,
                    " -d ", InFishQuotes(command.help), "\n");
    const std::string start =
        absl::StrCat("complete -c gpuagg -n '__fish_seen_subcommand_from ", command.name, "'");
    absl::StrAppend(&script, start, command.takes_files ? " -F" : " -f", offer(command.choices),
                    "\n");
    for (const FlagSyntax& flag : command.flags) {
      const char* value = flag.takes_file ? " -rF" : " -x";
      absl::StrAppend(&script, start, " -l ", flag.name.substr(2), flag.takes_value ? value : "",
                      offer(flag.choices), " -d ", InFishQuotes(flag.help), "\n");
    }
  }
  return script;
}

}  // namespace

std::string CompletionScript(std::string_view shell, const std::vector<CommandSyntax>& commands) {
  if (shell == "fish") return FishScript(commands);
  const char* zsh_start =
      "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }\n"
      "autoload -Uz bashcompinit && bashcompinit\n";
  return (shell == "zsh" ? zsh_start : "") + BashScript(commands);
}

}  // namespace gpuagg::cli

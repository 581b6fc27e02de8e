// Reads the command line, and runs the command that it names.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/synchronization/mutex.h"
#include "client/cli/base/terminal.h"
#include "client/cli/commands/columnar_files.h"
#include "client/cli/commands/commands.h"
#include "client/cli/completion.h"
#include "client/cli/flags.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr int kFailureExitCode = 1;
constexpr int kUsageExitCode = 2;

constexpr char kExamples[] = R"(Examples:
  gpuagg query 'select region, sum(amount) from t group by 1' sales.csv
  gpuagg describe sales.csv
  gpuagg query --help)";

constexpr char kQueryExamples[] = R"(Examples:
  gpuagg query 'select region, sum(amount) from t group by 1' sales.csv
  gpuagg query 'select avg(price) from t where day >= $1' --param 2024-01-01 2023.csv 2024.csv
  gpuagg query 'select sum(cost) from t' log.csv.gz --type 'cost=numeric(12,2)'
  grep -v DEBUG log.csv | gpuagg query 'select count(*) from t' -
  gpuagg query 'select count(*) from sales'   # with no file, a table that is loaded)";

constexpr char kLoadExamples[] = R"(Examples:
  gpuagg load sales 2023.csv 2024.csv --type 'amount=numeric(12,2)'
  gpuagg load sales today.csv --append
  gpuagg load sales may.csv --replace-range day --from 2024-05-01 --before 2024-06-01)";

constexpr char kDescribeExamples[] = R"(Examples:
  gpuagg describe sales.csv
  gpuagg describe export.csv --encoding windows-1252 --date-order dmy)";

constexpr char kBenchExamples[] = R"(Examples:
  gpuagg bench tenants
  gpuagg bench tiny
  gpuagg bench q6 q1 --rows 1000000 --format json)";

constexpr char kCompletionExamples[] = R"(Examples:
  source <(gpuagg completion bash)
  gpuagg completion fish > ~/.config/fish/completions/gpuagg.fish)";

// This is checked before parsing, since the parser's error would quote the token.
bool HasTokenFlag(int argc, char** argv) {
  return std::any_of(argv, argv + argc, [](std::string_view word) {
    return word == "--token" || word.starts_with("--token=");
  });
}

class Program {
 public:
  explicit Program(std::span<char* const> arguments) : arguments_(arguments) {
    app_.set_version_flag("--version", "gpuagg " GPUAGG_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(kExamples);
    AddFileCommands();
    AddServerCommands();
    AddCompletion();
  }

  int Run() {
    try {
      app_.parse(static_cast<int>(arguments_.size()), arguments_.data());
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      PrintDiagnostic("error", std::string(error.what()) + "\nRun with --help for the usage.");
      return kUsageExitCode;
    }
    if (app_.get_subcommands().empty()) {
      std::fputs(app_.help().c_str(), stderr);
      return kUsageExitCode;
    }
    if (status_.ok()) return 0;
    PrintError(status_, common_.format);
    return kFailureExitCode;
  }

 private:
  using Action = std::function<absl::Status(const CLI::App&)>;

  CLI::App& Add(const char* name, const char* help, const Action& action) {
    CLI::App* command = app_.add_subcommand(name, help);
    command->footer("");
    AddOutputFlags(*command, common_, escapes_formulas_);
    command->callback([this, command, action] {
      if (escapes_formulas_ && common_.format == Format::kCsv) {
        common_.format = *escapes_formulas_ ? Format::kQuotedCsv : Format::kRawCsv;
      }
      status_ = action(*command);
    });
    return *command;
  }

  void AddFileCommands() {
    CLI::App& query =
        Add("query", "Run SQL on files or on a resident table", [&](const CLI::App& command) {
          CheckCsvFlags(command, query_.csv, !query_.files.empty() || !query_.tables.empty());
          RETURN_IF_ERROR(ExecPythonIfColumnar(query_.files, arguments_.subspan(1)));
          return RunQuery(common_, query_);
        });
    query.footer(kQueryExamples);
    AddQueryFlags(query, query_);
    CLI::App& load = Add("load", "Put files in a resident table", [&](const CLI::App& command) {
      CheckCsvFlags(command, load_.csv, /*has_files=*/true);
      CheckLoadFlags(load_);
      RETURN_IF_ERROR(ExecPythonIfColumnar(load_.files, arguments_.subspan(1)));
      return RunLoad(common_, load_);
    });
    load.footer(kLoadExamples);
    AddLoadFlags(load, load_);
    CLI::App& describe =
        Add("describe", "Show how CSV files would be read", [&](const CLI::App& command) {
          CheckCsvFlags(command, query_.csv, /*has_files=*/true);
          return RunDescribe(common_, query_.files, query_.csv);
        });
    describe.footer(kDescribeExamples);
    describe.add_option("FILE", query_.files, "CSV; - is standard input")->required();
    AddCsvFlags(describe, query_.csv);
  }

  void AddServerCommands() {
    Add("tables", "List the resident tables", [&](const CLI::App&) { return RunTables(common_); });
    Add("drop", "Remove a resident table",
        [&](const CLI::App&) { return RunDrop(common_, dropped_table_); })
        .add_option("TABLE", dropped_table_)
        ->required();
    Add("devices", "List the devices in use",
        [&](const CLI::App&) { return RunDevices(common_, measures_devices_); })
        .add_flag("--measure", measures_devices_,
                  "Also time a buffer, an argument, a launch and transfers");
    Add("status", "Show a server's counters, limits and devices' load",
        [&](const CLI::App&) { return RunStatus(common_); });
    Add("health", "Succeed if the server is serving",
        [&](const CLI::App&) { return RunHealth(common_); });
    CLI::App& bench = Add("bench", "Measure a server, checking its answers", [&](const CLI::App&) {
      CheckBenchFlags(bench_);
      return RunBench(common_.server, common_.format, bench_);
    });
    bench.footer(kBenchExamples);
    AddBenchFlags(bench, bench_);
    // Even describe takes these, though it needs no server, so that one set of flags serves a
    // script.
    for (CLI::App* command : app_.get_subcommands(nullptr)) {
      AddServerFlags(*command, common_.server);
    }
  }

  void AddCompletion() {
    CLI::App* command =
        app_.add_subcommand("completion", "Print a script for a shell's completion");
    command->footer(kCompletionExamples);
    AddShellArgument(*command, shell_);
    command->callback(
        [&] { std::fputs(CompletionScript(shell_, SyntaxOf(app_)).c_str(), stdout); });
  }

  const std::span<char* const> arguments_;
  CLI::App app_{"Exact SQL aggregates on a GPU.", "gpuagg"};
  CommonOptions common_ = {.server = ServerOfEnvironment(),
                           .format = isatty(STDOUT_FILENO) != 0 ? Format::kTable : Format::kCsv};
  std::optional<bool> escapes_formulas_;
  QueryOptions query_;
  LoadOptions load_;
  std::string dropped_table_;
  bool measures_devices_ = false;
  BenchOptions bench_;
  std::string shell_;
  absl::Status status_;
};

int Main(int argc, char** argv) {
  if (HasTokenFlag(argc, argv)) {
    PrintDiagnostic("error",
                    "other users can read a command line, so there is no --token; give "
                    "--token-file, or set GPUAGG_TOKEN");
    return kUsageExitCode;
  }
  return Program({argv, argv + argc}).Run();
}

}  // namespace
}  // namespace gpuagg::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  // Debian builds Abseil with this on, and then every lock in gRPC takes a global one.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return gpuagg::cli::Main(argc, argv);
}

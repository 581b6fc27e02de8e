// The flags of the gpuagg command.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "client/cli/commands.h"
#include "client/cli/completion.h"
#include "client/cli/csv/decoder.h"
#include "client/cli/hand_over.h"
#include "client/cli/status_macros.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

constexpr int kFailureExitCode = 1;
constexpr int kUsageExitCode = 2;

constexpr char kCsvGroup[] = "Reading CSV";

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
  gpuagg bench tiny
  gpuagg bench q6 q1 --rows 1000000 --format json)";

constexpr char kCompletionExamples[] = R"(Examples:
  source <(gpuagg completion bash)
  gpuagg completion fish > ~/.config/fish/completions/gpuagg.fish)";

void AddServerFlags(CLI::App& command, ServerChoice& server) {
  const auto add = [&](const char* name, std::string& value, const char* type, const char* help) {
    command.add_option(name, value, help)->type_name(type)->group("Connection");
  };
  add("--server", server.address, "ADDRESS", "HOST:PORT or unix:PATH; or set GPUAGG_SERVER");
  command.add_flag("--tls", server.tls, "Use TLS, as each --tls-* flag also does")
      ->group("Connection");
  add("--tls-ca", server.tls_files.authorities, "FILE",
      "Trust these, not the system's authorities");
  add("--tls-cert", server.tls_files.certificate_chain, "FILE", "This client's certificate");
  add("--tls-key", server.tls_files.private_key, "FILE", "Its key");
  add("--tls-server-name", server.tls_server_name, "NAME",
      "The name in the server's certificate, if not the address's host");
  add("--token-file", server.token_file, "FILE", "Holds a bearer token; or set GPUAGG_TOKEN");
  command.add_flag("--insecure", server.insecure, "Send the token to another machine without TLS")
      ->group("Connection");
}

// Looked for before parsing, whose error would quote the token.
bool HasTokenFlag(int argc, char** argv) {
  return std::any_of(argv, argv + argc, [](std::string_view word) {
    return word == "--token" || word.starts_with("--token=");
  });
}

template <typename Value>
using Choices = std::vector<std::pair<std::string, Value>>;

// The choices are also the name of its type, where completion finds them.
template <typename Value, typename Target>
void AddChoice(CLI::App& command, const char* name, const Choices<Value>& choices, Target& target,
               const char* help) {
  std::string words;
  for (const auto& choice : choices) words += (words.empty() ? "" : "|") + choice.first;
  const auto choose = [=, &target](const std::string& word) {
    const auto found = std::ranges::find(choices, word, &Choices<Value>::value_type::first);
    if (found == choices.end()) throw CLI::ValidationError(name, "give one of " + words);
    target = found->second;
  };
  command.add_option_function<std::string>(name, choose, help)->type_name(words);
}

void AddSwitch(CLI::App& command, const std::string& name, std::optional<bool>& target,
               const char* help, const char* help_against) {
  CLI::Option* on = command.add_flag_callback(
      "--" + name, [&] { target = true; }, help);
  command
      .add_flag_callback(
          "--no-" + name, [&] { target = false; }, help_against)
      ->excludes(on);
}

void AddOutputFlags(CLI::App& command, CommonOptions& common, bool& escapes_formulas) {
  AddChoice<Format>(command, "--format",
                    {{"table", Format::kTable}, {"csv", Format::kCsv}, {"json", Format::kJson}},
                    common.format, "The default is table on a terminal, and otherwise csv");
  command.add_flag("--escape-formulas", escapes_formulas,
                   "In CSV, keep a spreadsheet from running text such as =1+1");
}

DeclaredType ParseDeclaredType(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw CLI::ValidationError("--type", "write COLUMN=TYPE");
  const absl::StatusOr<Type> type = ParseType(text.substr(equals + 1));
  if (!type.ok()) throw CLI::ValidationError("--type", std::string(type.status().message()));
  return {text.substr(0, equals), *type};
}

// A flag whose value is one character, or the word none or tab.
template <typename Target>
void AddCharacter(CLI::App& command, const char* name, Target& target, const char* help) {
  const auto parse = [name, &target](const std::string& text) {
    if (text == "tab" || text == "\\t") {
      target = '\t';
    } else if (text == "none") {
      target = kNoCharacter;
    } else if (text.size() == 1 && text != "\r" && text != "\n") {
      target = text[0];
    } else {
      throw CLI::ValidationError(name, "give one character, or the word tab or none");
    }
  };
  command.add_option_function<std::string>(name, parse, help)->type_name("CHARACTER");
}

void AddLayoutFlags(CLI::App& command, CsvOptions& csv) {
  command
      .add_option_function<std::string>(
          "--encoding",
          [&](const std::string& name) {
            if (!IsKnownEncoding(name)) {
              throw CLI::ValidationError("--encoding", "`iconv -l` lists the names that are known");
            }
            csv.encoding = name;
          },
          "Such as windows-1252 or utf-16; the default is UTF-8")
      ->type_name("NAME");
  AddCharacter(command, "--delimiter", csv.delimiter,
               "The default is whichever of comma, tab, semicolon and pipe fits");
  AddCharacter(command, "--quote", csv.quote, "The default is the double quote; or none");
  AddCharacter(command, "--escape", csv.escape, "What comes before a quote inside quotes");
  command
      .add_option_function<int>(
          "--skip",
          [&](int lines) {
            if (lines < 0) throw CLI::ValidationError("--skip", "it cannot be negative");
            csv.skipped_lines = lines;
          },
          "How many lines are above the table")
      ->type_name("LINES");
  AddSwitch(command, "header", csv.has_header, "The first row names the columns",
            "The first row is data");
  command.add_option("--names", csv.names, "The columns' names, in place of the header's")
      ->type_name("NAME,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  const Choices<RowPolicy> policies = {{"skip", RowPolicy::kSkip}, {"keep", RowPolicy::kKeep}};
  AddChoice(command, "--empty-rows", policies, csv.empty_rows, "Rows of nothing but delimiters");
  AddChoice(command, "--extra-rows", policies, csv.extra_rows,
            "Units below the header, the header again, and totals or remarks at the end");
  AddChoice(command, "--ragged-rows", policies, csv.ragged_rows,
            "Rows with too few fields or too many; keep pads or cuts them");
}

void AddValueFlags(CLI::App& command, CsvOptions& csv) {
  command
      .add_option_function<std::vector<std::string>>(
          "--type",
          [&](const std::vector<std::string>& texts) {
            for (const auto& text : texts) csv.types.push_back(ParseDeclaredType(text));
          },
          "A column's type, in place of the inferred one")
      ->type_name("COLUMN=TYPE")
      ->allow_extra_args(false);
  command.add_option("--null", csv.null_markers, "Text that stands for NULL in every column")
      ->allow_extra_args(false);
  AddChoice<char>(command, "--decimal", {{"point", '.'}, {"comma", ','}}, csv.decimal_mark,
                  "The decimal mark; the other may part the thousands");
  AddChoice<DateOrder>(command, "--date-order",
                       {{"dmy", DateOrder::kDayFirst},
                        {"mdy", DateOrder::kMonthFirst},
                        {"ymd", DateOrder::kYearFirst}},
                       csv.date_order, "For dates such as 01/02/2024");
  AddSwitch(command, "trim", csv.trims, "Drop the spaces around text that is not quoted",
            "Keep them");
}

void AddCsvFlags(CLI::App& command, CsvOptions& csv) {
  const size_t others = command.get_options().size();
  AddLayoutFlags(command, csv);
  AddValueFlags(command, csv);
  const std::vector<CLI::Option*> all = command.get_options();
  for (CLI::Option* option : std::span(all).subspan(others)) option->group(kCsvGroup);
}

void CheckCsvFlags(const CLI::App& command, const CsvOptions& csv, bool has_files) {
  for (const CLI::Option* option : command.get_options()) {
    if (!has_files && option->get_group() == kCsvGroup && option->count() > 0) {
      throw CLI::ValidationError(option->get_name(), "it is about files, and none is named");
    }
  }
  if (csv.delimiter != kNoCharacter &&
      (csv.delimiter == csv.quote || csv.delimiter == csv.escape)) {
    throw CLI::ValidationError("--delimiter", "it cannot be the quote or the escape as well");
  }
}

void AddStatsFlag(CLI::App& command, bool& prints_stats) {
  command.add_flag("--stats", prints_stats, "Write the device and the times to standard error");
}

void AddQueryFlags(CLI::App& command, QueryOptions& options) {
  command.footer(kQueryExamples);
  command.add_option("SQL", options.sql, "One PostgreSQL SELECT")->required();
  command.add_option("FILE", options.files, "What the FROM name stands for; - is standard input");
  command.add_option("--param", options.parameters, "The value of $1, then of $2, and so on")
      ->type_name("VALUE")
      ->allow_extra_args(false);
  AddStatsFlag(command, options.prints_stats);
  AddCsvFlags(command, options.csv);
}

void AddLoadFlags(CLI::App& command, LoadOptions& options) {
  command.footer(kLoadExamples);
  command.add_option("TABLE", options.table, "Created, or else replaced")->required();
  command.add_option("FILE", options.files, "CSV, Parquet or Arrow; - is standard input")
      ->required();
  CLI::Option* append = command.add_flag("--append", options.append, "Add to the table's rows");
  CLI::Option* range = command
                           .add_option("--replace-range", options.range_column,
                                       "Replace only the rows with --from <= COLUMN < --before")
                           ->type_name("COLUMN")
                           ->excludes(append);
  command.add_option("--from", options.range_start)->type_name("VALUE")->needs(range);
  command.add_option("--before", options.range_end)->type_name("VALUE")->needs(range);
  command.add_option("--put-id", options.put_id, "Of the loads with one ID, only the first counts")
      ->type_name("ID");
  AddStatsFlag(command, options.prints_stats);
  AddCsvFlags(command, options.csv);
}

void AddBenchFlags(CLI::App& command, BenchOptions& options) {
  command.add_option("WORKLOAD", options.workloads, "Several share their tables")
      ->required()
      ->check(CLI::IsMember(WorkloadNames()));
  command.add_option("--seconds", options.seconds, "How long to measure, after a warm-up")
      ->capture_default_str()
      ->check(CLI::Range(0.001, 1e6));
  command.add_option("--rows", options.rows, "Rows in the table, or else in each call")
      ->check(CLI::Range(1, 1'000'000'000));
  command.add_option("--streams", options.streams, "Connections, each with a thread")
      ->check(CLI::Range(1, 256));
  command
      .add_option("--in-flight", options.in_flight,
                  "Unanswered requests on each stream; for submit, calls")
      ->check(CLI::Range(1, 1 << 22));
  command
      .add_option("--calls-per-request", options.calls_per_request, "For tiny, ranges and segments")
      ->check(CLI::Range(1, 1 << 22));
  command.add_flag("--ungrouped", options.ungrouped, "For mixed: only the SQL without GROUP BY");
  command.add_flag("--skewed", options.skewed,
                   "For groups-100 and groups-1m: half the rows on one key");
  command.add_option("--seed", options.seed, "For the data")->capture_default_str();
}

void CheckBenchFlags(const BenchOptions& options) {
  constexpr size_t kMaxRowsPerCall = size_t{1} << 20;
  for (const std::string& workload : options.workloads) {
    if (options.rows > kMaxRowsPerCall && SendsRowsWithCalls(workload)) {
      throw CLI::ValidationError(
          "--rows", "a call of " + workload + " has at most " + std::to_string(kMaxRowsPerCall));
    }
  }
}

std::vector<std::string> ChoicesOf(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (option.get_name() == "WORKLOAD") return WorkloadNames();
  if (type.find('|') == std::string::npos) return {};
  return absl::StrSplit(type, '|');
}

std::vector<CommandSyntax> SyntaxOf(const CLI::App& app) {
  std::vector<CommandSyntax> commands;
  for (const CLI::App* command : app.get_subcommands(nullptr)) {
    CommandSyntax syntax = {command->get_name(), command->get_description()};
    for (const CLI::Option* option : command->get_options()) {
      if (option->get_positional()) {
        syntax.takes_files = option->get_name() == "FILE";
        syntax.choices = ChoicesOf(*option);
      } else {
        syntax.flags.push_back({option->get_name(), option->get_description(),
                                option->get_expected_min() > 0, option->get_type_name() == "FILE",
                                ChoicesOf(*option)});
      }
    }
    commands.push_back(std::move(syntax));
  }
  return commands;
}

// The command line, and the running of the command that it names.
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
    PrintDiagnostic("error", std::string(status_.message()));
    return kFailureExitCode;
  }

 private:
  using Action = std::function<absl::Status(const CLI::App&)>;

  CLI::App& Add(const char* name, const char* help, const Action& action) {
    CLI::App* command = app_.add_subcommand(name, help);
    command->footer("");
    AddOutputFlags(*command, common_, escapes_formulas_);
    command->callback([this, command, action] {
      if (escapes_formulas_ && common_.format == Format::kCsv) common_.format = Format::kEscapedCsv;
      status_ = action(*command);
    });
    return *command;
  }

  void AddFileCommands() {
    CLI::App& query =
        Add("query", "Run SQL on files or on a resident table", [&](const CLI::App& command) {
          CheckCsvFlags(command, query_.csv, !query_.files.empty());
          RETURN_IF_ERROR(HandOverIfColumnar(query_.files, arguments_.subspan(1)));
          return RunQuery(common_, query_);
        });
    AddQueryFlags(query, query_);
    CLI::App& load = Add("load", "Put files in a resident table", [&](const CLI::App& command) {
      CheckCsvFlags(command, load_.csv, /*has_files=*/true);
      RETURN_IF_ERROR(HandOverIfColumnar(load_.files, arguments_.subspan(1)));
      return RunLoad(common_, load_);
    });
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
      return RunBench(common_, bench_);
    });
    bench.footer(kBenchExamples);
    AddBenchFlags(bench, bench_);
    // Even describe, which needs no server, so that one set of flags serves a script.
    for (CLI::App* command : app_.get_subcommands(nullptr))
      AddServerFlags(*command, common_.server);
  }

  void AddCompletion() {
    CLI::App* command =
        app_.add_subcommand("completion", "Print a script for a shell's completion");
    command->footer(kCompletionExamples);
    AddChoice<const char*>(*command, "SHELL", {{"bash", "bash"}, {"zsh", "zsh"}, {"fish", "fish"}},
                           shell_, "");
    command->get_option("SHELL")->required();
    command->callback(
        [&] { std::fputs(CompletionScript(shell_, SyntaxOf(app_)).c_str(), stdout); });
  }

  const std::span<char* const> arguments_;
  CLI::App app_{"Exact SQL aggregates on a GPU.", "gpuagg"};
  CommonOptions common_ = {.server = ServerOfEnvironment(),
                           .format = isatty(STDOUT_FILENO) != 0 ? Format::kTable : Format::kCsv};
  bool escapes_formulas_ = false;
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

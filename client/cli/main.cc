// The flags of the gpuagg command.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>

#include "absl/synchronization/mutex.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

constexpr int kFailureExitCode = 1;
constexpr int kUsageExitCode = 2;

constexpr char kQueryExamples[] = R"(Examples:
  gpuagg query 'select region, sum(amount) from t group by 1' sales.csv
  gpuagg query 'select avg(price) from t where day >= $1' --param 2024-01-01 2023.csv 2024.csv
  zcat log.csv.gz | gpuagg query 'select sum(cost) from t' - --type 'cost=numeric(12,2)'
  gpuagg query 'select count(*) from sales'   # with no file, a table that is loaded)";

constexpr char kLoadExamples[] = R"(Examples:
  gpuagg load sales 2023.csv 2024.csv --type 'amount=numeric(12,2)'
  gpuagg load sales today.csv --append
  gpuagg load sales may.csv --replace-range day --from 2024-05-01 --before 2024-06-01)";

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

CLI::App* AddCommand(CLI::App& app, const char* name, const char* help, CommonOptions& common) {
  static const std::map<std::string, Format> kFormats = {
      {"table", Format::kTable}, {"csv", Format::kCsv}, {"json", Format::kJson}};
  CLI::App* command = app.add_subcommand(name, help);
  AddServerFlags(*command, common.server);
  command
      ->add_option_function<std::string>(
          "--format", [&](const std::string& format) { common.format = kFormats.at(format); },
          "The default is table on a terminal, and otherwise csv")
      ->check(CLI::IsMember(kFormats));
  return command;
}

DeclaredType ParseDeclaredType(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw CLI::ValidationError("--type", "write COLUMN=TYPE");
  const absl::StatusOr<Type> type = ParseType(text.substr(equals + 1));
  if (!type.ok()) throw CLI::ValidationError("--type", std::string(type.status().message()));
  return {text.substr(0, equals), *type};
}

char ParseDelimiter(const std::string& text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() != 1 || text.find_first_of("\"\r\n") == 0) {
    throw CLI::ValidationError("--delimiter", "give one character, or the word tab");
  }
  return text[0];
}

void AddCsvFlags(CLI::App& command, CsvOptions& csv) {
  command
      .add_option_function<std::vector<std::string>>(
          "--type",
          [&](const std::vector<std::string>& texts) {
            for (const auto& text : texts) csv.types.push_back(ParseDeclaredType(text));
          },
          "A column's type, in place of the inferred one")
      ->type_name("COLUMN=TYPE")
      ->allow_extra_args(false);
  command.add_option("--null", csv.null_markers, "Text that stands for NULL, such as NA")
      ->allow_extra_args(false);
  command
      .add_option_function<std::string>(
          "--delimiter", [&](const std::string& text) { csv.delimiter = ParseDelimiter(text); },
          "The default is whichever of comma, tab, semicolon and pipe fits")
      ->type_name("CHARACTER");
}

void AddQueryFlags(CLI::App& command, QueryOptions& options) {
  command.footer(kQueryExamples);
  command.add_option("SQL", options.sql, "One PostgreSQL SELECT")->required();
  command.add_option("FILE", options.files, "What the FROM name stands for; - is standard input");
  command.add_option("--param", options.parameters, "The value of $1, then of $2, and so on")
      ->type_name("VALUE")
      ->allow_extra_args(false);
  AddCsvFlags(command, options.csv);
}

void AddLoadFlags(CLI::App& command, LoadOptions& options) {
  command.footer(kLoadExamples);
  command.add_option("TABLE", options.table, "Created, or else replaced")->required();
  command.add_option("FILE", options.files, "CSV; - is standard input")->required();
  CLI::Option* append = command.add_flag("--append", options.append, "Add to the table's rows");
  CLI::Option* range = command
                           .add_option("--replace-range", options.range_column,
                                       "Replace only the rows with --from <= COLUMN < --before")
                           ->type_name("COLUMN")
                           ->excludes(append);
  command.add_option("--from", options.range_start)->type_name("VALUE")->needs(range);
  command.add_option("--before", options.range_end)->type_name("VALUE")->needs(range);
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

int Main(int argc, char** argv) {
  if (HasTokenFlag(argc, argv)) {
    PrintDiagnostic("error",
                    "other users can read a command line, so there is no --token; give "
                    "--token-file, or set GPUAGG_TOKEN");
    return kUsageExitCode;
  }
  CommonOptions common = {.server = ServerOfEnvironment(),
                          .format = isatty(STDOUT_FILENO) != 0 ? Format::kTable : Format::kCsv};
  QueryOptions query;
  LoadOptions load;
  std::string dropped_table;
  bool measures_devices = false;
  BenchOptions bench;
  absl::Status status;

  CLI::App app("Exact SQL aggregates on a GPU.", "gpuagg");
  app.set_version_flag("--version", "gpuagg " GPUAGG_VERSION);
  app.require_subcommand(0, 1);
  CLI::App* query_command =
      AddCommand(app, "query", "Run SQL on CSV files or on a resident table", common);
  AddQueryFlags(*query_command, query);
  query_command->callback([&] { status = RunQuery(common, query); });
  CLI::App* load_command = AddCommand(app, "load", "Put CSV files in a resident table", common);
  AddLoadFlags(*load_command, load);
  load_command->callback([&] { status = RunLoad(common, load); });
  AddCommand(app, "tables", "List the resident tables", common)->callback([&] {
    status = RunTables(common);
  });
  CLI::App* drop_command = AddCommand(app, "drop", "Remove a resident table", common);
  drop_command->add_option("TABLE", dropped_table)->required();
  drop_command->callback([&] { status = RunDrop(common, dropped_table); });
  CLI::App* devices_command = AddCommand(app, "devices", "List the devices in use", common);
  devices_command->add_flag("--measure", measures_devices,
                            "Also time a buffer, an argument, a launch and transfers");
  devices_command->callback([&] { status = RunDevices(common, measures_devices); });
  AddCommand(app, "status", "Show a server's counters, limits and devices' load", common)
      ->callback([&] { status = RunStatus(common); });
  AddCommand(app, "health", "Succeed if the server is serving", common)->callback([&] {
    status = RunHealth(common);
  });
  CLI::App* bench_command =
      AddCommand(app, "bench", "Measure a server, checking its answers", common);
  AddBenchFlags(*bench_command, bench);
  bench_command->callback([&] {
    CheckBenchFlags(bench);
    status = RunBench(common, bench);
  });

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    PrintDiagnostic("error", std::string(error.what()) + "\nRun with --help for the usage.");
    return kUsageExitCode;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kUsageExitCode;
  }
  if (status.ok()) return 0;
  PrintDiagnostic("error", std::string(status.message()));
  return kFailureExitCode;
}

}  // namespace
}  // namespace gpuagg::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  // Debian builds Abseil with this on, and then every lock in gRPC takes a global one.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return gpuagg::cli::Main(argc, argv);
}

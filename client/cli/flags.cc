#include "client/cli/flags.h"

#include <CLI/App.hpp>
#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/base/names.h"
#include "client/cli/csv/decoder.h"

namespace gpuagg::cli {
namespace {

constexpr char kCsvGroup[] = "Reading CSV";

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

DeclaredType ParseDeclaredType(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw CLI::ValidationError("--type", "write COLUMN=TYPE");
  absl::string_view labels = absl::string_view(text).substr(equals + 1);
  if (absl::StartsWithIgnoreCase(labels, "enum(") && absl::ConsumeSuffix(&labels, ")")) {
    DeclaredType declared{text.substr(0, equals), TypeId::kText};
    for (const absl::string_view label : absl::StrSplit(labels.substr(labels.find('(') + 1), ',')) {
      declared.enum_type.labels.emplace_back(absl::StripAsciiWhitespace(label));
    }
    return declared;
  }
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
            "Units below the header, the header again, totals, and remarks at the end");
  AddChoice(command, "--ragged-rows", policies, csv.ragged_rows,
            "Rows with too few fields or too many; keep pads or cuts them");
}

void AddValueFlags(CLI::App& command, CsvOptions& csv) {
  command
      .add_option_function<std::vector<std::string>>(
          "--type",
          [&](const std::vector<std::string>& texts) {
            for (const auto& text : texts) {
              csv.types.push_back(ParseDeclaredType(text));
              csv.uses_default_names |= HasDefaultName(text);
            }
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
  command
      .add_option("--first-year", csv.first_year,
                  "A year of two digits is this or one of the next 99")
      ->type_name("YEAR")
      ->check(CLI::Range(1, 9900));
  AddSwitch(command, "trim", csv.trims, "Drop the spaces around text that is not quoted",
            "Keep them");
}

std::vector<std::string> ChoicesOf(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (option.get_name() == "WORKLOAD") return WorkloadNames();
  if (type.find('|') == std::string::npos) return {};
  return absl::StrSplit(type, '|');
}

}  // namespace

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

void AddOutputFlags(CLI::App& command, CommonOptions& common,
                    std::optional<bool>& escapes_formulas) {
  AddChoice<Format>(command, "--format",
                    {{"table", Format::kTable}, {"csv", Format::kCsv}, {"json", Format::kJson}},
                    common.format, "The default is table on a terminal, and otherwise csv");
  AddSwitch(command, "escape-formulas", escapes_formulas,
            "In CSV, quote all text, besides escaping formulas such as =1+1",
            "Write formulas as they are");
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

void AddQueryFlags(CLI::App& command, QueryOptions& options) {
  command.add_option("SQL", options.sql, "One PostgreSQL SELECT")->required();
  CLI::Option* files = command.add_option(
      "FILE", options.files, "What the first table of the SQL stands for; - is standard input");
  command.add_option("--table", options.tables, "Name a file as a table, on a private server")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false)
      ->excludes(files);
  command.add_option("--param", options.parameters, "The value of $1, then of $2, and so on")
      ->type_name("VALUE")
      ->allow_extra_args(false);
  command
      .add_option("--time-zone", options.time_zone,
                  "For days and hours, such as Europe/Paris; UTC by default")
      ->type_name("ZONE");
  command.add_flag("--stats", options.prints_stats,
                   "Write the device and the times to standard error");
  AddCsvFlags(command, options.csv);
}

void AddLoadFlags(CLI::App& command, LoadOptions& options) {
  command.add_option("TABLE", options.table, "Created, or else replaced")->required();
  command.add_option("FILE", options.files, "CSV, Parquet or Arrow; - is standard input")
      ->required();
  CLI::Option* append = command.add_flag("--append", options.append, "Add to the table's rows");
  CLI::Option* range = command
                           .add_option("--replace-range", options.range_column,
                                       "Replace only the rows with --from <= COLUMN < --before")
                           ->type_name("COLUMN")
                           ->excludes(append);
  command.add_option("--from", options.range_start, "The range's first value")
      ->type_name("VALUE")
      ->needs(range);
  command.add_option("--before", options.range_end, "The first value past it")
      ->type_name("VALUE")
      ->needs(range);
  command.add_option("--order-by", options.order_by, "Keep the rows sorted by these columns")
      ->type_name("COLUMN,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--put-id", options.put_id, "Of the loads with one ID, only the first counts")
      ->type_name("ID");
  command.add_flag("--stats", options.prints_stats, "Write the rate of reading to standard error");
  AddCsvFlags(command, options.csv);
}

void CheckLoadFlags(const LoadOptions& options) {
  if (options.range_column && !options.range_start && !options.range_end) {
    throw CLI::ValidationError(
        "--replace-range",
        "give --from, --before or both; to replace the whole table, leave the flag out");
  }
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
  AddChoice<Layout>(command, "--layout", {{"tenant", Layout::kByTenant}, {"time", Layout::kByTime}},
                    options.layout, "For tenants: the order of the table's rows");
  command.add_option("--panels", options.panels, "For tenants: the panels to ask for, with commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(PanelNames()));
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

void AddShellArgument(CLI::App& command, std::string& shell) {
  AddChoice<const char*>(command, "SHELL", {{"bash", "bash"}, {"zsh", "zsh"}, {"fish", "fish"}},
                         shell, "");
  command.get_option("SHELL")->required();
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

}  // namespace gpuagg::cli

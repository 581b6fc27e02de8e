#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/bench/bench.h"
#include "client/cli/commands/commands.h"
#include "client/cli/completion.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

// The flags of the gpuagg command. Parsing fills in the options, which must outlive `command`.
namespace gpuagg::cli {

void AddServerFlags(CLI::App& command, ServerChoice& server);
void AddOutputFlags(CLI::App& command, CommonOptions& common,
                    std::optional<bool>& escapes_formulas);
void AddCsvFlags(CLI::App& command, CsvOptions& csv);
void AddQueryFlags(CLI::App& command, QueryOptions& options);
void AddLoadFlags(CLI::App& command, LoadOptions& options);
void CheckLoadFlags(const LoadOptions& options);
void AddBenchFlags(CLI::App& command, BenchOptions& options);
void AddShellArgument(CLI::App& command, std::string& shell);

// These throw CLI::ValidationError for flags that do not go together.
void CheckCsvFlags(const CLI::App& command, const CsvOptions& csv, bool has_files);
void CheckBenchFlags(const BenchOptions& options);

// Describes each of the program's commands, for completion.
std::vector<CommandSyntax> SyntaxOf(const CLI::App& app);

}  // namespace gpuagg::cli

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/base/terminal.h"
#include "client/cli/commands/commands.h"
#include "client/cli/csv/csv_table.h"
#include "client/cli/csv/sample.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using File = CsvReader::File;

// Lists the different answers that the files give to a question, each once.
template <typename Question>
std::string DistinctAnswers(const std::vector<File>& files, const Question& question) {
  std::vector<std::string> answers;
  for (const File& file : files) {
    std::string answer = question(file);
    if (std::ranges::count(answers, answer) == 0) answers.push_back(std::move(answer));
  }
  return absl::StrJoin(answers, " and ");
}

Record DescribeFiles(const CsvReader& reader) {
  Record record;
  const auto add = [&](const char* name, const auto& question) {
    record.AddText(name, DistinctAnswers(reader.files(), question));
  };
  add("compression", [](const File& file) { return file.compression; });
  add("encoding", [](const File& file) { return file.encoding; });
  add("delimiter", [](const File& file) { return DelimiterName(file.layout.dialect.delimiter); });
  add("skipped_lines", [](const File& file) { return absl::StrCat(file.skipped_lines); });
  add("header", [](const File& file) { return file.layout.has_header ? "yes" : "no"; });
  record.AddCount("rows", reader.row_count());
  return record;
}

}  // namespace

absl::Status RunDescribe(const CommonOptions& common, const std::vector<std::string>& files,
                         const CsvOptions& csv) {
  CsvTable table(files, csv);
  absl::Status status = table.Open();
  // After a bad row, the profiles so far may show why it is bad.
  if (!status.ok() && (table.reader().status().ok() || table.all_columns().empty())) return status;
  if (status.ok()) status = table.ProfileRest();

  const std::vector<Field> schema = table.Schema(/*for_load=*/true);
  table.PrintNotes();
  if (const absl::Status check = table.CheckHeader({}, /*shows_names=*/false); !check.ok()) {
    PrintDiagnostic("note", std::string(check.message()));
  }
  std::vector<Record> columns;
  for (const size_t i : table.all_columns()) {
    const ColumnProfile& profile = table.profile(i);
    const absl::Status check = profile.Check(schema[i].type);
    const std::string example = profile.FirstValue();
    Record& column = columns.emplace_back();
    column.AddText("name", schema[i].name);
    column.AddText("type", check.ok() ? TypeNameOf(schema[i]) : "ambiguous");
    column.AddText("form", profile.Form(schema[i].type));
    column.AddText("example", IsValidText(example) ? example : Printable(example));
    if (!check.ok()) PrintDiagnostic("note", std::string(check.message()));
  }
  RETURN_IF_ERROR(DescribeFiles(table.reader()).Print(common.format, "columns", columns));
  return status;
}

}  // namespace gpuagg::cli

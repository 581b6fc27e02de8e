#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"
#include "client/cli/csv/csv_table.h"
#include "client/cli/csv/delimiter.h"
#include "client/cli/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using File = CsvReader::File;

// Each of the files' different answers, once.
template <typename Question>
std::string Ask(const std::vector<File>& files, const Question& question) {
  std::vector<std::string> answers;
  for (const File& file : files) {
    std::string answer = question(file);
    if (std::ranges::count(answers, answer) == 0) answers.push_back(std::move(answer));
  }
  return absl::StrJoin(answers, " and ");
}

Record DescribeFiles(const CsvReader& reader, const CsvOptions& csv) {
  Record record;
  const auto add = [&](const char* name, const auto& question) {
    record.AddText(name, Ask(reader.files(), question));
  };
  add("compression", [](const File& file) { return file.is_compressed ? "gzip" : "none"; });
  record.AddText("encoding", csv.encoding.empty() ? "utf-8" : csv.encoding);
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
  // After a bad row, the guesses so far may show why it is bad.
  if (!status.ok() && (table.reader().status().ok() || table.AllColumns().empty())) return status;
  if (status.ok()) status = table.ObserveRest();

  const std::vector<Field> schema = table.Schema(/*for_keeping=*/true);
  table.PrintNotes();
  if (const absl::Status doubt = table.HeaderDoubt({}, /*shows_names=*/false); !doubt.ok()) {
    PrintDiagnostic("note", std::string(doubt.message()));
  }
  std::vector<Record> columns;
  for (const size_t i : table.AllColumns()) {
    const CsvTable::Report report = table.ReportOn(i, schema[i].type);
    Record& column = columns.emplace_back();
    column.AddText("name", schema[i].name);
    column.AddText("type", report.doubt.ok() ? TypeName(schema[i].type) : "ambiguous");
    column.AddText("form", report.form);
    column.AddText("example",
                   IsValidText(report.example) ? report.example : Printable(report.example));
    if (!report.doubt.ok()) PrintDiagnostic("note", std::string(report.doubt.message()));
  }
  RETURN_IF_ERROR(DescribeFiles(table.reader(), csv).Print(common.format, "columns", columns));
  return status;
}

}  // namespace gpuagg::cli

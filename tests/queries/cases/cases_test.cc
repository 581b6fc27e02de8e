// Runs each tests/queries/cases/*.test through the gpuagg command, against one server.
//
// A file is a series of paragraphs. In each, lines that start with # are comments, and the first
// other line says what the rest are:
//
//   table NAME=TYPE...   rows in CSV, for the queries that follow
//   query SQL            the rows that it gives, in CSV
//   error SQL            a part of its error message
//
// NULL is written as NULL.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/run_program.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {
namespace {

struct Paragraph {
  int line = 0;
  std::string kind;
  std::string argument;
  std::string body;
};

std::vector<Paragraph> ReadParagraphs(const std::filesystem::path& path) {
  std::vector<Paragraph> paragraphs;
  std::ifstream file(path);
  bool is_open = false;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    ++number;
    if (line.starts_with('#')) continue;
    if (is_open && !line.empty()) {
      paragraphs.back().body += line + '\n';
    } else if (!line.empty()) {
      const size_t space = line.find(' ');
      paragraphs.push_back({number, line.substr(0, space), line.substr(space + 1)});
    }
    is_open = !line.empty();
  }
  return paragraphs;
}

// The rows of CSV output, with its empty fields spelt out.
std::string RowsOf(const std::string& output) {
  const auto ends_field = [](char character) { return character == ',' || character == '\n'; };
  std::string rows;
  for (size_t i = output.find('\n') + 1; i > 0 && i < output.size(); ++i) {
    if (ends_field(output[i - 1]) && ends_field(output[i])) rows += "NULL";
    rows += output[i];
  }
  return rows;
}

Outcome RunQuery(const Paragraph& table, const std::string& sql) {
  std::vector<std::string> arguments = {
      "gpuagg", "query", sql, "-", "--null=NULL", "--server=" + ServerProcess::Shared().address()};
  std::string csv;
  std::istringstream columns(table.argument);
  for (std::string column; columns >> column;) {
    arguments.push_back("--type=" + column);
    csv += (csv.empty() ? "" : ",") + column.substr(0, column.find('='));
  }
  csv += '\n' + table.body;
  return RunProgram({.arguments = arguments, .input = csv});
}

std::vector<std::filesystem::path> CaseFiles() {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("tests/queries/cases", error)) {
    if (entry.path().extension() == ".test") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

class Cases : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(Cases, GiveTheirAnswers) {
  const std::vector<Paragraph> paragraphs = ReadParagraphs(GetParam());
  ASSERT_FALSE(paragraphs.empty());
  Paragraph table;
  for (const Paragraph& paragraph : paragraphs) {
    const ::testing::ScopedTrace trace(GetParam().c_str(), paragraph.line, paragraph.argument);
    if (paragraph.kind == "table") {
      table = paragraph;
      continue;
    }
    const Outcome outcome = RunQuery(table, paragraph.argument);
    if (paragraph.kind == "query") {
      EXPECT_EQ(outcome.exit_code == 0 ? RowsOf(outcome.output) : outcome.errors, paragraph.body);
      continue;
    }
    ASSERT_EQ(paragraph.kind, "error");
    ASSERT_GT(paragraph.body.size(), 1);
    // Later lines of the message quote the SQL.
    const std::string message = outcome.errors.substr(0, outcome.errors.find('\n'));
    EXPECT_EQ(outcome.exit_code, 1) << outcome.output;
    EXPECT_NE(message.find(paragraph.body.substr(0, paragraph.body.size() - 1)), std::string::npos)
        << message;
  }
}

// With no files, as when this is not run from the repository's root, GoogleTest fails the suite.
INSTANTIATE_TEST_SUITE_P(Sql, Cases, ::testing::ValuesIn(CaseFiles()),
                         [](const auto& info) { return info.param.stem().string(); });

}  // namespace
}  // namespace gpuagg::test

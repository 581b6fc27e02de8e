#pragma once

#include <gtest/gtest.h>

#include <map>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "gpuagg/client.h"
#include "tests/support/run_program.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {

using Words = std::vector<std::string>;

inline Outcome OnSharedServer(Words arguments, std::string_view input = "") {
  arguments.insert(arguments.begin(), "gpuagg");
  return RunProgram({.arguments = arguments,
                     .input = input,
                     .environment = {"GPUAGG_SERVER=" + ServerProcess::Shared().address()}});
}

// Reads what `--format table` prints for a record.
inline std::map<std::string, std::string> Fields(const Outcome& outcome) {
  EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
  std::map<std::string, std::string> fields;
  std::istringstream lines(outcome.output);
  for (std::string name; lines >> name >> std::ws;) std::getline(lines, fields[name]);
  return fields;
}

inline bool Holds(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

inline ServerStatus SharedStatus() {
  return Client({.address = ServerProcess::Shared().address()}).GetStatus().value();
}

}  // namespace gpuagg::test

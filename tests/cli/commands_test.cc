#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "client/cli/bench/sum_pool.h"
#include "gpuagg/client.h"
#include "tests/support/run_program.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Outcome OnSharedServer(Words arguments) {
  arguments.insert(arguments.begin(), "gpuagg");
  return RunProgram({.arguments = arguments,
                     .environment = {"GPUAGG_SERVER=" + ServerProcess::Shared().address()}});
}

// Reads what `--format table` prints for a record.
std::map<std::string, std::string> Fields(const Outcome& outcome) {
  EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
  std::map<std::string, std::string> fields;
  std::istringstream lines(outcome.output);
  for (std::string name; lines >> name >> std::ws;) std::getline(lines, fields[name]);
  return fields;
}

bool Holds(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

ServerStatus SharedStatus() {
  return Client({.address = ServerProcess::Shared().address()}).GetStatus().value();
}

TEST(Usage, MistakesExitWithTwo) {
  for (const Words& arguments : std::vector<Words>{
           {},
           {"frobnicate"},
           {"query"},
           {"query", "select 1", "-", "--format=xml"},
           {"query", "select 1", "-", "--type=x"},
           {"query", "select 1", "-", "--type=x=money"},
           {"bench", "nothing"},
           {"bench", "tiny", "--seconds=0"},
       }) {
    const Outcome outcome = OnSharedServer(arguments);
    EXPECT_EQ(outcome.exit_code, 2) << outcome.errors;
    EXPECT_EQ(outcome.output, "");
    EXPECT_NE(outcome.errors, "");
  }
  EXPECT_EQ(OnSharedServer({"query", "--help"}).exit_code, 0);
}

TEST(StatusAndDevices, DescribeTheServer) {
  const ServerStatus status = SharedStatus();
  auto fields = Fields(OnSharedServer({"status", "--format=table"}));
  EXPECT_EQ(fields["version"], status.version);
  EXPECT_EQ(fields["max_calls"], std::to_string(status.limits.max_calls));
  EXPECT_TRUE(Holds(OnSharedServer({"devices", "--format=json"}).output,
                    "\"name\": \"" + status.devices.at(0).name + '"'));
}

TEST(Status, NamesTheAddressThatDoesNotAnswer) {
  const TemporaryFolder folder;
  const std::string address = "unix:" + (folder.path() / "absent").string();
  const Outcome outcome = RunProgram({{"gpuagg", "status", "--server", address}});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Holds(outcome.errors, "no connection to a server at " + address)) << outcome.errors;
}

TEST(PrivateServer, AnswersAndLeavesNothingBehind) {
  const TemporaryFolder folder;
  const Outcome outcome = RunProgram({.arguments = {"gpuagg", "query", "select sum(x) from t", "-"},
                                      .input = "x\n1\n2\n",
                                      .environment = {"TMPDIR=" + folder.path().string()}});
  EXPECT_EQ(outcome.output, "sum\n3\n");
  EXPECT_EQ(outcome.errors, "");
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

// A copy of the command, whose server is a shell script.
class FakeInstallation {
 public:
  FakeInstallation() { fs::copy(ProgramFolder() / "gpuagg", folder_.path()); }

  void SetServer(const std::string& script) const {
    fs::permissions(folder_.Write("gpuagg-server", "#!/bin/sh\n" + script), fs::perms::owner_all);
  }

  Outcome RunDevices() const {
    return RunProgram(
        {.arguments = {folder_.path() / "gpuagg", "devices"},
         .environment = {"PATH=" + folder_.path().string(), "TMPDIR=" + folder_.path().string()}});
  }

  const fs::path& path() const { return folder_.path(); }

 private:
  TemporaryFolder folder_;
};

TEST(PrivateServer, FailureToStartIsExplained) {
  const FakeInstallation installation;
  EXPECT_TRUE(Holds(installation.RunDevices().errors, "cannot run gpuagg-server"));
  installation.SetServer("echo no device here >&2; exit 3");
  const Outcome outcome = installation.RunDevices();
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Holds(outcome.errors, "exited with status 3:\nno device here")) << outcome.errors;
}

TEST(PrivateServer, DiesWithTheCommand) {
  // Orphans become this process's children, so that it can see how they end.
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  const FakeInstallation installation;
  installation.SetServer("echo $$ > \"$TMPDIR/pid\"; kill -KILL $PPID; exec /bin/sleep 60");
  EXPECT_EQ(installation.RunDevices().exit_code, 128 + SIGKILL);
  pid_t server = 0;
  ASSERT_TRUE(std::ifstream(installation.path() / "pid") >> server);
  int status = 0;
  ASSERT_EQ(waitpid(server, &status, 0), server);
  EXPECT_TRUE(WIFSIGNALED(status));
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

TEST(Bench, EveryWorkloadReportsCallsThatTheServerSaw) {
  for (Words arguments : std::vector<Words>{
           {"tiny"},
           {"tiny", "--rows=3", "--calls-per-request=1"},
           {"submit", "--streams=2"},
           {"mixed", "--in-flight=32"},
           {"mixed", "--in-flight=32", "--rows=2", "--ungrouped"},
           {"latency"},
       }) {
    SCOPED_TRACE(::testing::PrintToString(arguments));
    arguments.insert(arguments.begin(), {"bench", "--seconds=0.1", "--format=table"});
    const ServerStatus before = SharedStatus();
    const auto fields = Fields(OnSharedServer(arguments));
    EXPECT_GT(std::stoull(fields.at("calls")), 0);
    EXPECT_LT(std::stoull(fields.at("calls")),
              SharedStatus().counters.calls - before.counters.calls);
    EXPECT_LE(std::stod(fields.at("p50_ms")), std::stod(fields.at("p99_ms")));
    EXPECT_EQ(fields.at("device"), before.devices.at(0).name);
  }
}

TEST(Bench, NoticesAWrongAnswer) {
  const cli::SumPool pool({}, 2);
  const Result result = Client({.address = ServerProcess::Shared().address()})
                            .Aggregate({.sql = cli::SumPool::kSql, .columns = {pool.Rows(0, 1)}})
                            .value();
  EXPECT_TRUE(pool.Verify(0, 1, result).ok());
  EXPECT_FALSE(pool.Verify(1, 1, result).ok());
  EXPECT_FALSE(pool.Verify(0, 2, result).ok());
}

}  // namespace
}  // namespace gpuagg::test

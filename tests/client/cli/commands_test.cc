#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "gpuagg/client.h"
#include "tests/client/cli/command.h"
#include "tests/support/run_program.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {
namespace {

namespace fs = std::filesystem;

TEST(Usage, MistakesExitWithTwo) {
  for (const Words& arguments : std::vector<Words>{
           {},
           {"frobnicate"},
           {"query"},
           {"query", "select 1", "-", "--format=xml"},
           {"query", "select 1", "-", "--type=x"},
           {"query", "select 1", "-", "--type=x=money"},
           {"query", "select 1", "--skip=1"},
           {"query", "select 1", "-", "--skip=-1"},
           {"query", "select 1", "-", "--encoding=klingon"},
           {"query", "select 1", "-", "--encoding=utf-8//IGNORE"},
           {"query", "select 1", "-", "--delimiter=ab"},
           {"query", "select 1", "-", "--delimiter=\""},
           {"query", "select 1", "-", "--date-order=ydm"},
           {"query", "select 1", "-", "--header", "--no-header"},
           {"describe"},
           {"completion", "csh"},
           {"load", "t"},
           {"load", "t", "-", "--from=1"},
           {"load", "t", "-", "--append", "--replace-range=x"},
           {"drop"},
           {"bench", "nothing"},
           {"bench", "q6", "tiny", "--rows=2000000"},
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
  EXPECT_EQ(fields["max_table_bytes"], std::to_string(status.limits.max_table_bytes));
  EXPECT_EQ(fields["max_working_bytes"], std::to_string(status.limits.max_working_bytes));
  EXPECT_EQ(fields["max_calls"], std::to_string(status.limits.max_calls));
  EXPECT_TRUE(Holds(OnSharedServer({"devices", "--format=json"}).output,
                    "\"name\": \"" + status.devices.at(0).name + '"'));
}

TEST(Health, SucceedsOnlyWhileTheServerServes) {
  EXPECT_EQ(OnSharedServer({"health"}).exit_code, 0);
  const TemporaryFolder folder;
  const std::string address = "unix:" + (folder.path() / "absent").string();
  EXPECT_EQ(RunProgram({{"gpuagg", "health", "--server", address}}).exit_code, 1);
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

}  // namespace
}  // namespace gpuagg::test

#pragma once

#include <sys/types.h>

#include <csignal>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/private_server/private_server.h"

namespace gpuagg::test {

// The gpuagg-server in the test program's own folder, running on a temporary Unix socket with this
// process's environment. Create it on a thread that outlives it. Its pool and group buffers are
// small unless flags size them.
//
// GPUAGG_TEST_SERVER_FLAGS adds flags, as in "--memory=staged --tuning=gpu"; a test's own win.
class ServerProcess {
 public:
  // Returns once the server listens. Throws, with the server's output, if it does not start.
  explicit ServerProcess(std::vector<std::string> flags = {});

  // One server with `--small` for all the tests of a program, started on first use.
  static ServerProcess& Shared();

  std::string address() const { return server_->address(); }
  pid_t pid() const { return server_->pid(); }

  // What it has written to standard output and standard error.
  std::string Output() const { return server_->Output(); }

  // Returns its exit code or, as a shell does, 128 plus the signal that killed it.
  int Stop(int signal = SIGTERM);

  // Starts it again at the same address, after `Stop`.
  void Restart();

 private:
  std::unique_ptr<cli::PrivateServer> server_;
};

}  // namespace gpuagg::test

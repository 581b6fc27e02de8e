#include "tests/support/server_process.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace gpuagg::test {
namespace {

void ThrowIfFailed(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

std::string NameOf(const std::string& flag) { return flag.substr(0, flag.find('=')); }

std::vector<std::string> WithDefaults(std::vector<std::string> flags) {
  const char* variable = std::getenv("GPUAGG_TEST_SERVER_FLAGS");
  // A server's own defaults take a good part of a GPU, and tests run side by side.
  std::istringstream words(std::string(variable == nullptr ? "" : variable) +
                           " --pool-bytes=256M --group-buffer-bytes=256M");
  for (std::string flag; words >> flag;) {
    if (std::ranges::count(flags, NameOf(flag), NameOf) == 0) flags.push_back(flag);
  }
  return flags;
}

}  // namespace

ServerProcess::ServerProcess(std::vector<std::string> flags) {
  auto server = cli::PrivateServer::Create(WithDefaults(std::move(flags)));
  ThrowIfFailed(server.status());
  server_ = *std::move(server);
  Restart();
}

ServerProcess& ServerProcess::Shared() {
  static ServerProcess server({"--small"});
  return server;
}

int ServerProcess::Stop(int signal) {
  const int status = server_->Stop(signal);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void ServerProcess::Restart() { ThrowIfFailed(server_->Launch()); }

}  // namespace gpuagg::test

#include "tests/support/server_process.h"

#include <sys/wait.h>

#include <stdexcept>
#include <utility>

namespace gpuagg::test {
namespace {

void ThrowIfFailed(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

ServerProcess::ServerProcess(std::vector<std::string> flags) {
  auto server = cli::PrivateServer::Create(std::move(flags));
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

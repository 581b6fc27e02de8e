#include "client/cli/session.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <memory>
#include <thread>
#include <vector>

#include "client/cli/private_server/private_server.h"
#include "client/cli/status_macros.h"

namespace gpuagg::cli {
namespace {

std::atomic<const PrivateServer*> running_server = nullptr;

// The server itself dies with this process.
void RemoveFolderAndDie(int signal) {
  if (const PrivateServer* server = running_server.load()) server->RemoveFolder();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void CleanUpOnSignals() {
  for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) {
    if (std::signal(signal, RemoveFolderAndDie) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

// A dying process closes its socket a moment before it can be waited for.
absl::Status CauseOfLostConnection(PrivateServer& server, const absl::Status& symptom) {
  for (int attempt = 0; attempt < 50; ++attempt) {
    RETURN_IF_ERROR(server.CheckRunning());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return symptom;
}

}  // namespace

absl::Status WithServer(const std::string& server, Fallback fallback,
                        const std::function<absl::Status(const ClientOptions&)>& work) {
  if (!server.empty()) return work({.address = server});
  if (fallback == Fallback::kDefaultAddress) return work({});

  std::vector<std::string> flags = {"--quiet"};
  if (fallback != Fallback::kPrivateServer) flags.emplace_back("--small");
  if (fallback == Fallback::kPrivateServerOnEveryDevice) flags.emplace_back("--devices=all");
  ASSIGN_OR_RETURN(const std::unique_ptr<PrivateServer> own, PrivateServer::Create(flags));
  running_server = own.get();
  CleanUpOnSignals();
  absl::Status status = own->Launch();
  if (status.ok()) status = work({.address = own->address()});
  if (absl::IsUnavailable(status)) status = CauseOfLostConnection(*own, status);
  own->Stop(SIGTERM);
  running_server = nullptr;
  return status;
}

}  // namespace gpuagg::cli

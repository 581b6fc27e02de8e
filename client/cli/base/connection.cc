#include "client/cli/base/connection.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "client/cli/private_server/private_server.h"
#include "proto/status_macros.h"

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

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsOn(const char* name) {
  const std::string value = absl::AsciiStrToLower(Variable(name));
  bool is_on = false;
  return value == "on" || (absl::SimpleAtob(value, &is_on) && is_on);
}

absl::StatusOr<ClientOptions> OptionsOf(const ServerChoice& server) {
  ClientOptions options = {.insecure = server.insecure};
  if (!server.address.empty()) options.address = server.address;
  const TlsFiles& files = server.tls_files;
  if (server.tls || !files.authorities.empty() || !files.certificate_chain.empty() ||
      !files.private_key.empty() || !server.tls_server_name.empty()) {
    ASSIGN_OR_RETURN(options.tls, ReadTlsFiles(files));
    options.tls->server_name = server.tls_server_name;
  }
  if (server.token_file.empty()) {
    options.token = Variable("GPUAGG_TOKEN");
    absl::StripAsciiWhitespace(&options.token);
  } else {
    ASSIGN_OR_RETURN(options.token, ReadTokenFile(server.token_file));
  }
  return options;
}

}  // namespace

// The names differ from the server's own, since the two often share an environment.
ServerChoice ServerOfEnvironment() {
  return {.address = Variable("GPUAGG_SERVER"),
          .tls = IsOn("GPUAGG_CLIENT_TLS"),
          .tls_files = {.authorities = Variable("GPUAGG_CLIENT_TLS_CA"),
                        .certificate_chain = Variable("GPUAGG_CLIENT_TLS_CERT"),
                        .private_key = Variable("GPUAGG_CLIENT_TLS_KEY")},
          .tls_server_name = Variable("GPUAGG_CLIENT_TLS_SERVER_NAME"),
          .token_file = Variable("GPUAGG_CLIENT_TOKEN_FILE"),
          .insecure = IsOn("GPUAGG_CLIENT_INSECURE")};
}

absl::StatusOr<Client> ClientForUploads(ClientOptions options) {
  ASSIGN_OR_RETURN(const ServerStatus status, Client(options).GetStatus());
  options.max_message_bytes = status.limits.max_message_bytes;
  return Client(std::move(options));
}

absl::Status WithServer(const ServerChoice& server, Fallback fallback,
                        const std::function<absl::Status(const ClientOptions&)>& work) {
  if (!server.address.empty() || fallback == Fallback::kDefaultAddress) {
    ASSIGN_OR_RETURN(const ClientOptions options, OptionsOf(server));
    absl::Status status = work(options);
    if (!absl::IsUnauthenticated(status) || !options.token.empty()) return status;
    return absl::UnauthenticatedError(std::string(status.message()) +
                                      "; give --token-file, or set GPUAGG_TOKEN");
  }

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

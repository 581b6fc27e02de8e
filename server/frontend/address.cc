#include "server/frontend/address.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <string_view>

namespace gpuagg::engine {
namespace {

constexpr std::string_view kUnix = "unix:";
constexpr char kInUse[] = "it is in use";

bool IsUnix(const std::string& address) {
  return address.starts_with(kUnix) || address.starts_with("unix-abstract:");
}

// UnixProblem() and TcpProblem() return why an address cannot be used, or an empty string.
std::string UnixProblem(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return "a path has 1 to 107 bytes";
  // gRPC would decode it, and take a socket other than the one checked here.
  if (path.find('%') != std::string::npos) return "a path cannot hold %";
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return "";
  if (!S_ISSOCK(file.st_mode)) return "a file that is not a socket is there";
  std::ranges::copy(path, address.sun_path);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const int error = connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) ? errno : 0;
  close(fd);
  // A server that was killed leaves a socket that refuses.
  if (error == ECONNREFUSED || error == ENOENT) return "";
  return error == EACCES ? "the socket is another user's" : kInUse;
}

bool IsInUse(const addrinfo& address) {
  const int fd = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  // As gRPC does, so that the last server's closed connections do not count.
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const bool is_in_use = bind(fd, address.ai_addr, address.ai_addrlen) != 0 && errno == EADDRINUSE;
  close(fd);
  return is_in_use;
}

std::string TcpProblem(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos || colon == 0) return "write HOST:PORT";
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string::npos) {
    return "write HOST:PORT, with an IPv6 host in brackets";
  }
  const std::string port = address.substr(colon + 1);
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), number);
  if (error != std::errc() || *end != '\0') return "a port is a number from 0 to 65535";

  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), port.c_str(), &hints, &found)) {
    return gai_strerror(failure);
  }
  bool is_in_use = false;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    is_in_use |= IsInUse(*each);
  }
  freeaddrinfo(found);
  return is_in_use ? kInUse : "";
}

}  // namespace

absl::Status CheckFree(const std::string& address) {
  std::string problem;
  if (address.starts_with(kUnix)) problem = UnixProblem(address.substr(kUnix.size()));
  if (!IsUnix(address)) problem = TcpProblem(address);
  if (problem.empty()) return absl::OkStatus();
  return absl::UnavailableError("cannot listen on " + address + ": " + problem);
}

absl::Status SetSocketMode(const std::string& address, mode_t mode) {
  if (!address.starts_with(kUnix) || chmod(address.c_str() + kUnix.size(), mode) == 0)
    return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot set the permissions of " + address);
}

std::string WithPort(const std::string& address, int port) {
  if (IsUnix(address)) return address;
  return address.substr(0, address.rfind(':') + 1) + std::to_string(port);
}

}  // namespace gpuagg::engine

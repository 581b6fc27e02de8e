#pragma once

#include <string>
#include <utility>
#include <vector>

#include "gpuagg/client.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {

struct OwnServer {
  explicit OwnServer(std::vector<std::string> flags) : process(std::move(flags)) {}

  ServerProcess process;
  Client client{{.address = process.address()}};
};

// These two serve all the tests of the program.
inline Client& Roomy() {
  static Client client({.address = ServerProcess::Shared().address()});
  return client;
}

// A few hundred rows fill a block or the pool, and a few hundred groups a table. It has several
// slots.
inline Client& Cramped() {
  static OwnServer server(
      {"--arena-bytes=64K", "--group-buffer-bytes=64K", "--pool-bytes=32K", "--chunk-rows=61"});
  return server.client;
}

}  // namespace gpuagg::test

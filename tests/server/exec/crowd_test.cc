#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <string>
#include <vector>

#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

// Each gets a thread in the server, which asks between morsels whether the stream is cancelled, and
// the grouped ones wait for each other's leases.
TEST(Crowd, MoreLargeRequestsOnOneStreamThanTheServerHasThreads) {
  // Only then does gRPC say that it has turned a thread away.
  setenv("GRPC_VERBOSITY", "DEBUG", /*replace=*/1);
  OwnServer server({"--arena-bytes=16K", "--group-buffer-bytes=64K"});
  unsetenv("GRPC_VERBOSITY");

  constexpr int kRequests = 200;
  const Rows rows = MakeRows({.rows = 1500, .keys = 100});
  const Table table(rows);
  const std::vector queries = {Plain::kTotals, Plain::kTotalsByKey};
  const std::vector expected = {PlainAnswer(queries[0], rows), PlainAnswer(queries[1], rows)};
  std::atomic<int> right = 0;
  for (int i = 0; i < kRequests; ++i) {
    server.client.Submit(
        {.sql = FreshSql(queries[i % 2]), .columns = table.columns()},
        [&, i](const auto& result) { right += Gives(result, expected[i % 2]) ? 1 : 0; });
  }
  server.client.Wait();
  EXPECT_EQ(right, kRequests);
  EXPECT_EQ(server.process.Output().find("Too many outstanding"), std::string::npos);
}

}  // namespace
}  // namespace gpuagg::test

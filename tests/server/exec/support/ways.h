#pragma once

#include <optional>
#include <random>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "gpuagg/client.h"
#include "tests/server/exec/support/answers.h"
#include "tests/server/exec/support/table.h"

namespace gpuagg::test {

struct Question {
  std::string_view sql;
  const Rows& rows;
  const Table& table;  // of those rows
};

// One way to put a question to a server. All must give the same bits.
struct Way {
  const char* name;
  absl::StatusOr<Result> (*ask)(Client& client, const Question& question, std::mt19937_64& random);
  // Not for a plain selection, whose rows keep their order and have no partial states.
  bool needs_aggregates = false;
};

std::span<const Way> AllWays();

// The FROM name, which in these tests is t, t1, t2 and so on.
std::string_view TableOf(std::string_view sql);

// A put that must succeed.
gpuagg::Table Store(Client& client, std::string_view name, absl::Span<const ColumnView> columns,
                    PutMode mode = PutMode::kReplace, const std::optional<ValueRange>& range = {});

// All the rows in one batch of a scan, which the server treats as a large call however few they
// are.
absl::StatusOr<Result> ScanWhole(Client& client, std::string_view sql, const Table& table);

// Whether EXPLAIN says that the kernel runs the request's LIKE, and not the host.
bool MatchesInKernel(Client& client, Request request);

// Checks the query against its plain answer: as a request and as a scan, each with a new plan and
// again with what the first run has taught the server. Returns the second request's launches.
int ExpectPlainAnswer(Client& client, Plain query, const Rows& rows);

// Checks one request with a call for each count, on consecutive rows. Returns its launches.
int ExpectPlainCalls(Client& client, Plain query, const Rows& rows,
                     std::span<const uint64_t> counts);

}  // namespace gpuagg::test

#include "client/cli/bench/closed_loop.h"

#include <limits>
#include <random>

namespace gpuagg::cli {
namespace {

// Knuth's linear congruential generator, whose high half is the good one.
uint64_t NextState(uint64_t state) { return state * 6364136223846793005U + 1442695040888963407U; }
uint32_t ChoiceOf(uint64_t state) { return state >> 32; }

}  // namespace

ClosedLoop::ClosedLoop(ClientOptions server, int streams, size_t in_flight, uint64_t seed) {
  // The number of callers bounds what is in flight, so the client's own limit is lifted.
  server.max_pending_bytes = std::numeric_limits<size_t>::max();
  for (int i = 0; i < streams; ++i) clients_.emplace_back(server);
  std::mt19937_64 random(seed);
  for (size_t i = 0; i < in_flight; ++i) {
    for (Client& client : clients_) callers_.push_back({&client, random()});
  }
}

void ClosedLoop::Run(TimedRun& run) {
  run_ = &run;
  for (Caller& caller : callers_) Call(caller, Clock::now());
  for (Client& client : clients_) client.Wait();
}

void ClosedLoop::Call(Caller& caller, Clock::time_point now) {
  caller.random_state = NextState(caller.random_state);
  caller.sent = now;
  Submit(*caller.client, ChoiceOf(caller.random_state),
         [this, &caller](const absl::StatusOr<Result>& result) { Receive(caller, result); });
}

void ClosedLoop::Receive(Caller& caller, const absl::StatusOr<Result>& result) {
  const Clock::time_point received = Clock::now();
  if (!run_->Check(result.status())) return;
  if (!run_->Check(Verify(ChoiceOf(caller.random_state), *result))) return;
  Measurements& measured = run_->measured();
  measured.calls += result->call_count();
  measured.matched_rows += MatchedRows(ChoiceOf(caller.random_state));
  measured.AddTiming(received - caller.sent, result->execution());
  const Clock::time_point now = Clock::now();
  // While one of several callers checks, the others keep the server at work.
  if (callers_.size() == 1) measured.checking_time += now - received;
  if (!run_->IsOver(now)) Call(caller, now);
}

absl::Status ClosedLoop::Report(Record& record) {
  record.AddCount("streams", clients_.size());
  record.AddCount("in_flight", callers_.size() / clients_.size());
  return absl::OkStatus();
}

}  // namespace gpuagg::cli

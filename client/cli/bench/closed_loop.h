#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "client/cli/bench/workload.h"

namespace gpuagg::cli {

// A workload of callers that each send a request as soon as their last one is answered. They run
// in callbacks, so each stream has one thread however many requests it has in flight.
class ClosedLoop : public Workload {
 public:
  void Run(TimedRun& run) final;
  absl::Status Report(Record& record) override;

 protected:
  ClosedLoop(ClientOptions server, int streams, size_t in_flight, uint64_t seed);

  Client& client() { return clients_.front(); }

  // Submits the request that the random number `choice` picks.
  virtual void Submit(Client& client, uint32_t choice, Callback callback) const = 0;
  virtual absl::Status Verify(uint32_t choice, const Result& result) const = 0;
  // 0 if the workload does not count them.
  virtual size_t MatchedRows(uint32_t /*choice*/) const { return 0; }

 private:
  struct Caller {
    Client* client;
    uint64_t random_state;
    Clock::time_point sent;
  };

  void Call(Caller& caller, Clock::time_point now);
  void Receive(Caller& caller, const absl::StatusOr<Result>& result);

  TimedRun* run_ = nullptr;
  std::vector<Caller> callers_;
  std::vector<Client> clients_;
};

}  // namespace gpuagg::cli

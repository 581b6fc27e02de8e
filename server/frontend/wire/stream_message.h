#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "server/engine/request_queue.h"
#include "server/frontend/wire/stream_request.h"
#include "server/scheduler/job.h"

namespace gpuagg::engine {

// All that is kept of a simple request while it is in a job. Thousands are in flight at once, and
// as StreamRequests they would be far from fitting the cache.
struct Ticket {
  uint64_t id;
  absl::string_view bytes;
  std::shared_ptr<const PreparedPlan> prepared;
  size_t parameter_count;
  bool wants_lists;
  bool wants_partial_states;
  kernels::Task task;
};

// Requests of one message that travel to the device together.
struct SharedJob {
  Job job;
  size_t weight = 0;  // against its stream's window
  std::vector<StreamRequest*> requests;
  std::vector<Ticket> tickets;
  std::vector<ColumnView> parameters;  // of each ticket in turn
};

// One AggregateManyRequest, from when it is read until all its requests are answered.
struct StreamMessage {
  explicit StreamMessage(WorkingMemory& memory) : claim(&memory) {}

  std::string bytes;
  Clock::time_point read_at;
  size_t admitted_bytes = 0;
  RequestQueue::Room room;
  size_t peak_bytes = 0;
  Claim claim;  // for what its requests take once decoded
  std::deque<StreamRequest> requests;
  std::deque<SharedJob> jobs;
  // The writer's, once a request has been passed on.
  size_t unanswered = 0;
  size_t collected_bytes = 0;  // of its jobs' blocks
  std::list<StreamRequest> second_tries;
};

}  // namespace gpuagg::engine

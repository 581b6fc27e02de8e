#include "server/scheduler/shared_pass.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/scheduler/crew.h"
#include "server/scheduler/device_pass.h"
#include "server/scheduler/scan_facts.h"
#include "server/scheduler/shares.h"

namespace gpuagg::engine {
namespace {

using Release = absl::FunctionRef<void(Rider&)>;

// Gives each device its own copy of every rider, and releases a rider when the last is back.
void RunOnSeveralDevices(Scheduler& scheduler, const std::vector<Crew>& crews,
                         std::span<Rider* const> riders, std::span<Share> shares, Release release) {
  std::vector<std::vector<Rider>> copies(shares.size());
  for (std::vector<Rider>& of_share : copies) {
    for (const Rider* rider : riders) of_share.push_back(*rider);
  }
  absl::Mutex mutex;
  std::vector<size_t> copies_out(riders.size(), shares.size());
  RunShares(shares, [&](size_t share) {
    std::vector<Crew> own = crews;
    Rider* next = copies[share].data();
    for (Crew& crew : own) {
      for (Rider*& rider : crew.riders) rider = next++;
    }
    absl::Status first_error;
    RunDevicePass(scheduler, std::move(own), shares[share], [&](Rider& copy) {
      const size_t index = &copy - copies[share].data();
      Rider& rider = *riders[index];
      first_error.Update(copy.status);
      copy.plan = nullptr;  // it is charged to a request that may end once the rider is released
      const absl::MutexLock lock(&mutex);
      rider.status.Update(copy.status);
      rider.has_outliers |= copy.has_outliers;
      rider.execution.Add(copy.execution);
      rider.Merge(copy.table.data());
      if (--copies_out[index] == 0) release(rider);
    });
    return first_error;
  }).IgnoreError();
}

void RunCrews(Scheduler& scheduler, std::vector<Crew> crews, Release release) {
  std::vector<Rider*> riders;
  Needs needs;
  for (const Crew& crew : crews) {
    riders.insert(riders.end(), crew.riders.begin(), crew.riders.end());
    needs.fp64 |= crew.program().needs_fp64;
  }
  const RiderPlan& plan = crews[0].plan();
  const std::vector<RowRange> wanted =
      WantedRows(plan.query->source, plan.rows, [&](const SourceChunk& chunk) {
        return std::ranges::any_of(riders, [&](const Rider* rider) {
          return MayPass(chunk, rider->plan->query->plan(), rider->plan->alone, rider->cells_alone);
        });
      });
  absl::StatusOr<std::vector<Share>> shares =
      SplitRows(scheduler.fleet(), plan.query->source, wanted, needs, riders.size());
  if (!shares.ok() || shares->empty()) {
    for (Rider* rider : riders) {
      rider->status = shares.status();
      release(*rider);
    }
  } else if (shares->size() == 1) {
    RunDevicePass(scheduler, std::move(crews), shares->front(), release);
  } else {
    RunOnSeveralDevices(scheduler, crews, riders, *shares, release);
  }
}

}  // namespace

// Crews that would crowd the rows out of a block go in a pass of their own.
void RunSharedPass(Scheduler& scheduler, std::span<Rider* const> riders, Release release) {
  const size_t max_bytes = scheduler.max_block_bytes();

  std::vector<Crew> crews = FormCrews(riders, max_bytes);

  while (!crews.empty()) {
    Load load;
    std::vector<Crew> taken;
    do {
      load.Add(crews.back(), max_bytes);
      const bool fits = std::max(load.fixed_bytes(), load.report_bytes) <= max_bytes / 2;
      if (!taken.empty() && !fits) break;
      taken.push_back(std::move(crews.back()));
      crews.pop_back();
    } while (!crews.empty());
    RunCrews(scheduler, std::move(taken), release);
  }
}

}  // namespace gpuagg::engine

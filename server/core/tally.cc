#include "server/core/tally.h"

#include <deque>
#include <mutex>
#include <vector>

namespace gpuagg::engine {
namespace {

// A new thread adds to the counts of one that has ended, so there are only as many tallies as there
// have been threads at once.
struct Tallies {
  std::mutex mutex;
  std::deque<Tally> all;
  std::vector<Tally*> unused;
};

// Never destroyed, since gRPC's threads outlive main().
Tallies& TheTallies() {
  static auto* const tallies = new Tallies;
  return *tallies;
}

struct Lease {
  Lease() {
    auto& [mutex, all, unused] = TheTallies();
    const std::lock_guard lock(mutex);
    if (unused.empty()) unused.push_back(&all.emplace_back());
    tally = unused.back();
    unused.pop_back();
  }
  ~Lease() {
    const std::lock_guard lock(TheTallies().mutex);
    TheTallies().unused.push_back(tally);
  }

  Tally* tally;
};

}  // namespace

Tally& Tally::OfThisThread() {
  thread_local const Lease lease;
  return *lease.tally;
}

void Tally::ForEach(const std::function<void(const Tally&)>& visit) {
  const std::lock_guard lock(TheTallies().mutex);
  for (const Tally& tally : TheTallies().all) visit(tally);
}

}  // namespace gpuagg::engine

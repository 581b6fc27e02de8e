#include "server/base/counters.h"

#include <deque>
#include <mutex>
#include <vector>

namespace gpuagg::engine {
namespace {

// A new thread adds to the counts of one that has ended, so the registry grows only with the
// number of threads that have run at once.
struct Registry {
  std::mutex mutex;
  std::deque<Counters> all;
  std::vector<Counters*> unused;
};

// Never destroyed, since gRPC's threads outlive main().
Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

struct Lease {
  Lease() {
    auto& [mutex, all, unused] = TheRegistry();
    const std::lock_guard lock(mutex);
    if (unused.empty()) unused.push_back(&all.emplace_back());
    counters = unused.back();
    unused.pop_back();
  }
  ~Lease() {
    const std::lock_guard lock(TheRegistry().mutex);
    TheRegistry().unused.push_back(counters);
  }

  Counters* counters;
};

}  // namespace

Counters& Counters::OfThisThread() {
  thread_local const Lease lease;
  return *lease.counters;
}

void Counters::ForEach(const std::function<void(const Counters&)>& visit) {
  const std::lock_guard lock(TheRegistry().mutex);
  for (const Counters& counters : TheRegistry().all) visit(counters);
}

}  // namespace gpuagg::engine

#include "server/scheduler/fair_queue.h"

#include <algorithm>

namespace gpuagg::engine {
namespace {

// Every job is charged this much more, so that virtual time passes however cheap they are.
constexpr uint64_t kNanosecondsPerJob = 1000;

}  // namespace

void FairQueue::Add(Job& job, uint64_t nanoseconds) {
  uint64_t unused = 0;
  uint64_t& finish = job.flow() != nullptr ? last_finish_[job.flow()] : unused;
  finish = std::max(finish, virtual_time_) + nanoseconds + kNanosecondsPerJob;
  entries_.insert(std::ranges::upper_bound(entries_, finish, {}, &Entry::finish), {&job, finish});
}

void FairQueue::Offer(absl::FunctionRef<Choice(Job&)> choose) {
  auto kept = entries_.begin();
  auto next = entries_.begin();
  for (; next != entries_.end(); ++next) {
    const Choice choice = choose(*next->job);
    if (choice == Choice::kStop) break;
    if (choice == Choice::kKeep) {
      *kept++ = *next;
      continue;
    }
    virtual_time_ = std::max(virtual_time_, next->finish);
    const auto last = last_finish_.find(next->job->flow());
    if (last != last_finish_.end() && last->second == next->finish) last_finish_.erase(last);
  }
  entries_.erase(kept, next);
}

}  // namespace gpuagg::engine

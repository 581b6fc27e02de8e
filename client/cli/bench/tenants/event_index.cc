#include "client/cli/bench/tenants/event_index.h"

#include <algorithm>
#include <utility>

#include "client/cli/bench/parallel.h"

namespace gpuagg::cli {

// A counting sort, in which each thread has a stretch of time.
EventIndex::EventIndex(const Events& events) : events_(events), sorted_(events.count()) {
  std::vector<std::vector<size_t>> places(CoreCount(), std::vector<size_t>(Events::kTenants));
  InParallel(sorted_.size(), places.size(), [&](size_t part, size_t first, size_t end) {
    for (size_t event = first; event < end; ++event) ++places[part][events.Tenant(event)];
  });
  size_t next = 0;
  for (int32_t tenant = 0; tenant < Events::kTenants; ++tenant) {
    starts_.push_back(next);
    for (std::vector<size_t>& part : places) next += std::exchange(part[tenant], next);
  }
  starts_.push_back(next);
  InParallel(sorted_.size(), places.size(), [&](size_t part, size_t first, size_t end) {
    for (size_t event = first; event < end; ++event) {
      sorted_[places[part][events.Tenant(event)]++] = event;
    }
  });
}

EventList EventIndex::Since(int32_t tenant, int64_t time) const {
  const EventList own = all().subspan(starts_[tenant], starts_[tenant + 1] - starts_[tenant]);
  const auto is_earlier = [&](uint32_t event) { return events_.Time(event) < time; };
  return own.subspan(std::ranges::partition_point(own, is_earlier) - own.begin());
}

}  // namespace gpuagg::cli

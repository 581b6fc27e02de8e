#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "client/cli/bench/tenants/events.h"

namespace gpuagg::cli {

// Indexes of events.
using EventList = absl::Span<const uint32_t>;

// Each tenant's events in time order, from which the right answers are worked out.
class EventIndex {
 public:
  // Uses every core.
  explicit EventIndex(const Events& events);

  const Events& events() const { return events_; }
  EventList all() const { return sorted_; }

  // Returns the tenant's events at `time` or later.
  EventList Since(int32_t tenant, int64_t time) const;

 private:
  const Events events_;
  std::vector<uint32_t> sorted_;
  // Tenant t has the part of `sorted_` from starts_[t] to starts_[t + 1].
  std::vector<size_t> starts_;
};

}  // namespace gpuagg::cli

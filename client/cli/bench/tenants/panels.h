#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "client/cli/bench/expected_rows.h"
#include "client/cli/bench/tenants/event_index.h"
#include "client/cli/bench/tenants/events.h"
#include "gpuagg/types.h"

namespace gpuagg::cli {

// One query of a dashboard, with plain code that works out its answer.
struct Panel {
  // The events that the panel is about.
  enum class Scope : uint8_t {
    kTenant,      // 30 days of one tenant
    kUuidTenant,  // the same, in the table whose tenants are uuids
    kTenantList,  // 30 days of two to eight tenants
    kTwoPeriods,  // two periods of 15 days of one tenant
    kWholeTable,
  };

  const char* name;
  // $0 stands for the table, $1 for the condition that selects the scope, $2 for the argument, and
  // $3 for the table of products.
  const char* sql;
  std::vector<TypeId> types;
  // `list` has the events in the scope. Those of one tenant are in time order.
  ExpectedRows (*answer)(const Events& events, EventList list, const std::string& argument);
  Scope scope = Scope::kTenant;
  // Null if the SQL has no argument.
  std::string (*draw_argument)(std::mt19937_64& random) = nullptr;

  bool JoinsProducts() const { return std::string_view(sql).find("$3") != std::string_view::npos; }
};

// The names of the two sets: the eight panels that define `tenants`, and more of their kind.
inline constexpr char kStandardPanels[] = "standard";
inline constexpr char kExtraPanels[] = "extra";

// Returns the panels that have one of these names or are in a set that has, or with no names those
// of `default_set`.
std::vector<const Panel*> FindPanels(absl::Span<const std::string> names,
                                     std::string_view default_set = kStandardPanels);

// Queries of the whole table, which a small tenant should not have to wait for.
absl::Span<const Panel> CostlyPanels();

}  // namespace gpuagg::cli

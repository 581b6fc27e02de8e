#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "client/cli/bench/tenants/event_tables.h"
#include "client/cli/bench/workload.h"

// client/cli/bench/tenants has the workloads of a multi-tenant application's dashboards.
//
// Events defines the table. A Panel is one query of a dashboard, and a PanelQuery is a panel with
// its literals drawn and its ExpectedRows worked out from the EventIndex. EventTables loads the
// tables and keeps a pool of such queries for each panel, from which the callers pick.
namespace gpuagg::cli {

using TenantWorkloadFactory = absl::StatusOr<std::unique_ptr<Workload>>(const ClientOptions& server,
                                                                        const BenchOptions& options,
                                                                        EventTables& tables);

// Many callers, who each ask for any of the chosen panels.
TenantWorkloadFactory MakeTenants;
// The same with one caller.
TenantWorkloadFactory MakeTenantsSingle;
// One caller with a small tenant, beside four with costly queries.
TenantWorkloadFactory MakeTenantsFairness;
// The same queries and answers on two tables, one ten times the size of the other.
TenantWorkloadFactory MakeTenantsGrowth;

}  // namespace gpuagg::cli

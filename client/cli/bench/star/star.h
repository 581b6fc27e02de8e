#pragma once

#include "client/cli/bench/star/star_tables.h"
#include "client/cli/bench/workload.h"

// client/cli/bench/star has the workload of star joins, in the shape of the Star Schema Benchmark.
//
// Sales defines a table of facts and its four dimensions, and StarTables keeps them on the server.
// A StarShape is one of the 13 queries without its literals. A StarQuery draws several sets of
// literals for a shape, and works out the answer to each.
namespace gpuagg::cli {

// One caller, who runs the 13 queries in turn.
WorkloadFactory MakeStar;

}  // namespace gpuagg::cli

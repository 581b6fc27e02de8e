#pragma once

#include <cstddef>

#include "server/compiler/prepared_plan.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// The memory that each holds. A short text can expand to a very large plan.
size_t BytesOf(const Plan& plan);
size_t BytesOf(const PreparedPlan& prepared);

// How many expression nodes the host evaluates for each group.
size_t NodesPerGroup(const Plan& plan);

}  // namespace gpuagg::engine

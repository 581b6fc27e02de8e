#pragma once

#include <cstddef>

#include "server/compiler/prepared_plan.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// The memory that a plan holds, which can be far more than the length of its SQL suggests.
size_t BytesOf(const Plan& plan);
size_t BytesOf(const PreparedPlan& prepared);

}  // namespace gpuagg::engine

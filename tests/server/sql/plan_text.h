#pragma once

#include <string>

#include "server/plan/plan.h"

namespace gpuagg::engine {

// Writes a plan on one line, leaving out what is empty:
//   where (> i4 1) keys s states count(); sum(i4) aggregates sum(0,1) select k0; a0
// Casts are written as x::type, and constants other than int4 as value:type.
std::string PlanText(const Plan& plan, const Schema& schema);

}  // namespace gpuagg::engine

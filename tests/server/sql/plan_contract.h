#pragma once

#include <string>

#include "server/plan/plan.h"

namespace gpuagg::engine {

// The first promise of expression.h or plan.h that the plan breaks; empty if it keeps them all.
std::string BrokenPromise(const Plan& plan, const Schema& schema);

}  // namespace gpuagg::engine

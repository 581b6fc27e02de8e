#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "server/plan/plan.h"

namespace gpuagg::engine {

// The lines in which EXPLAIN shows a stage: its source and sink, and then its expressions in a form
// like SQL. A long line is cut short.
std::vector<std::string> DescribeStage(const Plan& plan, size_t index);

}  // namespace gpuagg::engine

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "kernels/abi/layout.h"
#include "server/compiler/call_index.h"
#include "server/compiler/inputs.h"
#include "server/compiler/program.h"

// An *indexed* program serves many calls that differ only in the bounds of their filters. In place
// of those filters it looks each row up in a CallIndex, and it groups by the region that it finds.
// Only a pass knows which bounds differ, so this rewrites bytecode, which is cheaper than
// compiling.

namespace gpuagg::engine {

// A value that a program's filters keep between constants.
struct BoundedValue {
  // A kKeepBetween, and the cells of its bounds. The program uses those for nothing else.
  struct Test {
    size_t instruction;
    int least;
    int greatest;
  };

  std::optional<int> input;  // if it is a column that can be loaded at any point, without failing
  std::vector<Test> tests;

  // What passes all the tests, given a call's constants. REQUIRES: none of those is an error.
  Interval IntervalIn(std::span<const kernels::Cell> cells) const;
};

// Returns the first few, in the order of their first tests.
std::vector<BoundedValue> FindBoundedValues(const Program& program, const ScanInputs& inputs);

// Rewrites the program for an index whose levels are these members of `values`. Its table has
// `keys_per_region` entries for each region. If the program has no keys, each entry gains a key
// word. The result has no cells yet: they must be those of any of the calls, and then the index.
//
// Filters only move to later places, so every error that any call would meet is still reported. But
// so may be errors of rows that no call wants.
// REQUIRES: `values` is from FindBoundedValues(), there is a level, and any keys are dense.
Program MakeIndexedProgram(const Program& program, std::span<const BoundedValue> values,
                           std::span<const size_t> levels, size_t keys_per_region);

}  // namespace gpuagg::engine

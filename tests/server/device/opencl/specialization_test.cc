// Which scans may get a kernel of their own.

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/abi/bytecode.h"
#include "kernels/abi/layout.h"
#include "server/device/block.h"
#include "server/device/opencl/specializer.h"
#include "server/device/opencl/tuning.h"

namespace gpuagg::engine {
namespace {

using kernels::Instruction;

bool IsSpecialized(std::vector<Instruction> code) {
  code.push_back({.opcode = kernels::kEnd});
  Block block;
  kernels::Task task{};
  task.kind = kernels::kScanRows;
  task.code = block.Append(std::span<const Instruction>(code));
  task.chunk_words = kWordsOf<kernels::Chunk>;
  task.set_count = 1;
  const kernels::Segment segment{.count = 1000};
  block.AddTask(task, {&segment, 1});
  return !SpecializationFor(block, block.tasks()[0], Tuning{}, /*min_rows=*/0).empty();
}

// A kernel is tested on made-up rows, in which such a reference would point anywhere.
TEST(Specialization, LeavesOutMergesOfReferencesThatComeFromAnInput) {
  EXPECT_TRUE(IsSpecialized({{.opcode = kernels::kMergeWord, .index = kernels::kMergeMax}}));
  for (const uint16_t kind : {kernels::kMergeLeastText, kernels::kMergeGreatestText}) {
    const Instruction merge{.opcode = kernels::kMergeWord, .index = kind};
    EXPECT_FALSE(IsSpecialized({merge}));
    EXPECT_TRUE(IsSpecialized({{.opcode = kernels::kReferToStrings}, merge}));
  }
}

}  // namespace
}  // namespace gpuagg::engine

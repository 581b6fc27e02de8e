#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/device/block.h"
#include "server/device/opencl/device_config.h"

namespace gpuagg::engine {

// Some rows of a scan, with its code and constants, as a launch that reads nothing but its input
// arena and writes nothing but its output. Any kernel for that scan can run it, long after the
// query has ended.
//
// The rows are real ones because a program relies on its columns' statistics: a made-up key could
// address memory outside its table.
struct ScanSample {
  // Input arenas of one size. The first has the scan's own constants. If it has range filters, a
  // second has them wide open, so that rows reach the states even if few of them match.
  std::vector<std::vector<uint64_t>> inputs;
  kernels::Task task;  // its table is not leased
  size_t report_count = 0;
  // The key word that marks an entry as a candidate for a wide minimum or maximum, if which ones
  // are kept depends on timing. See kernels/operators/numeric_states.cl.
  std::optional<size_t> racing_candidates_word;
  // Whether the table is a selection's columns, whose rows a team writes in any order.
  bool has_racing_rows = false;
};

// Where a scan's columns and look-up tables can be.
enum class Storage : uint8_t { kBlockData, kPool, kGroupBuffer };
using StorageReader = absl::FunctionRef<absl::Status(Storage, size_t offset, std::span<char> to)>;

// Copies a few megabytes at most, from segments all over the task. Of `block` it reads only the
// words. REQUIRES: SpecializationFor() accepts the task.
absl::StatusOr<ScanSample> TakeSample(const Block& block, const Block::TaskRef& task,
                                      const Tuning& tuning, StorageReader read);

// The known-answer test of a specialised kernel: it must give the generic kernel's groups, states
// and errors for the sample. This is also its first launch, at which some drivers compile, so it
// runs on a queue and in buffers of its own. Fails with RESOURCE_EXHAUSTED if there is no memory
// for those, which says nothing about the kernel.
absl::Status CheckAgainstGeneric(const DeviceConfig& config, const cl::Program& generic,
                                 const cl::Program& specialized, const ScanSample& sample);

}  // namespace gpuagg::engine

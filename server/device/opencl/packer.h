#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/abi/layout.h"
#include "kernels/abi/stages.h"
#include "server/device/block.h"
#include "server/device/opencl/tuning.h"

namespace gpuagg::engine {

// Lays out one launch: where each block goes, and which work-group takes which segments.
class Packer {
 public:
  // What an input arena needs beyond its blocks' input_bytes().
  static constexpr size_t kHeaderBytes =
      RoundUp(kernels::kEndOfPhases * sizeof(kernels::Launch) + sizeof(kernels::ClearedOutput),
              kernels::kColumnAlignmentBytes);
  static constexpr size_t kOverheadBytes = kHeaderBytes + kernels::kTileSlackBytes;

  // Returns the number of the kernel that is to run a task.
  using KernelChooser = absl::FunctionRef<int(const Block&, const Block::TaskRef&)>;

  struct Bytes {
    size_t offset = 0;
    size_t size = 0;
  };

  explicit Packer(const Tuning& tuning) : tuning_(tuning) {}

  // REQUIRES: the blocks live until Unpack().
  void LayOut(std::span<Block* const> blocks, KernelChooser choose_kernel);

  size_t input_bytes() const { return units_byte_ + unit_count_ * sizeof(kernels::Unit); }
  size_t output_bytes() const { return output_bytes_; }
  // The part of the output that must be zero for the scans. A clear phase, if any, sees to that.
  Bytes cleared_bytes() const { return cleared_bytes_; }
  // For a kernel's number, or for a phase.
  size_t unit_count(int kernel) const;
  bool has_units() const { return unit_count_ > 0; }

  void Pack(char* input) const;
  // Pack() in parts: all but the blocks' gathered bytes, and those of them that belong from byte
  // `first` to `end` of the input. Threads may copy different ranges at once.
  void PackWords(char* input) const;
  void PackGathered(char* input, size_t first, size_t end) const;
  void Unpack(const char* output) const;

 private:
  void AddUnits(const Block& block, const Block::TaskRef& task, kernels::Unit unit,
                std::vector<kernels::Unit>& units);
  void AddSteps(const Block& block, kernels::Unit unit);

  Tuning tuning_;
  std::span<Block* const> blocks_;
  std::vector<kernels::Unit> places_;  // where each block's words, data, output and scratch are
  std::array<std::vector<kernels::Unit>, kernels::kEndOfPhases> units_;
  size_t unit_count_ = 0;
  size_t units_byte_ = 0;
  size_t output_bytes_ = 0;
  size_t scratch_words_ = 0;
  Bytes cleared_bytes_;
};

}  // namespace gpuagg::engine

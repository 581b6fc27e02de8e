#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/layout.h"
#include "server/core/block.h"
#include "server/device/tuning.h"

namespace gpuagg::engine {

// Lays out one launch: where each block goes, and which work-group takes which segments.
class Packer {
 public:
  // What an input arena needs beyond its blocks' input_bytes().
  static constexpr size_t kOverheadBytes =
      kernels::kColumnAlignmentBytes + kernels::kTileSlackBytes;

  explicit Packer(const Tuning& tuning) : tuning_(tuning) {}

  // The blocks must stay until Unpack().
  void LayOut(std::span<Block* const> blocks);

  size_t input_bytes() const { return units_byte_ + units_.size() * sizeof(kernels::Unit); }
  size_t output_bytes() const { return output_bytes_; }
  size_t unit_count() const { return units_.size(); }

  void Pack(char* input) const;
  void Unpack(const char* output) const;

 private:
  void AddUnits(const Block& block, const Block::TaskRef& task, kernels::Unit unit);

  Tuning tuning_;
  std::span<Block* const> blocks_;
  std::vector<kernels::Unit> places_;  // of each block
  std::vector<kernels::Unit> units_;
  size_t units_byte_ = 0;
  size_t output_bytes_ = 0;
};

}  // namespace gpuagg::engine

#include "server/device/packer.h"

#include <algorithm>
#include <cstring>

#include "server/core/column.h"

namespace gpuagg::engine {
namespace {

// With fewer segments than this, work-groups are plentiful and a team is quicker.
constexpr size_t kMinSoloSegments = 32;

uint32_t WordAt(size_t byte) { return static_cast<uint32_t>(byte / kWordBytes); }

}  // namespace

void Packer::LayOut(std::span<Block* const> blocks) {
  blocks_ = blocks;
  places_.clear();
  units_.clear();
  size_t next = kernels::kColumnAlignmentBytes;
  output_bytes_ = 0;
  for (const Block* block : blocks) {
    const size_t data = next + RoundUp(block->words().size_bytes(), kernels::kColumnAlignmentBytes);
    places_.push_back(
        {.block = WordAt(next), .data = WordAt(data), .output = WordAt(output_bytes_)});
    for (const Block::TaskRef& task : block->tasks()) AddUnits(*block, task, places_.back());
    next = data + block->data_bytes();
    output_bytes_ += block->output_bytes();
  }
  units_byte_ = next;
}

void Packer::AddUnits(const Block& block, const Block::TaskRef& task, kernels::Unit unit) {
  const absl::string_view segments(
      reinterpret_cast<const char*>(block.words().data() + task.segments),
      task.segment_count * sizeof(kernels::Segment));
  const auto rows_of = [&](size_t index) {
    return ElementAt<kernels::Segment>(segments, index).count;
  };
  // Segments share a leased table, and a work-item on its own would use no atomics there.
  kernels::Task encoded{};
  std::memcpy(&encoded, block.words().data() + task.task, sizeof encoded);
  const bool shares_table = (encoded.flags & kernels::kTableIsLeased) != 0;
  const auto wants_team = [&](size_t index) {
    return tuning_.has_teams() && (shares_table || task.segment_count < kMinSoloSegments ||
                                   rows_of(index) > tuning_.max_solo_rows);
  };
  // A GPU gives each small segment a work-item. A CPU's one work-item takes a run of them.
  const auto has_room = [&](size_t count, size_t rows) {
    return tuning_.group_size > 1 ? count < tuning_.group_size : rows < tuning_.min_segment_rows;
  };

  unit.task = task.task;
  for (uint32_t next = 0; next < task.segment_count;) {
    unit.first_segment = next;
    unit.is_team = wants_team(next) ? 1 : 0;
    size_t rows = 0;
    do {
      rows += rows_of(next++) + tuning_.tile_rows;
    } while (unit.is_team == 0 && next < task.segment_count && !wants_team(next) &&
             has_room(next - unit.first_segment, rows));
    unit.segment_count = static_cast<uint16_t>(next - unit.first_segment);
    units_.push_back(unit);
  }
}

void Packer::Pack(char* input) const {
  const kernels::Launch launch{WordAt(units_byte_), static_cast<uint32_t>(units_.size())};
  std::memcpy(input, &launch, sizeof launch);
  for (size_t i = 0; i < blocks_.size(); ++i) {
    std::ranges::copy(blocks_[i]->words(), reinterpret_cast<uint64_t*>(input) + places_[i].block);
    char* data = input + places_[i].data * kWordBytes;
    for (const auto& [bytes, offset] : blocks_[i]->gathered()) {
      std::memcpy(data + offset, bytes.data(), bytes.size());
    }
  }
  std::ranges::copy(units_, reinterpret_cast<kernels::Unit*>(input + units_byte_));
}

void Packer::Unpack(const char* output) const {
  for (size_t i = 0; i < blocks_.size(); ++i) {
    blocks_[i]->SetOutput(reinterpret_cast<const uint64_t*>(output) + places_[i].output);
  }
}

}  // namespace gpuagg::engine

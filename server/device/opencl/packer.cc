#include "server/device/opencl/packer.h"

#include <algorithm>
#include <cstring>

#include "server/device/staged_units.h"

namespace gpuagg::engine {
namespace {

uint32_t WordAt(size_t byte) { return static_cast<uint32_t>(byte / kWordBytes); }

}  // namespace

void Packer::LayOut(std::span<Block* const> blocks, KernelChooser choose_kernel) {
  blocks_ = blocks;
  places_.clear();
  for (auto& units : units_) units.clear();
  unit_count_ = 0;
  size_t next = kHeaderBytes;
  output_bytes_ = scratch_words_ = 0;
  cleared_bytes_ = {};
  for (const Block* block : blocks) {
    const size_t data = next + RoundUp(block->words().size_bytes(), kernels::kColumnAlignmentBytes);
    places_.push_back({.block = WordAt(next),
                       .data = WordAt(data),
                       .output = WordAt(output_bytes_),
                       .scratch = static_cast<uint32_t>(scratch_words_)});
    for (const Block::TaskRef& task : block->tasks()) {
      AddUnits(*block, task, places_.back(), units_[choose_kernel(*block, task)]);
      if (task.is_rescanned) AddUnits(*block, task, places_.back(), units_[kernels::kRescanPhase]);
    }
    AddSteps(*block, places_.back());
    scratch_words_ += block->scratch_bytes() / kWordBytes;
    next = data + block->data_bytes();
    if (block->needs_cleared_output()) {
      if (cleared_bytes_.size == 0) cleared_bytes_.offset = output_bytes_;
      cleared_bytes_.size = output_bytes_ + block->output_bytes() - cleared_bytes_.offset;
    }
    output_bytes_ += block->output_bytes();
  }
  units_byte_ = next;
}

void Packer::AddUnits(const Block& block, const Block::TaskRef& task, kernels::Unit unit,
                      std::vector<kernels::Unit>& units) {
  const auto rows_of = [&](size_t index) {
    return block.Read<kernels::Segment>(task.segments, index).count;
  };
  const auto wants_team = [&](size_t index) { return tuning_.WantsTeam(rows_of(index), task); };
  // A GPU gives each small segment a work-item. A CPU's one work-item takes several in a row.
  const auto has_room = [&](size_t count, size_t rows) {
    if (tuning_.group_size > 1) return count < tuning_.group_size;
    return rows < tuning_.min_segment_rows && rows * task.row_cost < kCpuItemCost / 8;
  };

  // A staged scan's segments share a table, so without teams one work-item must take them all.
  const size_t round = tuning_.group_size * tuning_.tile_rows;
  const auto takes_next = [&](size_t next, size_t rows) {
    if (!task.is_staged) {
      return unit.is_team == 0 && !wants_team(next) && has_room(next - unit.first_segment, rows);
    }
    return unit.is_team == 0 || rows + rows_of(next) <= RoundsPerStagedUnit(task.row_cost) * round;
  };

  unit.task = task.task;
  for (uint32_t next = 0; next < task.segment_count;) {
    unit.first_segment = next;
    unit.is_team = wants_team(next) ? 1 : 0;
    size_t rows = 0;
    do {
      rows += unit.is_team != 0 ? RoundUp(rows_of(next), round) : rows_of(next) + tuning_.tile_rows;
    } while (++next < task.segment_count && takes_next(next, rows));
    unit.segment_count = next - unit.first_segment;
    units.push_back(unit);
    ++unit_count_;
  }
}

void Packer::AddSteps(const Block& block, kernels::Unit unit) {
  for (const Block::StepRef& step : block.steps()) {
    unit.task = step.step;
    unit.segment_count = std::max(step.all_parts, step.parts);
    for (uint32_t part = 0; part < step.parts; ++part) {
      unit.first_segment = step.first_part + part;
      units_[step.phase].push_back(unit);
    }
    unit_count_ += step.parts;
  }
}

size_t Packer::unit_count(int kernel) const {
  if (kernel != kernels::kClearPhase || scratch_words_ == 0) return units_[kernel].size();
  return DivideUp(WordAt(cleared_bytes_.size), kernels::kWordsPerClearedUnit) +
         DivideUp(scratch_words_, kernels::kWordsPerClearedUnit);
}

void Packer::Pack(char* input) const {
  PackWords(input);
  PackGathered(input, 0, input_bytes());
}

void Packer::PackWords(char* input) const {
  reinterpret_cast<kernels::ClearedOutput*>(input)[kernels::kEndOfPhases] = {
      WordAt(cleared_bytes_.offset), WordAt(cleared_bytes_.size)};
  size_t next = units_byte_;
  for (int kernel = 0; kernel < kernels::kEndOfPhases; ++kernel) {
    const std::vector<kernels::Unit>& units = units_[kernel];
    reinterpret_cast<kernels::Launch*>(input)[kernel] = {WordAt(next),
                                                         static_cast<uint32_t>(unit_count(kernel))};
    std::ranges::copy(units, reinterpret_cast<kernels::Unit*>(input + next));
    next += units.size() * sizeof(kernels::Unit);
  }
  for (size_t i = 0; i < blocks_.size(); ++i) {
    std::ranges::copy(blocks_[i]->words(), reinterpret_cast<uint64_t*>(input) + places_[i].block);
  }
}

void Packer::PackGathered(char* input, size_t first, size_t end) const {
  const size_t later =
      std::ranges::upper_bound(places_, WordAt(first), {}, &kernels::Unit::data) - places_.begin();
  for (size_t i = std::max<size_t>(later, 1) - 1; i < blocks_.size(); ++i) {
    const size_t data = places_[i].data * kWordBytes;
    const std::span gathered = blocks_[i]->gathered();
    auto part = std::ranges::partition_point(gathered, [&](const Block::Gathered& each) {
      return data + each.offset + each.bytes.size() <= first;
    });
    for (; part != gathered.end(); ++part) {
      const size_t start = data + part->offset;
      if (start >= end) return;
      const size_t from = std::max(start, first);
      const size_t to = std::min(start + part->bytes.size(), end);
      std::memcpy(input + from, part->bytes.data() + (from - start), to - from);
    }
  }
}

void Packer::Unpack(const char* output) const {
  for (size_t i = 0; i < blocks_.size(); ++i) {
    blocks_[i]->SetOutput(reinterpret_cast<const uint64_t*>(output) + places_[i].output);
  }
}

}  // namespace gpuagg::engine

#include "server/device/block.h"

#include <algorithm>

namespace gpuagg::engine {

void Block::Clear() {
  gathered_.clear();
  kept_.clear();
  if (std::exchange(shares_bytes_, false)) shared_offsets_.clear();
  tasks_.clear();
  steps_.clear();
  needs_cleared_output_ = false;
  used_words_ = data_bytes_ = segment_count_ = output_words_ = later_units_ = scratch_words_ = 0;
}

void Block::RollBack(const Mark& mark) {
  used_words_ = mark.words;
  gathered_.resize(mark.gathered);
  data_bytes_ = mark.data_bytes;
  tasks_.resize(mark.tasks);
  segment_count_ = mark.segments;
  output_words_ = mark.output_words;
  steps_.resize(mark.steps);
  later_units_ = mark.later_units;
  scratch_words_ = mark.scratch_words;
}

size_t Block::owned_bytes() const {
  size_t bytes = (words_.size() + output_words_) * kWordBytes;
  for (const std::vector<kernels::Cell>& cells : kept_) bytes += std::span(cells).size_bytes();
  return bytes;
}

uint32_t Block::Reserve(size_t words) {
  const size_t end = used_words_ + words;
  if (end > words_.size()) words_.resize(end + end / 2);
  return static_cast<uint32_t>(std::exchange(used_words_, end));
}

uint32_t Block::ReserveOutput(size_t words) {
  const size_t end = output_words_ + words;
  // Here and not in SetOutput(), so that a lack of memory fails one request and not a whole launch.
  if (end > output_.capacity()) {
    output_.clear();
    output_.reserve(std::max(end, 2 * output_words_));
  }
  return static_cast<uint32_t>(std::exchange(output_words_, end));
}

size_t Block::Gather(absl::string_view bytes) {
  if (shares_bytes_) {
    const auto [place, is_new] =
        shared_offsets_.try_emplace({bytes.data(), bytes.size()}, data_bytes_);
    if (!is_new) return place->second;
  }
  if (!bytes.empty()) gathered_.push_back({bytes, data_bytes_});
  return std::exchange(data_bytes_,
                       data_bytes_ + RoundUp(bytes.size(), kernels::kColumnAlignmentBytes));
}

size_t Block::Gather(std::vector<kernels::Cell> cells) {
  const std::span kept(kept_.emplace_back(std::move(cells)));
  return Gather(absl::string_view(reinterpret_cast<const char*>(kept.data()), kept.size_bytes()));
}

void Block::AddTask(kernels::Task task, std::span<const kernels::Segment> segments,
                    uint64_t row_cost) {
  task.segments = Append(segments);
  const uint32_t offset = Append<kernels::Task>({&task, 1});
  const bool shares_reports = (task.flags & kernels::kSharesReports) != 0;
  const bool shares_table =
      (task.flags & kernels::kTableIsLeased) != 0 && task.table_words_per_segment == 0;
  tasks_.push_back({offset, task.segments, static_cast<uint32_t>(segments.size()),
                    shares_reports || shares_table, row_cost,
                    (task.flags & kernels::kIsStaged) != 0});
  needs_cleared_output_ |= shares_reports;
  segment_count_ += segments.size();
}

void Block::RescanLastTask() {
  tasks_.back().is_rescanned = true;
  later_units_ += tasks_.back().segment_count;
}

void Block::AddStep(const StepRef& step) {
  steps_.push_back(step);
  later_units_ += step.parts;
  needs_cleared_output_ = true;
}

}  // namespace gpuagg::engine

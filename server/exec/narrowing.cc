#include "server/exec/narrowing.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/abi/stages.h"
#include "server/base/limits.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

using kernels::kNarrowBins;

constexpr int kBinBits = std::countr_zero(unsigned{kNarrowBins});
constexpr size_t kOutputWords = kNarrowBins * sizeof(uint32_t) / kWordBytes;
// So few candidates take no more output than their bins would.
constexpr uint64_t kMostCopiedValues = kOutputWords - 1;
constexpr uint64_t kFewestValuesPerPart = 32 * kKiB;

// The values of one run that lie in a range, and the ranks that are among them.
struct Search {
  WordRange values;
  uint64_t least;
  uint64_t greatest;
  uint64_t before;                 // values that are less
  uint64_t candidates;             // values in the range
  std::span<RankedValue*> wanted;  // in order of rank

  bool copies() const { return candidates <= kMostCopiedValues; }
  int shift() const {
    return std::max(static_cast<int>(std::bit_width(greatest - least)) - kBinBits, 0);
  }
};

class Round {
 public:
  Round(const LeasedSpace& space, std::span<const Search> searches)
      : space_(space), searches_(searches) {}

  // Returns the searches of the next round.
  absl::StatusOr<std::vector<Search>> Run() && {
    uint64_t values = 0;
    for (const Search& search : searches_) values += search.values.count;
    RETURN_IF_ERROR(space_.RunJobs(
        values, [this](uint64_t first, Job& job) { return first + Write(job); },
        [this](const Morsel& /*morsel*/, const Block& block) { return Read(block); }));
    return std::move(next_);
  }

 private:
  // A search's values may take several jobs, and a job may have several searches.
  struct Piece {
    const Search* search;
    uint32_t output;
    bool is_last;
  };

  uint64_t Write(Job& job) {
    Block& block = job.block;
    const uint64_t most_values = std::max(space_.job_cost() / kWordCost, kFewestValuesPerPart);
    const uint64_t values_per_part =
        std::max(most_values / space_.device().parallel_segments / 8, kFewestValuesPerPart);
    const size_t most_bytes = space_.max_block_bytes() / 2;
    const kernels::Task leased{.flags = kernels::kTableIsLeased};
    const uint32_t scan = block.Append<kernels::Task>({&leased, 1});
    pieces_.clear();
    uint64_t taken = 0;
    while (current_ < searches_.size() && taken < most_values &&
           std::max(block.output_bytes(), 2 * block.input_bytes()) < most_bytes) {
      const Search& search = searches_[current_];
      const uint64_t count = std::min(search.values.count - done_, most_values - taken);
      const kernels::NarrowStep step{.scan = scan,
                                     .values = static_cast<uint32_t>(search.values.first + done_),
                                     .count = static_cast<uint32_t>(count),
                                     .output = block.ReserveOutput(kOutputWords),
                                     .least = search.least,
                                     .greatest = search.greatest,
                                     .shift = static_cast<uint32_t>(search.shift()),
                                     .room = search.copies() ? uint32_t{kMostCopiedValues} : 0};
      const uint64_t parts =
          std::min(DivideUp(count, values_per_part), most_bytes / 2 / sizeof(kernels::Unit));
      block.AddStep({kernels::kNarrowPhase, block.Append<kernels::NarrowStep>({&step, 1}),
                     static_cast<uint32_t>(parts)});
      taken += count;
      done_ += count;
      pieces_.push_back({&search, step.output, done_ == search.values.count});
      if (pieces_.back().is_last) ++current_, done_ = 0;
    }
    job.cost = kWordCost * taken;
    return taken;
  }

  absl::Status Read(const Block& block) {
    for (const Piece& piece : pieces_) {
      const uint64_t* output = block.output() + piece.output;
      if (piece.search->copies()) {
        copied_.insert(copied_.end(), output + 1,
                       output + 1 + std::min(output[0], kMostCopiedValues));
      } else {
        uint32_t bins[kNarrowBins];
        std::memcpy(bins, output, sizeof bins);
        for (size_t bin = 0; bin < bins_.size(); ++bin) bins_[bin] += bins[bin];
      }
      if (piece.is_last)
        RETURN_IF_ERROR(piece.search->copies() ? Pick(*piece.search) : Split(*piece.search));
    }
    return absl::OkStatus();
  }

  static absl::Status Miscounted() {
    return absl::InternalError("the device has miscounted a percentile's values");
  }

  absl::Status Pick(const Search& search) {
    if (copied_.size() != search.candidates) return Miscounted();
    std::ranges::sort(copied_);
    for (RankedValue* wanted : search.wanted) wanted->value = copied_[wanted->rank - search.before];
    copied_.clear();
    return absl::OkStatus();
  }

  absl::Status Split(const Search& search) {
    uint64_t before = search.before;
    std::span left = search.wanted;
    for (uint64_t bin = 0; bin < bins_.size(); before += std::exchange(bins_[bin++], 0)) {
      size_t count = 0;
      while (count < left.size() && left[count]->rank < before + bins_[bin]) ++count;
      if (count == 0) continue;
      const uint64_t least = search.least + (bin << search.shift());
      const uint64_t width = std::min((uint64_t{1} << search.shift()) - 1, search.greatest - least);
      for (RankedValue* wanted : left.first(count)) wanted->value = least;
      if (width > 0)
        next_.push_back(
            {search.values, least, least + width, before, bins_[bin], left.first(count)});
      left = left.subspan(count);
    }
    return before == search.before + search.candidates ? absl::OkStatus() : Miscounted();
  }

  const LeasedSpace& space_;
  const std::span<const Search> searches_;
  size_t current_ = 0;
  uint64_t done_ = 0;  // of the current search's values
  std::vector<Piece> pieces_;
  std::vector<uint64_t> bins_ = std::vector<uint64_t>(kNarrowBins);
  std::vector<uint64_t> copied_;
  std::vector<Search> next_;
};

}  // namespace

absl::Status FindRankedValues(const LeasedSpace& space, uint64_t least, uint64_t greatest,
                              std::span<RankedValue> wanted) {
  std::vector<RankedValue*> order;
  for (RankedValue& one : wanted) order.push_back(&one);
  std::ranges::sort(order, {},
                    [](const RankedValue* one) { return std::pair(one->values.first, one->rank); });
  std::vector<Search> searches;
  for (auto first = order.begin(); first != order.end();) {
    const WordRange values = (*first)->values;
    const auto end = std::find_if(first, order.end(), [&](const RankedValue* one) {
      return one->values.first != values.first;
    });
    searches.push_back({values, least, greatest, 0, values.count, {first, end}});
    first = end;
  }
  while (!searches.empty()) {
    ASSIGN_OR_RETURN(searches, Round(space, searches).Run());
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

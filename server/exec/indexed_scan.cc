#include "server/exec/indexed_scan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernels/abi/entry.h"
#include "server/base/limits.h"
#include "server/compiler/indexed_program.h"

namespace gpuagg::engine {
namespace {

using Calls = std::vector<SharedScanCall*>;

// Each segment's table is cleared, read back and merged, so it must be small beside its rows. Calls
// that need more regions are divided among several scans.
constexpr size_t kMaxTableWords = 64 * kKiB;
constexpr size_t kMaxRegions = 4096;
constexpr size_t kMaxRegionsPerCall = 64;
// A look-up costs about as much as testing a row for this many fused calls.
constexpr size_t kCallsPerLevel = 2;

// The bounded values in whose constants the calls differ. Equalities come first, since each of
// their intervals has only its own calls.
std::vector<size_t> ChooseLevels(std::span<SharedScanCall* const> calls) {
  const std::vector<BoundedValue>& values = calls[0]->query->bounded_values;
  std::vector<size_t> levels;
  for (size_t value = 0; value < values.size(); ++value) {
    const auto differs = [&](const SharedScanCall* call) {
      return !call->HasSameBounds(*calls[0], values[value]);
    };
    if (std::ranges::any_of(calls, differs)) levels.push_back(value);
  }
  std::ranges::stable_partition(levels, [&](size_t value) {
    return std::ranges::all_of(calls, [&](const SharedScanCall* call) {
      const Interval interval = values[value].IntervalIn(call->cells);
      return interval.least >= interval.greatest;
    });
  });
  return levels;
}

// Makes the scans for calls that can all share an index.
class Planner {
 public:
  Planner(const SharedScanQuery& query, std::vector<size_t> levels, size_t max_block_bytes)
      : query_(query), levels_(std::move(levels)), max_bytes_(max_block_bytes / 8) {}

  // Appends to `scans`, and to `others` the calls that are better off without an index.
  void Plan(std::span<SharedScanCall*> calls,
            std::vector<std::shared_ptr<const IndexedScan>>& scans, Calls& others) const {
    if (calls.size() < 2 + kCallsPerLevel * levels_.size()) {
      others.insert(others.end(), calls.begin(), calls.end());
      return;
    }
    const size_t region_words = query_.table_words() + 1;
    const size_t max_regions =
        std::min({kMaxRegions, kMaxRegionsPerCall * calls.size(),
                  std::min(kMaxTableWords, max_bytes_ / kWordBytes) / region_words});
    std::optional<CallIndex> index = CallIndex::Build(
        calls.size(), levels_.size(),
        [&](size_t call, size_t level) { return IntervalOf(*calls[call], level); }, max_regions,
        max_bytes_ / sizeof(kernels::Cell));
    if (index) {
      scans.push_back(std::make_shared<IndexedScan>(calls, MakeProgram(), *std::move(index)));
      return;
    }
    const size_t half = calls.size() / 2;
    if (!levels_.empty()) {
      std::ranges::nth_element(calls, calls.begin() + static_cast<ptrdiff_t>(half), {},
                               [&](const SharedScanCall* call) { return IntervalOf(*call, 0); });
    }
    Plan(calls.first(half), scans, others);
    Plan(calls.subspan(half), scans, others);
  }

 private:
  Interval IntervalOf(const SharedScanCall& call, size_t level) const {
    return query_.bounded_values[levels_[level]].IntervalIn(call.cells);
  }

  Program MakeProgram() const {
    const Program& own = query_.scan.program();
    if (levels_.empty()) return own;
    return MakeIndexedProgram(own, query_.bounded_values, levels_, query_.capacity());
  }

  const SharedScanQuery& query_;
  const std::vector<size_t> levels_;
  const size_t max_bytes_;  // of the index, and of a table
};

}  // namespace

std::vector<std::shared_ptr<const IndexedScan>> IndexedScan::Take(Calls& calls,
                                                                  size_t max_block_bytes) {
  Calls others;
  std::vector<Calls> groups;
  absl::flat_hash_map<size_t, size_t> group_of_shape;
  for (SharedScanCall* call : calls) {
    if (!call->shape) {
      others.push_back(call);
      continue;
    }
    const auto [entry, is_new] = group_of_shape.try_emplace(*call->shape, groups.size());
    Calls& group = is_new ? groups.emplace_back() : groups[entry->second];
    (is_new || call->CanShareIndexWith(*group[0]) ? group : others).push_back(call);
  }
  std::vector<std::shared_ptr<const IndexedScan>> scans;
  for (Calls& group : groups) {
    Planner(*group[0]->query, ChooseLevels(group), max_block_bytes).Plan(group, scans, others);
  }
  calls = std::move(others);
  return scans;
}

IndexedScan::IndexedScan(std::span<SharedScanCall* const> calls, Program program, CallIndex index)
    : calls_(calls.begin(), calls.end()),
      program_(std::move(program)),
      regions_(index.regions),
      keys_per_region_(calls[0]->query->capacity()),
      runs_(std::move(index.runs)) {
  program_.cells = calls[0]->cells;
  program_.cells.insert(program_.cells.end(), index.places.begin(), index.places.end());
}

void IndexedScan::Merge(const uint64_t* table, std::vector<uint64_t>& sum) const {
  const size_t entries = regions_ * keys_per_region_;
  if (sum.empty()) return sum.assign(table, table + entries * program_.layout.words);
  MergeEntries(table, entries, sum.data());
}

// Each round gives a run the tables at its ends that have no partner within it, and then merges all
// tables in pairs. So a run of any length takes few merges.
void IndexedScan::Distribute(std::vector<uint64_t> sum,
                             std::span<SharedScanCall* const> takers) const {
  if (sum.empty()) return;
  std::vector<CallIndex::Run> runs = runs_;
  if (takers.size() < calls_.size()) {
    const absl::flat_hash_set<const SharedScanCall*> present(takers.begin(), takers.end());
    std::erase_if(runs, [&](const auto& run) { return !present.contains(calls_[run.call]); });
  }
  const size_t words = keys_per_region_ * program_.layout.words;
  const auto table = [&](size_t index) { return &sum[index * words]; };
  for (size_t pairs = regions_ / 2; !runs.empty(); pairs /= 2) {
    for (auto& [call, first, end] : runs) {
      if (first % 2 == 1) MergeIntoCall(table(first++), *calls_[call]);
      if (end % 2 == 1) MergeIntoCall(table(--end), *calls_[call]);
      first /= 2;
      end /= 2;
    }
    std::erase_if(runs, [](const auto& run) { return run.first == run.end; });
    for (size_t pair = 0; pair < pairs && !runs.empty(); ++pair) {
      if (pair > 0) std::copy_n(table(2 * pair), words, table(pair));
      MergeEntries(table(2 * pair + 1), keys_per_region_, table(pair));
    }
  }
}

void IndexedScan::MergeEntries(const uint64_t* from, size_t entries, uint64_t* into) const {
  const auto* merges = reinterpret_cast<const uint8_t*>(&program_.code[program_.merges_word]);
  const size_t words = program_.layout.words;
  for (; entries > 0; --entries, from += words, into += words) {
    if (program_.layout.key_words > 0 && from[0] == 0) continue;
    for (size_t word = 0; word < words; ++word) {
      into[word] = kernels::merged(merges[word], into[word], from[word]);
    }
  }
}

// A region's key words say only which entries are used. The slot gives the call's key.
void IndexedScan::MergeIntoCall(const uint64_t* region, SharedScanCall& call) const {
  const auto* merges = reinterpret_cast<const uint8_t*>(&program_.code[program_.merges_word]);
  const size_t key_words = program_.layout.key_words;
  const size_t words = program_.layout.words;
  const bool has_keys = call.query->scan.program().layout.key_words > 0;
  for (size_t slot = 0; slot < keys_per_region_; ++slot, region += words) {
    if (key_words > 0 && region[0] == 0) continue;
    uint64_t* into = &call.table[slot * words];
    if (has_keys) *into++ = kernels::kKeyWordUsed | slot;
    for (size_t word = key_words; word < words; ++word, ++into) {
      *into = kernels::merged(merges[word], *into, region[word]);
    }
  }
}

}  // namespace gpuagg::engine

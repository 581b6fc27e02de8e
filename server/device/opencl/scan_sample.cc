#include "server/device/opencl/scan_sample.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>
#include <string>
#include <utility>

#include "kernels/abi/bytecode.h"
#include "kernels/abi/pattern.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/compiler/call_index.h"
#include "server/compiler/cost.h"
#include "server/data/source.h"
#include "server/device/opencl/packer.h"
#include "server/device/opencl/sample_strings.h"
#include "server/plan/entries.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;
using kernels::ColumnRef;
using kernels::Segment;

constexpr size_t kMaxRows = 128 * kKiB;
constexpr size_t kMaxDataBytes = 16 * kMiB;
constexpr size_t kMaxHashTableBytes = 64 * kMiB;
constexpr size_t kMaxJoinedBytes = 64 * kMiB;
constexpr size_t kSegments = 8;
constexpr size_t kMaxChunksPerSegment = 4;
// A group table or a look-up table beyond this is too costly to have for each of several segments.
constexpr size_t kLargeTableBytes = 4 * kMiB;
constexpr size_t kCellsPerRead = 64 * kKiB;

bool Has(uint32_t flags, uint32_t flag) { return (flags & flag) != 0; }

class Sampler {
 public:
  Sampler(const Block& source, const Block::TaskRef& ref, const Tuning& tuning, StorageReader read)
      : source_(source),
        ref_(ref),
        real_(source.Read<kernels::Task>(ref.task)),
        inputs_((real_.chunk_words - kWordsOf<kernels::Chunk>) / kWordsOf<ColumnRef>),
        is_team_(tuning.WantsTeam(SegmentAt(0).count, ref)),
        is_hashed_(real_.key_words > 0 && !Has(real_.flags, kernels::kKeyIsSlot)),
        tuning_(tuning),
        read_(read) {
    size_t grouping_sets = 0;
    for (size_t i = 0;; ++i) {
      const auto op = source.Read<kernels::Instruction>(real_.code, i);
      if (op.opcode == kernels::kEnd) break;
      if (op.opcode == kernels::kKeepBetween) range_filters_.push_back(op);
      if (op.opcode == kernels::kFindRegion) index_levels_.push_back(op);
      if (op.opcode == kernels::kMatch || op.opcode == kernels::kReferToStrings) {
        string_reads_.push_back(op);
      }
      if (op.opcode == kernels::kPlaceRows) writes_rows_ = true;
      if (op.opcode == kernels::kFindGroups && grouping_sets++ > 0) ++entries_per_row_;
      if (op.opcode == kernels::kMergeNumericExtreme) {
        ++entries_per_row_;
        candidates_word_ = op.immediate >> kernels::kExtremeKeyWordAt & 0xff;
      }
    }
  }

  absl::StatusOr<ScanSample> Take() {
    // The code, the merges and any shared constants keep their offsets.
    block_.Append(source_.words());
    const size_t count = SegmentCount();
    std::vector<Segment> segments;
    std::vector<uint64_t> constants;
    size_t rows = 0;
    for (size_t i = 0; i < count; ++i) {
      const size_t index = i * ref_.segment_count / count;
      ASSIGN_OR_RETURN(segments.emplace_back(), CopyRows(SegmentAt(index), MaxRows() / count + 1));
      rows += segments.back().count;
      const size_t words = real_.constant_words_per_segment;
      const auto own = source_.words().subspan(real_.constants + index * words, words);
      constants.insert(constants.end(), own.begin(), own.end());
    }

    kernels::Task task = real_;
    if (real_.constant_words_per_segment > 0) task.constants = block_.Append<uint64_t>(constants);
    task.chunks = block_.Append<uint64_t>(chunks_);
    task.chunk_count = chunks_.size() / real_.chunk_words;
    const size_t report_count = PlaceReports(segments, rows, task);
    block_.AddTask(task, segments);
    ScanSample sample{.task = task, .report_count = report_count};
    sample.inputs.push_back(Pack(task, count));
    if (is_team_) sample.racing_candidates_word = candidates_word_;
    sample.has_racing_rows = is_team_ && writes_rows_;
    if (!range_filters_.empty() || !index_levels_.empty()) {
      OpenRangeFilters(task, count);
      OpenCallIndex(task);
      sample.inputs.push_back(Pack(task, count));
    }
    return sample;
  }

 private:
  Segment SegmentAt(size_t index) const { return source_.Read<Segment>(ref_.segments, index); }
  ColumnRef ColumnAt(size_t chunk, size_t input) const {
    return source_.Read<ColumnRef>(
        real_.chunks + chunk * real_.chunk_words + kWordsOf<kernels::Chunk>, input);
  }

  size_t SegmentCount() const {
    // The packer would give fewer segments than this to teams.
    if (tuning_.has_teams() && !is_team_) return Tuning::kMinSoloSegments;
    bool has_large_table = !is_team_ && !is_hashed_ &&
                           real_.capacity * kWordBytes * real_.entry_words > kLargeTableBytes;
    for (size_t input = 0; real_.chunk_count > 0 && input < inputs_; ++input) {
      const ColumnRef column = ColumnAt(0, input);
      has_large_table |= column.encoding < kernels::kJoined &&
                         column.lookup_size * sizeof(Cell) > kLargeTableBytes;
    }
    return has_large_table ? 1 : std::min<size_t>(ref_.segment_count, kSegments);
  }

  size_t MaxRows() const {
    size_t rows = std::min(kMaxRows / real_.set_count,
                           kMaxDataBytes / (1 + inputs_ * (kWordBytes + sizeof(Cell))));
    if (is_hashed_) {
      rows = std::min(rows, kMaxHashTableBytes / (2 * entries_per_row_ * kWordBytes *
                                                  real_.entry_words * real_.set_count));
    }
    if (writes_rows_) rows = std::min(rows, kMaxDataBytes / real_.entry_words);
    // The test shares the device with requests, so its launches are kept short too.
    const uint64_t cost =
        tuning_.group_size == 1 ? kCpuItemCost : kGpuItemCost * (is_team_ ? tuning_.group_size : 1);
    return std::min(rows, kSegments * cost / ref_.row_cost);
  }

  // Moves the table into the reports. Returns how many there are.
  size_t PlaceReports(std::span<const Segment> segments, size_t rows, kernels::Task& task) {
    const bool was_leased = Has(real_.flags, kernels::kTableIsLeased);
    if (was_leased && (is_team_ || segments.size() == 1)) task.flags |= kernels::kSharesReports;
    task.flags &= ~kernels::kTableIsLeased;
    const bool shares_reports = Has(task.flags, kernels::kSharesReports);
    if (is_hashed_) {
      // Which keys a full table turns away depends on timing, so it must not fill.
      task.capacity =
          2 * entries_per_row_ *
          (1 + (shares_reports ? rows : std::ranges::max(segments, {}, &Segment::count).count));
    }
    if (writes_rows_) {
      task.capacity = DivideUp(std::ranges::max(segments, {}, &Segment::count).count,
                               kernels::kTileAlignmentRows);
    }
    task.table = task.outliers + task.outlier_capacity * (task.key_words + kWordsOf<Outlier>);
    task.table_words_per_segment = task.overflow = task.overflow_capacity = 0;
    task.report_words = task.table + task.capacity * task.entry_words;
    task.output = 0;
    return task.set_count * (shares_reports ? 1 : segments.size());
  }

  // Copies the segment's first rows, and returns the segment that they make.
  absl::StatusOr<Segment> CopyRows(Segment real, size_t max_rows) {
    Segment copy{static_cast<uint32_t>(chunks_.size() / real_.chunk_words),
                 real.first % kernels::kTileAlignmentRows, 0};
    size_t left = std::min<size_t>(real.count, max_rows);
    for (size_t i = 0, first = real.first; left > 0 && i < kMaxChunksPerSegment; ++i, first = 0) {
      const size_t index = real.origin + i;
      const auto chunk = source_.Read<kernels::Chunk>(real_.chunks + index * real_.chunk_words);
      const size_t begin = first - first % kernels::kTileAlignmentRows;
      const size_t end = std::min<size_t>(first + left, chunk.rows);
      AddToChunks(kernels::Chunk{chunk.first_position + static_cast<int64_t>(begin),
                                 static_cast<uint32_t>(end - begin)});
      for (size_t input = 0; input < inputs_; ++input) {
        const bool reads_strings =
            std::ranges::count(string_reads_, input, &kernels::Instruction::index) > 0;
        const ColumnRef real_column = ColumnAt(index, input);
        ASSIGN_OR_RETURN(const ColumnRef column,
                         real_column.encoding >= kernels::kJoined
                             ? CopyJoined(input, real_column, reads_strings)
                             : CopyColumn(real_column, begin, end, reads_strings));
        AddToChunks(column);
      }
      left -= end - first;
      copy.count += end - first;
    }
    return copy;
  }

  template <typename T>
  void AddToChunks(const T& item) {
    chunks_.resize(chunks_.size() + kWordsOf<T>);
    std::memcpy(&chunks_[chunks_.size() - kWordsOf<T>], &item, sizeof item);
  }

  absl::StatusOr<ColumnRef> CopyColumn(ColumnRef column, size_t begin, size_t end,
                                       bool reads_strings) {
    const Storage storage =
        Has(column.flags, kernels::kIsInPool) ? Storage::kPool : Storage::kBlockData;
    const auto copy_rows = [&](size_t first_byte, size_t bits, std::string& to) {
      to.resize(DivideUp((end - begin) * bits, 8));
      return to.empty() ? absl::OkStatus() : read_(storage, first_byte + begin * bits / 8, to);
    };
    std::string& values = buffers_.emplace_back();
    if (column.encoding != kernels::kRowNumbers) {
      const size_t bits = BitsPerValue(static_cast<kernels::Encoding>(column.encoding));
      RETURN_IF_ERROR(copy_rows(column.values_byte, bits, values));
      // Smaller codes are within the program's range too, and stand for the sample's own strings.
      for (size_t at = 0; reads_strings && at < values.size(); ++at) {
        values[at] =
            static_cast<char>(at % (bits / 8) == 0 ? values[at] & (kSampleStrings - 1) : 0);
      }
    }
    if (Has(column.flags, kernels::kHasValidity)) {
      RETURN_IF_ERROR(copy_rows(column.validity_byte, 1, buffers_.emplace_back()));
      column.validity_byte = block_.Gather(buffers_.back());
    }
    if (Has(column.flags, kernels::kLookupIsSparse)) RETURN_IF_ERROR(FindCodes(column, values));
    if (Has(column.flags, kernels::kLookupIsCompact)) {
      RETURN_IF_ERROR(CopyCompact(Renumber(column, begin, end, values), column));
    } else if (Has(column.flags, kernels::kHasLookup)) {
      RETURN_IF_ERROR(CopyCells(Renumber(column, begin, end, values), column));
    }
    column.values_byte = block_.Gather(values);
    column.flags &=
        ~uint32_t{kernels::kIsInPool | kernels::kLookupIsLeased | kernels::kLookupIsPooled};
    return column;
  }

  // Only the kernel finds which rows of a side it needs, so the table is copied whole, and once.
  absl::StatusOr<ColumnRef> CopyJoined(size_t input, ColumnRef column, bool reads_strings) {
    if (column.values_byte == 0) return column;
    if (const auto known = joined_.find(input); known != joined_.end()) return known->second;
    joined_bytes_ += column.values_byte;
    if (joined_bytes_ > kMaxJoinedBytes) {
      return absl::ResourceExhaustedError("the joined tables are too large to sample");
    }
    const bool is_pooled = Has(column.flags, kernels::kLookupIsPooled);
    std::string& table = buffers_.emplace_back(column.values_byte, '\0');
    RETURN_IF_ERROR(read_(
        is_pooled ? Storage::kPool : StorageOfLookup(column),
        column.lookup * (is_pooled ? size_t{kernels::kColumnAlignmentBytes} : kWordBytes), table));
    // As in CopyColumn(). A negative code stands for NULL.
    const size_t width = kernels::bits_of_compact_table(column.flags) / 8;
    for (size_t at = 0; reads_strings && at < table.size(); at += width) {
      if (static_cast<int8_t>(table[at + width - 1]) < 0) continue;
      table[at] = static_cast<char>(table[at] & (kSampleStrings - 1));
      std::fill_n(&table[at + 1], width - 1, '\0');
    }
    column.lookup = block_.Gather(table) / kWordBytes;
    column.flags &= ~uint32_t{kernels::kLookupIsLeased | kernels::kLookupIsPooled};
    return joined_[input] = column;
  }

  static Storage StorageOfLookup(const ColumnRef& column) {
    return Has(column.flags, kernels::kLookupIsLeased) ? Storage::kGroupBuffer
                                                       : Storage::kBlockData;
  }

  // Replaces each of `values` by its place in the column's sparse table, or else by -1.
  absl::Status FindCodes(const ColumnRef& column, std::string& values) {
    std::vector<uint32_t> codes(column.lookup_size + 1);
    const size_t first_byte = column.lookup * kWordBytes + codes.size() * sizeof(Cell);
    RETURN_IF_ERROR(
        read_(StorageOfLookup(column), first_byte,
              {reinterpret_cast<char*>(codes.data()), codes.size() * sizeof(uint32_t)}));
    codes.pop_back();  // it is padding, which keeps the read from being empty
    const size_t width = BitsPerValue(static_cast<kernels::Encoding>(column.encoding)) / 8;
    for (size_t at = 0; at < values.size(); at += width) {
      uint64_t code = 0;
      std::memcpy(&code, &values[at], width);
      const auto found = std::ranges::lower_bound(codes, code);
      const int64_t place = found != codes.end() && *found == code ? found - codes.begin() : -1;
      std::memcpy(&values[at], &place, width);
    }
    return absl::OkStatus();
  }

  // A look-up table can be far larger than the sample. Returns the cells that the rows use, in
  // order, and makes `values` index that list.
  static std::vector<uint64_t> Renumber(const ColumnRef& column, size_t begin, size_t end,
                                        std::string& values) {
    std::vector<uint64_t> codes(end - begin);
    if (column.encoding == kernels::kRowNumbers) {
      std::iota(codes.begin(), codes.end(), begin);
      return codes;
    }
    if (column.encoding == kernels::kBits) return {0, 1};
    const size_t width = BitsPerValue(static_cast<kernels::Encoding>(column.encoding)) / 8;
    for (size_t row = 0; row < codes.size(); ++row)
      std::memcpy(&codes[row], &values[row * width], width);
    // The kernel takes a negative code, like one past the table, as an error or as a NULL's filler.
    const uint64_t limit = std::min<uint64_t>(column.lookup_size, uint64_t{1} << (8 * width - 1));
    std::vector<uint64_t> used;
    std::ranges::copy_if(codes, std::back_inserter(used),
                         [&](uint64_t code) { return code < limit; });
    std::ranges::sort(used);
    used.erase(std::unique(used.begin(), used.end()), used.end());
    for (size_t row = 0; row < codes.size(); ++row) {
      if (codes[row] >= limit) continue;
      const uint64_t code = std::ranges::lower_bound(used, codes[row]) - used.begin();
      std::memcpy(&values[row * width], &code, width);
    }
    return used;
  }

  // Gives the column a look-up table of the `used` cells (in order) and the cell for NULL.
  absl::Status CopyCells(std::vector<uint64_t> used, ColumnRef& column) {
    std::erase_if(used, [&](uint64_t code) { return code >= column.lookup_size; });
    used.push_back(column.lookup_size);
    const Storage storage = StorageOfLookup(column);
    std::vector<Cell> cells;
    std::vector<Cell> nearby;
    for (auto next = used.begin(); next != used.end();) {
      const uint64_t first = *next;
      const auto stop = std::lower_bound(next, used.end(), first + kCellsPerRead);
      nearby.resize(*(stop - 1) - first + 1);
      RETURN_IF_ERROR(
          read_(storage, column.lookup * kWordBytes + first * sizeof(Cell),
                {reinterpret_cast<char*>(nearby.data()), nearby.size() * sizeof(Cell)}));
      for (; next != stop; ++next) cells.push_back(nearby[*next - first]);
    }
    column.lookup_size = cells.size() - 1;
    if (Has(column.flags, kernels::kLookupIsSparse)) {
      std::vector<uint32_t> codes(column.lookup_size + 1);
      std::iota(codes.begin(), codes.end(), 0);
      cells.resize(cells.size() + kernels::cells_of_codes(column.lookup_size));
      std::memcpy(&cells[codes.size()], codes.data(), codes.size() * sizeof(uint32_t));
    }
    column.lookup = block_.Gather(std::move(cells)) / kWordBytes;
    return absl::OkStatus();
  }

  // As CopyCells(), for a compact table.
  absl::Status CopyCompact(std::vector<uint64_t> used, ColumnRef& column) {
    const size_t width = kernels::bits_of_compact_table(column.flags) / 8;
    const bool is_pooled = Has(column.flags, kernels::kLookupIsPooled);
    const size_t start =
        column.lookup * (is_pooled ? size_t{kernels::kColumnAlignmentBytes} : kWordBytes);
    for (uint64_t& code : used) ++code;
    used.insert(used.begin(), 0);
    std::string& values = buffers_.emplace_back();
    std::string nearby;
    for (auto next = used.begin(); next != used.end();) {
      const uint64_t first = *next;
      const auto stop =
          std::lower_bound(next, used.end(), first + kCellsPerRead * sizeof(Cell) / width);
      nearby.resize((*(stop - 1) - first + 1) * width);
      RETURN_IF_ERROR(read_(is_pooled ? Storage::kPool : StorageOfLookup(column),
                            start + first * width, nearby));
      for (; next != stop; ++next) values.append(nearby, (*next - first) * width, width);
    }
    column.lookup_size = used.size() - 1;
    column.lookup = block_.Gather(values) / kWordBytes;
    return absl::OkStatus();
  }

  static size_t CellsOf(const kernels::Task& task, size_t call) {
    return task.constants + call / task.set_count * task.constant_words_per_segment +
           call % task.set_count * task.constant_words_per_set;
  }

  // The input arena is also the sample's pool. Appends strings to it for each string read.
  void AddStrings(const kernels::Task& task, size_t segments, std::vector<uint64_t>& input) {
    for (const kernels::Instruction& op : string_reads_) {
      std::array<Cell, kernels::kPatternCells> pattern;
      for (size_t i = 0; op.opcode == kernels::kMatch && i < pattern.size(); ++i) {
        pattern[i] = block_.Read<Cell>(task.constants, op.argument + i);
      }
      const kernels::StringTable table = op.opcode == kernels::kMatch
                                             ? AppendStringsToMatch(pattern, input)
                                             : AppendVariedStrings(input);
      for (size_t call = 0; call < segments * task.set_count; ++call) {
        const size_t word = CellsOf(task, call) + op.argument * kWordsOf<Cell>;
        block_.Write(word, table.first_word);
      }
    }
  }

  // A program assumes nothing of its filters' bounds, and uses their cells for nothing else.
  void OpenRangeFilters(const kernels::Task& task, size_t segments) {
    for (const kernels::Instruction& op : range_filters_) {
      const int64_t greatest = op.index != 0 ? INT32_MAX : INT64_MAX;
      for (size_t call = 0; call < segments * task.set_count; ++call) {
        const size_t cells = CellsOf(task, call);
        block_.Write(cells + op.argument * kWordsOf<Cell>, Cell{.value = -greatest - 1});
        block_.Write(cells + op.immediate * kWordsOf<Cell>, Cell{.value = greatest});
      }
    }
  }

  // Puts every row in the first region. No index with as many levels is smaller than this one.
  void OpenCallIndex(const kernels::Task& task) {
    if (index_levels_.empty()) return;
    size_t word = task.constants + index_levels_[0].argument * kWordsOf<Cell>;
    for (const Cell& place : CallIndex::OfAllRows(index_levels_.size()).places) {
      block_.Write(word, place);
      word += kWordsOf<Cell>;
    }
  }

  std::vector<uint64_t> Pack(const kernels::Task& task, size_t segments) {
    Packer packer(tuning_);
    const std::array blocks = {&block_};
    packer.LayOut(blocks, [](const Block&, const Block::TaskRef&) { return 0; });
    std::vector<uint64_t> input(DivideUp(packer.input_bytes(), kWordBytes));
    AddStrings(task, segments, input);
    input.resize(input.size() + kernels::kTileSlackBytes / kWordBytes);
    packer.Pack(reinterpret_cast<char*>(input.data()));
    // Each kernel reads the Launch of its own number.
    static_assert(kWordsOf<kernels::Launch> == 1);
    std::fill_n(input.begin() + 1, kernels::kMaxKernels - 1, input[0]);
    return input;
  }

  const Block& source_;
  const Block::TaskRef ref_;
  const kernels::Task real_;
  const size_t inputs_;
  const bool is_team_;
  const bool is_hashed_;
  const Tuning& tuning_;
  const StorageReader read_;
  std::vector<kernels::Instruction> range_filters_;
  std::vector<kernels::Instruction> index_levels_;
  std::vector<kernels::Instruction> string_reads_;
  size_t entries_per_row_ = 1;
  bool writes_rows_ = false;
  std::optional<size_t> candidates_word_;

  std::map<size_t, ColumnRef> joined_;  // by input
  size_t joined_bytes_ = 0;

  Block block_;
  std::vector<uint64_t> chunks_;
  std::deque<std::string> buffers_;  // the bytes that `block_` has gathered
};

}  // namespace

absl::StatusOr<ScanSample> TakeSample(const Block& block, const Block::TaskRef& task,
                                      const Tuning& tuning, StorageReader read) {
  return Sampler(block, task, tuning, read).Take();
}

}  // namespace gpuagg::engine

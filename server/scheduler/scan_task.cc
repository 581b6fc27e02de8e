#include "server/scheduler/scan_task.h"

#include <algorithm>
#include <random>
#include <vector>

#include "kernels/row_error.h"
#include "server/core/scalar/row_function.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;
using kernels::ColumnRef;

constexpr uint64_t kMinCapacity = 16;
// Dense keys are worth a table of their own size even if few of them occur.
constexpr uint64_t kAlwaysDenseKeys = 64;

// Unknown to clients, so that no choice of keys can make them all collide.
uint64_t HashSeed() {
  static const uint64_t seed = std::random_device()();
  return seed;
}

size_t SchemaIndex(const Query& query, const Input& input) {
  return query.plan().columns[input.column];
}

bool SendsCellPerRow(const Input& input, bool looks_up_on_host) {
  return input.is_per_row() || (input.needs_table && looks_up_on_host);
}

absl::string_view Rows(absl::string_view buffer, size_t bits_per_row, const RowMap::Slice& slice) {
  const size_t first_byte = slice.begin * bits_per_row / 8;
  return buffer.substr(first_byte, DivideUp(slice.end * bits_per_row, 8) - first_byte);
}

ColumnRef GatherColumn(const ChunkColumn& column, const RowMap::Slice& slice, bool is_pooled,
                       Block& block) {
  const size_t bits = BitsPerValue(column.encoding);
  ColumnRef ref{.encoding = column.encoding,
                .flags = column.validity.empty() ? 0 : uint32_t{kernels::kHasValidity}};
  if (is_pooled) {
    ref.flags |= kernels::kIsInPool;
    ref.values_byte = column.pool_values_byte + slice.begin * bits / 8;
    ref.validity_byte = column.pool_validity_byte + slice.begin / 8;
    return ref;
  }
  ref.values_byte = block.Gather(Rows(column.values, bits, slice));
  if (!column.validity.empty()) ref.validity_byte = block.Gather(Rows(column.validity, 1, slice));
  return ref;
}

ColumnRef GatherLookedUp(const Input& input, size_t index, const ChunkColumn& column,
                         const HostValues& values, const RowMap::Slice& slice, Block& block) {
  const std::span table = values.table(index);
  std::vector<Cell> cells;
  cells.reserve(slice.end - slice.begin + 1);
  for (uint32_t row = slice.begin; row < slice.end; ++row) {
    if (input.is_per_row()) {
      cells.push_back(values.CellOfRow(index, *slice.chunk, row));
    } else {
      const bool is_null = !column.validity.empty() && !BitAt(column.validity, row);
      cells.push_back(is_null ? table.back() : table[CodeAt(column, row)]);
    }
  }
  cells.push_back(table.back());
  return {.encoding = kernels::kRowNumbers,
          .flags = kernels::kHasLookup,
          .lookup = static_cast<uint32_t>(block.Gather(std::move(cells)) / kWordBytes),
          .lookup_size = slice.end - slice.begin};
}

void WriteChunks(const Query& query, const ScanInputs& inputs, const HostValues& values,
                 const RowMap& rows, bool looks_up_on_host, std::optional<LeasedLookups> leased,
                 kernels::Task& task, Block& block) {
  const std::span slices = rows.slices();
  task.chunk_words = kWordsOf<kernels::Chunk> + inputs.inputs.size() * kWordsOf<ColumnRef>;
  task.chunk_count = static_cast<uint32_t>(slices.size());
  task.chunks = block.Reserve(slices.size() * task.chunk_words);
  for (size_t i = 0; i < slices.size(); ++i) {
    const auto position = query.source.first_position + static_cast<int64_t>(slices[i].first_row());
    block.Write(task.chunks + i * task.chunk_words, kernels::Chunk{position, slices[i].rows()});
  }
  for (size_t index = 0; index < inputs.inputs.size(); ++index) {
    const Input& input = inputs.inputs[index];
    const auto table = input.needs_table ? values.table(index) : std::span<const Cell>();
    const bool sends_cells = SendsCellPerRow(input, looks_up_on_host);
    const bool sends_table = input.needs_table && !sends_cells;
    size_t table_word = 0;
    if (sends_table && leased) {
      table_word = leased->first_word;
      leased->first_word += PaddedWords(table.size());
    } else if (sends_table) {
      table_word = block.Gather({reinterpret_cast<const char*>(table.data()), table.size_bytes()}) /
                   kWordBytes;
    }
    size_t place = task.chunks + kWordsOf<kernels::Chunk> + index * kWordsOf<ColumnRef>;
    for (const RowMap::Slice& slice : slices) {
      const ChunkColumn& column = slice.chunk->columns[SchemaIndex(query, input)];
      ColumnRef ref = sends_cells ? GatherLookedUp(input, index, column, values, slice, block)
                                  : GatherColumn(column, slice, rows.IsPooled(*slice.chunk), block);
      if (sends_table) {
        ref.flags |= kernels::kHasLookup | (leased ? kernels::kLookupIsLeased : 0);
        ref.lookup = static_cast<uint32_t>(table_word);
        ref.lookup_size = static_cast<uint32_t>(table.size() - 1);
      }
      block.Write(place, ref);
      place += task.chunk_words;
    }
  }
}

size_t OutlierWords(size_t key_words) { return key_words + kWordsOf<Outlier>; }

}  // namespace

void ScanCost::Add(const Query& query, const ScanInputs& inputs, const Program& program,
                   size_t max_block_bytes, std::optional<LeasedLookups> leased) {
  const bool looks_up_on_host = !leased && LooksUpOnHost(query, inputs, max_block_bytes);
  fixed_bytes += sizeof(kernels::Task) + program.code.size() * kWordBytes +
                 2 * size_t{kernels::kColumnAlignmentBytes};
  if (inputs.has_text && !leased && !looks_up_on_host) {
    fixed_bytes += LookupWords(query, inputs) * kWordBytes;
  }
  bytes_per_segment += sizeof(kernels::Segment) + sizeof(kernels::Unit);
  constant_bytes += program.cells.size() * sizeof(Cell);
  rows.bytes_per_slice += sizeof(kernels::Chunk);
  for (const Input& input : inputs.inputs) {
    const SourceColumn& column = query.source.columns[SchemaIndex(query, input)];
    const bool sends_cells = SendsCellPerRow(input, looks_up_on_host);
    const size_t bits =
        sends_cells ? 8 * sizeof(Cell) : column.value_bits + (column.facts.has_nulls ? 1 : 0);
    rows.bits_per_row += bits;
    if (sends_cells) rows.bits_per_pooled_row += bits;
    // Its padding, and the rows back to a tile boundary.
    rows.bytes_per_slice += sizeof(ColumnRef) + 2 * size_t{kernels::kColumnAlignmentBytes} +
                            bits * kernels::kTileAlignmentRows / 8;
  }
}

size_t ScanCost::SegmentsThatFit(size_t wanted, size_t report_bytes, size_t max_block_bytes) const {
  return std::clamp<size_t>(
      std::min(max_block_bytes / report_bytes, max_block_bytes / 8 / bytes_per_segment), 1, wanted);
}

size_t ScanCost::BytesLeftForRows(size_t segments, size_t max_block_bytes) const {
  const size_t taken = fixed_bytes + constant_bytes + segments * bytes_per_segment;
  return max_block_bytes - std::min(taken, max_block_bytes);
}

TableShape TableShape::For(const Program& program, uint64_t groups, uint64_t rows) {
  if (program.layout.key_words == 0) return {};
  const uint64_t capacity =
      std::max(2 * std::min(groups, rows * program.entries_per_row), kMinCapacity);
  const bool is_dense =
      program.key_space > 0 && program.key_space <= std::max(2 * capacity, kAlwaysDenseKeys);
  return {is_dense ? program.key_space : capacity, is_dense};
}

kernels::Task WriteScan(const Query& query, const ScanInputs& inputs, const Program& program,
                        const HostValues& values, const RowMap& rows, TableShape shape,
                        size_t max_block_bytes, Block& block, std::optional<LeasedLookups> leased) {
  kernels::Task task{.kind = kernels::kScanRows,
                     .flags = shape.key_is_slot ? uint16_t{kernels::kKeyIsSlot} : uint16_t{0},
                     .code = block.Append<uint64_t>(program.code),
                     .set_count = 1,
                     .capacity = static_cast<uint32_t>(shape.capacity),
                     .key_words = static_cast<uint32_t>(program.layout.key_words),
                     .entry_words = static_cast<uint32_t>(program.layout.words),
                     .hash_seed = HashSeed()};
  task.merges = task.code + program.merges_word;
  const bool looks_up_on_host = !leased && LooksUpOnHost(query, inputs, max_block_bytes);
  WriteChunks(query, inputs, values, rows, looks_up_on_host, leased, task, block);
  return task;
}

size_t ReportWords(const Program& program, uint64_t entries, size_t outliers) {
  return kWordsOf<kernels::Report> + 1 + outliers * OutlierWords(program.layout.key_words) +
         entries * program.layout.words;
}

void ReserveReports(kernels::Task& task, const HostValues& values, size_t outlier_capacity,
                    size_t count, size_t gap_words, Block& block) {
  task.outliers = kWordsOf<kernels::Report> + (values.has_errors() ? 1 : 0);
  task.outlier_capacity = outlier_capacity;
  task.report_words = task.outliers + outlier_capacity * OutlierWords(task.key_words);
  if ((task.flags & kernels::kTableIsLeased) == 0) {
    task.table = task.report_words;
    task.report_words += task.capacity * task.entry_words;
  }
  task.report_words += gap_words;
  task.output = block.ReserveOutput(count * task.report_words);
}

absl::Status ScanReport::RowErrors(const HostValues& values) const {
  const uint32_t errors = static_cast<uint32_t>(words_[0]) & ~uint32_t{kernels::kTableIsFull};
  if (errors == 0) return absl::OkStatus();
  if ((errors & kernels::kHostError) != 0) return values.error(static_cast<uint32_t>(words_[1]));
  return RowErrorStatus(errors);
}

std::span<const uint64_t> ScanReport::outlier_words() const {
  const size_t count = std::min(outlier_count(), task_.outlier_capacity);
  return {words_ + task_.outliers, count * OutlierWords(task_.key_words)};
}

}  // namespace gpuagg::engine

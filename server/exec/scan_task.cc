#include "server/exec/scan_task.h"

#include <random>
#include <vector>

#include "server/base/request_scope.h"
#include "server/exec/joined_sides.h"
#include "server/exec/row_values.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;
using kernels::ColumnRef;

// Fused calls share their loads, and most of them drop a row at their first filter. So about this
// many cost as much as one program.
constexpr size_t kFusedCallsPerProgramCost = 4;

size_t SchemaIndex(const Query& query, const Input& input) {
  return query.plan().columns[input.column];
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

Cell CellOfSide(const RowReader& rows, const Input& input, const SourceChunk& chunk, uint32_t row) {
  const std::optional<Int128> held = rows.Held(input.column, chunk, row);
  const int word = input.expr.op == Op::kNumericWord ? input.expr.index : 0;
  return held ? Cell{.value = static_cast<int64_t>(*held >> 64 * word)} : Cell{.is_null = 1};
}

// Points a joined input at its table, which `column` already describes.
void DescribeJoined(const Query& query, const Input& input, const LookupTable& table,
                    ColumnRef& column) {
  column.values_byte = table.pooled != nullptr ? table.pooled_bytes : table.cells.size_bytes();
  const Join* join = query.plan().JoinOf(input.column);
  if (input.expr == join->row)
    query.joins->index(join - query.plan().joins.data()).Describe(column);
}

ColumnRef GatherLookedUp(const RowReader& rows, const Input& input, const LookupTable& table,
                         const RowMap::Slice& slice, Block& block) {
  std::vector<Cell> cells;
  cells.reserve(slice.end - slice.begin + 1);
  for (uint32_t row = slice.begin; row < slice.end; ++row) {
    cells.push_back(input.is_of_side() ? CellOfSide(rows, input, *slice.chunk, row)
                                       : table.CellOfRow(rows, input.column, *slice.chunk, row));
  }
  cells.push_back(table.null_cell());
  return {.encoding = kernels::kRowNumbers,
          .flags = kernels::kHasLookup,
          .lookup = static_cast<uint32_t>(block.Gather(std::move(cells)) / kWordBytes),
          .lookup_size = slice.end - slice.begin};
}

}  // namespace

uint64_t HashSeed() {
  static const uint64_t seed = std::random_device()();
  return seed;
}

void ScanTask::WriteChunks(const RowMap& rows, kernels::Task& task, Block& block) const {
  const Query& query = scan->query();
  const ScanInputs& inputs = scan->inputs();
  const HostValues& values = scan->values();
  const bool on_host = looks_up_on_host();
  size_t next_leased_word = leased_lookups.value_or(0);
  const std::span slices = rows.slices();
  task.chunk_words = kWordsOf<kernels::Chunk> + inputs.inputs.size() * kWordsOf<ColumnRef>;
  task.chunk_count = static_cast<uint32_t>(slices.size());
  task.chunks = block.Reserve(slices.size() * task.chunk_words);
  for (size_t i = 0; i < slices.size(); ++i) {
    const auto position = query.source.first_position + static_cast<int64_t>(slices[i].first_row());
    block.Write(task.chunks + i * task.chunk_words,
                kernels::Chunk{position, slices[i].listed_rows(), slices[i].row_list});
  }
  for (size_t index = 0; index < inputs.inputs.size(); ++index) {
    const Input& input = inputs.inputs[index];
    const bool has_table = input.needs_table || input.is_joined;
    const auto table = has_table ? values.table(index).cells : std::span<const Cell>();
    const bool sends_cells = input.is_per_row() || (on_host && !table.empty());
    const bool sends_table = !table.empty() && !sends_cells;
    size_t table_word = 0;
    if (sends_table && leased_lookups) {
      table_word = next_leased_word;
      next_leased_word += PaddedWords(table.size());
    } else if (sends_table) {
      table_word = block.Gather({reinterpret_cast<const char*>(table.data()), table.size_bytes()}) /
                   kWordBytes;
    }
    size_t place = task.chunks + kWordsOf<kernels::Chunk> + index * kWordsOf<ColumnRef>;
    for (const RowMap::Slice& slice : slices) {
      ColumnRef ref{.encoding = kernels::kJoined};
      if (sends_cells) {
        ref =
            GatherLookedUp({query, values.first_call()}, input, values.table(index), slice, block);
      } else {
        if (!input.is_joined) {
          ref = GatherColumn(slice.chunk->columns[SchemaIndex(query, input)], slice,
                             rows.IsPooled(*slice.chunk), block);
        }
        if (has_table) values.table(index).Describe(table_word, leased_lookups.has_value(), ref);
        if (input.is_joined) DescribeJoined(query, input, values.table(index), ref);
      }
      block.Write(place, ref);
      place += task.chunk_words;
    }
  }
}

void Footprint::Add(const Footprint& other) {
  fixed_bytes += other.fixed_bytes;
  constant_bytes += other.constant_bytes;
  bytes_per_segment += other.bytes_per_segment;
  report_bytes += other.report_bytes;
  rows.bytes_per_slice += other.rows.bytes_per_slice;
  rows.bits_per_row += other.rows.bits_per_row;
  rows.bits_per_pooled_row += other.rows.bits_per_pooled_row;
  row_cost += other.row_cost;
}

uint64_t ScanTask::row_cost() const {
  return program->row_cost * DivideUp(fused_calls, kFusedCallsPerProgramCost);
}

Footprint ScanTask::footprint() const {
  constexpr size_t kPaddingBytes = 2 * size_t{kernels::kColumnAlignmentBytes};
  const Query& query = scan->query();
  const bool on_host = looks_up_on_host();
  const size_t report_words =
      ReportWords(*program, leased_table ? 0 : table.capacity, outlier_capacity) + gap_words;
  Footprint footprint{
      .fixed_bytes = key_splits() * (sizeof(kernels::Task) + sizeof(kernels::Segment) +
                                     sizeof(kernels::Unit)) +
                     program->code.size() * kWordBytes + kPaddingBytes,
      .constant_bytes = fused_calls * program->cells.size() * sizeof(Cell),
      .bytes_per_segment = sizeof(kernels::Segment) + sizeof(kernels::Unit),
      .report_bytes = key_splits() * fused_calls * report_words * kWordBytes,
      .rows = {.bytes_per_slice = sizeof(kernels::Chunk)},
      .row_cost = row_cost()};
  footprint.fixed_bytes += step_bytes;
  if (step_bytes > 0) footprint.bytes_per_segment += sizeof(kernels::Unit);
  if (scan->inputs().has_text && !leased_lookups && !on_host) {
    footprint.fixed_bytes += scan->LookupWords() * kWordBytes;
  }
  for (const Input& input : scan->inputs().inputs) {
    const SourceColumn& column = query.source.columns[SchemaIndex(query, input)];
    const size_t index = &input - scan->inputs().inputs.data();
    const bool sends_cells = input.is_per_row() || (on_host && scan->MaySendTable(index));
    const size_t stored_bits =
        input.is_joined ? 0 : column.value_bits + (column.stats.has_nulls ? 1 : 0);
    const size_t bits = sends_cells ? 8 * sizeof(Cell) : stored_bits;
    footprint.rows.bits_per_row += bits;
    if (sends_cells) footprint.rows.bits_per_pooled_row += bits;
    // A slice may begin with rows that it does not need, back to a tile boundary.
    footprint.rows.bytes_per_slice +=
        sizeof(ColumnRef) + kPaddingBytes + bits * kernels::kTileAlignmentRows / 8;
  }
  return footprint;
}

kernels::Task ScanTask::StartTask(size_t segments, Block& block) const {
  const bool shares_report = staged_words > 0 || (segments_share_report && segments > 1);
  const bool is_list = leased_table && leased_table->is_list;
  const uint32_t code = block.Append<uint64_t>(program->code);
  return {.kind = kernels::kScanRows,
          .flags = static_cast<uint16_t>((table.key_is_slot ? kernels::kKeyIsSlot : 0) |
                                         (leased_table ? kernels::kTableIsLeased : 0) |
                                         (is_list ? kernels::kTableIsList : 0) |
                                         (staged_words > 0 ? kernels::kIsStaged : 0) |
                                         (shares_report ? kernels::kSharesReports : 0)),
          .code = code,
          .merges = code + program->merges_word,
          .set_count = static_cast<uint32_t>(fused_calls),
          .capacity = static_cast<uint32_t>(table.capacity),
          .key_words = static_cast<uint32_t>(program->layout.key_words),
          .entry_words = static_cast<uint32_t>(program->layout.words),
          .hash_seed = HashSeed(),
          .partition = partition};
}

void ScanTask::AddTask(std::span<const kernels::Segment> segments, Block& block,
                       kernels::Task& task) const {
  const size_t reports =
      (task.flags & kernels::kSharesReports) != 0 ? 1 : segments.size() * key_splits();
  task.outliers = kWordsOf<kernels::Report> + (scan->values().has_errors() ? 1 : 0);
  task.outlier_capacity = outlier_capacity;
  task.report_words = task.outliers + outlier_capacity * OutlierWords(task.key_words);
  if (leased_table) {
    task.table = static_cast<uint32_t>(leased_table->first_word);
    task.table_words_per_segment = static_cast<uint32_t>(leased_table->words_per_segment);
    task.overflow = static_cast<uint32_t>(leased_table->overflow);
    task.overflow_capacity = static_cast<uint32_t>(leased_table->overflow_capacity);
  } else {
    task.table = staged_words > 0 ? kStagedTableWord : task.report_words;
    task.report_words = task.table + task.capacity * task.entry_words;
  }
  if (reports > 1) task.report_words += gap_words;
  task.output = staged_words > 0 ? block.ReserveScratch(staged_words)
                                 : block.ReserveOutput(reports * fused_calls * task.report_words);
  if (key_splits() == 1) return block.AddTask(task, segments, row_cost());

  const uint64_t hashes = kernels::hashes_per_part(partition, key_splits());
  kernels::Task split = task;
  for (uint64_t first = 0; first <= ~partition.left_out; first += hashes) {
    const uint64_t last = std::min<uint64_t>(hashes - 1, ~partition.left_out - first);
    split.partition = {static_cast<uint32_t>(partition.first + first),
                       ~static_cast<uint32_t>(last)};
    block.AddTask(split, segments, row_cost());
    split.table += task.table_words_per_segment;
    split.output += task.report_words;
  }
}

absl::Status ScanTask::Write(const RowMap& rows, std::span<const kernels::Segment> segments,
                             CellsOf cells_of, Block& block, kernels::Task& task) const {
  task = StartTask(segments.size(), block);
  WriteChunks(rows, task, block);

  const size_t constant_words = program->cells.size() * kWordsOf<Cell>;
  (has_call_per_segment ? task.constant_words_per_segment : task.constant_words_per_set) =
      constant_words;
  task.constants = block.Append(cells_of(0));
  for (size_t call = 1; call < (has_call_per_segment ? segments.size() : fused_calls); ++call) {
    if (!RequestScope::Spend(0)) return RequestScope::status();
    block.Append(cells_of(call));
  }
  AddTask(segments, block, task);
  return RequestScope::status();
}

void ScanTask::WriteForColumns(std::span<const std::span<const uint64_t>> columns,
                               std::span<const kernels::Segment> segments, Block& block,
                               kernels::Task& task) const {
  task = StartTask(segments.size(), block);
  task.chunk_count = 1;
  task.chunk_words = kWordsOf<kernels::Chunk> + columns.size() * kWordsOf<ColumnRef>;
  task.chunks = block.Reserve(task.chunk_words);
  block.Write(task.chunks, kernels::Chunk{.rows = static_cast<uint32_t>(columns[0].size())});
  size_t place = task.chunks + kWordsOf<kernels::Chunk>;
  for (const std::span<const uint64_t> column : columns) {
    const size_t first =
        block.Gather({reinterpret_cast<const char*>(column.data()), column.size_bytes()});
    block.Write(place, ColumnRef{.values_byte = first, .encoding = kernels::kInt64s});
    place += kWordsOf<ColumnRef>;
  }
  AddTask(segments, block, task);
}

}  // namespace gpuagg::engine

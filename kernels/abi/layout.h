// What the host writes for a launch, and what the kernel writes back. Both compile the headers of
// this folder. aggregate.cl defines task, segment, unit, team, report and entry.
//
//   arena         A launch's input buffer, or its output buffer.
//   block         One job's Tasks and all that they point to. It can be copied anywhere in the
//                 input arena, since only the Units say where it is.
//   data          The columns and look-up tables that travel with a block.
//   pool          The device buffer that holds resident tables.
//   group buffer  The device buffer that holds leased tables.
//   scratch       The device buffer that holds the reports of staged scans, for one launch.
//   chunk         Rows whose columns are each one array, in the pool or in a block's data.
//   cell          A constant, a parameter or a look-up result that the host has computed.
//
// The input arena is:  Launches | block | its data | block | its data | ... | Units
// Offsets count 64-bit words from their block's start, unless a comment says otherwise.
#ifndef GPUAGG_KERNELS_ABI_LAYOUT_H_
#define GPUAGG_KERNELS_ABI_LAYOUT_H_

#include "kernels/abi/hashing.h"
#include "kernels/abi/portable.h"

SHARED_BEGIN

enum {
  // Columns start on such a boundary, so that tiles can be loaded as vectors.
  kColumnAlignmentBytes = 64,
  // A tile starts at a multiple of this row, so that its bits start at a byte.
  kTileAlignmentRows = 8,
  // A tile is loaded whole, so every buffer that holds columns ends in this much slack.
  kTileSlackBytes = 1024,
};

// The arena starts with a Launch for each kernel: first the generic one, then the specialised ones,
// and then those of the phases in stages.cl.
enum { kMaxKernels = 32 };
enum Phase {
  kClearPhase = kMaxKernels,
  kPlacePhase,
  kScatterPhase,
  kSelectPhase,
  kRescanPhase,
  kNarrowPhase,
  kCountPhase,
  kPrunePhase,
  kEndOfPhases,
};
// The clear phase has a count of units, but no list. They cover the start of the scratch buffer.
enum { kWordsPerClearedUnit = 4096 };

struct Launch {
  uint32_t units;  // from the arena's start
  uint32_t unit_count;
};

// What one work-group does at a time. As a team it shares each segment in turn. Otherwise each
// work-item takes whole segments alone, and needs no atomics. For a step of a later phase, a unit
// is part `first_segment` of `segment_count`.
struct Unit {
  uint32_t block;  // `block`, `data`, `output` and `scratch` count from their buffer's start
  uint32_t data;
  uint32_t output;
  uint32_t scratch;
  uint32_t task;
  uint32_t first_segment;
  uint32_t segment_count;
  uint32_t is_team;
};

enum TaskKind {
  kScanRows,
  // These work on a table in the group buffer. Their segments are runs of its entries.
  kClearEntries,
  kWriteWords,    // copies one-word entries from the block's data, at Segment::origin
  kFoldEntries,   // merges in the same entries of the set_count - 1 tables that follow it
  kCountEntries,  // writes each segment's number of used entries, a word each
  kCopyEntries,   // writes that number, then those entries, at Segment::origin
};

enum TaskFlags {
  kKeyIsSlot = 1,      // the keys are dense, so they need no hashing
  kTableIsLeased = 2,  // the table is in the group buffer, and outlives the launch
  kSharesReports = 4,  // all segments use the first one's reports, cleared before the launch
  kIsStaged = 8,       // that report is in the scratch buffer: see stages.cl
  kTableIsList = 16,   // each segment's leased table is a list of values, which starts empty
};

// A scan runs one program over segments of rows, once for each set of constants. Each segment and
// set gets a report in the output arena: a Report, outlier records and, unless leased, a table.
struct Task {
  uint16_t kind;
  uint16_t flags;
  uint32_t chunk_count;
  uint32_t segments;
  uint32_t output;  // from the block's output, or from its scratch if staged

  uint32_t code;
  uint32_t merges;  // a Merge byte for each word of an entry
  uint32_t chunks;
  uint32_t chunk_words;

  uint32_t constants;
  uint32_t constant_words_per_segment;  // 0 if segments share them
  uint32_t set_count;
  uint32_t constant_words_per_set;

  uint32_t report_words;
  uint32_t outliers;  // from the report's start
  uint32_t outlier_capacity;
  uint32_t table;  // from the report's start, or from the group buffer's if leased

  uint32_t table_words_per_segment;  // of a leased table; 0 if segments share it
  uint32_t capacity;                 // in entries
  uint32_t key_words;
  uint32_t entry_words;

  uint64_t hash_seed;
  struct Partition partition;  // only its keys are aggregated

  // A key that finds no room in a leased table gets an entry in the *overflow list*, which is at
  // this word of the group buffer, after the table. The list's first word counts its entries, and
  // they follow from kOverflowHeaderWords on. A key may have any number of them.
  uint32_t overflow;
  uint32_t overflow_capacity;
};

enum { kOverflowHeaderWords = 16 };

// Whether each entry of each set has a place of its own in a team's cache.
SHARED_FUNCTION bool caches_every_entry(SHARED_GLOBAL const struct Task* task,
                                        uint64_t cache_words) {
  return (task->key_words == 0 || (task->flags & kKeyIsSlot) != 0) &&
         (uint64_t)task->set_count * task->capacity * task->entry_words <= cache_words;
}

// Rows from `first` on in chunk `origin`, running on into the next chunks if need be.
struct Segment {
  uint32_t origin;
  uint32_t first;
  uint32_t count;
};

// In a block, each Chunk is followed by a ColumnRef for each input of the program.
struct Chunk {
  int64_t first_position;
  uint32_t rows;
  // If not 0, the chunk's rows are those in a list of `rows` uint32 row numbers, which starts in
  // the pool at kColumnAlignmentBytes times one less than this.
  uint32_t row_list;
};

enum Encoding {
  kBits,
  kInt8s,
  kInt16s,
  kInt32s,
  kInt64s,
  kFloat32s,
  kFloat64s,
  kRowNumbers,
  kInt128s,
  // These are for joins, and have no column: the look-up table takes the accumulator's values. The
  // first is for a side's column, and the others for the index of its key (see
  // kernels/vm/joins.cl). ColumnRef::values_byte is the table's size in bytes, and `validity_byte`
  // the least dense key.
  kJoined,
  kDenseKeys,
  kHashedKeys,
};

enum ColumnFlags {
  kIsInPool = 1,
  kHasValidity = 2,
  kHasLookup = 4,
  kLookupIsLeased = 8,
  // The Cells replace only the lookup_size values of an ascending uint32 list, which follows them.
  kLookupIsSparse = 16,
  // In place of Cells, a *compact* table has integers of one of these widths: first the value for
  // NULL, and then those for the values from 0 on. The least integer stands for a NULL result.
  kLookupHasInt8s = 32,
  kLookupHasInt32s = 64,
  kLookupHasInt64s = 128,
  kLookupIsCompact = kLookupHasInt8s | kLookupHasInt32s | kLookupHasInt64s,
  // The table is compact, and starts in the pool at kColumnAlignmentBytes times ColumnRef::lookup.
  kLookupIsPooled = 256,
};

SHARED_FUNCTION uint32_t bits_of_compact_table(uint32_t flags) {
  return (flags & kLookupHasInt8s) != 0 ? 8 : (flags & kLookupHasInt32s) != 0 ? 32 : 64;
}
SHARED_FUNCTION int64_t null_of_compact_table(uint32_t bits) {
  return (int64_t)(~0UL << (bits - 1));
}

struct ColumnRef {
  uint64_t values_byte;  // from the block's data, or from the pool's start
  uint64_t validity_byte;
  uint32_t encoding;
  uint32_t flags;
  // The offset of the Cells that replace the values 0 to lookup_size - 1, and then NULL. It counts
  // from the block's data, or from the group buffer's start if leased.
  uint32_t lookup;
  uint32_t lookup_size;
};

// A value that the host has worked out.
struct Cell {
  int64_t value;
  uint32_t is_null;
  uint32_t error;  // if not 0, a row that uses the cell fails
};

// The room that the list of a sparse look-up table takes, in Cells. It is never empty.
SHARED_FUNCTION uint64_t cells_of_codes(uint64_t count) {
  return count / (sizeof(struct Cell) / sizeof(uint32_t)) + 1;
}

enum { kTableIsFull = 1 << 25, kTableHasOverflowed = 1 << 26 };

// If any Cell of the task has an error, a second word follows: the greatest Cell::error that a row
// met.
struct Report {
  uint32_t errors;    // RowError bits, and the two above
  uint32_t outliers;  // how many there were, which may be more than were recorded
};

// How two values of an entry's word are combined. Zero is the identity of each.
enum Merge {
  kMergeAdd,
  kMergeMax,
  kMergeOr,
  kMergeXor,
  // These compare strings: see kernels/operators/text_states.cl.
  kMergeLeastText,
  kMergeGreatestText,
};

SHARED_FUNCTION bool merges_texts(uint32_t merge) { return merge >= kMergeLeastText; }

// REQUIRES: !merges_texts(merge).
SHARED_FUNCTION uint64_t merged(uint32_t merge, uint64_t a, uint64_t b) {
  if (merge == kMergeAdd) return a + b;
  if (merge == kMergeMax) return a > b ? a : b;
  return merge == kMergeOr ? a | b : a ^ b;
}

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_LAYOUT_H_

// The bytecode machine: the state of one work-item as it runs a program.
//
// Every register holds one int64 for each row of a tile, and has a Mask of the rows that are NULL.
//   accumulator  The left input of an instruction, and its result.
//   operand      The right input, fetched from a column, a constant or a temporary.
//   temporaries  Intermediate values. A numeric of several words takes several in a row: a *slot*.
//   live rows    The rows that have passed the filters so far, and have not failed.
//   set          The constants of one call. Calls with the same bytecode read each tile once, and
//                run the program on it once for each set.
//
// operands.cl fetches operands, expressions.cl computes on one word and numerics.cl on several, and
// words.cl writes to entries. The same source makes three kernels: the *generic* one interprets any
// program, the *lean* one leaves out a few instructions, and a *specialised* one runs one program.
//
// The host defines the tuning:
//   GROUP_SIZE        work-items in a work-group: 1 on a CPU
//   TILE_ROWS         rows that a work-item holds at once: a multiple of 8, at most 64
//   CACHE_WORDS       local memory for a team's entries; 0 if the device runs no teams
//   CORE_CACHE_WORDS  the largest table that a CPU core's own cache is taken to hold
//   WARPS_CAN_SPLIT   see warps.cl
#ifndef GPUAGG_KERNELS_VM_MACHINE_CL_
#define GPUAGG_KERNELS_VM_MACHINE_CL_

#include "kernels/abi/bytecode.h"
#include "kernels/abi/layout.h"
#include "kernels/abi/row_error.h"
#include "kernels/abi/strips.h"

#define HAS_TEAMS (CACHE_WORDS > 0)
// A longer tile stays in memory, where loops over it become vector code.
#define TILE_IS_IN_REGISTERS (TILE_ROWS <= 16)

// See operators/float_cache.cl.
#if !TILE_IS_IN_REGISTERS && HAS_FP64 && HAS_CPU_BUILTINS && \
    (defined(__FMA__) || defined(__aarch64__))
#define HAS_FLOAT_CACHE 1
#else
#define HAS_FLOAT_CACHE 0
#endif

// Starts to fetch a cache line, at any address.
#if HAS_CPU_BUILTINS
#define PREFETCH(address) __builtin_prefetch((const void*)(size_t)(address))
#else
#define PREFETCH(address)
#endif
#define LINE_BYTES 64

// One bit for each row of a tile.
#if TILE_ROWS > 32
typedef ulong Mask;
#else
typedef uint Mask;
#endif
#define MASK_BITS (8 * (int)sizeof(Mask))
#define ALL_ROWS (~(Mask)0 >> (MASK_BITS - TILE_ROWS))
#define BIT(condition, j) ((Mask)(condition) << (j))
#define HAS(mask, j) (((mask) >> (j)) & 1)

// For loops without branches. `sign` is all ones or all zeros.
#define ALL_IF(condition) ((condition) ? ~0UL : 0UL)
#define NEGATED_IF(sign, bits) (((bits) ^ (sign)) - (sign))

#if HAS_CPU_BUILTINS
INLINE int first_row_of(Mask rows) { return rows == 0 ? 64 : __builtin_ctzl(rows); }
#else
INLINE int first_row_of(Mask rows) { return MASK_BITS - 1 - (int)clz(rows & (0 - rows)); }
#endif

// Loops over the rows of a mask. The body may index arrays in memory, such as the temporaries, but
// not the accumulator or the operand, which a GPU keeps in hardware registers.
#define EACH_STORED_ROW_IN(j, mask)                              \
  for (Mask left_ = (mask), j = first_row_of(left_); left_ != 0; \
       left_ &= left_ - 1, j = first_row_of(left_))

// EACH_ROW loops over all of a tile's rows, and EACH_ROW_IN over a mask's. Both may index anything.
#if !TILE_IS_IN_REGISTERS
#if HAS_CPU_BUILTINS && defined(KERNEL_NUMBER)
// PoCL unrolls a loop only if asked to. Some loops cannot be unrolled, and need no warning.
#pragma clang diagnostic ignored "-Wpass-failed"
#define EACH_ROW(j) _Pragma("clang loop interleave_count(4)") for (int j = 0; j < TILE_ROWS; ++j)
#else
#define EACH_ROW(j) for (int j = 0; j < TILE_ROWS; ++j)
#endif
#define EACH_ROW_IN(j, mask) EACH_STORED_ROW_IN (j, mask)
#else
// An array stays in registers only if every index into it is a constant.
#define EACH_ROW(j) _Pragma("unroll") for (int j = 0; j < TILE_ROWS; ++j)
#define EACH_ROW_IN(j, mask) \
  EACH_ROW (j)               \
    if (HAS(mask, j))
#endif

// As EACH_ROW_IN, for a body so short that finding the next bit of a full mask would cost more.
#define DO_FOR_ROWS_IN(j, mask, body)                             \
  if (!TILE_IS_IN_REGISTERS && (mask) == ALL_ROWS) {              \
    _Pragma("unroll 4") for (int j = 0; j < TILE_ROWS; ++j) body; \
  } else {                                                        \
    EACH_ROW_IN (j, mask) body;                                   \
  }

// A specialised kernel is this same source, with a scan's instructions and the shape of its data
// defined as constants: see server/device/opencl/specialization.cc. KNOWN() gives such a constant
// there, and the run-time value in the generic kernel.
#ifdef KERNEL_NUMBER
#define IS_SPECIALIZED 1
#define KNOWN(name, at_run_time) KNOWN_##name
#else
#define IS_SPECIALIZED 0
#define KERNEL_NUMBER 0
#define KNOWN(name, at_run_time) (at_run_time)
#define KNOWN_INPUTS
#endif

// As EACH_ROW, for a body that indexes only temporaries. A specialised kernel can keep those in
// registers if it unrolls. The generic one cannot, and would only grow.
#if IS_SPECIALIZED || !TILE_IS_IN_REGISTERS
#define EACH_STORED_ROW(j) EACH_ROW (j)
#else
#define EACH_STORED_ROW(j) _Pragma("unroll 1") for (int j = 0; j < TILE_ROWS; ++j)
#endif

// See abi/lean.h.
#ifndef IS_LEAN
#define IS_LEAN 0
#endif

// See abi/strips.h. The other kernels have room for the keys of a whole tile.
#define HAS_STRIPS (!IS_LEAN && !IS_SPECIALIZED)
#define STRIP_ROWS(m) (HAS_STRIPS ? (m)->strip_rows : TILE_ROWS)

// As EACH_ROW, for a body that writes or hashes keys. Only a strip's own rows have any.
#define DO_FOR_KEY_ROWS(j, body)   \
  if (STRIP_ROWS(m) < TILE_ROWS) { \
    EACH_ROW_IN (j, m->live) body; \
  } else {                         \
    EACH_ROW (j) body;             \
  }

// A team's entries in local memory. Each word has `copies` copies side by side, so that
// neighbouring work-items neither contend nor share a bank.
typedef struct {
  __local ulong* words;
  uint slots;
  uint copies;
  uint copy;  // this work-item's
} Cache;

// An entry is addressed by its first word: in the table or, if this bit is set, in the cache.
#define IN_CACHE 0x80000000u

#define SCRATCH_TILES (TILE_IS_IN_REGISTERS ? 3 : 6)

typedef struct {
#if TILE_IS_IN_REGISTERS
  long acc[TILE_ROWS];
  long operand[TILE_ROWS];
  uint entry[TILE_ROWS];
#else
  // The arrays lie outside the struct, since one inside would force all its members into memory.
  __private long* tiles;
  __private long* acc;  // `acc` and `operand` are the two halves of `tiles`, in either order
  __private long* operand;
  __private uint* entry;
#endif
  Mask null;
  Mask operand_null;
  Mask live;
  // Rows that had an error. They never become live again, since their values may lie outside the
  // ranges that the compiler proved.
  Mask failed;
  // The only entry of a program without keys. If the cache holds every entry, its first.
  uint first_entry;
  bool has_keys;
  bool is_team;
  bool table_is_full;
  bool has_overflowed;  // its keys now go straight to the overflow list
  uint strip_rows;

  // These arrays are indexed at run time, so they too lie outside the struct.
  __private long* temporaries;
  __private long* keys;
  __private long* scratch;  // SCRATCH_TILES, for the instructions that loop over rows
  __private Mask* temporary_nulls;
  __private Mask* saved_masks;

  __global const struct Task* task;
  __global const ulong* code;
  __global const struct Cell* constants;
  __global const struct Chunk* chunk;
  __global const uchar* data;
  __global const uchar* pool;
  __global ulong* groups;
  uint row;  // the tile's first row, counted from the start of its chunk

  __global ulong* report;
  __global ulong* table;
  Cache cache;
#if HAS_FLOAT_CACHE
  __private struct FloatCache* float_cache;
#endif
} Machine;

// Puts the accumulator and the operand back in their first places, and loses their values. A
// specialised kernel then knows their addresses at every instruction.
INLINE void reset_tiles(Machine* m) {
#if !TILE_IS_IN_REGISTERS
  m->acc = m->tiles;
  m->operand = m->tiles + TILE_ROWS;
#endif
}

INLINE void swap_tiles(Machine* m) {
#if TILE_IS_IN_REGISTERS
  EACH_ROW (j) {
    const long value = m->acc[j];
    m->acc[j] = m->operand[j];
    m->operand[j] = value;
  }
#else
  __private long* tile = m->acc;
  m->acc = m->operand;
  m->operand = tile;
#endif
}

// Moves the operand into the accumulator, and leaves the operand undefined.
INLINE void take_operand(Machine* m) {
#if TILE_IS_IN_REGISTERS
  EACH_ROW (j) m->acc[j] = m->operand[j];
#else
  swap_tiles(m);
#endif
}

INLINE __private long* temporary(Machine* m, uint index) {
  return m->temporaries + index * TILE_ROWS;
}

INLINE __private long* key_tile(Machine* m, uint word) { return m->keys + word * STRIP_ROWS(m); }
INLINE __private long* scratch(Machine* m, uint index) { return m->scratch + index * TILE_ROWS; }

INLINE bool key_is_slot(Machine* m) { return KNOWN(key_is_slot, m->task->flags & kKeyIsSlot); }
INLINE bool caches_all(Machine* m) { return KNOWN(caches_all, m->first_entry & IN_CACHE); }

INLINE __global struct Report* report_of(Machine* m) { return (__global struct Report*)m->report; }

// Reports these RowError bits if any of `rows` is live, and ends those rows.
INLINE void fail_rows(Machine* m, Mask rows, uint errors) {
  if ((rows & m->live) == 0) return;
  atomic_or(&report_of(m)->errors, errors);
  m->failed |= rows & m->live;
  m->live &= ~rows;
}

// As fail_rows(), for rows that used a Cell with this error.
INLINE void fail_with_host_error(Machine* m, Mask rows, uint error) {
  if (!KNOWN(has_host_errors, true)) return;
  if ((rows & m->live) != 0) atomic_max((__global uint*)(m->report + 1), error);
  fail_rows(m, rows, kHostError);
}

#endif  // GPUAGG_KERNELS_VM_MACHINE_CL_

// Fetches an instruction's operand. A tile is loaded whole, even past the segment's ends, where its
// rows are not live.
#ifndef GPUAGG_KERNELS_VM_OPERANDS_CL_
#define GPUAGG_KERNELS_VM_OPERANDS_CL_

#include "kernels/abi/ordered_float.h"
#include "kernels/functions/row_functions.h"
#include "kernels/vm/machine.cl"

#if GROUP_SIZE == 1
// A core's own prefetcher stops at each page, and loses track among many columns and a table.
#define ROWS_AHEAD 256
#define LOAD_TILE(type, to, values, row)                                       \
  for (int j = 0; j < TILE_ROWS; j += LINE_BYTES / (int)sizeof(type))          \
    PREFETCH((__global const type*)(values) + (size_t)(row) + ROWS_AHEAD + j); \
  EACH_ROW (j) to[j] = ((__global const type*)(values))[(size_t)(row) + j]
#else
#define LOAD_TILE(type, to, values, row)                                     \
  _Pragma("unroll") for (int j = 0; j < TILE_ROWS; j += 8) {                 \
    const type##8 v = ((__global const type##8 *)(values))[((row) + j) / 8]; \
    to[j] = v.s0, to[j + 1] = v.s1, to[j + 2] = v.s2, to[j + 3] = v.s3;      \
    to[j + 4] = v.s4, to[j + 5] = v.s5, to[j + 6] = v.s6, to[j + 7] = v.s7;  \
  }
#endif

// The index of the only set bit among twelve, written so that any compiler folds it.
#define ONLY_BIT(bits) \
  (((bits)&0xf00 ? 8 : 0) + ((bits)&0xf0 ? 4 : 0) + ((bits)&0xccc ? 2 : 0) + ((bits)&0xaaa ? 1 : 0))

INLINE Mask load_bits(__global const uchar* bitmap, uint row) {
  Mask bits = 0;
#pragma unroll
  for (int byte = 0; byte < TILE_ROWS / 8; ++byte) {
    bits |= (Mask)bitmap[(size_t)(row / 8) + byte] << (8 * byte);
  }
  return bits;
}

// Replaces each dictionary code in the operand by its place among `codes`, or else by -1. While the
// binary search runs, a row's word holds its code in the high half and its place in the low one.
INLINE void find_codes(Machine* m, __global const uint* codes, uint size) {
  EACH_ROW (j) m->operand[j] = (ulong)m->operand[j] << 32;
  for (uint left = size; left > 1; left -= left / 2) {
    EACH_ROW_IN (j, m->live) {
      const ulong word = m->operand[j];
      m->operand[j] += codes[(uint)word + left / 2] <= word >> 32 ? left / 2 : 0;
    }
  }
  EACH_ROW_IN (j, m->live) {
    const ulong word = m->operand[j];
    m->operand[j] = codes[(uint)word] == word >> 32 ? (long)(uint)word : -1;
  }
}

// Replaces each dictionary code in the operand by the Cell that the host computed for it.
INLINE void look_up(Machine* m, __global const struct Cell* cells, uint size) {
  Mask bad = 0, failed = 0, null = 0;
  uint error = 0;
  EACH_ROW_IN (j, m->live) {
    const bool is_null = HAS(m->operand_null, j);
    const bool is_known = !is_null && (ulong)m->operand[j] < size;
    const struct Cell cell = cells[is_known ? (uint)m->operand[j] : size];
    m->operand[j] = cell.value;
    bad |= BIT(!is_null && !is_known, j);
    null |= BIT(cell.is_null, j);
    failed |= BIT(cell.error != 0, j);
    error = max(error, cell.error);
  }
  m->operand_null = null;
  fail_rows(m, bad, kBadDictionaryIndex);
  fail_with_host_error(m, failed, error);
}

// As look_up(), in a compact table. One loop serves every width, to keep the kernel small.
INLINE void look_up_compact(Machine* m, __global const ulong* words, uint bits) {
  const Mask known = m->live & ~m->operand_null;
  EACH_ROW (j) {
    const ulong bit = (ulong)(HAS(known, j) ? (uint)m->operand[j] + 1 : 0) * bits;
    m->operand[j] = (long)(words[bit / 64] << (64 - bits - bit % 64)) >> (64 - bits);
  }
  m->operand_null = 0;
  EACH_ROW (j) m->operand_null |= BIT(m->operand[j] == null_of_compact_table(bits), j);
}

// In a specialised kernel, what all the chunks agree on becomes a constant.
INLINE struct ColumnRef column_of(Machine* m, uint input) {
  struct ColumnRef column = ((__global const struct ColumnRef*)(m->chunk + 1))[input];
#define INPUT(index, encodings, flags_of_any, flags_of_all)                        \
  if (input == index) {                                                            \
    column.flags = (column.flags & flags_of_any) | flags_of_all;                   \
    if ((encodings & (encodings - 1)) == 0) column.encoding = ONLY_BIT(encodings); \
  }
  KNOWN_INPUTS
  return column;
}

INLINE bool has_row_list(Machine* m) { return !IS_SPECIALIZED && m->chunk->row_list != 0; }

// Sets the operand to the numbers of the tile's rows in their chunk, for a chunk with a list of
// them. A row that is not live may be past the list's end, and gets 0.
INLINE void load_row_numbers(Machine* m) {
  __global const uchar* list = m->pool + (size_t)(m->chunk->row_list - 1) * kColumnAlignmentBytes;
  LOAD_TILE(uint, m->operand, list, m->row);
  EACH_ROW (j) m->operand[j] = HAS(m->live, j) ? m->operand[j] : 0;
}

// Reads a column at the rows of a list. One loop serves every width, to keep the kernel small.
INLINE void gather_tile(Machine* m, __global const uchar* base, struct ColumnRef column,
                        bool wants_high_word) {
  load_row_numbers(m);
  if (column.flags & kHasValidity) {
    __global const uchar* validity = base + column.validity_byte;
    EACH_ROW (j) m->operand_null |= BIT(~validity[m->operand[j] / 8] >> m->operand[j] % 8 & 1, j);
  }
  // Four bits for each Encoding: the logarithm of its width.
  const uint stride_shift = 0x706565430UL >> 4 * column.encoding & 15;
  const uint spare_bits = 64 - min(1u << stride_shift, 64u);
  __global const ulong* words = (__global const ulong*)(base + column.values_byte) +
                                (column.encoding == kInt128s && wants_high_word);
  EACH_ROW (j) {
    const uint bit = (uint)m->operand[j] << stride_shift;
    m->operand[j] = (long)(words[bit / 64] << (spare_bits - bit % 64)) >> spare_bits;
  }
  if (column.encoding == kBits)
    EACH_ROW (j) m->operand[j] &= 1;
}

INLINE void load_tile(Machine* m, __global const uchar* base, struct ColumnRef column,
                      bool wants_high_word) {
  __global const uchar* values = base + column.values_byte;
  if (column.flags & kHasValidity) {
    m->operand_null = ~load_bits(base + column.validity_byte, m->row);
  }
  switch (column.encoding) {
    case kBits: {
      const Mask bits = load_bits(values, m->row);
      EACH_ROW (j) m->operand[j] = HAS(bits, j);
      break;
    }
    case kInt8s:
      LOAD_TILE(char, m->operand, values, m->row);
      break;
    case kInt16s:
      LOAD_TILE(short, m->operand, values, m->row);
      break;
    case kInt32s:
    case kFloat32s:
      LOAD_TILE(int, m->operand, values, m->row);
      break;
    case kInt64s:
    case kFloat64s:
      LOAD_TILE(long, m->operand, values, m->row);
      break;
    case kInt128s:
      EACH_ROW (j) {
        m->operand[j] = ((__global const long*)values)[2 * ((size_t)m->row + j) + wants_high_word];
      }
      break;
    default:
      EACH_ROW (j) m->operand[j] = m->row + j;
  }
}

INLINE __global const ulong* lookup_table_of(Machine* m, struct ColumnRef column) {
  if (column.flags & kLookupIsPooled) {
    return (__global const ulong*)(m->pool + (size_t)column.lookup * kColumnAlignmentBytes);
  }
  return (column.flags & kLookupIsLeased ? m->groups : (__global const ulong*)m->data) +
         column.lookup;
}

INLINE void fetch_input(Machine* m, uint input, bool wants_high_word) {
  const struct ColumnRef column = column_of(m, input);
  __global const uchar* base = column.flags & kIsInPool ? m->pool : m->data;
  m->operand_null = 0;
  if (column.encoding >= kJoined) {
    EACH_ROW (j) m->operand[j] = m->acc[j];
    m->operand_null = m->null;
  } else if (has_row_list(m)) {
    gather_tile(m, base, column, wants_high_word);
  } else {
    load_tile(m, base, column, wants_high_word);
  }
  if (column.encoding == kFloat32s) {
    EACH_ROW (j) m->operand[j] = ordered_from_float4_bits((uint)m->operand[j]);
  } else if (column.encoding == kFloat64s) {
    EACH_ROW (j) m->operand[j] = ordered_from_bits(m->operand[j]);
  }
  if (wants_high_word && column.encoding != kInt128s)
    EACH_ROW (j) m->operand[j] >>= 63;
  if (column.flags & kHasLookup) {
    __global const ulong* words = lookup_table_of(m, column);
    if (column.flags & kLookupIsCompact) {
      look_up_compact(m, words, bits_of_compact_table(column.flags));
      return;
    }
    __global const struct Cell* cells = (__global const struct Cell*)words;
    if (column.flags & kLookupIsSparse) {
      find_codes(m, (__global const uint*)(cells + column.lookup_size + 1), column.lookup_size);
    }
    look_up(m, cells, column.lookup_size);
  }
}

INLINE struct Cell use_constant(Machine* m, uint index) {
  const struct Cell cell = m->constants[index];
  if (cell.error != 0) fail_with_host_error(m, ALL_ROWS, cell.error);
  return cell;
}

INLINE void fetch_operand(Machine* m, uint source, uint index) {
  switch (source & ~kSwapped) {
    case kFromInput:
    case kFromHighWord:
      fetch_input(m, index, (source & ~kSwapped) == kFromHighWord);
      break;
    case kFromTemporary:
      EACH_ROW (j) m->operand[j] = temporary(m, index)[j];
      m->operand_null = m->temporary_nulls[index];
      break;
    case kFromConstant: {
      const struct Cell cell = use_constant(m, index);
      EACH_ROW (j) m->operand[j] = cell.value;
      m->operand_null = cell.is_null ? ALL_ROWS : 0;
      break;
    }
    case kFromPosition:
      if (has_row_list(m)) {
        load_row_numbers(m);
      } else {
        EACH_ROW (j) m->operand[j] = m->row + j;
      }
      EACH_ROW (j) m->operand[j] += m->chunk->first_position;
      m->operand_null = 0;
      break;
    default:
      // Telling the compiler that the old operand is dead frees its registers.
#if GROUP_SIZE > 1
      EACH_ROW (j) m->operand[j] = 0;
#endif
      m->operand_null = 0;
  }
  if (source & kSwapped) {
    swap_tiles(m);
    const Mask null = m->null;
    m->null = m->operand_null;
    m->operand_null = null;
  }
}

#endif  // GPUAGG_KERNELS_VM_OPERANDS_CL_

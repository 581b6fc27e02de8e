// LIKE and ILIKE on strings in the pool. kernels/abi/pattern.h describes the pattern.
#ifndef GPUAGG_KERNELS_VM_LIKE_CL_
#define GPUAGG_KERNELS_VM_LIKE_CL_

#include "kernels/abi/pattern.h"
#include "kernels/vm/expressions.cl"
#include "kernels/vm/strings.cl"

// A word of text starts with the piece if it equals `bytes` once the `ignored` bits are set.
typedef struct {
  ulong bytes;
  ulong ignored;
} Piece;

INLINE Piece piece_of(ulong step) {
  ulong ignored = ~0UL << 8 * (step_fields(step) & kPieceBytesMask);
  if (step_fields(step) & kIgnoresCase) {
    const ulong ascii = step & IN_EACH_BYTE(0x7f);
    const ulong from_a = ascii + IN_EACH_BYTE(0x80 - 'a');
    const ulong past_z = ascii + IN_EACH_BYTE(0x7f - 'z');
    ignored |= (from_a & ~past_z & ~step & IN_EACH_BYTE(0x80)) >> 2;  // 'a' - 'A', in each letter
  }
  const Piece piece = {step | ignored, ignored};
  return piece;
}

INLINE bool has_piece_at(__global const ulong* words, int at, Piece piece) {
  const uint word = (uint)at / 8, shift = (uint)at % 8 * 8;
  const ulong text = words[word] >> shift | words[word + 1] << 1 << (63 - shift);
  return (text | piece.ignored) == piece.bytes;
}

// One byte of a piece, in all eight places.
INLINE Piece spread_byte(Piece piece, int index) {
  const Piece spread = {IN_EACH_BYTE(piece.bytes >> 8 * index & 0xff),
                        IN_EACH_BYTE(piece.ignored >> 8 * index & 0xff)};
  return spread;
}

// Sets the top bit of each byte of `word` at which these two bytes start, and rarely of another.
INLINE ulong flag_pairs(ulong word, ulong next, Piece first, Piece second) {
  const ulong differences = ((word | first.ignored) ^ first.bytes) |
                            ((word >> 8 | next << 56 | second.ignored) ^ second.bytes);
  return (differences - IN_EACH_BYTE(1)) & ~differences & IN_EACH_BYTE(0x80);
}

INLINE uint bit_for_each_flag(ulong flags) { return flags * 0x0002040810204081UL >> 56; }

// The first position from `from` to `last` that has the piece, or -1. It loads 32 bytes at a time,
// so that their cache misses overlap, and looks closer only where the piece's first two bytes are.
INLINE int find_piece(__global const ulong* words, int from, int last, Piece piece) {
  const Piece first = spread_byte(piece, 0), second = spread_byte(piece, 1);
  const uint last_word = (uint)(last + 1) / 8;
  for (int start = from & ~7; start <= last; start += 32) {
    const uint word = (uint)start / 8;
    const ulong a = words[word], b = words[min(word + 1, last_word)];
    const ulong c = words[min(word + 2, last_word)], d = words[min(word + 3, last_word)];
    const ulong e = words[min(word + 4, last_word)];
    const ulong in_a = flag_pairs(a, b, first, second), in_b = flag_pairs(b, c, first, second);
    const ulong in_c = flag_pairs(c, d, first, second), in_d = flag_pairs(d, e, first, second);
    if ((in_a | in_b | in_c | in_d) == 0) continue;
    uint candidates = bit_for_each_flag(in_a) | bit_for_each_flag(in_b) << 8 |
                      bit_for_each_flag(in_c) << 16 | bit_for_each_flag(in_d) << 24;
    for (candidates &= ~0U << max(from - start, 0); candidates != 0; candidates &= candidates - 1) {
      const int at = start + first_row_of(candidates);
      if (at > last) break;
      if (has_piece_at(words, at, piece)) return at;
    }
  }
  return -1;
}

// The position after `count` UTF-8 characters. It is past `length` if there are too few.
INLINE int skip_characters(__global const uchar* text, int at, int length, int count) {
  for (; count > 0 && at < length; --count) {
    const uint lead = text[at];
    at += 1 + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
  }
  return at + count;
}

INLINE bool matches_pattern(__global const ulong* words, int length,
                            __global const struct Cell* steps) {
  int at = 0, next = 0;
  int retry_at = 0, retry_step = -1;
  while (true) {
    const ulong step = steps[next].value;
    const uint fields = step_fields(step);
    const uint kind = fields & kStepKindMask;
    const int bytes = fields & kPieceBytesMask;
    bool holds = true;
    if (kind == kFindPiece) {
      at = find_piece(words, at, length - bytes, piece_of(step));
      if (at < 0) return false;
      retry_at = at + 1, retry_step = next;
    } else if (kind == kExpectPiece) {
      holds = at + bytes <= length && has_piece_at(words, at, piece_of(step));
    } else if (kind == kSkipCharacters) {
      at = skip_characters((__global const uchar*)words, at, length, (int)step);
      if (at > length) return false;
    } else {
      if (at > length - (int)step) return false;
      at = length - (int)step, retry_step = -1;
    }
    at += bytes;
    if (holds && (at == length || !(fields & kMustEndString))) {
      if (fields & kIsLastStep) return true;
      ++next;
    } else {
      if (retry_step < 0) return false;
      at = retry_at, next = retry_step;
    }
  }
}

// Replaces each live row's code by whether its string matches the pattern at this constant.
INLINE void match_strings(Machine* m, uint constant_index) {
  __global const struct Cell* pattern = m->constants + constant_index;
  const struct StringTable table = {pattern->value};
  if (pattern->is_null) m->null = ALL_ROWS;
  const Mask rows = m->live & ~m->null;
  // All the places are loaded before any is used, so that their cache misses overlap.
  __private long* places = scratch(m, 0);
#if TILE_IS_IN_REGISTERS
  EACH_ROW (j) m->operand[j] = HAS(rows, j) ? place_of_string(m->pool, table, m->acc[j]) : 0;
  EACH_ROW (j) places[j] = m->operand[j];
#else
  EACH_ROW_IN (j, rows) places[j] = place_of_string(m->pool, table, m->acc[j]);
  EACH_ROW_IN (j, rows) {
    PREFETCH(string_words(m->pool, places[j]));
    PREFETCH(string_words(m->pool, places[j]) + string_bytes(places[j]) / 8);
  }
#endif
  Mask matches = 0;
  EACH_STORED_ROW_IN (j, rows) {
    const ulong place = places[j];
    matches |=
        BIT(matches_pattern(string_words(m->pool, place), string_bytes(place), pattern + 1), j);
  }
  set_truth(m, matches);
}

#endif  // GPUAGG_KERNELS_VM_LIKE_CL_

#pragma once

#include <cstdint>
#include <cstring>

#include "server/data/value.h"
#include "server/plan/entries.h"
#include "server/result/cell.h"
#include "server/result/texts.h"

// Numerics of more than one word, as keys and as extremes.

namespace gpuagg::engine::result {

// Joins the parts of a mantissa that has `bits` bits with its sign: see kernels/abi/numeric.h. The
// top bit of each part is ignored.
Numeric FromParts(const uint64_t* parts, int bits, uint64_t scales);

// Reads a key that is held in parts, and is not NULL.
Numeric ReadKeyParts(const uint64_t* entry, const KeyField& field);

// The mantissa as an Int128. REQUIRES: the numeric was made from a wide one.
inline Int128 LowWordsOf(const Numeric& numeric) {
  return static_cast<Int128>(UInt128{numeric.mantissa[1]} << 64 | numeric.mantissa[0]);
}

// A key is one word on the host, and equal keys have equal words. A wide numeric that is small is
// held there doubled. Any other is kept in the pool, and its word is that of the text, plus one.
[[nodiscard]] bool InternWideKey(Int128 value, TextPool& pool, uint64_t& word);

inline Int128 WideKeyAt(uint64_t word) {
  if ((word & 1) == 0) return static_cast<int64_t>(word) >> 1;
  Int128 value = 0;
  std::memcpy(&value, TextAt(word - 1).data(), sizeof value);
  return value;
}

// The pool keeps an unconstrained key without its display scale, which equal keys need not share.
// REQUIRES: its mantissa has no trailing zeros.
[[nodiscard]] bool InternUnconstrainedKey(Numeric value, TextPool& pool, uint64_t& word);

inline Cell UnconstrainedKeyAt(uint64_t word, int display_scale) {
  return Cell::Unconstrained(TextAt(word).data(), display_scale);
}

}  // namespace gpuagg::engine::result

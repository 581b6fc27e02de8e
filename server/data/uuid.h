#pragma once

#include <cstdint>

#include "server/data/types.h"

// A uuid sorts by its 16 bytes. The engine holds it as the Int128 that sorts alike: the bytes as
// one big-endian number, with the highest bit flipped.

namespace gpuagg::engine {

inline constexpr UInt128 kUuidSignBit = UInt128{1} << 127;

inline UInt128 ReverseBytes(UInt128 bits) {
  return UInt128{__builtin_bswap64(static_cast<uint64_t>(bits))} << 64 |
         __builtin_bswap64(static_cast<uint64_t>(bits >> 64));
}

// `bytes` are the uuid's, as they lie in memory.
inline Int128 UuidValue(UInt128 bytes) {
  return static_cast<Int128>(ReverseBytes(bytes) ^ kUuidSignBit);
}
inline UInt128 BytesOfUuid(Int128 value) {
  return ReverseBytes(static_cast<UInt128>(value) ^ kUuidSignBit);
}

}  // namespace gpuagg::engine

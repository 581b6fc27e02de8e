#include "server/result/wide_values.h"

#include <algorithm>

namespace gpuagg::engine::result {
namespace {

using kernels::kMantissaWords;
using kernels::kPartBits;

template <typename T>
absl::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

Numeric FromParts(const uint64_t* parts, int bits, uint64_t scales) {
  // From the top part down, which has the sign.
  int part = (bits - 1) / kPartBits;
  const int unused = 64 - (bits - part * kPartBits);
  const int64_t top = static_cast<int64_t>(parts[part] << unused) >> unused;
  Numeric numeric{.scales = scales & ((uint64_t{1} << kScalesBits) - 1)};
  std::ranges::fill(numeric.mantissa, top >> 63);
  numeric.mantissa[0] = top;
  while (--part >= 0) {
    uint64_t* words = numeric.mantissa;
    for (int i = kMantissaWords - 1; i > 0; --i)
      words[i] = words[i] << kPartBits | words[i - 1] >> 1;
    words[0] = words[0] << kPartBits | (parts[part] & ~kernels::kKeyWordUsed);
  }
  return numeric;
}

Numeric ReadKeyParts(const uint64_t* entry, const KeyField& field) {
  uint64_t parts[kMantissaWords];
  for (int done = 0; done < field.bits; done += kPartBits) {
    parts[done / kPartBits] =
        KeyBits(entry, field.first_bit + done, std::min<int>(field.bits - done, kPartBits));
  }
  return FromParts(parts, field.bits,
                   field.scales_bit < 0 ? 0 : KeyBits(entry, field.scales_bit, kScalesBits));
}

bool InternWideKey(Int128 value, TextPool& pool, uint64_t& word) {
  word = static_cast<uint64_t>(value) << 1;
  if (WideKeyAt(word) == value) return true;
  if (!pool.Intern(BytesOf(value), word)) return false;
  ++word;
  return true;
}

bool InternUnconstrainedKey(Numeric value, TextPool& pool, uint64_t& word) {
  value.scales = kernels::pack_scales(kernels::scale_in(value.scales), 0);
  return pool.Intern(BytesOf(value), word);
}

}  // namespace gpuagg::engine::result

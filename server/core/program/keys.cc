#include "server/core/program/keys.h"

#include <algorithm>
#include <bit>

namespace gpuagg::engine {

using kernels::kKeyBitsPerWord;

void LayOutKeys(std::span<const Node> keys, Program& program) {
  int next_bit = 0;
  for (const Node& key : keys) {
    const auto span = static_cast<uint64_t>(key.range.greatest - key.range.least);
    KeyField field{.bits = std::max(static_cast<int>(std::bit_width(span)), 1),
                   .base = static_cast<int64_t>(key.range.least)};
    if (key.may_be_null) field.null_bit = next_bit++;
    const int used = next_bit % kKeyBitsPerWord;
    if (used > 0 && used + field.bits > kKeyBitsPerWord) next_bit += kKeyBitsPerWord - used;
    field.first_bit = next_bit;
    next_bit += field.bits;
    program.layout.keys.push_back(field);
    program.key_space = next_bit < 32 ? (span + 1) << field.first_bit : 0;
  }
  program.layout.key_words = (next_bit + kKeyBitsPerWord - 1) / kKeyBitsPerWord;
}

void EmitKeys(std::span<const Node> keys, const EntryLayout& layout, Emitter& emitter) {
  using enum kernels::KeyPlace;
  const auto place = [](int bit, int dropped_bits) {
    const int shift = bit % kKeyBitsPerWord;
    return (bit / kKeyBitsPerWord) << kKeyWordAt | shift << kKeyShiftAt |
           dropped_bits << kKeyDropAt | (shift == 0 ? 1 : 0) << kKeyIsFirstAt;
  };
  for (size_t i = 0; i < keys.size(); ++i) {
    const KeyField& field = layout.keys[i];
    emitter.Evaluate(keys[i]);
    if (field.null_bit >= 0) {
      emitter.Emit({.opcode = kernels::kPackNull, .argument = place(field.null_bit, 0)});
    }
    for (int done = 0; done < field.bits; done += kKeyBitsPerWord) {
      emitter.Emit({.opcode = kernels::kPackKey,
                    .argument = place(field.first_bit + done, done),
                    .immediate = field.base});
    }
  }
  if (!keys.empty()) emitter.Emit({.opcode = kernels::kFindGroups});
}

}  // namespace gpuagg::engine

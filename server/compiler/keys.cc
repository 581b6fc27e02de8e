#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "server/compiler/emitter.h"
#include "server/compiler/time_buckets.h"

namespace gpuagg::engine {
namespace {

using kernels::kKeyBitsPerWord;

static_assert(kKeyBitsPerWord == kernels::kPartBits);

// The kernels::KeyPlace for a value that goes at `bit`, once its lowest `dropped_bits` are dropped.
int32_t PlaceOf(int bit, int dropped_bits) {
  using enum kernels::KeyPlace;
  const int shift = bit % kKeyBitsPerWord;
  return (bit / kKeyBitsPerWord) << kKeyWordAt | shift << kKeyShiftAt | dropped_bits << kKeyDropAt |
         (shift == 0 ? 1 : 0) << kKeyIsFirstAt;
}

// The key is wide, unless it is the NULL in the accumulator, for a grouping set that lacks it.
void EmitParts(const Node& key, const KeyField& field, Emitter& emitter) {
  std::optional<kernels::NumberSlot> slot;
  if (key.is_wide()) slot = emitter.HoldNormalized(key);
  const auto pack = [&](int part, int bits, int first_bit) {
    if (slot) emitter.LoadPart(*slot, part, bits);
    emitter.Emit({.opcode = kernels::kPackKey, .argument = PlaceOf(first_bit, 0)});
  };
  for (int done = 0; done < field.bits; done += kKeyBitsPerWord) {
    pack(done / kKeyBitsPerWord, std::min(field.bits - done, kKeyBitsPerWord),
         field.first_bit + done);
  }
  if (field.scales_bit >= 0) pack(kernels::kScalesPart, kScalesBits, field.scales_bit);
  if (slot) emitter.Release(*slot);
}

}  // namespace

// Divides by multiplying with a reciprocal, which is exact for any dividend of 63 bits.
void EmitStepCount(const StepCount& steps, Emitter& emitter) {
  emitter.Evaluate(*steps.dividend);
  emitter.EmitWithLiteral({.opcode = kernels::kMinus}, steps.origin);
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(steps.divisor - 1)));
  emitter.Emit(
      {.opcode = kernels::kScaleDown,
       .argument = bits - 1,
       .immediate = static_cast<int64_t>((UInt128{1} << (63 + bits)) / steps.divisor + 1)});
}

void LayOutKeys(std::span<const Node> keys, Program& program) {
  int next_bit = 0;
  // A field that fits one word is never split over two.
  const auto take = [&next_bit](int bits) {
    const int used = next_bit % kKeyBitsPerWord;
    if (used > 0 && used + bits > kKeyBitsPerWord) next_bit += kKeyBitsPerWord - used;
    return std::exchange(next_bit, next_bit + bits);
  };
  for (const Node& key : keys) {
    KeyField& field = program.layout.keys.emplace_back();
    field.domain = key.domain;
    if (key.may_be_null) field.null_bit = take(1);
    if (key.is_wide()) {
      field.is_in_parts = true;
      field.bits = key.mantissa_bits();
      field.first_bit = take(field.bits);
      if (key.expr->type.is_unconstrained()) field.scales_bit = take(kScalesBits);
      program.key_space = 0;
      continue;
    }
    const auto span = static_cast<uint64_t>((key.range.greatest - key.range.least) / key.step);
    field.step = key.step;
    field.bits = std::max(static_cast<int>(std::bit_width(span)), 1);
    field.base = static_cast<int64_t>(key.range.least);
    field.first_bit = take(field.bits);
    program.key_space = next_bit < 32 ? (span + 1) << field.first_bit : 0;
  }
  program.layout.key_words = (next_bit + kKeyBitsPerWord - 1) / kKeyBitsPerWord;
}

void PackKeys(std::span<const Node> keys, std::span<const KeyField> fields, Emitter& emitter) {
  for (size_t i = 0; i < keys.size(); ++i) {
    const KeyField& field = fields[i];
    const std::optional<StepCount> steps = StepCountOf(keys[i]);
    steps ? EmitStepCount(*steps, emitter) : emitter.Evaluate(keys[i]);
    if (field.null_bit >= 0) {
      emitter.Emit({.opcode = kernels::kPackNull, .argument = PlaceOf(field.null_bit, 0)});
    }
    if (field.is_in_parts) {
      EmitParts(keys[i], field, emitter);
      continue;
    }
    for (int done = 0; done < field.bits; done += kKeyBitsPerWord) {
      emitter.Emit({.opcode = kernels::kPackKey,
                    .argument = PlaceOf(field.first_bit + done, done),
                    .immediate = steps ? 0 : field.base});
    }
  }
}

void EmitKeys(std::span<const Node> keys, const EntryLayout& layout, Emitter& emitter) {
  PackKeys(keys, layout.keys, emitter);
  for (int word = layout.key_words - layout.candidate_words; word < layout.key_words; ++word) {
    emitter.Emit({.opcode = kernels::kClearKeyWord, .argument = word});
  }
  if (layout.key_words > 0) emitter.Emit({.opcode = kernels::kFindGroups});
}

}  // namespace gpuagg::engine

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/string_view.h"
#include "kernels/abi/entry.h"
#include "server/plan/plan.h"

// How to read the groups that a device returns for one Stage. An entry is a run of 64-bit words:
// the packed keys, then the states. Keys and min or max states are int64s that sort like their
// values: floats as by ToOrdered(), text as an index into the Texts of its domain. A numeric that
// may not fit an int64 is held in parts instead: see kernels/abi/numeric.h.

namespace gpuagg::engine {

// The domain of a value that is not text. Text domains are defined in compiler/inputs.h.
inline constexpr int kNoDomain = -1;

// A key, less `base` and divided by `step`, takes `bits` bits from `first_bit` on, at
// kKeyBitsPerWord to a word. Keys may share their bits: see compiler/linear_forms.h.
struct KeyField {
  int first_bit = 0;
  int bits = 0;
  int64_t base = 0;
  int null_bit = -1;  // -1 if the key is never NULL
  bool is_in_parts = false;
  int scales_bit = -1;  // where an unconstrained numeric's kScalesBits start
  int domain = kNoDomain;

  int64_t step = 1;

  // For a computed key, which has no bits of its own: its place in EntryLayout::formulas. Else -1.
  int formula = -1;

  bool operator==(const KeyField&) const = default;
};

inline constexpr int kScalesBits = 32;

// The host sums unconstrained numerics at this scale, and their products at twice it.
inline constexpr int kSumScale = 108;

constexpr int SumScaleOf(DataType type) { return type.is_unconstrained() ? kSumScale : type.scale; }

// A sum that is `factor` times the one in its digits, plus `offset` times the count at
// `count_word`.
struct LinearSum {
  int count_word = 0;
  int64_t factor = 1;
  int64_t offset = 0;

  bool operator==(const LinearSum&) const = default;
};

// A sum is that of int64(entry[word + i]) * 2^(low_exponent + 32 * i) for i < digits; carries are
// not propagated. Other states take one word. Equal states may share their words.
struct StateField {
  int word = 0;
  int digits = 1;
  int low_exponent = 0;  // 0 for exact numbers; a multiple of 32 away from the default for floats
  bool has_flags =
      false;  // one more word, of NonFinite flags: for a kSum of floats that may need it
  // A sum of unconstrained numerics has one more word, for their greatest display scale, and is to
  // be multiplied by 10^missing_zeros to reach the host's scale.
  bool has_display_scale = false;
  int missing_zeros = 0;
  // A min or max in this many parts. In a selection they are its words, followed by one of scales.
  // Otherwise they are in candidates: see kernels/operators/numeric_states.cl.
  int parts = 0;
  int domain = kNoDomain;
  // Set if the digits, of which there are one or two, are another sum's.
  std::optional<LinearSum> linear;

  bool operator==(const StateField&) const = default;
};

struct EntryLayout {
  std::vector<KeyField> keys;
  std::vector<StateField> states;
  int key_words = 0;
  int words = 0;
  // The last of the key words, which tell a group's candidates from its own entry; 0 without any.
  int candidate_words = 0;
  // If any keys are computed, the values that the kernel grouped by, and how each such key follows
  // from those, which it reads as Op::kKey. See compiler/computed_keys.h.
  std::vector<KeyField> parts;
  std::vector<Expr> formulas;

  bool operator==(const EntryLayout&) const = default;
};

// Texts by their numbers, in up to three parts, so that a dictionary can be among them uncopied.
struct TextParts {
  using Part = std::span<const absl::string_view>;

  size_t size() const { return first.size() + second.size() + third.size(); }
  // Lists that differ have different addresses here.
  const absl::string_view* data() const {
    return (!third.empty() ? third : !second.empty() ? second : first).data();
  }
  // Only the low half of `held` counts, since a minimum or a maximum may hold a reference: see
  // kernels/abi/strings.h.
  const absl::string_view& operator[](uint64_t held) const {
    size_t number = static_cast<uint32_t>(held);
    if (number < first.size()) [[likely]] {
      return first[number];
    }
    number -= first.size();
    return number < second.size() ? second[number] : third[number - second.size()];
  }

  Part first = {};
  Part second = {};
  Part third = {};
};

// The texts of one domain.
struct Texts {
  TextParts list;
  // Whether the list is a resident table's dictionary, and all of the call's scans use it for the
  // same values. It then outlives the call, and a text's place in it identifies the text.
  bool are_stored = false;
};

// Views memory that someone else owns.
struct Entries {
  const EntryLayout* layout = nullptr;
  const uint64_t* words = nullptr;
  size_t count = 0;
  size_t stride = 0;             // in words
  std::span<const Texts> texts;  // by domain
  bool texts_stay = false;       // all of them, until the call's result is made

  const uint64_t* operator[](size_t index) const { return words + index * stride; }
  // A hash table is returned with its unused entries.
  bool IsUsed(size_t index) const { return layout->key_words == 0 || (*this)[index][0] != 0; }
};

inline uint64_t KeyBits(const uint64_t* entry, int first_bit, int bits) {
  const int word = first_bit / kernels::kKeyBitsPerWord;
  const uint64_t low =
      (entry[word] & ~kernels::kKeyWordUsed) >> (first_bit % kernels::kKeyBitsPerWord);
  // Only a 64-bit key spans two words, and it starts at the first one's start.
  if (bits == 64) return low | entry[word + 1] << kernels::kKeyBitsPerWord;
  return low & ((uint64_t{1} << bits) - 1);
}

inline std::optional<int64_t> ReadKey(const uint64_t* entry, const KeyField& field) {
  if (field.null_bit >= 0 && KeyBits(entry, field.null_bit, 1) != 0) return std::nullopt;
  return static_cast<int64_t>(KeyBits(entry, field.first_bit, field.bits) * field.step +
                              static_cast<uint64_t>(field.base));
}

// One-word states are stored so that a zero word is the empty state: the stored word is the value
// XOR this mask. Stored minima and maxima then merge as unsigned maxima, and kBitAnd by OR.
constexpr uint64_t StateMask(StateKind kind) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (kind == StateKind::kMin) return ~kSign;
  if (kind == StateKind::kMax) return kSign;
  return kind == StateKind::kBitAnd ? ~uint64_t{0} : 0;
}

// A float term that fell outside its state's digits, and is still to be added. Its record has the
// key words of its group's entry, then these.
struct Outlier {
  uint64_t state;
  int64_t first;   // as by ToOrdered()
  int64_t second;  // the other factor, for kSumOfProducts
};

}  // namespace gpuagg::engine

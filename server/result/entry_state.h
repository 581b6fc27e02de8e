#pragma once

#include <cstdint>
#include <span>

#include "absl/strings/string_view.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/exact.h"

namespace gpuagg::engine::result {

// Reads one state of a device's entries: the counterpart of StateSlot.
struct EntryState : StateField {
  EntryState(const Stage& scan, const Entries& entries, size_t index)
      : StateField(entries.layout->states[index]),
        mask(StateMask(scan.states[index].kind)),
        texts(domain == kNoDomain ? nullptr : &entries.texts[domain]) {}

  Int128 IntegerSum(const uint64_t* entry) const {
    UInt128 sum = static_cast<int64_t>(entry[word + digits - 1]);
    for (int i = digits - 2; i >= 0; --i) sum = (sum << 32) + static_cast<int64_t>(entry[word + i]);
    // The terms may wrap, though their sum cannot.
    if (linear) sum = sum * linear->factor + UInt128{entry[linear->count_word]} * linear->offset;
    return static_cast<Int128>(sum);
  }

  bool is_short_sum() const { return digits <= 2; }
  LongSum Long(const uint64_t* entry) const {
    if (is_short_sum()) return {IntegerSum(entry)};
    const auto pair = [&](int first) {
      return (Int128{static_cast<int64_t>(entry[first + 1])} << 32) +
             static_cast<int64_t>(entry[first]);
    };
    return {pair(word), pair(word + 2)};
  }

  [[gnu::always_inline]] Total Sum(const uint64_t* entry, Workspace& workspace) const {
    if (linear) return {workspace.FromInteger(IntegerSum(entry))};
    if (has_display_scale) [[unlikely]] {
      return {
          workspace.TimesPowerOfTen(workspace.FromDigits(entry + word, digits, 0), missing_zeros),
          0, static_cast<int>(entry[word + digits])};
    }
    return {workspace.FromDigits(entry + word, digits, low_exponent),
            has_flags ? static_cast<uint32_t>(entry[word + digits]) : 0};
  }

  ShortSum ShortFloatSum(const uint64_t* entry) const {
    if (has_flags && entry[word + digits] != 0) return {};
    return ShortSum::FromDigits(entry + word, digits, low_exponent);
  }

  Cell Text(const uint64_t* entry) const {
    return entry[word] == 0 ? Cell::Null() : Cell::Text(TextOf(entry));
  }
  // REQUIRES: the state is not empty.
  const absl::string_view& TextOf(const uint64_t* entry) const {
    return texts->list[entry[word] ^ mask];
  }

  // REQUIRES: the field is not in parts.
  Cell WideExtreme(StateKind /*kind*/, const uint64_t* entry) const {
    return Cell::Number(static_cast<int64_t>(entry[word] ^ mask));
  }

  uint64_t mask;
  const Texts* texts;  // null unless the state is text
};

}  // namespace gpuagg::engine::result

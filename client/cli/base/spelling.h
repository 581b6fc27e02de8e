#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "client/cli/base/ascii.h"
#include "gpuagg/types.h"

// What reading CSV and writing it must agree on.
namespace gpuagg::cli {

inline bool IsNumberType(Type type) {
  return type.id >= TypeId::kInt2 && type.id <= TypeId::kNumeric;
}

// Whether programs write this text for NULL. None, - and ? do not count: people use them as labels.
inline bool MayMeanNull(std::string_view text) {
  static constexpr std::array<std::string_view, 11> kWords = {
      "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "(null)", "NaN", "nan", "NaT"};
  // The first byte rules out most text.
  const bool may_be = !text.empty() && (ToLower(text[0]) == 'n' || text[0] < 'A');
  return may_be && text.size() <= 6 && std::ranges::find(kWords, text) != kWords.end();
}

}  // namespace gpuagg::cli

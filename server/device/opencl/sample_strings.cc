#include "server/device/opencl/sample_strings.h"

#include <algorithm>
#include <string>

#include "kernels/abi/pattern.h"
#include "server/base/integers.h"

namespace gpuagg::engine {
namespace {

using enum kernels::StepFields;

// A string that matches, with `gap` characters for each % of the pattern.
std::string MatchingString(std::span<const kernels::Cell> steps, size_t gap) {
  std::string text;
  for (const kernels::Cell& step : steps) {
    const uint32_t fields = kernels::step_fields(step.value);
    const uint32_t kind = fields & kStepKindMask;
    if (kind == kFindPiece || kind == kSkipToLastBytes) text.append(gap, '~');
    if (kind == kSkipCharacters) text.append(static_cast<uint32_t>(step.value), '_');
    text.append(reinterpret_cast<const char*>(&step.value), fields & kPieceBytesMask);
    if ((fields & kIsLastStep) == 0) continue;
    if ((fields & kMustEndString) == 0) text.append(gap, '~');
    break;
  }
  return text;
}

kernels::StringTable AppendStrings(const auto& text_of, std::vector<uint64_t>& pool) {
  const size_t table = RoundUp(pool.size(), kernels::kTableAlignmentWords);
  pool.resize(table + kSampleStrings);
  for (size_t code = 0; code < kSampleStrings; ++code) {
    const std::string text = text_of(code);
    const size_t first = pool.size();
    pool[table + code] = kernels::string_place(first, static_cast<uint32_t>(text.size()));
    pool.resize(first + DivideUp(text.size(), sizeof(uint64_t)));
    std::ranges::copy(text, reinterpret_cast<char*>(pool.data() + first));
  }
  return {table};
}

}  // namespace

kernels::StringTable AppendStringsToMatch(std::span<const kernels::Cell> pattern,
                                          std::vector<uint64_t>& pool) {
  const auto text_of = [pattern](size_t code) {
    std::string text = pattern[0].is_null != 0 ? "" : MatchingString(pattern.subspan(1), code / 2);
    // Every other string loses a byte of the pattern's own, or has one too many.
    if (const size_t at = text.find_first_not_of('~', code / 2); code % 2 == 1) {
      at == std::string::npos ? text.append("~") : text.erase(at, 1);
    }
    return text;
  };
  return AppendStrings(text_of, pool);
}

kernels::StringTable AppendVariedStrings(std::vector<uint64_t>& pool) {
  const auto text_of = [](size_t code) {
    constexpr const char* kStarts[] = {"m", "\x01", "Z", "\U0010ffff"};
    constexpr const char* kEnds[] = {"", "a", "\u00e9", "\u20ac"};
    return kStarts[code % 4] + std::string(7 * (code / 16), '-') + kEnds[code / 4 % 4];
  };
  return AppendStrings(text_of, pool);
}

}  // namespace gpuagg::engine

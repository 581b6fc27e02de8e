#include "server/exec/used_codes.h"

#include <algorithm>
#include <bit>

#include "server/base/integers.h"
#include "server/base/request_scope.h"

namespace gpuagg::engine {
namespace {

// Clearing and reading this many words of a bitmap costs less than sorting one code.
constexpr size_t kBitmapWordsPerRow = 4;
static_assert(kUsedCodeBytesPerRow == kBitmapWordsPerRow * sizeof(uint64_t) + sizeof(uint32_t));

}  // namespace

absl::Status FindUsedCodes(const RowReader& reader, int column, std::span<const ChunkRows> rows,
                           std::vector<uint32_t>& codes) {
  const size_t dictionary_size = reader.query().DictionaryOf(column).entries().size();
  const size_t count = CountOf(rows);
  const size_t words = DivideUp(dictionary_size, 64);
  std::vector<uint64_t> bitmap(words <= kBitmapWordsPerRow * count ? words : 0);
  codes.clear();
  codes.reserve(std::min(count, dictionary_size));
  for (const ChunkRows& part : rows) {
    if (!RequestScope::Spend(part.count)) return RequestScope::status();
    for (uint32_t i = 0; i < part.count; ++i) {
      const std::optional<Int128> held = reader.Held(column, *part.chunk, RowOf(part, i));
      if (!held) continue;
      const auto code = static_cast<uint32_t>(*held);
      if (bitmap.empty()) {
        codes.push_back(code);
      } else {
        bitmap[code / 64] |= uint64_t{1} << (code % 64);
      }
    }
  }
  std::ranges::sort(codes);
  codes.erase(std::unique(codes.begin(), codes.end()), codes.end());
  for (size_t word = 0; word < bitmap.size(); ++word) {
    for (uint64_t bits = bitmap[word]; bits != 0; bits &= bits - 1) {
      codes.push_back(static_cast<uint32_t>(64 * word + std::countr_zero(bits)));
    }
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

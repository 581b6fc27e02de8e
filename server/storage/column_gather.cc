#include "server/storage/column_gather.h"

#include <algorithm>
#include <bit>

#include "server/data/value.h"

namespace gpuagg::engine::table {
namespace {

// Nearly every row of a large sort misses the cache, so this many are fetched ahead.
constexpr size_t kPrefetchRows = 24;

}  // namespace

AddressFormat::AddressFormat(std::span<const Chunk> chunks) {
  for (const Chunk& chunk : chunks) {
    row_bits = std::max(row_bits, static_cast<int>(std::bit_width(chunk.rows() - 1)));
  }
  bits = row_bits + static_cast<int>(std::bit_width(chunks.size() - 1));
}

ColumnGather::ColumnGather(std::span<const Chunk> chunks, size_t column) : format_(chunks) {
  for (const Chunk& chunk : chunks) {
    const StoredColumn& stored = *columns_.emplace_back(chunk.columns[column]);
    const ChunkColumn view = stored.view();
    parts_.push_back({view.encoding, BitsPerValue(view.encoding), view.values, view.validity});
    has_nulls_ |= stored.has_nulls();
    range_ = Union(range_, stored.range());
  }
}

void ColumnGather::Load(std::span<const uint64_t> words, ColumnSlice& slice) const {
  const AddressFormat format = format_;
  const Part* const parts = parts_.data();
  bool is_wide = false;
  for (size_t i = 0; i < words.size(); ++i) {
    if (i + kPrefetchRows < words.size()) {
      const uint64_t later = words[i + kPrefetchRows];
      const Part& part = parts[format.ChunkIn(later)];
      __builtin_prefetch(part.values.data() + format.RowIn(later) * part.value_bits / 8);
    }
    const Part& part = parts[format.ChunkIn(words[i])];
    const size_t row = format.RowIn(words[i]);
    Int128 value = 0;
    if (part.encoding == kernels::kInt64s) {
      value = ElementAt<int64_t>(part.values, row);
    } else if (part.encoding == kernels::kInt32s) {
      value = ElementAt<int32_t>(part.values, row);
    } else if (part.encoding == kernels::kInt16s) {
      value = ElementAt<int16_t>(part.values, row);
    } else if (part.encoding == kernels::kInt8s) {
      value = ElementAt<int8_t>(part.values, row);  // NOLINT(bugprone-signed-char-misuse)
    } else if (part.encoding == kernels::kBits) {
      value = BitAt(part.values, row) ? 1 : 0;
    } else if (part.encoding == kernels::kFloat32s) {
      value = ToOrdered(ElementAt<float>(part.values, row));
    } else {
      value = ElementAt<Int128>(part.values, row);
      is_wide |= value != static_cast<int64_t>(value);
    }
    slice.values[i] = static_cast<int64_t>(value);
    slice.high_words[i] = static_cast<int64_t>(value >> 64);
  }
  slice.rows = words.size();
  slice.is_wide = is_wide;
  slice.has_nulls = false;
  std::fill_n(slice.is_valid.begin(), words.size(), 1);
  for (size_t i = 0; has_nulls_ && i < words.size(); ++i) {
    const absl::string_view validity = parts[format.ChunkIn(words[i])].validity;
    const bool is_valid = validity.empty() || BitAt(validity, format.RowIn(words[i]));
    slice.is_valid[i] = is_valid ? 1 : 0;
    slice.has_nulls |= !is_valid;
  }
}

}  // namespace gpuagg::engine::table

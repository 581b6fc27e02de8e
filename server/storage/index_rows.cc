#include "server/storage/index_rows.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/storage/column_slice.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kSampledZones = 8;
constexpr size_t kFewestValuesInZone = 24;
// A value with this many rows has its own bucket, and a shared bucket is closed at as many.
constexpr uint32_t kBucketRows = 32;
constexpr int kMaxDigitBits = 13;

// Rows that are not NULL, and their values.
struct Pairs {
  std::vector<int64_t> values;
  std::vector<uint32_t> rows;
};

// An index has the values that zones have.
void LoadIndexed(const StoredColumn& column, size_t first, ColumnSlice& slice) {
  slice.Load(column.view(), first, column.rows());
  if (column.type().is_word_pair()) slice.KeepHighWords();
}

Pairs PairsOf(const StoredColumn& column) {
  const size_t rows = column.rows();
  Pairs pairs{std::vector<int64_t>(rows), std::vector<uint32_t>(rows)};
  size_t count = 0;
  ColumnSlice slice;
  for (size_t first = 0; first < rows; first += slice.rows) {
    LoadIndexed(column, first, slice);
    for (size_t i = 0; i < slice.rows; ++i) {
      pairs.values[count] = slice.values[i];
      pairs.rows[count] = static_cast<uint32_t>(first + i);
      count += slice.has_nulls ? slice.is_valid[i] : 1;
    }
  }
  pairs.values.resize(count);
  pairs.rows.resize(count);
  return pairs;
}

// A stable radix sort, with only the digits that the values' range needs.
void SortByValue(Pairs& pairs) {
  const auto [least, greatest] = std::ranges::minmax(pairs.values);
  const auto distance = [base = static_cast<uint64_t>(least)](int64_t value) {
    return static_cast<uint64_t>(value) - base;
  };
  const auto bits = static_cast<int>(std::bit_width(distance(greatest)));
  const int passes = (bits + kMaxDigitBits - 1) / kMaxDigitBits;
  const int digit_bits = (bits + passes - 1) / passes;
  Pairs sorted = pairs;
  std::vector<uint32_t> places;
  for (int shift = 0; shift < bits; shift += digit_bits) {
    places.assign(size_t{1} << digit_bits, 0);
    const auto digit_of = [&, mask = places.size() - 1](int64_t value) {
      return (distance(value) >> shift) & mask;
    };
    for (const int64_t value : pairs.values) ++places[digit_of(value)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (size_t i = 0; i < pairs.rows.size(); ++i) {
      const uint32_t place = places[digit_of(pairs.values[i])]++;
      sorted.values[place] = pairs.values[i];
      sorted.rows[place] = pairs.rows[i];
    }
    std::swap(pairs, sorted);
  }
}

}  // namespace

bool SuitsIndex(const StoredColumn& column) {
  if (column.view().encoding == kernels::kInt128s && !column.type().is_word_pair()) return false;
  size_t values = 0;
  ColumnSlice slice;
  absl::flat_hash_set<int64_t> seen;
  for (size_t zone = 0; zone < kSampledZones; ++zone) {
    const size_t first = column.rows() * zone / kSampledZones;
    LoadIndexed(column, first - first % ColumnSlice::kMaxRows, slice);
    seen.clear();
    seen.insert(slice.values.data(), slice.values.data() + slice.rows);
    values += seen.size();
  }
  return values >= kSampledZones * kFewestValuesInZone;
}

std::vector<uint32_t> IndexRows(const StoredColumn& column, ValueIndex& index) {
  Pairs pairs = PairsOf(column);
  SortByValue(pairs);
  const auto count = static_cast<uint32_t>(pairs.rows.size());
  for (uint32_t first = 0, end = 0; first < count; first = end) {
    while (end < count && pairs.values[end] == pairs.values[first]) ++end;
    if (first == 0 || end - first >= kBucketRows || first - index.starts.back() >= kBucketRows) {
      index.least_values.push_back(pairs.values[first]);
      index.starts.push_back(first);
    }
  }
  index.starts.push_back(count);
  for (size_t bucket = 0; bucket < index.least_values.size(); ++bucket) {
    const uint32_t first = index.starts[bucket];
    const uint32_t end = index.starts[bucket + 1];
    if (pairs.values[first] == pairs.values[end - 1]) continue;
    std::ranges::sort(std::span(pairs.rows).subspan(first, end - first));
  }
  index.least_values.shrink_to_fit();
  index.starts.shrink_to_fit();
  return std::move(pairs.rows);
}

}  // namespace gpuagg::engine::table

#include "tests/server/storage/store.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "server/base/status.h"

namespace gpuagg::engine::table {
namespace {

Int128 CellAt(const ChunkColumn& column, size_t row) {
  switch (column.encoding) {
    case kernels::kBits:
      return BitAt(column.values, row) ? 1 : 0;
    case kernels::kFloat32s:
      return ToOrdered(ElementAt<float>(column.values, row));
    case kernels::kInt64s:
      return ElementAt<int64_t>(column.values, row);
    case kernels::kInt128s:
      return ElementAt<Int128>(column.values, row);
    default:
      return CodeAt(column, row);
  }
}

struct Seen {
  void Add(Int128 value) {
    const ValueRange old = range.value_or(ValueRange{value, value});
    range = {std::min<Int128>(old.least, value), std::max<Int128>(old.greatest, value)};
  }

  std::optional<ValueRange> range;
};

size_t BitsFor(DataType type, const Seen& seen) {
  if (type.id == TypeId::kBool) return 1;
  if (type.is_float()) return 8 * ValueBytes(type);
  size_t bits = 8;
  while (seen.range && bits < 128 &&
         (seen.range->least < -(Int128{1} << (bits - 1)) ||
          seen.range->greatest >= Int128{1} << (bits - 1))) {
    bits *= 2;
  }
  return bits;
}

void ExpectInPool(absl::string_view pool, size_t offset, absl::string_view bytes) {
  EXPECT_EQ(offset % kernels::kColumnAlignmentBytes, 0);
  EXPECT_TRUE(pool.substr(offset, bytes.size()) == bytes);
}

void ExpectStringsInPool(absl::string_view pool, const SourceColumn& column) {
  const auto strings = column.dictionary->entries();
  size_t longest = 0;
  for (size_t code = 0; code < strings.size(); ++code) {
    const auto place = ElementAt<uint64_t>(pool, column.strings.table.first_word + code);
    ASSERT_EQ(kernels::string_bytes(place), strings[code].size());
    std::string padded(strings[code]);
    padded.resize((padded.size() + 7) / 8 * 8);
    ASSERT_TRUE(pool.substr(8 * kernels::string_first_word(place), padded.size()) == padded);
    longest = std::max(longest, strings[code].size());
  }
  EXPECT_EQ(column.strings.longest, longest);
}

void ReadColumn(const Source& source, size_t index, DataType type, Rows& rows) {
  const SourceColumn& summary = source.columns[index];
  Seen all;
  Seen magnitudes;
  bool any_nulls = false;
  size_t widest = 1;
  for (const SourceChunk& chunk : source.chunks) {
    const ChunkColumn& column = chunk.columns[index];
    Seen seen;
    bool has_nulls = false;
    for (size_t row = 0; row < chunk.rows; ++row) {
      const Int128 wide_cell = CellAt(column, row);
      const auto cell = static_cast<int64_t>(wide_cell);
      if (!column.validity.empty() && !BitAt(column.validity, row)) {
        has_nulls = true;
        EXPECT_EQ(cell, 0);
        continue;
      }
      seen.Add(wide_cell);
      all.Add(wide_cell);
      Value& value = rows[chunk.first_row + row][index];
      if (type.is_text()) {
        ASSERT_LT(cell, summary.dictionary->entries().size());
        const absl::string_view text = summary.dictionary->entries()[cell];
        EXPECT_TRUE(summary.dictionary->Find(text) == cell);
        value = std::string(text);
      } else if (type.is_float()) {
        value = FromOrdered(cell);
        if (cell != 0 && std::isfinite(FromOrdered(cell))) magnitudes.Add(std::abs(cell));
      } else {
        value = wide_cell;
      }
    }
    EXPECT_EQ(column.validity.size(), has_nulls ? (chunk.rows + 7) / 8 : 0);
    EXPECT_EQ(BitsPerValue(column.encoding), BitsFor(type, seen));
    EXPECT_EQ(column.values.size(), (chunk.rows * BitsFor(type, seen) + 7) / 8);
    if (!type.is_text()) {
      EXPECT_TRUE(seen.range ? column.range == seen.range
                             : column.range->least > column.range->greatest);
    }
    any_nulls |= has_nulls;
    widest = std::max(widest, BitsFor(type, seen));
  }
  EXPECT_EQ(summary.stats.has_nulls, any_nulls);
  EXPECT_EQ(summary.value_bits, widest);
  EXPECT_TRUE(summary.stats.magnitudes == magnitudes.range);
  EXPECT_TRUE(type.is_text() || summary.stats.range == all.range.value_or(ValueRange{0, 0}));
}

// Senders may leave anything under a NULL.
void FillUnderNulls(Column& column) {
  const size_t bytes = ValueBytes(column.type);
  for (size_t row = 0; row < column.rows; ++row) {
    if (column.view().IsNull(row)) column.values.replace(row * bytes, bytes, bytes, '\x7b');
  }
}

}  // namespace

absl::Status PoolDevice::WritePool(size_t offset, absl::string_view bytes) {
  if (before_write_) before_write_();
  if (is_broken_) return absl::UnavailableError("the device is broken");
  EXPECT_LE(offset + bytes.size(), pool_.size());
  std::ranges::copy(bytes, pool_.data() + offset);
  bytes_written_ += bytes.size();
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Put>> Store::Upload(const PutHeader& header, const Rows& rows,
                                                   size_t batch_rows) {
  ASSIGN_OR_RETURN(std::unique_ptr<Put> put, catalog.StartPut(header));
  for (size_t first = 0; first < rows.size(); first += batch_rows) {
    std::vector<Column> columns(header.schema.size());
    std::vector<ColumnView> views;
    for (size_t i = 0; i < columns.size(); ++i) {
      columns[i].Reset(header.schema[i].type);
      for (size_t row = first; row < std::min(rows.size(), first + batch_rows); ++row) {
        columns[i].Append(rows[row][i]);
      }
      FillUnderNulls(columns[i]);
      views.push_back(columns[i].view());
    }
    RETURN_IF_ERROR(put->Add(views));
  }
  return put;
}

absl::Status Store::Write(const PutHeader& header, const Rows& rows, size_t batch_rows) {
  ASSIGN_OR_RETURN(std::unique_ptr<Put> put, Upload(header, rows, batch_rows));
  return catalog.Commit(std::move(put)).status();
}

Rows Store::Read(const Version& version) const {
  const Source& source = version.source();
  uint64_t next_row = 0;
  for (const SourceChunk& chunk : source.chunks) {
    EXPECT_EQ(chunk.first_row, next_row);
    EXPECT_GT(chunk.rows, 0);
    next_row += chunk.rows;
    if (chunk.pool == kNoPool) continue;
    for (const ChunkColumn& column : chunk.columns) {
      ExpectInPool(device.pool(), column.pool_values_byte, column.values);
      ExpectInPool(device.pool(), column.pool_validity_byte, column.validity);
    }
  }
  EXPECT_EQ(source.rows, next_row);
  Rows rows(source.rows, Row(version.schema().size()));
  for (size_t i = 0; i < version.schema().size(); ++i) {
    ReadColumn(source, i, version.schema()[i].type, rows);
    if (source.columns[i].strings.pool == kNoPool) continue;
    EXPECT_EQ(version.device_rows(), source.rows);
    ExpectStringsInPool(device.pool(), source.columns[i]);
  }
  return rows;
}

}  // namespace gpuagg::engine::table

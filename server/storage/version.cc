#include "server/storage/version.h"

#include <algorithm>
#include <utility>

#include "server/storage/pool.h"

namespace gpuagg::engine::table {
namespace {

SourceColumn Summarize(const Contents& contents, size_t index) {
  SourceColumn summary{.stats = {.has_nulls = false}, .value_bits = 1};
  ValueRange range = kEmptyRange;
  ValueRange magnitudes = kEmptyRange;
  for (const Chunk& chunk : contents.chunks) {
    const StoredColumn& column = *chunk.columns[index];
    summary.stats.has_nulls |= column.has_nulls();
    summary.value_bits = std::max(summary.value_bits, BitsPerValue(column.view().encoding));
    range = Union(range, column.range());
    magnitudes = Union(magnitudes, column.magnitudes());
  }
  if (contents.schema()[index].type.is_text()) {
    summary.dictionary = &contents.texts[index].dictionary;
    summary.lineage = &contents.texts[index].lineage;
    summary.strings = contents.texts[index].pool_copy.Locate(contents.texts[index].dictionary);
  } else {
    summary.stats.range = IsEmpty(range) ? ValueRange{0, 0} : range;
  }
  if (!IsEmpty(magnitudes)) summary.stats.magnitudes = magnitudes;
  return summary;
}

ZoneTree TreeOverChunks(std::span<const Chunk> chunks, size_t column) {
  std::vector<ZoneNode> leaves;
  leaves.reserve(chunks.size());
  for (const Chunk& chunk : chunks) leaves.push_back(chunk.columns[column]->zone_root());
  return BuildZoneTree(std::move(leaves));
}

}  // namespace

Version::Version(Label label, Contents contents)
    : label_(std::move(label)),
      contents_(std::move(contents)),
      host_bytes_(contents_.charged_schema->charge.bytes()) {
  const size_t width = schema().size();
  chunk_columns_.reserve(contents_.chunks.size() * width);
  uint64_t rows = 0;
  for (const Chunk& chunk : contents_.chunks) {
    for (const auto& column : chunk.columns) {
      chunk_columns_.push_back(column->view());
      host_bytes_ += column->host_bytes();
    }
    const std::span<ChunkColumn> views = std::span(chunk_columns_).last(width);
    const int pool = chunk.pool_copy != nullptr ? chunk.pool_copy->pool() : kNoPool;
    if (pool != kNoPool) {
      chunk.pool_copy->Locate(views);
      device_rows_ += chunk.rows();
    }
    chunks_.push_back({rows, static_cast<uint32_t>(chunk.rows()), views, pool});
    rows += chunk.rows();
  }
  for (size_t i = 0; i < width; ++i) {
    columns_.push_back(Summarize(contents_, i));
    columns_[i].zones = zone_trees_.emplace_back(TreeOverChunks(contents_.chunks, i)).groups.data();
    host_bytes_ += contents_.texts[i].dictionary.host_bytes();
    host_bytes_ += contents_.texts[i].pool_copy.host_bytes();
  }
  source_ = {.rows = rows,
             .columns = columns_,
             .chunks = chunks_,
             .on_index_wanted = label_.on_index_wanted};
}

}  // namespace gpuagg::engine::table

#include "server/storage/chunk.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "server/base/status.h"

namespace gpuagg::engine::table {
namespace {

// Is given each slice that is rewritten, and the row of its chunk at which the slice starts.
using SliceEdit = absl::FunctionRef<void(ColumnSlice&, size_t)>;

// Makes one column, expected to have `rows`, from that column of `chunks`.
absl::StatusOr<std::shared_ptr<const StoredColumn>> Rewrite(HostMemory& memory,
                                                            std::span<const Chunk> chunks,
                                                            size_t column, size_t rows,
                                                            SliceEdit edit) {
  StoredColumn result(memory, chunks[0].columns[column]->type());
  ColumnSlice slice;
  for (const Chunk& chunk : chunks) {
    const ChunkColumn source = chunk.columns[column]->view();
    for (size_t row = 0; row < chunk.rows(); row += ColumnSlice::kMaxRows) {
      slice.Load(source, row, chunk.rows());
      edit(slice, row);
      RETURN_IF_ERROR(result.Append(slice, rows));
    }
  }
  return StoredColumn::Seal(std::move(result));
}

absl::StatusOr<Chunk> RewriteAll(HostMemory& memory, std::span<const Chunk> chunks, size_t rows,
                                 SliceEdit edit) {
  Chunk result{.columns = Columns(chunks[0].columns.size()), .run = chunks[0].run};
  for (size_t column = 0; column < result.columns.size(); ++column) {
    ASSIGN_OR_RETURN(result.columns[column], Rewrite(memory, chunks, column, rows, edit));
  }
  return result;
}

struct Group {
  size_t chunks = 0;
  size_t rows = 0;
};

// At the table's end, where more rows will come, each group is left twice as large as the next.
// Before a large chunk none will come, so small groups there are joined whatever their sizes.
std::vector<Group> GroupsToJoin(std::span<const Chunk> chunks, size_t max_rows) {
  size_t tail = chunks.size();
  while (tail > 0 && chunks[tail - 1].rows() <= max_rows / 2) --tail;
  std::vector<Group> groups;
  for (size_t i = 0; i < chunks.size(); ++i) {
    Group group{1, chunks[i].rows()};
    while (!groups.empty() && groups.back().rows + group.rows <= max_rows) {
      const Group before = groups.back();
      if (chunks[i - group.chunks].run != chunks[i].run) break;
      if (before.rows >= 2 * group.rows && (i >= tail || before.rows > max_rows / 2)) break;
      group = {before.chunks + group.chunks, before.rows + group.rows};
      groups.pop_back();
    }
    groups.push_back(group);
  }
  return groups;
}

}  // namespace

absl::StatusOr<Chunk> Filtered(HostMemory& memory, const Chunk& chunk,
                               std::span<const uint8_t> keep) {
  return RewriteAll(memory, {&chunk, 1}, std::ranges::count(keep, 1),
                    [keep](ColumnSlice& slice, size_t row) { slice.Filter(&keep[row]); });
}

absl::Status Recode(HostMemory& memory, std::span<Chunk> chunks, size_t column,
                    std::span<const int32_t> new_codes) {
  const auto recode = [new_codes](ColumnSlice& slice, size_t /*row*/) {
    for (size_t i = 0; i < slice.rows; ++i) {
      if (slice.is_valid[i] != 0) slice.values[i] = new_codes[slice.values[i]];
    }
  };
  size_t first_changed = 0;
  while (first_changed < new_codes.size() &&
         std::cmp_equal(new_codes[first_changed], first_changed)) {
    ++first_changed;
  }
  for (Chunk& chunk : chunks) {
    if (chunk.columns[column]->range().greatest < Int128{first_changed}) continue;
    ASSIGN_OR_RETURN(chunk.columns[column],
                     Rewrite(memory, {&chunk, 1}, column, chunk.rows(), recode));
    chunk.pool_copy = nullptr;
  }
  return absl::OkStatus();
}

void JoinSmallChunks(HostMemory& memory, std::vector<Chunk>& chunks, size_t max_rows) {
  std::vector<Chunk> result;
  std::span<Chunk> rest = chunks;
  for (const Group& group : GroupsToJoin(chunks, max_rows)) {
    const std::span<Chunk> parts = rest.first(group.chunks);
    rest = rest.subspan(group.chunks);
    if (parts.size() > 1) {
      absl::StatusOr<Chunk> joined =
          RewriteAll(memory, parts, group.rows, [](ColumnSlice&, size_t) {});
      if (joined.ok()) {
        result.push_back(*std::move(joined));
        continue;
      }
    }
    std::ranges::move(parts, std::back_inserter(result));
  }
  chunks = std::move(result);
}

}  // namespace gpuagg::engine::table

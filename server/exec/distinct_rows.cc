#include "server/exec/distinct_rows.h"

namespace gpuagg::engine {

const std::string& DistinctRows::KeyOf(const SourceChunk& chunk, uint32_t row) const {
  key_.clear();
  for (const Expr& column : input_->row_columns) {
    const std::optional value = rows_.Held(column.index, chunk, row);
    key_.push_back(value ? 'v' : 'n');
    const size_t bytes = column.type.is_wide() ? sizeof(Int128) : sizeof(int64_t);
    if (value) key_.append(reinterpret_cast<const char*>(&*value), bytes);  // little-endian
  }
  return key_;
}

bool DistinctRows::Add(const SourceChunk& chunk, uint32_t row) {
  return numbers_.try_emplace(KeyOf(chunk, row), numbers_.size()).second;
}

std::optional<uint32_t> DistinctRows::Find(const SourceChunk& chunk, uint32_t row) const {
  const auto found = numbers_.find(KeyOf(chunk, row));
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace gpuagg::engine

#include "server/exec/distinct_rows.h"

#include "server/base/status.h"
#include "server/exec/row_values.h"

namespace gpuagg::engine {

const std::string& DistinctRows::KeyOf(const SourceChunk& chunk, uint32_t row) const {
  key_.clear();
  for (const Expr& column : input_->row_columns) {
    const std::optional value = HeldValue(*query_, column.index, chunk, row);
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

absl::Status DistinctRows::Read(const SourceChunk& chunk, uint32_t row,
                                std::span<Value> values) const {
  for (const Expr& column : input_->row_columns) {
    ASSIGN_OR_RETURN(values[column.index],
                     ValueOfHeld(HeldValue(*query_, column.index, chunk, row), column.type,
                                 query_->source.columns[query_->plan().columns[column.index]]));
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine

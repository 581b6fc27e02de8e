#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "server/compiler/inputs.h"
#include "server/data/source.h"
#include "server/data/value.h"
#include "server/exec/row_values.h"

namespace gpuagg::engine {

// Numbers the different rows of the columns that a per-row input reads, as a dictionary numbers
// texts.
class DistinctRows {
 public:
  // The input must outlive it.
  DistinctRows(RowReader rows, const Input& input) : rows_(std::move(rows)), input_(&input) {}

  // Returns whether the row is new, and so has the next number.
  bool Add(const SourceChunk& chunk, uint32_t row);
  std::optional<uint32_t> Find(const SourceChunk& chunk, uint32_t row) const;

  // Sets the input's columns among `values`, which are as Plan::columns.
  absl::Status Read(const SourceChunk& chunk, uint32_t row, std::span<Value> values) const {
    return rows_.Read(input_->row_columns, chunk, row, values);
  }

 private:
  // Valid until the next use.
  const std::string& KeyOf(const SourceChunk& chunk, uint32_t row) const;

  RowReader rows_;
  const Input* input_;
  // A node map, so that its table stays small enough for the reserve in server/allocator.cc.
  absl::node_hash_map<std::string, uint32_t> numbers_;
  mutable std::string key_;
};

}  // namespace gpuagg::engine

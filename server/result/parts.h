#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "server/data/column.h"

namespace gpuagg::engine {

// Some consecutive rows of a result, with a column for each output.
using ResultPart = std::vector<Column>;

// Receives a result's parts in order, from one thread at a time, and may take their memory. It may
// block. Its error ends the call.
using PartSink = std::function<absl::Status(ResultPart& part)>;

size_t BytesOf(std::span<const Column> columns);

// Adds the part's rows after those of `columns`.
void AppendPart(const ResultPart& part, std::span<Column> columns);

// Passes the columns' memory on to later results. They are then of no use until Reset().
void RecycleColumns(std::span<Column> columns);

}  // namespace gpuagg::engine

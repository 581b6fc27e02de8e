#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/src/arrow/format.h"
#include "client/cpp/src/arrow/slots.h"
#include "gpuagg/column.h"

namespace gpuagg::internal {

// What had to be copied of one column. Its memory is reused from batch to batch.
struct ConvertedBuffers {
  std::string values;
  std::string validity;
  std::vector<int32_t> offsets;
  std::string text;
};

// Returns the rows in gpuagg's layout. They point into the array's buffers where those have that
// layout, and otherwise into `converted`. `slots` is scratch space. Errors do not name the column.
absl::StatusOr<ColumnView::Buffers> ConvertRows(const ArrowRows& rows, const ArrowFormat& format,
                                                std::vector<int64_t>& slots,
                                                ConvertedBuffers& converted);

}  // namespace gpuagg::internal

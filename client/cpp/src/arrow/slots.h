#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/src/arrow/format.h"
#include "client/cpp/src/layout.h"
#include "gpuagg/arrow_abi.h"

// Finding a row's value, past an Arrow column's offsets, NULLs, dictionaries and runs.
namespace gpuagg::internal {

// Some rows of one column of a batch.
struct ArrowRows {
  const ArrowArray& batch;
  const ArrowArray& column;
  size_t first = 0;
  size_t count = 0;

  // The index of the first row in the column's array, before that array's own offset is added.
  size_t first_in_column() const { return batch.offset + first; }
};

// A slot is a place in an array's buffers, with the array's offset already counted.
inline constexpr int64_t kNullSlot = -1;

absl::Status MalformedArray(const char* problem);

// Checks all that can be checked of a column without reading its rows, and returns the array that
// holds its values.
absl::StatusOr<const ArrowArray*> CheckArrays(const ArrowRows& rows, const ArrowFormat& format);

// The array's validity bitmap, or null if it has no NULL.
inline const void* ValidityOf(const ArrowArray& array) {
  return array.null_count == 0 || array.n_buffers == 0 ? nullptr : array.buffers[0];
}

// The slot of each row in the array that `CheckArrays` returned.
absl::Status FindSlots(const ArrowRows& rows, const ArrowFormat& format,
                       std::vector<int64_t>& slots);

// Calls `visit` with a zero of the C++ type that stores integers of up to 8 bytes.
template <typename Visit>
auto WithIntegerType(ArrowStorage storage, Visit visit) {
  const bool is_signed = storage.kind == ArrowStorage::kSigned;
  if (storage.width == 1) return is_signed ? visit(int8_t{}) : visit(uint8_t{});
  if (storage.width == 2) return is_signed ? visit(int16_t{}) : visit(uint16_t{});
  if (storage.width == 4) return is_signed ? visit(int32_t{}) : visit(uint32_t{});
  return is_signed ? visit(int64_t{}) : visit(uint64_t{});
}

}  // namespace gpuagg::internal

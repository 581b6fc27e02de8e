#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gpuagg/column.h"
#include "gpuagg/result.h"

namespace gpuagg::internal {

// All the parts of one request's reply, put together.
struct Answer {
  struct CallError {
    uint32_t call_index = 0;
    absl::Status error;
  };

  // Empties the answer but keeps its memory, so that a small reply needs no allocation.
  void Clear();

  // The number of rows or of partial states; an answer has only one of the two.
  size_t item_count() const { return row_count + partial_states.size(); }

  // The approximate size of the rows or states.
  size_t bytes() const;

  size_t row_count = 0;
  size_t column_count = 0;
  bool is_too_large = false;    // so the rest of its parts are dropped, and the last one fails
  std::vector<Column> columns;  // those past `column_count` are spare
  std::vector<std::string> partial_states;
  std::vector<uint32_t> call_indexes;
  std::vector<CallError> call_errors;
  Execution execution;
};

// The library's access to the private members of Result.
struct ResultAccess {
  // Fails if the answer does not fit the number of calls.
  static absl::StatusOr<Result> Make(std::shared_ptr<const Answer> answer, size_t call_count);

  // The error of one of an answer's calls, or null.
  static const absl::Status* ErrorOfCall(const Result& whole, size_t index);

  // Narrows `part`, a copy of `whole`, to one call. Reusing `part` for each call avoids an
  // atomic update of the reference count.
  static void SelectCall(const Result& whole, size_t index, Result& part);
};

}  // namespace gpuagg::internal

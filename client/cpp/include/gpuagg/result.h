#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "gpuagg/column.h"
#include "gpuagg/types.h"

namespace gpuagg {

namespace internal {
struct Answer;
struct ResultAccess;
}  // namespace internal

// How a request ran. Times add up over its launches; the rest describes its last one.
struct Execution {
  std::string device;
  // How many requests shared the launch, this one included.
  uint32_t requests_in_launch = 0;
  uint32_t launches = 0;
  std::chrono::nanoseconds queue_time{0};
  std::chrono::nanoseconds kernel_time{0};
};

// The answer to a request, or to one of its calls. Immutable; copies share their memory, which
// stays valid for as long as any of them does, with or without the client.
class Result {
 public:
  // For a request of many calls, the rows are those of every call that succeeded, in call order.
  size_t row_count() const;
  size_t column_count() const;
  // An index past the end aborts the program.
  ColumnView column(size_t index) const;

  // The partial states, which replace the rows if the request asked for them.
  absl::Span<const std::string> partial_states() const;

  size_t call_count() const { return call_count_; }
  size_t failed_call_count() const;
  // One call's own rows or partial states, or its own error.
  absl::StatusOr<Result> call(size_t index) const;

  const Execution& execution() const;

 private:
  friend struct internal::ResultAccess;

  Result() = default;

  std::shared_ptr<const internal::Answer> answer_;
  size_t call_count_ = 1;
  // Which of the answer's rows, or partial states, are this result's.
  size_t first_ = 0;
  size_t count_ = 0;
};

struct Description {
  // Indexes into the schema, ascending.
  std::vector<size_t> used_columns;
  std::vector<Type> parameters;
  std::vector<Field> results;
};

// PostgreSQL's five-character code for an error, such as "22012" for a division by zero. The
// client's own errors have one too, such as "08006" for a failed connection. "00000" for OK.
std::string SqlState(const absl::Status& error);

// The character of the SQL that an error is about, counted from 1; 0 if there is none.
int SqlPosition(const absl::Status& error);

// Whether the same request may succeed later: the error is UNAVAILABLE, or the server was busy.
bool IsRetryable(const absl::Status& error);

}  // namespace gpuagg

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "client/cpp/src/transport.h"
#include "gpuagg/client.h"

namespace gpuagg::internal {

// An RPC that sends all its messages and then reads the replies: a scan or a put. It keeps its
// first error, and sends nothing after that. Destroying it unfinished cancels the RPC.
class Upload {
 public:
  // Rows are sent in messages of about `slice_bytes`.
  Upload(const ClientOptions& options, const char* method, size_t slice_bytes);

  const absl::Status& status() const { return status_; }
  // Fails the upload if `status` is an error.
  void Check(const absl::Status& status) { status_.Update(status); }

  // The next message, to encode into.
  std::string& message() { return message_; }
  // Sends message(), and blocks while the server is behind.
  void Send();

  absl::Status SendRows(absl::Span<const ColumnView> columns, size_t row_count);

  // Closes this side, passes each reply to `read`, and returns the RPC's status.
  absl::Status Finish(absl::FunctionRef<void(std::string_view)> read);

 private:
  void SendInSlices(absl::Span<const ColumnView> columns, size_t row_count);
  void SendSlice(absl::Span<const ColumnView> columns, size_t first_row, size_t row_count);
  absl::Status ReadToEnd(absl::FunctionRef<void(std::string_view)> read);

  const size_t max_message_bytes_;
  const size_t slice_bytes_;
  BidiRpc rpc_;
  absl::Status status_;
  std::string message_;
};

}  // namespace gpuagg::internal

#include <memory>
#include <string>
#include <utility>

#include "client/cpp/src/answer.h"
#include "client/cpp/src/decode.h"
#include "client/cpp/src/encode.h"
#include "client/cpp/src/errors.h"
#include "client/cpp/src/upload.h"
#include "gpuagg/client.h"

namespace gpuagg {
namespace {

// Small states share messages of about this size.
constexpr size_t kStateMessageBytes = size_t{1} << 20;

}  // namespace

Scan::Scan(const ClientOptions& options, const ScanRequest& request)
    : upload_(std::make_unique<internal::Upload>(options, "/gpuagg.v1.Aggregator/AggregateScan",
                                                 options.max_message_bytes)) {
  upload_->Check(internal::ValidateStrings(request.sql, request.schema, request.time_zone));
  internal::EncodeScanQuery(request, upload_->message());
  upload_->Send();
}

Scan::Scan(Scan&&) noexcept = default;
Scan& Scan::operator=(Scan&&) noexcept = default;
Scan::~Scan() = default;

absl::Status Scan::Write(absl::Span<const ColumnView> columns) {
  return upload_->SendRows(columns, columns.empty() ? 0 : columns[0].row_count());
}

absl::Status Scan::WriteEmptyRows(size_t row_count) { return upload_->SendRows({}, row_count); }

absl::Status Scan::Merge(absl::Span<const std::string> partial_states) {
  std::string& message = upload_->message();
  for (const std::string& state : partial_states) {
    if (!message.empty() && message.size() + state.size() > kStateMessageBytes) upload_->Send();
    internal::EncodeScanState(state, message);
  }
  if (!message.empty()) upload_->Send();
  return upload_->status();
}

absl::StatusOr<Result> Scan::Finish() {
  auto answer = std::make_shared<internal::Answer>();
  absl::StatusOr<bool> more = true;
  absl::Status status = upload_->Finish([&](std::string_view reply) {
    if (more.ok()) more = internal::DecodePart(reply, *answer);
  });
  if (!status.ok()) return status;
  if (!more.ok()) return more.status();
  if (*more) return internal::ProtocolViolation("the server ended the scan without its result");
  return internal::ResultAccess::Make(std::move(answer), 1);
}

}  // namespace gpuagg

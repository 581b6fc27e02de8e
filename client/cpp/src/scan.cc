#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "client/cpp/src/answer.h"
#include "client/cpp/src/decode.h"
#include "client/cpp/src/encode.h"
#include "client/cpp/src/transport.h"
#include "gpuagg/client.h"

namespace gpuagg {
namespace {

// Small states share messages of about this size.
constexpr size_t kStateMessageBytes = size_t{1} << 20;

}  // namespace

class Scan::Impl {
 public:
  Impl(const ClientOptions& options, const ScanRequest& request)
      : max_message_bytes_(options.max_message_bytes),
        duplex_(options, "/gpuagg.v1.Aggregator/AggregateScan"),
        status_(internal::ValidateStrings(request.sql, request.schema)) {
    if (!status_.ok()) return;
    internal::EncodeScanQuery(request, message_);
    Send();
  }

  absl::Status Write(absl::Span<const ColumnView> columns, size_t row_count) {
    status_.Update(internal::ValidateColumns(columns, row_count));
    WriteInPieces(columns, row_count);
    return status_;
  }

  absl::Status Merge(absl::Span<const std::string> partial_states) {
    for (const std::string& state : partial_states) {
      if (!message_.empty() && message_.size() + state.size() > kStateMessageBytes) Send();
      internal::EncodeScanState(state, message_);
    }
    if (!message_.empty()) Send();
    return status_;
  }

  absl::StatusOr<Result> Finish() {
    if (!status_.ok()) return status_;
    duplex_.StartClose();
    duplex_.Next();
    absl::StatusOr<Result> result = ReadToEnd();
    status_ = result.ok() ? absl::FailedPreconditionError("the scan is finished") : result.status();
    return result;
  }

 private:
  void WriteInPieces(absl::Span<const ColumnView> columns, size_t row_count) {
    if (!status_.ok()) return;
    size_t bytes = internal::kOverheadBytes;
    for (const ColumnView& column : columns) bytes += internal::EncodedSizeBound(column);
    if (bytes <= max_message_bytes_) {
      message_.reserve(bytes);
      internal::EncodeScanBatch(columns, row_count, message_);
      Send();
    } else if (row_count <= 1) {
      status_ = internal::TooLarge(bytes, max_message_bytes_);
    } else {
      const size_t half = row_count / 2;
      WriteSlice(columns, 0, half);
      WriteSlice(columns, half, row_count - half);
    }
  }

  void WriteSlice(absl::Span<const ColumnView> columns, size_t first_row, size_t row_count) {
    std::vector<ColumnView> slices;
    for (const ColumnView& column : columns) slices.push_back(column.Slice(first_row, row_count));
    WriteInPieces(slices, row_count);
  }

  void Send() {
    if (message_.size() > max_message_bytes_) {
      status_.Update(internal::TooLarge(message_.size(), max_message_bytes_));
    }
    if (!status_.ok()) return message_.clear();
    duplex_.StartWrite(message_);
    if (duplex_.Next().ok) return;
    status_ = ReadToEnd().status();
    status_.Update(absl::InternalError("the server ended the scan early"));
  }

  absl::StatusOr<Result> ReadToEnd() {
    auto answer = std::make_shared<internal::Answer>();
    absl::StatusOr<bool> more = true;
    for (duplex_.StartRead(); duplex_.Next().ok; duplex_.StartRead()) {
      if (more.ok()) more = internal::DecodePart(duplex_.message(), *answer);
    }
    duplex_.StartFinish();
    duplex_.Next();
    if (!duplex_.status().ok()) return duplex_.status();
    if (!more.ok()) return more.status();
    if (*more) return absl::InternalError("the server ended the scan without its result");
    return internal::ResultAccess::Make(std::move(answer), 1);
  }

  const size_t max_message_bytes_;
  internal::Duplex duplex_;
  absl::Status status_;
  std::string message_;
};

Scan::Scan(const ClientOptions& options, const ScanRequest& request)
    : impl_(std::make_unique<Impl>(options, request)) {}
Scan::Scan(Scan&&) noexcept = default;
Scan& Scan::operator=(Scan&&) noexcept = default;
Scan::~Scan() = default;

absl::Status Scan::Write(absl::Span<const ColumnView> columns) {
  return impl_->Write(columns, columns.empty() ? 0 : columns[0].row_count());
}

absl::Status Scan::WriteEmptyRows(size_t row_count) { return impl_->Write({}, row_count); }

absl::Status Scan::Merge(absl::Span<const std::string> partial_states) {
  return impl_->Merge(partial_states);
}

absl::StatusOr<Result> Scan::Finish() { return impl_->Finish(); }

}  // namespace gpuagg

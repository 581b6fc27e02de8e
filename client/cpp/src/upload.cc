#include "client/cpp/src/upload.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "client/cpp/src/encode.h"
#include "client/cpp/src/errors.h"
#include "client/cpp/src/layout.h"

namespace gpuagg::internal {

Upload::Upload(const ClientOptions& options, const char* method, size_t slice_bytes)
    : max_message_bytes_(options.max_message_bytes),
      slice_bytes_(std::max<size_t>(std::min(slice_bytes, max_message_bytes_), 1)),
      rpc_(options, method) {}

void Upload::Send() {
  if (message_.size() > max_message_bytes_) Check(TooLarge(message_.size(), max_message_bytes_));
  if (!status_.ok()) return message_.clear();
  rpc_.StartWrite(message_);
  if (rpc_.Await().ok) return;
  Check(ReadToEnd([](std::string_view) {}));
  Check(ProtocolViolation("the server ended the stream early"));
}

absl::Status Upload::SendRows(absl::Span<const ColumnView> columns, size_t row_count) {
  Check(ValidateColumns(columns, row_count));
  SendInSlices(columns, row_count);
  return status_;
}

void Upload::SendInSlices(absl::Span<const ColumnView> columns, size_t row_count) {
  if (!status_.ok()) return;
  size_t bytes = kOverheadBytes;
  for (const ColumnView& column : columns) bytes += EncodedSizeBound(column);
  if (bytes > slice_bytes_ && row_count > 1) {
    // Aims low, since each slice repeats the names and the dictionaries.
    const size_t slice_count = (bytes + bytes / 4) / slice_bytes_ + 1;
    const size_t step = (row_count - 1) / slice_count + 1;
    for (size_t first = 0; first < row_count && status_.ok(); first += step) {
      SendSlice(columns, first, std::min(step, row_count - first));
    }
  } else if (bytes > max_message_bytes_) {
    Check(TooLarge(bytes, max_message_bytes_));
  } else {
    message_.reserve(bytes);
    EncodeUploadedBatch(columns, row_count, message_);
    Send();
  }
}

void Upload::SendSlice(absl::Span<const ColumnView> columns, size_t first_row, size_t row_count) {
  std::vector<ColumnView> slices;
  std::deque<Column> recoded;
  for (const ColumnView& column : columns) {
    ColumnView& slice = slices.emplace_back(column.Slice(first_row, row_count));
    // Of a large dictionary, a slice takes only the entries that it uses.
    if (IsDictionary(slice) &&
        EncodedSizeBound(slice.Slice(0, 0)) > slice_bytes_ / 8 / columns.size()) {
      recoded.emplace_back(Column::DictionaryText(slice.name())).Append(slice);
      slice = recoded.back();
    }
  }
  SendInSlices(slices, row_count);
}

absl::Status Upload::Finish(absl::FunctionRef<void(std::string_view)> read) {
  if (!status_.ok()) return status_;
  rpc_.StartClose();
  rpc_.Await();
  Check(ReadToEnd(read));
  absl::Status outcome = status_;
  Check(absl::FailedPreconditionError("the stream is finished"));
  return outcome;
}

absl::Status Upload::ReadToEnd(absl::FunctionRef<void(std::string_view)> read) {
  for (rpc_.StartRead(); rpc_.Await().ok; rpc_.StartRead()) read(rpc_.message());
  rpc_.StartFinish();
  rpc_.Await();
  return rpc_.status();
}

}  // namespace gpuagg::internal

#include "client/cpp/src/upload.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "client/cpp/src/encode.h"
#include "client/cpp/src/layout.h"

namespace gpuagg::internal {

Upload::Upload(const ClientOptions& options, const char* method, size_t piece_bytes)
    : max_message_bytes_(options.max_message_bytes),
      piece_bytes_(std::max<size_t>(std::min(piece_bytes, max_message_bytes_), 1)),
      duplex_(options, method) {}

void Upload::Send() {
  if (message_.size() > max_message_bytes_) Check(TooLarge(message_.size(), max_message_bytes_));
  if (!status_.ok()) return message_.clear();
  duplex_.StartWrite(message_);
  if (duplex_.Await().ok) return;
  Check(ReadToEnd([](std::string_view) {}));
  Check(absl::InternalError("the server ended the stream early"));
}

absl::Status Upload::SendRows(absl::Span<const ColumnView> columns, size_t row_count) {
  Check(ValidateColumns(columns, row_count));
  SendInPieces(columns, row_count);
  return status_;
}

void Upload::SendInPieces(absl::Span<const ColumnView> columns, size_t row_count) {
  if (!status_.ok()) return;
  size_t bytes = kOverheadBytes;
  for (const ColumnView& column : columns) bytes += EncodedSizeBound(column);
  if (bytes > piece_bytes_ && row_count > 1) {
    // Aims low, since each piece repeats the names and the dictionaries.
    const size_t pieces = (bytes + bytes / 4) / piece_bytes_ + 1;
    const size_t step = (row_count - 1) / pieces + 1;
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
    // Of a large dictionary, a piece takes only the entries that it uses.
    if (IsDictionary(slice) &&
        EncodedSizeBound(slice.Slice(0, 0)) > piece_bytes_ / 8 / columns.size()) {
      recoded.emplace_back(Column::DictionaryText(slice.name())).Append(slice);
      slice = recoded.back();
    }
  }
  SendInPieces(slices, row_count);
}

absl::Status Upload::Finish(absl::FunctionRef<void(std::string_view)> read) {
  if (!status_.ok()) return status_;
  duplex_.StartClose();
  duplex_.Await();
  Check(ReadToEnd(read));
  absl::Status outcome = status_;
  Check(absl::FailedPreconditionError("the stream is finished"));
  return outcome;
}

absl::Status Upload::ReadToEnd(absl::FunctionRef<void(std::string_view)> read) {
  for (duplex_.StartRead(); duplex_.Await().ok; duplex_.StartRead()) read(duplex_.message());
  duplex_.StartFinish();
  duplex_.Await();
  return duplex_.status();
}

}  // namespace gpuagg::internal

#include <memory>
#include <random>
#include <string_view>

#include "absl/strings/str_format.h"
#include "client/cpp/src/decode.h"
#include "client/cpp/src/encode.h"
#include "client/cpp/src/fetch_tables.h"
#include "client/cpp/src/upload.h"
#include "gpuagg/client.h"

namespace gpuagg {
namespace {

// The rows in one message. The server stores one slice while the next is on its way.
constexpr size_t kSliceBytes = size_t{4} << 20;

}  // namespace

std::string NewPutId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

Put::Put(const ClientOptions& options, const PutRequest& request)
    : upload_(std::make_unique<internal::Upload>(options, "/gpuagg.v1.Aggregator/PutTable",
                                                 kSliceBytes)) {
  upload_->Check(internal::ValidatePut(request));
  // A server that ignored the key would store the rows for all to see.
  if (!options.owner_key.empty() && internal::ValidateTableName(request.table).ok()) {
    internal::UnaryChannel channel(options);
    upload_->Check(internal::FetchTables(channel, options, request.table).status());
  }
  internal::EncodePutHeader(request, upload_->message());
  upload_->Send();
}

Put::Put(Put&&) noexcept = default;
Put& Put::operator=(Put&&) noexcept = default;
Put::~Put() = default;

absl::Status Put::Write(absl::Span<const ColumnView> columns) {
  return upload_->SendRows(columns, columns.empty() ? 0 : columns[0].row_count());
}

absl::StatusOr<Table> Put::Commit() {
  internal::EncodePutCommit(upload_->message());
  upload_->Send();
  absl::StatusOr<Table> table = internal::MalformedReply();
  absl::Status status =
      upload_->Finish([&](std::string_view reply) { table = internal::DecodeTable(reply); });
  if (!status.ok()) return status;
  return table;
}

}  // namespace gpuagg

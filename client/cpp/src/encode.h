#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "gpuagg/request.h"
#include "gpuagg/table.h"

// Each Encode function appends a message to `out`, straight from the caller's columns.
namespace gpuagg::internal {

// A bound on the tags, lengths and small numbers of a request, or of a column.
inline constexpr size_t kOverheadBytes = 64;

// Checks that the columns are valid and have `row_count` rows each.
absl::Status ValidateColumns(absl::Span<const ColumnView> columns, size_t row_count);

// An upper bound on the bytes that a column takes in a message. REQUIRES: the column is valid.
size_t EncodedSizeBound(const ColumnView& column);

absl::Status TooLarge(size_t bytes, size_t max_message_bytes);

// Checks that a request can be encoded within the limit, and returns a close bound on its size.
absl::StatusOr<size_t> Measure(const Request& request, size_t max_message_bytes);

size_t CallCount(const Request& request);

// Appends an AggregateRequest.
void EncodeRequest(const Request& request, uint64_t id, std::string& out);
// Appends a request to the `requests` of an AggregateManyRequest.
void EncodeStreamedRequest(const Request& request, uint64_t id, std::string& out);
// Appends an id to the `cancel_ids` of an AggregateManyRequest.
void EncodeCancellation(uint64_t id, std::string& out);

// Each appends a field of an AggregateScanRequest.
void EncodeScanQuery(const ScanRequest& request, std::string& out);
void EncodeScanState(std::string_view partial_state, std::string& out);

// Each appends a field of a PutTableRequest.
void EncodePutHeader(const PutRequest& request, std::string& out);
void EncodePutCommit(std::string& out);

// Appends the `batch` of an AggregateScanRequest or a PutTableRequest; its field number is the
// same.
void EncodeUploadedBatch(absl::Span<const ColumnView> columns, size_t row_count, std::string& out);

void EncodeListTables(std::string_view table, std::string& out);
void EncodeDrop(std::string_view table, std::string& out);

// Appends a DescribeRequest.
void EncodeSignature(const Signature& signature, std::string& out);

// The server cannot tell which string of a message is not UTF-8, so they are checked here.
absl::Status ValidateStrings(std::string_view sql, absl::Span<const Field> schema,
                             std::string_view time_zone = {});
absl::Status ValidateTableName(std::string_view table);
absl::Status ValidatePut(const PutRequest& request);

// The most that an enum's name and labels add to a message.
size_t EncodedBytes(const EnumType& type);

}  // namespace gpuagg::internal

#include "server/frontend/wire/table_methods.h"

#include <array>
#include <future>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/base/status.h"
#include "server/frontend/wire/decode_column.h"
#include "server/frontend/wire/reply_parts.h"

namespace gpuagg::engine {
namespace {

// A smaller message is stored sooner than a thread is started.
constexpr size_t kLeastBytesToOverlap = 256 * kKiB;

absl::StatusOr<table::PutHeader> DecodeHeader(const v1::PutHeader& wire, const Limits& limits) {
  if (wire.mode() == v1::PUT_MODE_UNSPECIFIED || !v1::PutMode_IsValid(wire.mode())) {
    return absl::InvalidArgumentError("the put's mode is missing or unknown");
  }
  RETURN_IF_ERROR(PastLimit("columns", wire.schema_size(), limits.max_columns));
  table::PutHeader header{wire.table(), static_cast<table::PutMode>(wire.mode())};
  for (const WireColumn& field : ViewOf(wire.schema())) {
    const absl::StatusOr<DataType> type = DecodeType(field);
    if (!type.ok()) return InColumn(field.name, type.status());
    header.schema.push_back({std::string(field.name), *type});
  }
  header.id = wire.put_id();
  for (const auto& entry : wire.metadata()) header.metadata.emplace(entry.first, entry.second);
  if (wire.has_range()) {
    table::RangeText& range = header.range.emplace(table::RangeText{wire.range().column()});
    if (wire.range().has_start()) range.start = wire.range().start();
    if (wire.range().has_end()) range.end = wire.range().end();
  }
  return header;
}

absl::Status AddBatch(const WireBatch& batch, table::Put& put) {
  ASSIGN_OR_RETURN(const size_t rows, RowCountOf(batch));
  const Schema& schema = put.header().schema;
  absl::flat_hash_map<absl::string_view, const WireColumn*> unmatched;
  for (const WireColumn& column : batch.columns) {
    if (!unmatched.emplace(column.name, &column).second) {
      return InColumn(column.name, absl::InvalidArgumentError("a batch has it twice"));
    }
  }
  std::vector<Column> listed(schema.size());
  std::vector<ColumnView> views;
  for (const Field& field : schema) {
    const auto match = unmatched.extract(field.name);
    RETURN_IF_ERROR(CheckBatchColumn(match.empty() ? nullptr : match.mapped(), field));
    const absl::StatusOr<ColumnView> view =
        DecodeColumn(*match.mapped(), field.type, rows, listed[views.size()]);
    if (!view.ok()) return InColumn(field.name, view.status());
    views.push_back(*view);
  }
  if (unmatched.empty()) return put.Add(views);
  return InColumn(unmatched.begin()->first,
                  absl::InvalidArgumentError("a batch has it, but the put's schema does not"));
}

void EncodeTable(const table::Version& version, v1::Table& table) {
  table.set_name(version.label().name);
  for (const Field& field : version.schema()) {
    v1::Field& encoded = *table.add_schema();
    encoded.set_name(field.name);
    EncodeType(field.type, encoded);
  }
  table.set_row_count(version.source().rows);
  table.set_version(version.label().number);
  table.set_put_time_microseconds(absl::ToUnixMicros(version.label().put_time));
  table.set_host_bytes(version.host_bytes());
  table.set_device_row_count(version.device_rows());
  table.set_is_private(!version.label().owner.is_shared());
  if (const table::MetadataPointer& metadata = version.label().metadata) {
    for (const auto& [key, value] : metadata->entries) (*table.mutable_metadata())[key] = value;
  }
}

// Returns the put once the client has committed it and closed its side.
absl::StatusOr<std::unique_ptr<table::Put>> Receive(Engine& engine, PutStream& stream) {
  std::array<v1::PutTableRequest, 2> messages;  // one is read while the other is stored
  ASSIGN_OR_RETURN(std::optional<size_t> bytes, stream.Read(messages[0]));
  if (!messages[0].has_header()) {
    return absl::InvalidArgumentError("a put's first message needs a header");
  }
  ASSIGN_OR_RETURN(table::PutHeader header, DecodeHeader(messages[0].header(), engine.limits));
  header.owner = stream.owner();
  ASSIGN_OR_RETURN(std::unique_ptr<table::Put> put, engine.tables.StartPut(std::move(header)));

  const auto store = [&](v1::PutTableRequest* message, size_t message_bytes) {
    const auto room =
        engine.queue.Take(message_bytes, message_bytes, [&] { return stream.Interruption(); });
    absl::Status status = room.status();
    if (status.ok() && message->has_batch()) status = AddBatch(ViewOf(message->batch()), *put);
    if (!status.ok()) put = nullptr;  // the next message may be long in coming
    if (!status.ok() || !engine.MayKeepBuffer(message_bytes)) delete message->release_batch();
    return status;
  };
  for (size_t i = 0;; ++i) {
    v1::PutTableRequest& message = messages[i % 2];
    v1::PutTableRequest& next = messages[(i + 1) % 2];
    std::future<absl::Status> stored;
    if (*bytes >= kLeastBytesToOverlap) {
      stored = std::async(std::launch::async, store, &message, *bytes);
    } else {
      RETURN_IF_ERROR(store(&message, *bytes));
    }
    absl::StatusOr<std::optional<size_t>> read = stream.Read(next);
    if (stored.valid()) RETURN_IF_ERROR(stored.get());
    ASSIGN_OR_RETURN(bytes, std::move(read));

    if (!bytes && message.commit()) return put;
    if (!bytes) return absl::InvalidArgumentError("the put ended without a commit");
    if (message.commit()) return absl::InvalidArgumentError("a message follows the put's commit");
    if (next.has_header()) {
      return absl::InvalidArgumentError("only a put's first message has a header");
    }
  }
}

}  // namespace

absl::Status ServePut(Engine& engine, PutStream& stream) {
  ASSIGN_OR_RETURN(std::unique_ptr<table::Put> put, Receive(engine, stream));
  v1::Table reply;
  {
    ASSIGN_OR_RETURN(const table::VersionPointer version, engine.tables.Commit(std::move(put)));
    EncodeTable(*version, reply);
  }
  stream.Write(reply.SerializeAsString());
  return absl::OkStatus();
}

void ListTables(const Engine& engine, const table::Owner& owner,
                const v1::ListTablesRequest& request, v1::ListTablesReply& reply) {
  reply.set_has_owner(!owner.is_shared());
  if (request.table().empty()) {
    for (const table::VersionPointer& version : engine.tables.List(owner)) {
      EncodeTable(*version, *reply.add_tables());
    }
  } else if (const auto version = engine.tables.FindVisible(request.table(), owner)) {
    EncodeTable(*version, *reply.add_tables());
  }
}

}  // namespace gpuagg::engine

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/base/parallel_tasks.h"
#include "server/base/threads.h"
#include "server/engine/request_columns.h"
#include "server/engine/session.h"

namespace gpuagg::engine {
namespace {

// A smaller message is stored sooner than another thread wakes.
constexpr size_t kLeastBytesToOverlap = 256 * kKiB;

// A message of a put, with the bytes that it views.
struct ReceivedMessage {
  std::string bytes;
  PutMessage message;
};

// Only text and lists take time to check.
size_t ThreadsToCheck(const RequestBatch& batch) {
  const auto is_slow = [](const RequestColumn& column) {
    if (column.list != nullptr) return column.list->size() >= kMinItemsPerThread;
    const StringsView text = column.dictionary.value_or(StringsView{column.offsets, column.values});
    return !text.offsets.empty() && text.offsets.size() + text.bytes.size() >= kLeastBytesToOverlap;
  };
  return std::clamp<size_t>(std::ranges::count_if(batch.columns, is_slow), 1, MaxThreadsPerCall());
}

absl::Status AddBatch(const RequestBatch& batch, table::Put& put) {
  ASSIGN_OR_RETURN(const size_t rows, RowCountOf(batch));
  const Schema& schema = put.header().schema;
  absl::flat_hash_map<absl::string_view, const RequestColumn*> unmatched;
  for (const RequestColumn& column : batch.columns) {
    if (!unmatched.emplace(column.name, &column).second) {
      return InColumn(column.name,
                      InvalidInput(sql_state::kDuplicateColumn, "a batch has it twice"));
    }
  }
  std::vector<const RequestColumn*> columns;
  for (const Field& field : schema) {
    const auto match = unmatched.extract(field.name);
    columns.push_back(match.empty() ? nullptr : match.mapped());
    RETURN_IF_ERROR(CheckBatchColumn(columns.back(), field));
  }
  if (!unmatched.empty()) {
    return InColumn(
        unmatched.begin()->first,
        InvalidInput(sql_state::kUndefinedColumn, "a batch has it, but the put's schema does not"));
  }
  std::vector<Column> listed(schema.size());
  std::vector<ColumnView> views(schema.size());
  std::vector<absl::Status> statuses(schema.size());
  RETURN_IF_ERROR(RunTasks(schema.size(), ThreadsToCheck(batch), [&](size_t i) {
    const absl::StatusOr<ColumnView> view = ViewOf(*columns[i], schema[i], rows, listed[i]);
    statuses[i] = view.status();
    if (view.ok()) views[i] = *view;
    return absl::OkStatus();  // the first column's error is the one to report, not the quickest
  }));
  for (size_t i = 0; i < schema.size(); ++i) {
    if (!statuses[i].ok()) return InColumn(schema[i].name, statuses[i]);
  }
  return put.Add(views);
}

// Returns the put once the client has committed it and sent its last message.
absl::StatusOr<std::unique_ptr<table::Put>> Receive(Engine& engine, Transport& transport,
                                                    const table::Owner& owner) {
  std::array<ReceivedMessage, 2> received;  // one is read while the other is stored
  RETURN_IF_ERROR(transport.Read(received[0].bytes, received[0].message).status());
  std::optional<table::PutHeader>& header = received[0].message.header;
  if (!header) return ProtocolViolation("a put's first message needs a header");
  header->owner = owner;
  ASSIGN_OR_RETURN(std::unique_ptr<table::Put> put, engine.tables.StartPut(*std::move(header)));

  for (size_t i = 0;; ++i) {
    ReceivedMessage& current = received[i % 2];
    ReceivedMessage& next = received[(i + 1) % 2];
    const size_t bytes = current.bytes.size();
    absl::Status stored;
    const auto store = [&] {
      const auto reservation =
          engine.queue.Take(bytes, bytes, [&] { return transport.Interruption(); });
      stored = reservation.status();
      RequestBatch& batch = current.message.batch;
      if (stored.ok() && batch.is_given) stored = AddBatch(batch, *put);
      // The next message may be long in coming.
      if (!stored.ok()) put = nullptr;
      batch = {};
      engine.TrimBuffer(current.bytes);
    };
    absl::StatusOr<bool> has_next = false;
    const auto read = [&] { has_next = transport.Read(next.bytes, next.message); };
    if (bytes >= kLeastBytesToOverlap) {
      RunInParallel(2, [&](size_t part) { part == 0 ? read() : store(); });
    } else {
      store();
      if (stored.ok()) read();
    }
    RETURN_IF_ERROR(stored);
    RETURN_IF_ERROR(has_next.status());

    if (!*has_next && current.message.commits) return put;
    if (!*has_next) return ProtocolViolation("the put ended without a commit");
    if (current.message.commits) return ProtocolViolation("a message follows the put's commit");
    if (next.message.header) return ProtocolViolation("only a put's first message has a header");
  }
}

}  // namespace

absl::StatusOr<table::VersionPointer> Session::PutTable() {
  ASSIGN_OR_RETURN(std::unique_ptr<table::Put> put, Receive(engine_, transport_, owner_));
  return engine_.tables.Commit(std::move(put), [this] { return transport_.Interruption(); });
}

}  // namespace gpuagg::engine

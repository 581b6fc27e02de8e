// Scans and puts.

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/c/src/handles.h"

using gpuagg::c::CheckPresent;
using gpuagg::c::CheckUsable;
using gpuagg::c::Set;
using gpuagg::c::SignalsBlocked;
using gpuagg::c::Try;
using gpuagg::c::TryMake;

struct gpuagg_scan {
  gpuagg::Scan scan;
  gpuagg::c::SetterStatus status;
};

struct gpuagg_put {
  gpuagg::PutRequest Request() const;

  gpuagg::Client client;
  std::string table;
  gpuagg::PutMode mode;
  std::optional<std::string> range_column;
  std::optional<std::string> range_start;
  std::optional<std::string> range_end;
  std::string id;
  gpuagg::TableMetadata metadata;
  std::vector<std::string> order_by;
  // Set by the first write.
  std::optional<gpuagg::Put> put;
  bool has_sent_stream = false;
  gpuagg::c::SetterStatus status;
};

namespace {

// Makes a ScanRequest from a gpuagg_request, and owns the schema that it points to.
struct ScanQuery {
  static absl::StatusOr<ScanQuery> Of(const gpuagg_request& request) {
    const absl::StatusOr<gpuagg::Request> view = request.View();
    if (!view.ok()) return view.status();
    if (view->calls || view->timeout.count() > 0) {
      return absl::InvalidArgumentError("a scan takes no calls, ranges or timeout");
    }
    return ScanQuery{
        *view, request.rows == nullptr ? std::vector<gpuagg::Field>() : request.rows->Schema()};
  }

  gpuagg::ScanRequest Request() const {
    return {.sql = view.sql,
            .schema = schema,
            .parameters = view.parameters,
            .partial_states = view.partial_states,
            .time_zone = view.time_zone};
  }

  gpuagg::Request view;
  std::vector<gpuagg::Field> schema;
};

absl::Status CheckUnstarted(const gpuagg_put& put) {
  if (!put.put && !put.has_sent_stream) return absl::OkStatus();
  return absl::FailedPreconditionError("the put has already started");
}

// Runs one step of a scan or a put, and keeps its failure: one that has lost a batch must not go on
// to succeed without it.
template <typename Upload, typename Step>
gpuagg_error* TryStep(Upload* upload, const Step& step) {
  const SignalsBlocked blocked;
  gpuagg_error* error = Try([&] {
    RETURN_IF_ERROR(CheckUsable(upload));
    absl::Status status = step();
    // The status itself is kept, so that later calls report its SQLSTATE and position too.
    Set(upload, [&] { return status; });
    return status;
  });
  // If the step threw, only `error` records the failure.
  Set(upload, [&] {
    if (error == gpuagg::c::OutOfMemory()) throw std::bad_alloc();
    return absl::Status(static_cast<absl::StatusCode>(gpuagg_error_code(error)),
                        gpuagg_error_message(error));
  });
  return error;
}

// Releases a stream that did not reach the C++ client, which releases those that do.
void ReleaseIfUnread(ArrowArrayStream* stream) {
  if (stream != nullptr && stream->release != nullptr) stream->release(stream);
}

}  // namespace

gpuagg_error* gpuagg_scan_new(gpuagg_client* client, const gpuagg_request* request,
                              gpuagg_scan** scan) {
  const SignalsBlocked blocked;
  return TryMake(scan, [&]() -> absl::StatusOr<gpuagg::Scan> {
    RETURN_IF_ERROR(CheckPresent(client, request));
    const absl::StatusOr<ScanQuery> query = ScanQuery::Of(*request);
    if (!query.ok()) return query.status();
    return client->client.StartScan(query->Request());
  });
}

gpuagg_error* gpuagg_scan_write(gpuagg_scan* scan, const gpuagg_batch* batch) {
  return TryStep(scan, [&] {
    RETURN_IF_ERROR(CheckUsable(batch));
    return batch->columns.empty() ? scan->scan.WriteEmptyRows(batch->row_count)
                                  : scan->scan.Write(batch->columns);
  });
}

gpuagg_error* gpuagg_scan_merge(gpuagg_scan* scan, const void* state, size_t size) {
  return TryStep(scan, [&] {
    RETURN_IF_ERROR(CheckPresent(state));
    return scan->scan.Merge({std::string(static_cast<const char*>(state), size)});
  });
}

gpuagg_error* gpuagg_scan_finish(gpuagg_scan* scan, gpuagg_result** result) {
  const SignalsBlocked blocked;
  return TryMake(result, [&]() -> absl::StatusOr<gpuagg::Result> {
    RETURN_IF_ERROR(CheckUsable(scan));
    return scan->scan.Finish();
  });
}

void gpuagg_scan_free(gpuagg_scan* scan) {
  const SignalsBlocked blocked;
  delete scan;
}

gpuagg_error* gpuagg_scan_arrow(gpuagg_client* client, const gpuagg_request* request,
                                ArrowArrayStream* stream, gpuagg_result** result) {
  const SignalsBlocked blocked;
  gpuagg_error* error = TryMake(result, [&]() -> absl::StatusOr<gpuagg::Result> {
    RETURN_IF_ERROR(CheckPresent(client, request, stream));
    const absl::StatusOr<ScanQuery> query = ScanQuery::Of(*request);
    if (!query.ok()) return query.status();
    return gpuagg::ScanArrow(client->client, query->Request(), std::exchange(stream, nullptr));
  });
  ReleaseIfUnread(stream);
  return error;
}

gpuagg::PutRequest gpuagg_put::Request() const {
  gpuagg::PutRequest request{
      .table = table, .mode = mode, .id = id, .metadata = metadata, .order_by = order_by};
  if (range_column) request.range = {*range_column, range_start, range_end};
  return request;
}

gpuagg_error* gpuagg_put_new(gpuagg_client* client, const char* table, int mode, gpuagg_put** put) {
  const SignalsBlocked blocked;
  return TryMake(put, [&]() -> absl::StatusOr<gpuagg_put> {
    RETURN_IF_ERROR(CheckPresent(client, table));
    if (mode < GPUAGG_PUT_CREATE || mode > GPUAGG_PUT_REPLACE_RANGE) {
      return absl::InvalidArgumentError(absl::StrCat(mode, " is not a put's mode"));
    }
    // A put has its own connection in any case, and with its own client it outlives this one.
    return gpuagg_put{gpuagg::Client(client->options), table, static_cast<gpuagg::PutMode>(mode)};
  });
}

void gpuagg_put_set_range(gpuagg_put* put, const char* column, const char* start, const char* end) {
  Set(put, [&] {
    RETURN_IF_ERROR(CheckPresent(column));
    put->range_column = column;
    put->range_start = start == nullptr ? std::nullopt : std::optional<std::string>(start);
    put->range_end = end == nullptr ? std::nullopt : std::optional<std::string>(end);
    return CheckUnstarted(*put);
  });
}

void gpuagg_put_set_id(gpuagg_put* put, const char* id) {
  Set(put, [&] {
    RETURN_IF_ERROR(CheckPresent(id));
    put->id = id;
    return CheckUnstarted(*put);
  });
}

void gpuagg_put_set_metadata(gpuagg_put* put, const char* key, const char* value) {
  Set(put, [&] {
    RETURN_IF_ERROR(CheckPresent(key, value));
    put->metadata[key] = value;
    return CheckUnstarted(*put);
  });
}

void gpuagg_put_add_order_by(gpuagg_put* put, const char* column) {
  Set(put, [&] {
    RETURN_IF_ERROR(CheckPresent(column));
    put->order_by.emplace_back(column);
    return CheckUnstarted(*put);
  });
}

gpuagg_error* gpuagg_put_write(gpuagg_put* put, const gpuagg_batch* batch) {
  return TryStep(put, [&] {
    RETURN_IF_ERROR(CheckUsable(batch));
    if (!put->put) {
      RETURN_IF_ERROR(CheckUnstarted(*put));
      const std::vector<gpuagg::Field> schema = batch->Schema();
      gpuagg::PutRequest request = put->Request();
      request.schema = schema;
      put->put = put->client.StartPut(request);
    }
    return put->put->Write(batch->columns);
  });
}

gpuagg_error* gpuagg_put_commit(gpuagg_put* put) {
  return TryStep(put, [&] {
    if (put->put) return put->put->Commit().status();
    RETURN_IF_ERROR(CheckUnstarted(*put));
    return absl::FailedPreconditionError("a put needs a batch, even of no rows");
  });
}

gpuagg_error* gpuagg_put_commit_arrow(gpuagg_put* put, ArrowArrayStream* stream) {
  gpuagg_error* error = TryStep(put, [&] {
    RETURN_IF_ERROR(CheckPresent(stream));
    RETURN_IF_ERROR(CheckUnstarted(*put));
    put->has_sent_stream = true;
    return gpuagg::PutArrow(put->client, put->Request(), std::exchange(stream, nullptr)).status();
  });
  ReleaseIfUnread(stream);
  return error;
}

void gpuagg_put_free(gpuagg_put* put) {
  const SignalsBlocked blocked;
  delete put;
}

#pragma once

#include <vector>

#include "absl/status/status.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/data/batch_source.h"
#include "server/exec/query.h"
#include "server/frontend/wire/statement_planner.h"

namespace gpuagg::engine {

// Checks a request and turns it into a Query, which views its bytes and this object. It keeps
// its memory from one request to the next.
class DecodedRequest {
 public:
  absl::Status Decode(const WireRequest& request, StatementPlanner& planner);

  // A scan has one query, and then a batch at a time as its source.
  absl::Status DecodeScanQuery(const v1::ScanQuery& scan, StatementPlanner& planner);
  absl::Status DecodeScanBatch(const WireBatch& batch, const Schema& schema);

  Query& query() { return query_; }
  // About what it holds beyond the request's bytes.
  size_t bytes() const { return bytes_; }
  bool wants_lists() const { return wants_lists_; }
  // Whether the query's rows and parameters all lie in the request's own bytes, as they came.
  bool views_only_request() const { return views_only_request_; }

 private:
  void Start(int form);
  absl::Status AttachBatch(const WireRequest& request, StatementPlanner& planner);
  absl::Status AttachTable(const WireRequest& request, StatementPlanner& planner);
  absl::Status StartBatch(const WireBatch& batch, size_t schema_columns, int64_t first_position);
  absl::Status SetColumn(int index, const WireColumn& column, DataType type);
  absl::Status DecodeRanges(const WireRequest& request);
  void SortInvalidCalls();

  Query query_;
  BatchSource batch_;
  std::vector<Column> listed_columns_;
  std::vector<Column> parameters_;
  size_t bytes_ = 0;
  bool wants_lists_ = false;
  bool views_only_request_ = false;
};

}  // namespace gpuagg::engine

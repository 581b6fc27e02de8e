#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/data/batch_source.h"
#include "server/engine/statement_planner.h"
#include "server/exec/query.h"
#include "server/scheduler/device_set.h"

namespace gpuagg::engine {

// Checks a request and turns it into a Query, which views the request's bytes and this object. It
// keeps its memory from one request to the next.
class QueryBuilder {
 public:
  absl::Status Build(const Request& request, StatementPlanner& planner, const DeviceSet& devices);

  // A scan has one query, and then a batch at a time as its source.
  absl::Status BuildScan(const Request& scan, StatementPlanner& planner);
  absl::Status SetScanBatch(const RequestBatch& batch, const Schema& schema);
  // Unless the plan only scans them, the batches are kept instead. The query then has them all as
  // its first table.
  bool reads_batches_once() const {
    return query_.plan().reads_one_table() && query_.plan().root.index == 0;
  }
  absl::Status KeepScanBatch(const RequestBatch& batch, const Schema& schema);
  absl::Status EndKeptScan(const Schema& schema, const DeviceSet& devices);

  Query& query() { return query_; }
  // About how much memory the query holds beyond the request's bytes.
  size_t bytes() const { return bytes_; }
  bool wants_lists() const { return wants_lists_; }
  // The query's parameters, less the hidden ones that stand for literals.
  std::span<const ColumnView> given_parameters() const {
    return std::span(query_.parameters).first(given_parameter_count_);
  }
  // Whether the query's rows and given parameters all lie in the request's own bytes, as they came,
  // and only its scans use any others.
  bool views_only_request() const { return views_only_request_; }

 private:
  void Start(ResultForm form);
  absl::Status AttachBatch(const Request& request, StatementPlanner& planner);
  absl::Status AttachTable(const Request& request, StatementPlanner& planner);
  absl::Status BuildOnce(const Request& request, StatementPlanner& planner,
                         const DeviceSet& devices);
  absl::Status RefuseForSeveralTables(const Request& request) const;
  // Gives the query its rows, and hands it `tables_`.
  absl::Status AttachRows(const DeviceSet& devices);
  absl::Status Plan(const Request& request, StatementPlanner& planner);
  absl::Status StartBatch(const RequestBatch& batch, size_t schema_columns, int64_t first_position);
  absl::Status SetColumn(int index, const RequestColumn& column, const Field& field);
  absl::Status SetRanges(const Request& request);
  void SortInvalidCalls();

  Query query_;
  StatementPlanner::Tables tables_;
  BatchSource batch_;
  std::vector<Column> kept_columns_;  // of a scan, as its schema
  size_t kept_rows_ = 0;
  size_t kept_text_bytes_ = 0;
  MemoryCharge kept_charge_;
  std::vector<Column> listed_columns_;
  std::vector<Column> parameters_;
  size_t given_parameter_count_ = 0;
  std::string literal_bytes_;  // of the hidden parameters
  size_t bytes_ = 0;
  bool wants_lists_ = false;
  bool views_only_request_ = false;
};

// A request's later invalid calls share a message, since each of their own would take far more
// memory than the call did on the wire.
inline constexpr size_t kMaxDetailedCallErrors = 100;

// Sets the query's plan and parameters, for the planner's statement and query.call_count calls.
// Text is read as the type that the plan needs; a call whose text does not parse is appended to
// query.invalid_calls. The parameters view `columns` and `storage`.
absl::Status PlanWithParameters(StatementPlanner& planner, StatementPlanner::Literals literals,
                                const RequestColumns& columns, std::vector<Column>& storage,
                                Query& query);

}  // namespace gpuagg::engine

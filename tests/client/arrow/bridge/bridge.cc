// Lets pyarrow_test.py call the library. Each function returns an error's text, or null.

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "gpuagg/arrow.h"

namespace gpuagg {
namespace {

const char* Report(const absl::Status& status) {
  static std::string text;
  text = status.ToString();
  return status.ok() ? nullptr : text.c_str();
}

// From "a=int4;b=date".
std::vector<Field> Types(const char* text) {
  std::vector<Field> types;
  for (const absl::string_view item : absl::StrSplit(text, ';', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> halves = absl::StrSplit(item, '=');
    types.push_back({halves.first, ParseType(halves.second).value()});
  }
  return types;
}

}  // namespace

// With no rows, the SQL names a resident table.
extern "C" const char* BridgeScan(const char* address, const char* sql, const char* types,
                                  ArrowArrayStream* rows, ArrowArrayStream* out) {
  Client client({.address = address});
  const absl::StatusOr<Result> result =
      rows == nullptr ? client.Aggregate({.sql = sql})
                      : ScanArrow(client, {.sql = sql, .schema = Types(types)}, rows);
  return Report(result.ok() ? ExportArrow(*result, out) : result.status());
}

extern "C" const char* BridgePut(const char* address, const char* table, bool appends,
                                 ArrowArrayStream* rows) {
  Client client({.address = address});
  const PutMode mode = appends ? PutMode::kAppend : PutMode::kReplace;
  return Report(PutArrow(client, {.table = table, .mode = mode}, rows).status());
}

// Runs the SQL on the first row and then on the rest, and gives the second call's result.
extern "C" const char* BridgeSecondCall(const char* address, const char* sql,
                                        const ArrowSchema* schema, const ArrowArray* batch,
                                        ArrowArrayStream* out) {
  Client client({.address = address});
  const std::vector<uint64_t> counts = {1, static_cast<uint64_t>(batch->length) - 1};
  absl::StatusOr<Result> result =
      AggregateArrow(client, {.sql = sql, .calls = Calls{.row_counts = counts}}, *schema, *batch);
  if (result.ok()) result = result->call(1);
  return Report(result.ok() ? ExportArrow(*result, out) : result.status());
}

}  // namespace gpuagg

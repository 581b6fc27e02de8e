#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/bench/expected_rows.h"
#include "client/cli/bench/tenants/event_index.h"
#include "client/cli/bench/tenants/panels.h"
#include "gpuagg/result.h"

namespace gpuagg::cli {

// A panel with its literals drawn and its answer worked out, so that checking a reply is cheap.
//
// It stands for up to a million different texts, or variants. Each moves all the query's times by
// another number of microseconds, but never past an event, so all have the same answer.
class PanelQuery {
 public:
  struct TableNames {
    std::string events;
    // Empty unless the panel joins to it.
    std::string products;
  };

  PanelQuery() = default;
  // Draws the literals other than the tenant. A list of tenants includes that one.
  PanelQuery(const Panel& panel, const EventIndex& index, const TableNames& tables, int32_t tenant,
             std::mt19937_64& random);

  const Panel& panel() const { return *panel_; }
  // The number of events in the panel's scope.
  size_t matched_rows() const { return matched_rows_; }

  // Replaces `sql` with the text that any number picks.
  void WriteSql(uint32_t variant, std::string& sql) const;

  absl::Status Check(const Result& result) const;

 private:
  const Panel* panel_ = nullptr;
  std::string sql_;
  // Where each time's six digits of microseconds end in `sql_`.
  std::vector<uint32_t> fraction_ends_;
  uint32_t variant_count_ = 1;
  size_t matched_rows_ = 0;
  ExpectedRows expected_;
};

}  // namespace gpuagg::cli

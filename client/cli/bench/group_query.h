#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "client/cli/bench/bench_table.h"
#include "gpuagg/client.h"

namespace gpuagg::cli {

// A query on the table `x`, and its exact answers. It has no parameter to vary, so each call leaves
// out a different few of the table's last rows.
class GroupQuery {
 public:
  enum class Kind : uint8_t { kFloatSum, kAveragesById4, kSumsById6 };

  GroupQuery(Kind kind, const BenchTable& table);

  const std::string& sql() const { return sql_; }

  // Submits the call that the random number `choice` picks.
  void Submit(Client& client, uint32_t choice, Callback callback) const;
  absl::Status Verify(uint32_t choice, const Result& result) const;

 private:
  struct Group {
    void operator+=(const Group& other);

    int64_t count = 0;
    int64_t v1 = 0;
    int64_t v2 = 0;
    absl::uint128 v3 = 0;  // in fixed point
  };

  uint64_t RowCount(uint32_t choice) const;
  size_t KeyOf(size_t row) const;
  Group GroupOf(size_t row) const;
  absl::Status CheckGroup(absl::Span<const ColumnView> values, size_t row,
                          const Group& group) const;

  const Kind kind_;
  const X rows_;
  const size_t table_rows_;
  // How many rows every call reads.
  const size_t common_rows_;
  const std::string sql_;
  // The totals of the common rows, by key.
  std::vector<Group> groups_;
};

}  // namespace gpuagg::cli

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "server/base/request_scope.h"
#include "server/exec/answer_builder.h"
#include "server/exec/query.h"
#include "server/exec/row_scan.h"
#include "server/result/accumulator.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Runs a selection's dedicated scan with the device's Rows sink, and gives the rows that pass to
// the accumulator, in order.
//
// The call's rows go in *steps*, so that a LIMIT can stop early. With several devices a step goes
// in *rounds*, in which each device has one stretch of the rows. The first stretch is passed on as
// it comes. The others are held until their turn, and stop when they hold too much. The next round
// starts where the first stretch stopped that did not reach its end, as that of a failed device
// does. So no row is passed on twice.
class Selection {
 public:
  // Whether the call runs in this way. A selection of its first few rows under ORDER BY does not,
  // since LargeCall can leave most rows on the device.
  static bool Suits(const Query& query, size_t call);

  // The notes on LargeCall apply.
  Selection(Scheduler& scheduler, const Query& query, size_t call, Accumulator& accumulator,
            AnswerBuilder& builder)
      : scheduler_(scheduler),
        query_(query),
        call_(call),
        accumulator_(accumulator),
        builder_(builder) {}

  // Adds the call's rows of the query's source, and blocks. It may be called again once the query
  // has another source. A failed device's rows go to those that are left.
  absl::Status AddRows();

 private:
  struct Stretch;

  absl::Status AddStep(RowRange step);
  // Runs some of `ranges`, and removes those from it.
  absl::Status RunRound(RowRange step, std::vector<RowRange>& ranges);
  absl::Status Pass(const RowRuns& rows);

  Scheduler& scheduler_;
  const Query& query_;
  const size_t call_;
  Accumulator& accumulator_;
  AnswerBuilder& builder_;
  MemoryCharge charge_;        // for the scans' programs
  std::deque<RowScan> scans_;  // one for each stretch
  bool is_settled_ = false;    // by a LIMIT
};

}  // namespace gpuagg::engine

#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "server/plan/entries.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/exact.h"
#include "server/result/statistics.h"

namespace gpuagg::engine::result {

// Computes an aggregate from its states, whether they lie in a device's entries or in the host's
// records. `state_at(i)` gives the reader of scan.states[i], which is an EntryState or a StateSlot,
// and `row_at(i)` gives the words for cells[i].
template <typename StateAt, typename RowAt>
class Finalizer {
 public:
  Finalizer(const Stage& scan, const Aggregate& aggregate, StateAt state_at, RowAt row_at,
            std::span<Cell> cells)
      : scan_(scan), aggregate_(aggregate), state_at_(state_at), row_at_(row_at), cells_(cells) {}

  // REQUIRES: the aggregate has states, and is not an unconstrained numeric.
  void Run() const {
    switch (aggregate_.kind) {
      case AggregateKind::kCount:
        return Counts();
      case AggregateKind::kSum:
        if (StateOf(1).args[0].type.is_unconstrained()) return Quotients(false);
        return aggregate_.type.is_float() ? FloatSums() : IntegerSums();
      case AggregateKind::kAvg:
        return Quotients(true);
      case AggregateKind::kState:
        return States();
      default:
        return Statistics();
    }
  }

 private:
  // These take a position in Aggregate::states.
  auto Reader(size_t position) const { return state_at_(aggregate_.states[position]); }
  const State& StateOf(size_t position) const { return scan_.states[aggregate_.states[position]]; }
  int ScaleOf(size_t position) const { return SumScaleOf(StateOf(position).args[0].type); }

  template <typename Finish>
  void Fill(Cell if_empty, Finish finish) const {
    const int count_word = Reader(0).word;
    const RowAt row_at = row_at_;
    const std::span<Cell> cells = cells_;
    for (size_t i = 0; i < cells.size(); ++i) {
      const uint64_t* row = row_at(i);
      const uint64_t count = row[count_word];
      cells[i].Set(count == 0 ? if_empty : finish(row, count));
    }
  }

  void Counts() const {
    Fill(Cell::Number(0), [](const uint64_t*, uint64_t count) {
      return static_cast<int64_t>(count) < 0 ? Cell::Overflow() : Cell::Number(count);
    });
  }

  void IntegerSums() const {
    constexpr Int128 kMaxNumeric = PowerOfTen(kMaxDigits) - 1;
    const DataType type = aggregate_.type;
    Int128 max = std::numeric_limits<int64_t>::max();
    Int128 min = std::numeric_limits<int64_t>::min();
    if (type.is_numeric()) {
      max = type.precision == kMaxDigits ? kMaxNumeric : PowerOfTen(type.precision) - 1;
      min = -max;
    }
    const auto checked = [min, max](Int128 sum) {
      return sum < min || sum > max ? Cell::Overflow() : Cell::Number(sum);
    };
    const auto state = Reader(1);
    if (state.is_short_sum()) {
      return Fill(Cell::Null(), [checked, state](const uint64_t* row, uint64_t) {
        return checked(state.IntegerSum(row));
      });
    }
    Fill(Cell::Null(), [checked, state](const uint64_t* row, uint64_t) {
      const auto [low, high] = state.Long(row).Carried();
      return high == static_cast<int64_t>(high) ? checked(high << 64 | low) : Cell::Overflow();
    });
  }

  void FloatSums() const {
    Fill(Cell::Null(), [state = Reader(1)](const uint64_t* row, uint64_t) {
      if (const ShortSum sum = state.ShortFloatSum(row); sum.is_known) {
        return Cell::Rounded(Round(sum.units, sum.exponent));
      }
      Workspace workspace;
      return FloatSum(state.Sum(row, workspace));
    });
  }

  // Divides the sum by its power of ten and, for an average, by the count.
  void Quotients(bool is_average) const {
    Fill(Cell::Null(),
         [state = Reader(1), scale = ScaleOf(1), is_average](const uint64_t* row, uint64_t count) {
           Workspace workspace;
           return Average(is_average ? count : 1, state.Sum(row, workspace), scale, workspace);
         });
  }

  void States() const {
    const auto state = Reader(1);
    if (aggregate_.type.is_text()) {
      return Fill(Cell::Null(), [state](const uint64_t* row, uint64_t) { return state.Text(row); });
    }
    if (aggregate_.type.is_wide()) {
      const bool is_uuid = aggregate_.type.id == TypeId::kUuid;
      return Fill(Cell::Null(),
                  [state, is_uuid, kind = StateOf(1).kind](const uint64_t* row, uint64_t) {
                    // A minimum that is the greatest uuid looks empty, but the count says that it
                    // is not.
                    const Cell value = state.WideExtreme(kind, row);
                    return is_uuid && !value.has_value() ? Cell::Number(kGreatestInt128) : value;
                  });
    }
    Fill(Cell::Null(), [state, mask = StateMask(StateOf(1).kind)](const uint64_t* row, uint64_t) {
      return Cell::Number(static_cast<int64_t>(row[state.word] ^ mask));
    });
  }

  // The number of states tells which sums there are: see AggregateKind.
  void Statistics() const {
    const size_t states = aggregate_.states.size();
    Fill(Cell::Null(), [&](const uint64_t* row, uint64_t count) {
      Workspace workspace;
      const auto sum = [&](size_t position) { return Reader(position).Sum(row, workspace); };
      Moments moments{.count = count, .x = sum(1), .x_scale = ScaleOf(1)};
      if (states == 3) {
        moments.xx = sum(2).finite;
      } else {
        moments.y = sum(2);
        moments.y_scale = ScaleOf(2);
        moments.xy = sum(3).finite;
        if (states > 4) moments.xx = sum(4).finite;
        if (states > 5) moments.yy = sum(5).finite;
      }
      return Statistic(aggregate_.kind, moments, workspace);
    });
  }

  const Stage& scan_;
  const Aggregate& aggregate_;
  StateAt state_at_;
  RowAt row_at_;
  std::span<Cell> cells_;
};

}  // namespace gpuagg::engine::result

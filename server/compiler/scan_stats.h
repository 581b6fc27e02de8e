#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "server/compiler/collections.h"
#include "server/data/types.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// The exponents that the digits of a float sum cover: see StateField.
struct ExponentRange {
  int low_exponent = 0;
  int digits = 0;

  bool operator==(const ExponentRange&) const = default;
};

// A group table is drained before it has taken more rows than this, so that no digit can overflow.
inline constexpr uint64_t kMaxRowsPerTable = uint64_t{1} << 30;

inline constexpr int64_t kMaxTextCount = std::numeric_limits<int32_t>::max();

// What is known of the rows that a program will read. The default holds for any rows. More
// knowledge gives fewer checks, narrower states and denser keys.
struct ScanStats {
  std::vector<ColumnStats> columns;  // as Plan::columns, or empty
  uint64_t rows = kMaxRowsPerTable;
  ValueRange positions{.least = 0};
  // The most texts in each of ScanInputs::domains, or empty.
  std::vector<int64_t> text_counts;
  std::vector<std::optional<ExponentRange>> exponents;  // as Stage::states, or empty
  // Whether several calls read the same rows. The work that uses no constant is then done first,
  // and once for all. REQUIRES: none of the calls' constants is an error.
  bool shares_rows = false;
  std::span<const Collection> collections;  // if the plan is folded, or the scan is staged
  // Whether the scan only leaves room for what later passes collect: see CompileCollecting().
  bool collects_later = false;
};

// A sum of floats is kept exactly, in 32-bit digits that cover an *exponent range*. A term outside
// that range is an *outlier*, which the kernel hands to the host.

bool HasExponentRange(const State& state);

// Holds magnitudes from 2^-80 to 2^80, or products of those from 2^-48 to 2^48.
ExponentRange DefaultExponents(StateKind kind);

// Holds every finite term.
ExponentRange FullExponents(StateKind kind);

// The narrowest range that holds both terms, and all between them.
ExponentRange NarrowestExponents(StateKind kind, const Outlier& least, const Outlier& greatest);

// The least widening of `range` that holds the outlier.
ExponentRange Widened(ExponentRange range, StateKind kind, const Outlier& outlier);

}  // namespace gpuagg::engine

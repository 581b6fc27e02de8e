#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/compiler/inputs.h"
#include "server/compiler/scan_stats.h"
#include "server/compiler/zone_filter.h"
#include "server/data/dictionary.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"

// server/compiler turns a scan (see server/plan/plan.h) into a *Program*: the bytecode of
// kernels/abi/bytecode.h, and the layout of the entries that it fills.
//
// FindInputs() first decides what the kernel loads for each row, its *inputs*, and so what the host
// must compute. Analyze() then makes a *Node* of each expression, with what the *ScanStats* prove
// of it, and the *Emitter* writes its instructions. Literals and parameters are not in the code:
// each is a *Constant*, whose value the kernel gets as a *cell*. A kernel holds a text as its
// number in a *text domain* (inputs.h), which is often just its code in its column's dictionary.
//
// Prepare() compiles each scan once, for any rows. The executor compiles a large one again with the
// stats of its rows, which give fewer checks and narrower entries.

namespace gpuagg::engine {

// A value that a program takes as data, so that its code is the same for every call.
struct Constant {
  enum class Role : uint8_t {
    kValue,
    // An inclusive bound for a filter: the value nearest to `expr`, at `scale` and within `range`,
    // that compares with it in this way. For text, it is the nearest in an ordered domain.
    kAtLeast,
    kAbove,
    kAtMost,
    kBelow,
    // These are for string reads: see kernels/abi/strings.h and pattern.h.
    kStringTable,  // of the column `expr`
    kComparedText,
    kPattern,       // `expr` is the whole LIKE
    kContinuation,  // a later cell of one of those two
  };

  Expr expr;  // reads no row
  Role role = Role::kValue;
  int scale = 0;
  ValueRange range;
  int domain = kNoDomain;

  bool operator==(const Constant&) const = default;
};

// The cell for a value. Fails if it does not fit its type, or one word. REQUIRES: it is not text.
absl::StatusOr<kernels::Cell> CellOf(const Value& value, DataType type);

// The cell of a constant that is not text, given the value of its expression. A bound that nothing
// satisfies is NULL.
absl::StatusOr<kernels::Cell> CellOf(const Value& value, const Constant& constant);

// The cell of a text constant, given the texts of its ordered domain. A kValue that is not among
// them is -1, which no row has.
kernels::Cell CellOfText(absl::string_view text, Constant::Role role,
                         std::span<const absl::string_view> texts);

// Constants in a row that hold the members of an IN list, none of them NULL. The kernel searches
// their cells, so those must be sorted, and are then no longer in the order of the constants.
struct CellList {
  int first = 0;
  int count = 0;
  bool has_pairs = false;  // each member takes two: its low word and its high word
};

// A Stage as the kernel runs it.
struct Program {
  // Instructions, the lists that they search, then a kernels::Merge byte for each word of an entry.
  std::vector<uint64_t> code;
  uint32_t merges_word = 0;  // where those bytes start
  uint64_t row_cost = 1;     // see cost.h
  int temporaries = 0;       // it uses none from this one on

  std::vector<Constant> constants;
  // The constants' cells, where they are the same for every call; `varying` lists the others.
  std::vector<kernels::Cell> cells;
  std::vector<int> varying;
  std::vector<CellList> lists;
  // Calls that share their rows must agree in this many of the first cells.
  size_t common_constants = 0;

  ZoneFilter zone_filter;

  EntryLayout layout;
  // Every packed key is below this, so it can index a table. 0 if the keys are too wide for that.
  uint64_t key_space = 0;
  // The most entries that one row can add: its group's, and a candidate for each wide min or max,
  // in each grouping set.
  uint64_t entries_per_row = 1;
  bool has_exponent_ranges = false;
  bool needs_fp64 = false;
};

// Sorts the program's lists within the cells of one call.
void SortLists(const Program& program, std::span<kernels::Cell> cells);

// The program is right for any rows that the stats hold for. Fails with RESOURCE_EXHAUSTED if an
// expression needs more registers than the kernel has.
absl::StatusOr<Program> Compile(const Stage& scan, const ScanInputs& inputs,
                                const ScanStats& stats);

// A later pass over a scan's rows, which collects the values of one of the stats' collections.
struct CollectingProgram {
  // For distinct values, its keys are the scan's and then the value or its fields, and it has no
  // states. For counted ones, a count of the rows follows the keys. It lists ranked ones.
  Program program;
  ValueRange values;
  // The bits of the group's last key word that the value does not take.
  uint64_t key_mask = ~uint64_t{0};
};

// The pass takes only the rows whose groups are in `groups`. Fails as Compile() does.
absl::StatusOr<CollectingProgram> CompileCollecting(const Stage& scan, const Collection& collection,
                                                    kernels::Partition groups,
                                                    const ScanInputs& inputs,
                                                    const ScanStats& stats);

// Merges entries of another program's table into a table of the same kind. Each word of an entry is
// an input.
Program CompileMerging(const Program& entries);

// Adds a constant that no instruction reads, and returns its index.
uint32_t AddConstant(Constant constant, Program& program);

}  // namespace gpuagg::engine

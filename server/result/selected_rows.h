#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "server/data/column.h"
#include "server/plan/plan.h"
#include "server/plan/row_columns.h"
#include "server/result/cell.h"
#include "server/result/group_table.h"
#include "server/result/memory.h"

namespace gpuagg::engine::result {

// The rows of a selection that the device's Rows sink has returned, in the order of the input and
// numbered from 0. There is a column of *values* for each of the plan's aggregates.
class SelectedRows {
 public:
  explicit SelectedRows(MemoryBudget& budget)
      : budget_(budget), arena_(std::make_unique<Arena>(budget)) {}

  // Forgets the rows and the plan.
  void Clear();

  // Copies the rows, on several threads if they are many. After a failure it is of no use.
  [[nodiscard]] bool Add(const Plan& plan, const RowRuns& rows);
  // Forgets all rows but these, which are in ascending order. It keeps its memory for more.
  [[nodiscard]] bool Retain(std::span<const GroupId> rows);

  size_t size() const { return size_; }

  void Read(size_t value, std::span<const GroupId> rows, Cell* cells) const;

  // Whether a column of this type can be written without going through cells.
  static bool IsPlain(DataType type) {
    return !type.is_text() && !type.is_wide() && !type.is_unconstrained() &&
           type.id != TypeId::kBool;
  }
  // REQUIRES: the column has the value's type, which IsPlain().
  void AppendTo(Column& column, size_t value, std::span<const GroupId> rows) const;

 private:
  struct Values {
    Values(DataType type, MemoryBudget& budget)
        : type(type), words(budget), high_words(budget), nulls(budget) {}

    const DataType type;
    // As on the device, but 0 for NULL. Text is as in texts.h, and an unconstrained numeric is the
    // address of a Numeric.
    Buffer<uint64_t> words;
    Buffer<uint64_t> high_words;  // only of a wide numeric
    Buffer<uint8_t> nulls;        // empty until a row may be NULL
  };
  class RunReader;

  bool MakeRoom(const RowLayout& layout, size_t count);
  // Copies what the words hold in an earlier arena into the present one.
  bool MoveToArena(Values& values);

  MemoryBudget& budget_;
  std::vector<std::unique_ptr<Values>> values_;
  std::unique_ptr<Arena> arena_;
  size_t size_ = 0;
};

}  // namespace gpuagg::engine::result

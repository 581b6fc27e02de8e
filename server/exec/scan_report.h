#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "kernels/abi/layout.h"
#include "kernels/abi/row_error.h"
#include "server/device/block.h"
#include "server/exec/host_values.h"
#include "server/plan/entries.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {

// The words of an outlier's record: the key of its group, and then an Outlier.
constexpr size_t OutlierWords(size_t key_words) { return key_words + kWordsOf<Outlier>; }

// Reads what a scan's task has written: a *report* for each segment and each set of constants. A
// report has the errors that its rows met, its outliers and, unless that is leased, its group
// table.
class ScanReports {
 public:
  // Views `count` of the task's reports, from `first` on. REQUIRES: the block has run.
  ScanReports(const Block& block, const kernels::Task& task, size_t first, size_t count = 1)
      : task_(task),
        words_(block.output() + task.output + first * task.report_words),
        count_(count) {}
  // Views the start of a staged scan's report, without its table.
  ScanReports(const kernels::Task& task, const uint64_t* header)
      : task_(task), words_(header), count_(1) {}

  const kernels::Task& task() const { return task_; }

  // How many reports come before the first that has an error, a full table or an outlier.
  size_t CountPlain() const {
    return Find([](uint64_t header) { return header != 0; });
  }
  bool table_is_full() const {
    return Find([](uint64_t header) { return (header & kernels::kTableIsFull) != 0; }) < count_;
  }
  bool has_overflowed() const {
    return Find([](uint64_t header) { return (header & kernels::kTableHasOverflowed) != 0; }) <
           count_;
  }
  bool lost_outliers() const {
    return Find([&](uint64_t header) { return header >> 32 > task_.outlier_capacity; }) < count_;
  }

  // The first error that a row met. `values` are those that the task was written with.
  absl::Status RowErrors(const HostValues& values) const {
    const size_t index = Find([](uint64_t header) { return ErrorsIn(header) != 0; });
    if (index == count_) return absl::OkStatus();
    const uint32_t errors = ErrorsIn(report(index)[0]);
    if ((errors & kernels::kHostError) == 0) return RowErrorStatus(errors);
    return values.error(static_cast<uint32_t>(report(index)[1]));
  }

  void AppendOutliers(std::vector<uint64_t>& records) const {
    for (size_t index = 0; index < count_; ++index) {
      const size_t count = std::min<size_t>(report(index)[0] >> 32, task_.outlier_capacity);
      const uint64_t* first = report(index) + task_.outliers;
      records.insert(records.end(), first, first + count * OutlierWords(task_.key_words));
    }
  }

  // REQUIRES: there is one report, or else the tables have one entry each.
  Entries entries(const EntryLayout& layout, const HostValues& values) const {
    const bool is_one_table = count_ == 1;
    return {&layout, words_ + task_.table, is_one_table ? task_.capacity : count_,
            is_one_table ? task_.entry_words : task_.report_words, values.texts()};
  }

 private:
  // A report's first word is a kernels::Report: errors in the low half, and outliers in the high.
  static uint32_t ErrorsIn(uint64_t header) {
    return static_cast<uint32_t>(header) &
           ~uint32_t{kernels::kTableIsFull | kernels::kTableHasOverflowed};
  }
  const uint64_t* report(size_t index) const { return words_ + index * task_.report_words; }

  template <typename Predicate>
  size_t Find(Predicate matches) const {
    size_t index = 0;
    while (index < count_ && !matches(report(index)[0])) ++index;
    return index;
  }

  const kernels::Task& task_;
  const uint64_t* words_;
  size_t count_;
};

}  // namespace gpuagg::engine

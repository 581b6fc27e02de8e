#include "client/cpp/src/arrow/slots.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"

namespace gpuagg::internal {
namespace {

bool HasExtent(const ArrowArray* array) {
  return array != nullptr && array->length >= 0 && array->offset >= 0 &&
         array->offset <= std::numeric_limits<int64_t>::max() - array->length;
}

bool HasBuffers(const ArrowArray* array, ArrowStorage storage) {
  if (!HasExtent(array)) return false;
  if (storage.kind == ArrowStorage::kNothing) return true;
  const bool is_text =
      storage.kind == ArrowStorage::kOffsets || storage.kind == ArrowStorage::kViews;
  return array->n_buffers >= (is_text ? 3 : 2) && array->buffers != nullptr &&
         (array->length == 0 || array->buffers[1] != nullptr);
}

void DropNulls(const ArrowArray& array, std::vector<int64_t>& slots) {
  const void* validity = ValidityOf(array);
  if (validity == nullptr) return;
  for (int64_t& slot : slots) {
    if (slot != kNullSlot && !LoadBit(validity, slot)) slot = kNullSlot;
  }
}

template <typename Index>
absl::Status LookUp(const ArrowArray& indexes, std::vector<int64_t>& slots) {
  const ArrowArray& dictionary = *indexes.dictionary;
  for (int64_t& slot : slots) {
    if (slot == kNullSlot) continue;
    const auto index = Load<Index>(indexes.buffers[1], slot);
    if (std::cmp_less(index, 0) || std::cmp_greater_equal(index, dictionary.length)) {
      return MalformedArray("an index is outside the dictionary");
    }
    slot = dictionary.offset + static_cast<int64_t>(index);
  }
  return absl::OkStatus();
}

template <typename End>
absl::Status FindRuns(const ArrowArray& runs, std::vector<int64_t>& slots) {
  const ArrowArray& ends = *runs.children[0];
  const ArrowArray& values = *runs.children[1];
  const auto numbers = std::views::iota(int64_t{0}, std::min(ends.length, values.length));
  const auto end_of = [&](int64_t run) {
    return static_cast<int64_t>(Load<End>(ends.buffers[1], ends.offset + run));
  };
  int64_t run = 0;
  int64_t begin = 0;
  int64_t end = 0;
  for (int64_t& slot : slots) {
    if (slot == kNullSlot) continue;
    if (slot < begin || slot >= end) {
      const auto found = std::ranges::upper_bound(numbers, slot, {}, end_of);
      if (found == numbers.end()) return MalformedArray("a row is past the last run");
      run = *found;
      begin = slot;
      end = end_of(run);
    }
    slot = values.offset + run;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MalformedArray(const char* problem) {
  return absl::InvalidArgumentError(absl::StrCat("its Arrow array is malformed: ", problem));
}

absl::StatusOr<const ArrowArray*> CheckArrays(const ArrowRows& rows, const ArrowFormat& format) {
  const ArrowArray* array = &rows.column;
  if (!HasExtent(array) || std::cmp_less(array->length, rows.first_in_column() + rows.count)) {
    return MalformedArray("it is shorter than its batch");
  }
  for (const ArrowIndirection& step : format.indirections) {
    const bool has_runs = step.is_run_ends && HasExtent(array) && array->n_children == 2 &&
                          array->children != nullptr;
    if (has_runs != step.is_run_ends ||
        !HasBuffers(has_runs ? array->children[0] : array, step.integers)) {
      return MalformedArray("it lacks the indexes or the runs that its schema gives it");
    }
    array = has_runs ? array->children[1] : array->dictionary;
  }
  if (!HasBuffers(array, format.values)) {
    return MalformedArray("it lacks the values that its schema gives it");
  }
  if (array->dictionary != nullptr) return MalformedArray("its schema gives it no dictionary");
  return array;
}

absl::Status FindSlots(const ArrowRows& rows, const ArrowFormat& format,
                       std::vector<int64_t>& slots) {
  slots.assign(rows.count, kNullSlot);
  if (format.values.kind == ArrowStorage::kNothing) return absl::OkStatus();
  std::iota(slots.begin(), slots.end(), static_cast<int64_t>(rows.first_in_column()));
  DropNulls(rows.batch, slots);
  const ArrowArray* array = &rows.column;
  for (int64_t& slot : slots) slot += slot == kNullSlot ? 0 : array->offset;
  for (const ArrowIndirection& step : format.indirections) {
    if (!step.is_run_ends) DropNulls(*array, slots);
    absl::Status status = WithIntegerType(step.integers, [&]<typename Integer>(Integer) {
      return step.is_run_ends ? FindRuns<Integer>(*array, slots) : LookUp<Integer>(*array, slots);
    });
    if (!status.ok()) return status;
    array = step.is_run_ends ? array->children[1] : array->dictionary;
  }
  DropNulls(*array, slots);
  return absl::OkStatus();
}

}  // namespace gpuagg::internal

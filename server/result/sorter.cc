#include "server/result/sorter.h"

#include <algorithm>
#include <utility>

#include "server/base/sorting.h"
#include "server/result/sort_keys.h"

namespace gpuagg::engine::result {
namespace {

// If fewer than one row in this many is kept, choosing those first is quicker than sorting all.
constexpr size_t kMaxSortedPerKept = 16;

}  // namespace

absl::Status Sorter::Sort(std::span<const SortKey> order_by, size_t keep, Buffer<GroupId>& rows) {
  if (order_by.empty() && rows.size() <= 1) return absl::OkStatus();
  keep = std::min(keep, rows.size());
  if (rows.size() >= kMinRadixRows && keep >= rows.size() / kMaxSortedPerKept) {
    absl::Status status = SortByRadix(groups_, evaluator_, order_by, rows.span());
    rows.Truncate(keep);
    Release();
    return status;
  }
  criteria_.clear();
  for (const SortKey& key : order_by) {
    criteria_.push_back({&key.expr, key.descending, key.nulls_first});
  }
  absl::Status status = SortItems(rows.span(), keep);
  if (status.ok()) {
    rows.Truncate(items_.size());
    std::ranges::transform(items_.span(), rows.data(), &Item::group);
  }
  Release();
  return status;
}

absl::Status Sorter::DropDuplicates(std::span<const Output> outputs, Buffer<GroupId>& rows) {
  criteria_.clear();
  for (const Output& output : outputs) {
    criteria_.push_back({output.exact ? &*output.exact : &output.expr, false, false});
  }
  absl::Status status = SortItems(rows.span(), rows.size());
  if (status.ok()) {
    size_t kept = 0;
    status = UntilInterrupted([&] {
      for (size_t i = 0; i < items_.size(); ++i) {
        if (i > 0 && CompareCriteria(items_[i - 1], items_[i]) == 0) continue;
        rows[kept++] = items_[i].group;
      }
    });
    rows.Truncate(kept);
  }
  Release();
  return status;
}

absl::Status Sorter::SortItems(std::span<const GroupId> rows, size_t keep) {
  const size_t capacity = std::min(rows.size(), 2 * keep + kCellBatch);
  if (!items_.Resize(capacity) || !cells_.Resize(capacity * criteria_.size())) {
    return groups_.budget.Refusal();
  }
  // Items are only ever swapped, so each keeps its own slot, and that of a dropped row is reused.
  for (size_t i = 0; i < capacity; ++i) items_[i].slot = i;
  const absl::Status interruption = UntilInterrupted([&] { SelectAndSort(rows, keep); });
  const absl::Status error = evaluator_.TakeError();
  return interruption.ok() ? error : interruption;
}

void Sorter::SelectAndSort(std::span<const GroupId> rows, size_t keep) {
  Item* const items = items_.data();
  const auto less = [this](const Item& a, const Item& b) {
    CountComparison(1);
    if (a.prefix != b.prefix) return a.prefix < b.prefix;
    const int order = CompareCriteria(a, b);
    return order != 0 ? order < 0 : KeyLess(a.group, b.group);
  };
  size_t held = 0;
  const Item* last_kept = nullptr;  // a row that sorts after this one cannot be in the result
  while (!rows.empty()) {
    const std::span batch = rows.first(std::min(kCellBatch, rows.size()));
    rows = rows.subspan(batch.size());
    LoadItems(batch, items + held);
    for (Item& item : std::span(items + held, batch.size())) {
      if (last_kept == nullptr || less(item, *last_kept)) std::swap(items[held++], item);
    }
    if (held >= 2 * keep || (rows.empty() && held > keep)) {
      std::nth_element(items, items + keep - 1, items + held, less);
      held = keep;
      last_kept = items + keep - 1;
    }
  }
  items_.Truncate(held);
  if (!std::is_sorted(items, items + held, less)) SortOnThreads(items_.span(), less);
}

bool Sorter::KeyLess(GroupId a, GroupId b) const {
  const auto& keys = groups_.plan->first_stage().keys;
  for (size_t key = 0; key < keys.size(); ++key) {
    const int order = CompareSortCells(groups_.KeyCell(a, key), groups_.KeyCell(b, key),
                                       keys[key].type, /*descending=*/false, /*nulls_first=*/false);
    if (order != 0) return order < 0;
  }
  return false;
}

void Sorter::LoadItems(std::span<const GroupId> rows, Item* items) {
  for (size_t i = 0; i < rows.size(); ++i) items[i].group = rows[i];
  if (criteria_.empty()) {
    const auto& keys = groups_.plan->first_stage().keys;
    for (size_t i = 0; !keys.empty() && i < rows.size(); ++i) {
      items[i].prefix = SortPrefix(groups_.KeyCell(rows[i], 0), keys[0].type, false, false);
    }
    return;
  }
  Cell cells[kCellBatch];
  const size_t width = criteria_.size();
  for (size_t column = 0; column < width; ++column) {
    const auto [expr, descending, nulls_first] = criteria_[column];
    evaluator_.Evaluate(*expr, rows, cells);
    for (size_t i = 0; i < rows.size(); ++i) {
      cells_[items[i].slot * width + column] = cells[i];
      if (column != 0) continue;
      items[i].prefix = SortPrefix(cells[i], expr->type, descending, nulls_first);
    }
  }
}

int Sorter::CompareCriteria(const Item& a, const Item& b) const {
  const size_t width = criteria_.size();
  for (size_t column = 0; column < width; ++column) {
    const auto [expr, descending, nulls_first] = criteria_[column];
    const int order =
        CompareSortCells(cells_[a.slot * width + column], cells_[b.slot * width + column],
                         expr->type, descending, nulls_first);
    if (order != 0) return order;
  }
  return 0;
}

void Sorter::Release() {
  items_.Clear();
  cells_.Clear();
  evaluator_.ReleaseCells();
}

}  // namespace gpuagg::engine::result

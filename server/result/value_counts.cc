#include "server/result/value_counts.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/result/value_sum.h"

namespace gpuagg::engine::result {
namespace {

template <typename Counted>
UInt128 RowsOf(std::span<Counted> values) {
  UInt128 rows = 0;
  for (const Counted& value : values) rows += value.count;
  return rows;
}

}  // namespace

void ValueCounts::Clear() {
  owners_.Clear();
  starts_.Clear();
  values_.Clear();
}

bool ValueCounts::FindOwners(const GroupTable& counted, GroupTable& groups) {
  if (!owners_.Resize(counted.size())) return false;
  const size_t key_count = groups.scan().keys.size();
  for (size_t first = 0; first < counted.size(); first += kKeyBatch) {
    const size_t count = std::min(kKeyBatch, counted.size() - first);
    // The value comes last, so the key of its group is the same but shorter.
    KeyBatch keys(count, groups.key_words());
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(counted.record(first + i), groups.key_words(), keys[i]);
      // The fields of a row value may have NULL bits beside those of the group's last keys.
      if (key_count % kKeysPerNullWord != 0) {
        keys[i][NullWordOfKey(key_count)] &= NullBitOfKey(key_count) - 1;
      }
    }
    if (!groups.Find(keys, &owners_[first])) return false;
    for (size_t i = first; i < first + count; ++i) {
      if (counted.record(i)[counted.slots()[0].word] == 0) owners_[i] = GroupTable::kNoGroup;
    }
  }
  return true;
}

bool ValueCounts::Gather(const GroupTable& counted, GroupTable& groups, bool keep_values) {
  counted_ = &counted;
  value_key_ = counted.scan().keys.size() - 1;
  if (!FindOwners(counted, groups) || !starts_.Resize(groups.size() + 1)) return false;

  // A counting sort. To fill it from the back, each start begins as its group's end.
  const size_t shift = keep_values ? 0 : 1;
  for (const GroupId owner : owners_.span()) {
    if (owner != GroupTable::kNoGroup) ++starts_[owner + shift];
  }
  std::partial_sum(starts_.data(), starts_.data() + starts_.size(), starts_.data());
  if (keep_values) {
    if (!values_.Resize(starts_[groups.size()])) return false;
    for (size_t i = 0; i < counted.size(); ++i) {
      if (owners_[i] == GroupTable::kNoGroup) continue;
      const uint64_t* record = counted.record(i);
      values_[--starts_[owners_[i]]] = {
          counted.IsNumericKey(value_key_) ? i : record[WordOfKey(value_key_)],
          record[counted.slots()[0].word]};
    }
  }
  owners_.Clear();
  return true;
}

Cell ValueCounts::ValueOf(const Counted& value) const {
  if (counted_->IsNumericKey(value_key_)) return counted_->KeyCell(value.value, value_key_);
  return counted_->IsTextKey(value_key_) ? Cell::Text(TextAt(value.value))
                                         : Cell::Number(static_cast<int64_t>(value.value));
}

Cell ValueCounts::Select(std::span<Counted> values, uint64_t rank) const {
  const DataType type = counted_->scan().keys[value_key_].type;
  const bool is_word = !type.is_text() && !counted_->IsNumericKey(value_key_);
  const auto less = [&](const Counted& a, const Counted& b) {
    if (is_word) return static_cast<int64_t>(a.value) < static_cast<int64_t>(b.value);
    return CompareCells(ValueOf(a), ValueOf(b), type) < 0;
  };
  while (values.size() > 1) {
    const size_t half = values.size() / 2;
    std::nth_element(values.data(), values.data() + half, values.data() + values.size(), less);
    const UInt128 rows_below = RowsOf(values.first(half));
    if (rank < rows_below) {
      values = values.first(half);
    } else {
      rank -= static_cast<uint64_t>(rows_below);
      values = values.subspan(half);
    }
  }
  return ValueOf(values[0]);
}

Cell ValueCounts::Percentile(const Aggregate& aggregate, double fraction, GroupId group) {
  const std::span values = ValuesOf(group);
  if (values.empty()) return Cell::Null();
  const auto rows =
      static_cast<uint64_t>(std::min<UInt128>(RowsOf(values), std::numeric_limits<int64_t>::max()));
  const auto value_at = [&](double row) {
    const uint64_t rank = std::min(static_cast<uint64_t>(row), rows - 1);
    return Select(values, aggregate.descending ? rows - 1 - rank : rank);
  };
  if (aggregate.kind == AggregateKind::kPercentileDisc) {
    return value_at(std::max(std::ceil(fraction * static_cast<double>(rows)), 1.0) - 1);
  }

  const double position = fraction * static_cast<double>(rows - 1);
  const double row = std::floor(position);
  const Cell before = value_at(row);
  if (row == position) return before;
  return Interpolate(aggregate, position, before.number, value_at(row + 1).number);
}

Cell ValueCounts::Mode(const Aggregate& aggregate, GroupId group) const {
  const DataType type = counted_->scan().keys[value_key_].type;
  const Counted* best = nullptr;
  for (const Counted& value : ValuesOf(group)) {
    const bool wins =
        best == nullptr || value.count > best->count ||
        (value.count == best->count &&
         (CompareCells(ValueOf(value), ValueOf(*best), type) > 0) == aggregate.descending);
    if (wins) best = &value;
  }
  return best == nullptr ? Cell::Null() : ValueOf(*best);
}

absl::StatusOr<Value> ValueCounts::SumOrAverage(const Aggregate& aggregate, GroupId group) const {
  constexpr size_t kStepsPerTerm = 8;
  ValueSum sum(counted_->scan().keys[value_key_].type);
  for (const Counted& value : ValuesOf(group)) {
    if (!RequestScope::Spend(kStepsPerTerm)) return RequestScope::status();
    RETURN_IF_ERROR(sum.Add(ValueOf(value)));
  }
  return sum.Finish(aggregate);
}

Cell Interpolate(const Aggregate& aggregate, double position, Int128 before, Int128 after) {
  const double row = std::floor(position);
  if (row == position || aggregate.neighbor == Aggregate::Neighbor::kBefore)
    return Cell::Number(before);
  if (aggregate.neighbor == Aggregate::Neighbor::kAfter) return Cell::Number(after);
  const double from = FromOrdered(static_cast<int64_t>(before));
  return Cell::Float(from + (position - row) * (FromOrdered(static_cast<int64_t>(after)) - from));
}

absl::Status CheckFraction(double fraction) {
  if (fraction >= 0 && fraction <= 1) return absl::OkStatus();
  std::string text = absl::StrFormat("%g", fraction);
  if (std::isnan(fraction)) text = "NaN";
  if (std::isinf(fraction)) text = fraction < 0 ? "-Infinity" : "Infinity";
  return absl::OutOfRangeError(absl::StrCat("percentile value ", text, " is not between 0 and 1"));
}

}  // namespace gpuagg::engine::result

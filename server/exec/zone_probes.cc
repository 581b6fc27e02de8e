#include "server/exec/zone_probes.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "server/compiler/monotone_step.h"

namespace gpuagg::engine {
namespace {

using Interval = ZoneProbes::Interval;
using Kind = ZoneProbes::Probe::Kind;
using kernels::Cell;

// Each takes a bisection or two, so a longer list is inverted as one interval.
constexpr size_t kMaxInvertedIntervals = 32;

// A test's steps, as one function of the column's values.
class Steps {
 public:
  Steps(std::span<const MonotoneStep> steps, std::span<const Cell> cells, Interval domain)
      : steps_(steps), cells_(cells), domain_(domain) {}

  // The results for the whole domain, or nullopt if any value in it may fail.
  std::optional<Interval> Image() {
    Interval image = domain_;
    for (const MonotoneStep& step : steps_) {
      if (step.constant != kNoConstant && cells_[step.constant].is_null != 0) return std::nullopt;
      uint32_t error = 0;
      // A step fails toward the ends, but the very ends may be infinities, which it lets through.
      if (image.least < image.greatest) {
        Apply(step, cells_, image.least + 1, -1, error);
        Apply(step, cells_, image.greatest - 1, 1, error);
      }
      const int64_t first = Apply(step, cells_, image.least, -1, error);
      const int64_t last = Apply(step, cells_, image.greatest, 1, error);
      if (error != 0) return std::nullopt;
      descends_ ^= first > last;
      reverses_.push_back(first > last);
      image = {std::min(first, last), std::max(first, last)};
    }
    return image;
  }

  // The values of the domain whose results are in the interval, if any are.
  // REQUIRES: the interval is within Image(), which is `image`.
  std::optional<Interval> Invert(Interval results, Interval image) const {
    const bool has_least = results.least == image.least;
    const bool has_greatest = results.greatest == image.greatest;
    const auto is_below = [&](int64_t value) { return BoundOf(value, 1) < results.least; };
    const auto is_above = [&](int64_t value) { return BoundOf(value, -1) > results.greatest; };
    const auto comes_before = [&](int64_t v) { return descends_ ? is_above(v) : is_below(v); };
    const auto is_not_past = [&](int64_t v) { return !(descends_ ? is_below(v) : is_above(v)); };
    Interval values = domain_;
    if (!(descends_ ? has_greatest : has_least) && comes_before(domain_.least))
      values.least = LastOf(comes_before) + 1;
    if (!(descends_ ? has_least : has_greatest) && !is_not_past(domain_.greatest))
      values.greatest = LastOf(is_not_past);
    return values.least <= values.greatest ? std::optional(values) : std::nullopt;
  }

 private:
  // The value's result, or in a time zone a lower (-1) or an upper (1) bound: see Apply().
  int64_t BoundOf(int64_t value, int side) const {
    uint32_t error = 0;
    if (descends_) side = -side;
    for (size_t i = 0; i < steps_.size(); ++i) {
      value = Apply(steps_[i], cells_, value, side, error);
      if (reverses_[i]) side = -side;
    }
    return value;
  }

  // The last value for which `holds` is true. REQUIRES: it is true of the first, and not the last.
  int64_t LastOf(const auto& holds) const {
    auto [yes, no] = domain_;
    while (yes + 1 < no) {
      const int64_t middle = std::midpoint(yes, no);
      (holds(middle) ? yes : no) = middle;
    }
    return yes;
  }

  std::span<const MonotoneStep> steps_;
  std::span<const Cell> cells_;
  Interval domain_;
  bool descends_ = false;
  absl::InlinedVector<bool, 8> reverses_;  // whether each step does
};

// All that the column holds. Text has no measured range.
Interval DomainOf(const SourceColumn& column, bool is_of_high_word) {
  if (!column.stats.range) return {0, std::numeric_limits<int32_t>::max()};
  const int shift = is_of_high_word ? 64 : 0;
  return {static_cast<int64_t>(column.stats.range->least >> shift),
          static_cast<int64_t>(column.stats.range->greatest >> shift)};
}

// The value nearest to a bound that satisfies it. `inward` is 1 for a lower bound, and else -1.
Int128 NearestWithin(const ZoneBound& bound, int64_t constant, int inward) {
  if (bound.added_places >= 0) {
    return constant * kPowersOfTen[bound.added_places] + (bound.is_strict ? inward : 0);
  }
  const auto divisor = static_cast<int64_t>(kPowersOfTen[-bound.added_places]);
  const int64_t rest = constant % divisor;
  const bool falls_short = rest == 0 ? bound.is_strict : (rest > 0) == (inward > 0);
  return constant / divisor + (falls_short ? inward : 0);
}

}  // namespace

bool ZoneProbes::Bind(const ZoneFilter& filter, std::span<const int> columns, const Source& source,
                      std::span<const Cell> cells) {
  columns_ = columns;
  source_ = &source;
  cells_ = cells;
  probes_.clear();
  intervals_.clear();
  return AddJunction(Kind::kAll, filter, /*stops_at_failure=*/true) != Outcome::kNever;
}

ZoneProbes::Outcome ZoneProbes::Add(const ZoneTest& test) {
  switch (test.kind) {
    case ZoneTest::Kind::kUnknown:
      return Outcome::kAlways;
    case ZoneTest::Kind::kMayFail:
      return Outcome::kMayFail;
    case ZoneTest::Kind::kAll:
      return AddJunction(Kind::kAll, test.args, /*stops_at_failure=*/false);
    case ZoneTest::Kind::kAny:
      return AddJunction(Kind::kAny, test.args, /*stops_at_failure=*/false);
    case ZoneTest::Kind::kIsTrue:
    case ZoneTest::Kind::kIsFalse: {
      const Cell& cell = cells_[test.lower.constant];
      if (cell.error != 0) return Outcome::kMayFail;
      const bool holds = (cell.value != 0) == (test.kind == ZoneTest::Kind::kIsTrue);
      return holds && cell.is_null == 0 ? Outcome::kAlways : Outcome::kNever;
    }
    case ZoneTest::Kind::kIsNull:
      probes_.push_back({.kind = Kind::kNulls, .column = columns_[test.column]});
      return Outcome::kProbed;
    default:
      return AddValues(test);
  }
}

// A scan's filters each see only the rows that passed those before, so the tests ahead of one that
// may fail still count. Within an expression, an argument also runs where the earlier ones were
// NULL, so one that may fail voids the whole.
ZoneProbes::Outcome ZoneProbes::AddJunction(Kind kind, std::span<const ZoneTest> args,
                                            bool stops_at_failure) {
  const Outcome decisive = kind == Kind::kAll ? Outcome::kNever : Outcome::kAlways;
  const size_t start = probes_.size();
  const size_t first_interval = intervals_.size();
  probes_.push_back({.kind = kind});
  std::optional<Outcome> settled;
  size_t count = 0;
  size_t last = start;
  for (const ZoneTest& arg : args) {
    const size_t next = probes_.size();
    const Outcome outcome = Add(arg);
    if (outcome == Outcome::kMayFail) {
      if (!stops_at_failure) settled = outcome;
      break;
    }
    if (outcome == decisive) settled = outcome;
    if (outcome != Outcome::kProbed) continue;
    const bool are_leaves = count > 0 && last + 2 == probes_.size();
    if (const std::optional<bool> has_values = are_leaves ? MergeLast(kind) : std::nullopt) {
      if (!*has_values) settled = Outcome::kNever;
    } else {
      last = next;
      ++count;
    }
  }
  if (settled || count == 0) {
    probes_.resize(start);
    intervals_.resize(first_interval);
    return settled.value_or(kind == Kind::kAll ? Outcome::kAlways : Outcome::kNever);
  }
  for (size_t i = start + 1; kind == Kind::kAny && i < probes_.size(); i += probes_[i].size) {
    if (probes_[i].kind == Kind::kValues) SortIntervals(probes_[i]);
  }
  probes_[start].size = static_cast<uint32_t>(probes_.size() - start);
  if (count == 1) probes_.erase(probes_.begin() + static_cast<ptrdiff_t>(start));
  return Outcome::kProbed;
}

std::optional<bool> ZoneProbes::MergeLast(Kind junction) {
  const Probe last = probes_.back();
  Probe& earlier = probes_[probes_.size() - 2];
  if (earlier.kind != Kind::kValues || last.kind != Kind::kValues ||
      earlier.column != last.column) {
    return std::nullopt;
  }
  bool has_values = true;
  if (junction == Kind::kAny) {
    if (earlier.first_interval + earlier.interval_count != last.first_interval) return std::nullopt;
    earlier.interval_count += last.interval_count;
  } else {
    if (earlier.interval_count > 1 || last.interval_count > 1) return std::nullopt;
    Interval& both = intervals_[earlier.first_interval];
    both.least = std::max(both.least, intervals_[last.first_interval].least);
    both.greatest = std::min(both.greatest, intervals_[last.first_interval].greatest);
    has_values = both.least <= both.greatest;
    intervals_.resize(last.first_interval);
  }
  probes_.pop_back();
  return has_values;
}

void ZoneProbes::SortIntervals(Probe& probe) {
  if (probe.interval_count <= 1) return;
  const auto all = std::span(intervals_).subspan(probe.first_interval, probe.interval_count);
  if (!std::ranges::is_sorted(all, {}, &Interval::least)) {
    std::ranges::sort(all, {}, &Interval::least);
  }
  uint32_t last = 0;
  for (const Interval& next : all.subspan(1)) {
    if (next.least > Int128{all[last].greatest} + 1) {
      all[++last] = next;
    } else {
      all[last].greatest = std::max(all[last].greatest, next.greatest);
    }
  }
  const bool are_last = probe.first_interval + all.size() == intervals_.size();
  probe.interval_count = last + 1;
  if (are_last) intervals_.resize(probe.first_interval + probe.interval_count);
}

ZoneProbes::Outcome ZoneProbes::AddValues(const ZoneTest& test) {
  const auto is_error = [&](int constant) {
    return constant != kNoConstant && cells_[constant].error != 0;
  };
  if (is_error(test.lower.constant) || is_error(test.upper.constant) ||
      std::ranges::any_of(test.constants, is_error) ||
      std::ranges::any_of(test.steps, is_error, &MonotoneStep::constant)) {
    return Outcome::kMayFail;
  }
  const int column = columns_[test.column];
  const Interval domain = DomainOf(source_->columns[column], test.is_of_high_word);
  Steps steps(test.steps, cells_, domain);
  const std::optional<Interval> image = steps.Image();
  if (!image) return Outcome::kMayFail;

  const size_t first = intervals_.size();
  const auto add = [&](Int128 least, Int128 greatest) {
    least = std::max<Int128>(least, image->least);
    greatest = std::min<Int128>(greatest, image->greatest);
    if (least > greatest) return;
    intervals_.push_back({static_cast<int64_t>(least), static_cast<int64_t>(greatest)});
  };
  if (test.kind == ZoneTest::Kind::kBetween) {
    bool is_null = false;
    const auto end_of = [&](const ZoneBound& bound, int inward, int64_t open) -> Int128 {
      if (bound.constant == kNoConstant) return open;
      is_null |= cells_[bound.constant].is_null != 0;
      return NearestWithin(bound, cells_[bound.constant].value, inward);
    };
    const Int128 least = end_of(test.lower, 1, image->least);
    const Int128 greatest = end_of(test.upper, -1, image->greatest);
    if (!is_null) add(least, greatest);
  }
  for (const int64_t literal : test.literals) add(literal, literal);
  for (const int constant : test.constants) {
    if (cells_[constant].is_null == 0) add(cells_[constant].value, cells_[constant].value);
  }

  Probe probe{.kind = Kind::kValues,
              .column = column,
              .first_interval = static_cast<uint32_t>(first),
              .interval_count = static_cast<uint32_t>(intervals_.size() - first)};
  SortIntervals(probe);
  if (!test.steps.empty()) {
    if (probe.interval_count > kMaxInvertedIntervals) {
      intervals_[first].greatest = intervals_.back().greatest;
      intervals_.resize(first + 1);
    }
    size_t end = first;
    for (size_t i = first; i < intervals_.size(); ++i) {
      if (const auto values = steps.Invert(intervals_[i], *image)) intervals_[end++] = *values;
    }
    intervals_.resize(end);
    probe.interval_count = static_cast<uint32_t>(end - first);
    SortIntervals(probe);
  }
  if (probe.interval_count == 0) return Outcome::kNever;
  if (intervals_[first].least == domain.least && intervals_[first].greatest == domain.greatest &&
      !source_->columns[column].stats.has_nulls) {
    intervals_.resize(first);
    return Outcome::kAlways;
  }
  probes_.push_back(probe);
  return Outcome::kProbed;
}

uint32_t ZoneProbes::Meet(const Probe* probe, size_t place) const {
  constexpr uint32_t kAllChildren = (1U << ZoneGroup::kSize) - 1;
  if (probe->kind == Kind::kAll || probe->kind == Kind::kAny) {
    // An OR is the complement of an AND of complements.
    const uint32_t flip = probe->kind == Kind::kAny ? kAllChildren : 0;
    uint32_t all = kAllChildren;
    for (const Probe* arg = probe + 1; arg < probe + probe->size && all != 0; arg += arg->size) {
      all &= Meet(arg, place) ^ flip;
    }
    return all ^ flip;
  }
  const ZoneGroup& group = probe->tree[place];
  if (probe->kind == Kind::kNulls) return group.has_nulls;
  const std::span<const Interval> intervals = IntervalsOf(*probe);
  uint32_t met = 0;
  if (intervals.size() == 1) {
    const auto [least, greatest] = intervals[0];
#pragma GCC unroll 8
    for (size_t i = 0; i < ZoneGroup::kSize; ++i) {
      met |= (uint32_t{group.least[i] <= greatest} & uint32_t{group.greatest[i] >= least}) << i;
    }
    return met;
  }
  for (size_t i = 0; i < ZoneGroup::kSize; ++i) {
    const auto next = std::ranges::lower_bound(intervals, group.least[i], {}, &Interval::greatest);
    met |= uint32_t{next != intervals.end() && next->least <= group.greatest[i]} << i;
  }
  return met;
}

}  // namespace gpuagg::engine

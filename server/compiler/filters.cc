#include <optional>
#include <vector>

#include "server/compiler/emitter.h"
#include "server/compiler/zone_tests.h"

namespace gpuagg::engine {
namespace {

using Role = Constant::Role;

// One test of the rows. It keeps `value` within one or two constant bounds, or if there is no
// `value`, it runs `filter` as it stands.
struct RowTest {
  const Node* filter = nullptr;
  const Node* value = nullptr;
  std::optional<Constant> lower;
  std::optional<Constant> upper;
  // Where the bounds are in the program's constants, once it is emitted.
  int least = 0;
  int greatest = 0;
};

const Node& Unscaled(const Node& node) {
  return node.kind == Node::Kind::kRescaled ? node.args[0] : node;
}

RowTest TestFor(const Node& filter) {
  RowTest test{.filter = &filter};
  const Op op = filter.expr->op;
  const bool is_range = op == Op::kEqual || (op >= Op::kLess && op <= Op::kGreaterOrEqual);
  if (filter.kind != Node::Kind::kOperator || !is_range) return test;
  const bool is_mirrored = Unscaled(filter.args[0]).kind == Node::Kind::kConstant;
  const Node& value = Unscaled(filter.args[is_mirrored ? 1 : 0]);
  const Node& bound = Unscaled(filter.args[is_mirrored ? 0 : 1]);
  if (bound.kind != Node::Kind::kConstant || value.is_wide()) return test;

  const auto constant = [&](Role role) {
    // Equality needs no order among the texts: both bounds are the constant's own number.
    if (op == Op::kEqual && value.domain != kNoDomain) return ConstantOf(bound);
    return Constant{*bound.expr, role, value.expr->type.scale, value.range, value.domain};
  };
  const bool is_strict = op == Op::kLess || op == Op::kGreater;
  const bool is_upper = (op == Op::kLess || op == Op::kLessOrEqual) != is_mirrored;
  test.value = &value;
  if (op == Op::kEqual || is_upper) test.upper = constant(is_strict ? Role::kBelow : Role::kAtMost);
  if (op == Op::kEqual || !is_upper)
    test.lower = constant(is_strict ? Role::kAbove : Role::kAtLeast);
  return test;
}

// Gives `earlier` the bound of `later`, if they bound one value from opposite sides. That moves the
// bound ahead of other filters, so it must be a leaf, which cannot fail on the rows that they drop.
bool MergeBounds(RowTest& earlier, const RowTest& later) {
  if (earlier.value == nullptr || later.value == nullptr) return false;
  if ((earlier.lower && later.lower) || (earlier.upper && later.upper)) return false;
  const Expr& bound = (later.lower ? later.lower : later.upper)->expr;
  if (!bound.args.empty() || *earlier.value->expr != *later.value->expr) return false;
  (later.lower ? earlier.lower : earlier.upper) = later.lower ? later.lower : later.upper;
  return true;
}

void Flatten(std::span<const Node> filters, std::vector<RowTest>& tests) {
  constexpr size_t kMergeDistance = 8;
  for (const Node& filter : filters) {
    if (filter.kind == Node::Kind::kOperator && filter.expr->op == Op::kAnd) {
      Flatten(filter.args, tests);
      continue;
    }
    RowTest test = TestFor(filter);
    bool is_merged = false;
    for (size_t back = 1; back <= std::min(tests.size(), kMergeDistance) && !is_merged; ++back) {
      RowTest& earlier = tests[tests.size() - back];
      is_merged = MergeBounds(earlier, test);
      // A filter that may fail must still see the rows that later ones drop.
      if (earlier.filter->may_fail) break;
    }
    if (!is_merged) tests.push_back(std::move(test));
  }
}

// The bound for a side that no filter limits.
Constant OpenEnd(Int128 end) { return {Expr{.type = {TypeId::kInt8}, .value = end}}; }

}  // namespace

ZoneFilter EmitFilters(std::span<const Node> filters, Emitter& emitter) {
  std::vector<RowTest> tests;
  Flatten(filters, tests);
  for (RowTest& test : tests) {
    emitter.ShareMatches(*test.filter);
    if (test.value == nullptr) {
      emitter.Evaluate(*test.filter);
      emitter.Emit({.opcode = kernels::kKeep, .argument = kernels::kTrue});
      continue;
    }
    const ValueRange& range = test.value->range;
    test.least = emitter.AddConstant(test.lower.value_or(OpenEnd(range.least)));
    test.greatest = emitter.AddConstant(test.upper.value_or(OpenEnd(range.greatest)));
    emitter.Evaluate(*test.value);
    emitter.Emit({.opcode = kernels::kKeepBetween,
                  .index = static_cast<uint16_t>(RangeOfType({TypeId::kInt4}).Contains(range)),
                  .argument = test.least,
                  .immediate = test.greatest});
  }
  ZoneTests zone_tests(emitter.constants(), emitter.cell_lists());
  ZoneFilter filter;
  for (const RowTest& test : tests) {
    filter.push_back(test.value == nullptr ? zone_tests.Of(*test.filter)
                                           : zone_tests.OfRange(*test.filter, *test.value,
                                                                test.least, test.greatest));
  }
  return filter;
}

}  // namespace gpuagg::engine

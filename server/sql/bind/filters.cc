
#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "server/sql/bind/logic.h"

namespace gpuagg::engine::sql {
namespace {

void Split(Builder& b, const Term* term, bool negated, Terms& tests);

// The tests that every arm of a disjunction makes. PostgreSQL runs them ahead of it.
Terms SharedTests(Builder& b, const Terms& arms, bool negated) {
  Terms shared;
  Split(b, arms[0], negated, shared);
  for (size_t i = 1; i < arms.size() && !shared.empty(); ++i) {
    Terms tests;
    Split(b, arms[i], negated, tests);
    absl::flat_hash_set<int> ids;
    for (const Term* test : tests) ids.insert(test->id);
    std::erase_if(shared, [&](const Term* test) { return ids.erase(test->id) == 0; });
  }
  return shared;
}

void Split(Builder& b, const Term* term, bool negated, Terms& tests) {
  if (term->op == Op::kNot) return Split(b, term->args[0], !negated, tests);
  if (term->op == (negated ? Op::kOr : Op::kAnd)) {
    for (const Term* arg : term->args) Split(b, arg, negated, tests);
    return;
  }
  if (term->op == (negated ? Op::kAnd : Op::kOr) && term->may_raise) {
    std::ranges::copy(SharedTests(b, term->args, negated), std::back_inserter(tests));
  }
  tests.push_back(negated ? Not(b, term, term->at) : term);
}

bool HasLiftedList(const Term* term, absl::flat_hash_set<int>& seen) {
  if (!term->has_lifted || !seen.insert(term->id).second) return false;
  if (term->op == Op::kIn && term->args[1]->has_lifted) return true;
  return std::ranges::any_of(term->args, [&](const Term* arg) { return HasLiftedList(arg, seen); });
}

// The order of the tests that may raise decides which error a row meets, if any. It can depend on
// literals: on the length of a list, and on whether the arms of a disjunction make the same test.
// Such literals stay in the plan.
void PinWhatOrdersTests(Builder& b, const Terms& tests) {
  const auto without_not = [](const Term* term) {
    return term->op == Op::kNot ? term->args[0] : term;
  };
  const auto is_junction = [&](const Term* term) {
    return without_not(term)->op == Op::kAnd || without_not(term)->op == Op::kOr;
  };
  const bool several_may_raise = std::ranges::count_if(tests, &Term::may_raise) > 1;
  for (const Term* test : tests) {
    if (!test->may_raise || !test->has_lifted) continue;
    absl::flat_hash_set<int> seen;
    if (is_junction(test)
            ? several_may_raise || std::ranges::any_of(without_not(test)->args, is_junction)
            : several_may_raise && HasLiftedList(test, seen)) {
      b.lifter().Pin(test);
    }
  }
}

}  // namespace

Terms FiltersOf(Builder& b, const Terms& conditions) {
  Terms tests;
  for (const Term* condition : conditions) {
    // Either is refused when it is emitted, and splitting a huge one would take as long as that.
    if (!condition->failure.ok() || condition->size > kMaxPlanNodes) return {condition};
    Split(b, condition, false, tests);
  }
  absl::flat_hash_set<int> seen;
  std::erase_if(tests,
                [&](const Term* test) { return test->is_true() || !seen.insert(test->id).second; });
  const auto never = std::ranges::find_if(tests, &Term::is_constant);
  if (never != tests.end()) return {b.Bool(false, (*never)->at)};
  PinWhatOrdersTests(b, tests);
  // PostgreSQL sets equalities aside, and puts them back after the other tests.
  std::ranges::stable_sort(tests, {}, [](const Term* test) {
    return std::tuple(test->may_raise, test->cost, test->may_raise && test->op == Op::kEqual);
  });
  return tests;
}

const Term* AllInOrder(Builder& b, Terms tests, int at) {
  bool later_may_raise = false;
  for (auto test = tests.rbegin(); test != tests.rend(); ++test) {
    if (later_may_raise) *test = IsTrue(b, *test, at);
    later_may_raise |= (*test)->may_raise;
  }
  return Junction(b, Op::kAnd, tests, at);
}

}  // namespace gpuagg::engine::sql

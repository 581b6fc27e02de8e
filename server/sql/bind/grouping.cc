#include "server/sql/bind/grouping.h"

#include <algorithm>
#include <map>

#include "kernels/abi/strips.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/interval_functions.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/padding.h"
#include "server/sql/bind/stand_ins.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

// Whether a kernel holds the terms as keys, whatever else it must hold. A word has 63 bits, and a
// key may need a bit for NULL and, if its scale is not fixed, a word for that.
bool SurelyFitKernel(const Terms& terms) {
  int words = 0;
  for (const Term* term : terms) {
    const DataType type = StandInFor(term)->type.data;
    const bool has_64_bits = type.is_float() || ValueBytes(type) == 8;
    words += type.is_unconstrained() ? 10 : type.is_wide() ? 3 : has_64_bits ? 2 : 1;
  }
  // The first key's bit for NULL may take a word of its own.
  return words < kernels::max_key_words(kernels::kMaxTemporaries);
}

// Whether the term has a test in it, such as a comparison.
bool HasTest(const Term* term) {
  return !term->args.empty() &&
         (term->sql() == SqlType::kBool || std::ranges::any_of(term->args, HasTest));
}

}  // namespace

absl::Status Grouping::Choose(const Clauses& clauses, Plan& plan) {
  for (const SortItem& sort : clauses.order_by) {
    if (sort.item.term->op != Op::kArrayText) continue;
    return Unsupported(sort.item.term->at, "ordering by an array of percentiles");
  }
  RETURN_IF_ERROR(clauses.grouping_sets.empty() ? ChooseKeys(clauses, plan)
                                                : GroupBySets(clauses, plan));
  return ReplaceGroupingCalls(clauses, plan);
}

absl::Status Grouping::ChooseKeys(const Clauses& clauses, Plan& plan) {
  if (!clauses.group_by.empty()) {
    plan.last_stage().distinct = clauses.distinct;
    const Term* excess = GroupBy(clauses.group_by);
    return excess == nullptr ? absl::OkStatus() : TooManyKeys(excess->at);
  }
  if (!aggregation_.empty() || clauses.having.term != nullptr) return absl::OkStatus();

  if (clauses.distinct) {
    Terms outputs;
    for (const Item& output : clauses.outputs) outputs.push_back(output.term);
    const bool on_device = std::ranges::all_of(
        outputs, [](const Term* term) { return StandInFor(term)->per_row_refusal.ok(); });
    if (on_device && SurelyFitKernel(outputs) && GroupBy(outputs) == nullptr)
      return absl::OkStatus();
    replacements_.clear();
  }
  plan.last_stage().distinct = clauses.distinct;
  plan.first_stage().sink = Sink::kRows;
  selects_rows_ = true;
  keys_ = {b_.Leaf(Op::kRowPosition, SqlType::kInt8, 0, 0)};
  return absl::OkStatus();
}

const Term* Grouping::GroupBy(const Terms& terms) {
  for (const Term* term : terms) {
    const int item = static_cast<int>(placements_.size());
    placements_.push_back(Version1Plan::kMissing);
    // A term that is the same in every row needs no key.
    const Term* replacement = term;
    if (term->varies || !term->failure.ok()) {
      const Term* key = KeyFor(StandInFor(ComparedAs(b_, term)));
      if (keys_.size() > kMaxGroupKeys) return term;
      placements_[item] = key->index;
      replacement = term->sql() == SqlType::kInterval
                        ? IntervalOfGroup(b_, aggregation_, term, key, ~item)
                        : FromStandIn(b_, term, key);
      if (term->unpadded != nullptr) {
        // Any of the group's rows can say what scale PostgreSQL would give its key.
        const Term* unpadded =
            aggregation_.Add(RecipeForOnlyValue(b_, term->unpadded), term->at, ~item);
        replacement = WithUnpadded(b_, replacement, unpadded, term->pads_only_zero);
      }
    }
    replacements_[term->id] = replacement;
  }
  // A stage without keys has one group even of no rows, which GROUP BY must not give.
  if (keys_.empty()) {
    keys_ = {b_.Constant(SqlType::kInt4, Int128{0}, 0)};
    placements_.push_back(0);
  }
  return nullptr;
}

// Every term is a key of its own here, since any two may differ in which sets have them.
absl::Status Grouping::GroupBySets(const Clauses& clauses, Plan& plan) {
  if (b_.is_version_1()) return Unsupported(0, "GROUPING SETS");
  // With its literal lifted, a test in HAVING would not match the same test in a key, and would be
  // computed from other keys, which need not be in the same sets.
  if (clauses.having.term != nullptr && clauses.having.term->has_lifted &&
      std::ranges::any_of(clauses.group_by, HasTest)) {
    return absl::FailedPreconditionError("the literals cannot be lifted");
  }
  plan.last_stage().distinct = clauses.distinct;
  if (clauses.group_by.empty() && clauses.grouping_sets.size() == 1) return absl::OkStatus();
  for (const Term* term : clauses.group_by) {
    const int at = term->at;
    const int item = static_cast<int>(keys_.size());
    // Of a constant, the key only tells whether the group's set has it.
    const bool is_constant = !term->varies && term->failure.ok();
    keys_.push_back(is_constant ? b_.Bool(true, at) : StandInFor(ComparedAs(b_, term)));
    const Term* key = b_.Leaf(Op::kKey, keys_.back()->type, item, at);
    const auto unless_null = [&](const Term* value) {
      return Case(b_, {IsNullTerm(b_, key, at)}, {b_.Null(value->type, at), value}, at);
    };
    if (is_constant) {
      whole_replacements_[term->id] = unless_null(term);
      continue;
    }
    const Term*& replacement = replacements_[term->id] =
        term->sql() == SqlType::kInterval
            ? unless_null(IntervalOfGroup(b_, aggregation_, term, key, ~item))
            : FromStandIn(b_, term, key);
    if (term->unpadded == nullptr) continue;
    const Term* unpadded = aggregation_.Add(RecipeForOnlyValue(b_, term->unpadded), at, ~item);
    replacement = WithUnpadded(b_, replacement, unless_null(unpadded), term->pads_only_zero);
  }
  ASSIGN_OR_RETURN(const size_t first_shown, PlanGroupingSets(clauses.grouping_sets, keys_.size(),
                                                              aggregation_.needs_values(), plan));
  keys_.push_back(b_.Constant(SqlType::kInt4, Int128{0}, 0));
  if (first_shown == 0) return absl::OkStatus();
  const Terms sides = {SetNumber(0), b_.Constant(SqlType::kInt4, Int128{first_shown}, 0)};
  ASSIGN_OR_RETURN(plan.last_stage().filters.emplace_back(),
                   b_.Emit(b_.Apply(Op::kGreaterOrEqual, SqlType::kBool, sides, 0)));
  return absl::OkStatus();
}

const Term* Grouping::SetNumber(int at) {
  return b_.Leaf(Op::kKey, SqlType::kInt4, static_cast<int>(keys_.size()) - 1, at);
}

absl::Status Grouping::ReplaceGroupingCalls(const Clauses& clauses, const Plan& plan) {
  for (const auto& [args, leaf] : aggregation_.grouping_calls()) {
    const int at = leaf->at;
    const auto integer = [&](Int128 value) { return b_.Constant(SqlType::kInt4, value, at); };
    std::vector<size_t> keys;
    for (const Term* arg : args) {
      const auto key = std::ranges::find(clauses.group_by, arg->id, &Term::id);
      if (key == clauses.group_by.end()) {
        return Invalid(sql_state::kGroupingError, arg->at,
                       "arguments to GROUPING must be grouping expressions of the associated query "
                       "level");
      }
      keys.push_back(key - clauses.group_by.begin());
    }
    // For each result but 0: the group's set number, and then those that give the result.
    std::map<int, Terms> lists;
    for (size_t number = 0; number < plan.grouping_sets.size(); ++number) {
      int mask = 0;
      for (const size_t key : keys)
        mask = 2 * mask + (plan.grouping_sets[number].keys[key] ? 0 : 1);
      if (mask == 0) continue;
      if (lists[mask].empty()) lists[mask] = {SetNumber(at)};
      lists[mask].push_back(integer(number));
    }
    Terms conditions;
    Terms results;
    for (auto& [mask, list] : lists) {
      const Op test = list.size() == 2 ? Op::kEqual : Op::kIn;
      conditions.push_back(b_.Apply(test, SqlType::kBool, std::move(list), at));
      results.push_back(integer(mask));
    }
    results.push_back(integer(0));
    replacements_[leaf->id] = Case(b_, conditions, results, at);
    RETURN_IF_ERROR(b_.Spend(plan.grouping_sets.size(), at));
  }
  return absl::OkStatus();
}

const Term* Grouping::KeyFor(const Term* term) {
  const auto index = std::ranges::find(keys_, term->id, &Term::id) - keys_.begin();
  if (index == std::ssize(keys_)) keys_.push_back(term);
  return b_.Leaf(Op::kKey, term->type, static_cast<int>(index), term->at);
}

const Term* Grouping::Replace(const Term* term, bool is_whole_item) {
  if (!selects_rows_) {
    const bool is_whole = is_whole_item && whole_replacements_.contains(term->id);
    const auto& replacements = is_whole ? whole_replacements_ : replacements_;
    const auto found = replacements.find(term->id);
    return found == replacements.end() ? nullptr : b_.WithLocation(found->second, term->at);
  }
  // The device computes what it can. Of an item that the host finishes it computes only parts that
  // cannot raise, since a CASE above them may be there to guard them.
  if (!term->reads_column() || !term->runs_on_device()) return nullptr;
  if (!is_whole_item && term->column_name == nullptr &&
      (term->may_raise || !term->failure.ok() || term->uncast != nullptr)) {
    return nullptr;
  }
  const auto selected = [&](const Term* value) {
    return aggregation_.Add(RecipeForOnlyValue(b_, value), term->at, term->at);
  };
  if (term->sql() != SqlType::kInterval) return selected(term);
  return IntervalOfGroup(b_, aggregation_, term, selected(ComparedAs(b_, term)), term->at);
}

std::vector<SortItem> Grouping::TieBreakers(const Clauses& clauses) {
  if (clauses.distinct || std::ranges::none_of(clauses.group_by, StandInChangesOrder)) return {};
  std::vector<SortItem> keys;
  keys.reserve(clauses.group_by.size());
  for (const Term* term : clauses.group_by) keys.push_back({.item = {.term = Replace(term, true)}});
  return keys;
}

absl::StatusOr<const Term*> Grouping::OverGroups(const Item& item) {
  if (const Term* whole = Replace(item.term, true)) return whole;
  if (item.node == nullptr) return Binder::Ungrouped(item.term);
  ASSIGN_OR_RETURN(const Term* term, binder_.BindOverGroups(*item.node, [this](const Term* part) {
    return Replace(part, false);
  }));
  return Coerce(b_, term, item.term->sql());
}

}  // namespace gpuagg::engine::sql

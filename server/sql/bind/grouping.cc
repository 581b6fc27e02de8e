#include "server/sql/bind/grouping.h"

#include <algorithm>

#include "kernels/abi/strips.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/interval_functions.h"
#include "server/sql/bind/padding.h"
#include "server/sql/bind/stand_ins.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

// As in PostgreSQL, where each key is an item of the target list.
constexpr size_t kMaxGroupKeys = 1664;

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

}  // namespace

absl::Status Grouping::Choose(const Clauses& clauses, Plan& plan) {
  if (!clauses.group_by.empty()) {
    plan.last_stage().distinct = clauses.distinct;
    const Term* excess = GroupBy(clauses.group_by);
    if (excess == nullptr) return absl::OkStatus();
    return PastLimit(sql_state::kTooManyColumns, excess->at,
                     "GROUP BY has too many keys; the limit is ", kMaxGroupKeys);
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

const Term* Grouping::KeyFor(const Term* term) {
  const auto index = std::ranges::find(keys_, term->id, &Term::id) - keys_.begin();
  if (index == std::ssize(keys_)) keys_.push_back(term);
  return b_.Leaf(Op::kKey, term->type, static_cast<int>(index), term->at);
}

const Term* Grouping::Replace(const Term* term, bool is_whole_item) {
  if (!selects_rows_) {
    const auto found = replacements_.find(term->id);
    return found == replacements_.end() ? nullptr : b_.WithLocation(found->second, term->at);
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

#include "server/sql/bind/grouping_sets.h"

#include <algorithm>
#include <functional>
#include <span>
#include <unordered_set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/base/integers.h"
#include "server/base/request_scope.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

// These two are PostgreSQL's.
constexpr size_t kMaxSets = 4096;
constexpr size_t kMaxCubeItems = 12;
// Each scanned set repeats the part of a program that groups a row and adds to its states.
constexpr size_t kMaxScannedSets = 32;

using Sets = std::vector<TermSet>;
using BindKey = absl::FunctionRef<absl::StatusOr<const Term*>(const Node&)>;

bool IsSet(const Node* node) { return node->node_case == PG_QUERY__NODE__NODE_GROUPING_SET; }

// Binds a key, or each key of a list in parentheses: GROUP BY (a, b) is GROUP BY a, b.
absl::Status AppendKeys(const Node& node, BindKey bind, Terms& terms) {
  if (node.node_case != PG_QUERY__NODE__NODE_ROW_EXPR ||
      node.row_expr->row_format != PG_QUERY__COERCION_FORM__COERCE_IMPLICIT_CAST) {
    ASSIGN_OR_RETURN(terms.emplace_back(), bind(node));
    return absl::OkStatus();
  }
  for (const Node* key : Nodes(node.row_expr->args, node.row_expr->n_args)) {
    RETURN_IF_ERROR(AppendKeys(*key, bind, terms));
  }
  return absl::OkStatus();
}

class SetExpander {
 public:
  SetExpander(BindKey bind, Terms& terms) : bind_(bind), terms_(terms) {}

  // The items of GROUP BY give a set for each choice of one set from each.
  absl::StatusOr<Sets> Product(Nodes items) {
    Sets product(1);
    for (const Node* item : items) {
      ASSIGN_OR_RETURN(const Sets factor, Expand(*item));
      RETURN_IF_ERROR(CheckCount(product.size() * factor.size(), *item));
      Sets next;
      for (const TermSet& earlier : product) {
        for (const TermSet& set : factor) next.push_back(earlier | set);
      }
      product = std::move(next);
    }
    return product;
  }

 private:
  static absl::Status CheckCount(size_t sets, const Node& node) {
    if (sets > kMaxSets) {
      return PastLimit(sql_state::kStatementTooComplex, LocationOf(node),
                       "too many grouping sets present (maximum ", kMaxSets, ")");
    }
    return RequestScope::Spend(sets * sizeof(TermSet) / sizeof(uint64_t)) ? absl::OkStatus()
                                                                          : RequestScope::status();
  }

  absl::StatusOr<TermSet> SetOfKeys(const Node& node) {
    Terms keys;
    RETURN_IF_ERROR(AppendKeys(node, bind_, keys));
    TermSet set;
    for (const Term* key : keys) {
      const auto [entry, is_new] = places_.try_emplace(key->id, terms_.size());
      if (is_new) terms_.push_back(key);
      if (terms_.size() > kMaxGroupKeys) return TooManyKeys(key->at);
      set.set(entry->second);
    }
    return set;
  }

  absl::StatusOr<Sets> Expand(const Node& node) {
    if (!IsSet(&node)) {
      ASSIGN_OR_RETURN(const TermSet set, SetOfKeys(node));
      return Sets{set};
    }
    const PgQuery__GroupingSetKind kind = node.grouping_set->kind;
    const Nodes items(node.grouping_set->content, node.grouping_set->n_content);
    const bool is_list = kind == PG_QUERY__GROUPING_SET_KIND__GROUPING_SET_SETS;
    const bool is_cube = kind == PG_QUERY__GROUPING_SET_KIND__GROUPING_SET_CUBE;
    if (is_cube && items.size() > kMaxCubeItems) {
      return PastLimit(sql_state::kTooManyColumns, LocationOf(node), "CUBE is limited to ",
                       kMaxCubeItems, " elements");
    }
    // The set () is a ROLLUP of nothing.
    Sets sets(is_list ? 0 : 1);
    for (const Node* item : items) {
      ASSIGN_OR_RETURN(const Sets own, Expand(*item));
      if (is_list) {
        sets.insert(sets.end(), own.begin(), own.end());
      } else {
        // The item joins every earlier set of a CUBE, and the longest of a ROLLUP.
        for (size_t end = sets.size(), i = is_cube ? 0 : end - 1; i < end; ++i) {
          sets.push_back(sets[i] | own[0]);
        }
      }
      RETURN_IF_ERROR(CheckCount(sets.size(), node));
    }
    return sets;
  }

  BindKey bind_;
  Terms& terms_;
  absl::flat_hash_map<int, size_t> places_;  // in terms_, by id
};

// The place of the last of the sets that has all of `set`'s keys, or -1.
absl::StatusOr<int> LastSuperset(std::span<const TermSet> sets, const TermSet& set) {
  if (!RequestScope::Spend(sets.size())) return RequestScope::status();
  int place = static_cast<int>(sets.size()) - 1;
  while (place >= 0 && (sets[place] & set) != set) --place;
  return place;
}

// Replaces runs of the sets by their unions, so that a scan can make them all.
Sets FewUnions(const Sets& sets) {
  const size_t run = DivideUp(sets.size(), kMaxScannedSets);
  Sets unions(DivideUp(sets.size(), run));
  for (size_t i = 0; i < sets.size(); ++i) unions[i / run] |= sets[i];
  return unions;
}

}  // namespace

absl::Status TooManyKeys(int at) {
  return PastLimit(sql_state::kTooManyColumns, at, "GROUP BY has too many keys; the limit is ",
                   kMaxGroupKeys);
}

absl::StatusOr<GroupByClause> BindGroupBy(const PgQuery__SelectStmt& select, BindKey bind) {
  const Nodes items(select.group_clause, select.n_group_clause);
  GroupByClause group_by;
  if (std::ranges::none_of(items, IsSet)) {
    for (const Node* item : items) RETURN_IF_ERROR(AppendKeys(*item, bind, group_by.terms));
    return group_by;
  }
  ASSIGN_OR_RETURN(group_by.sets, SetExpander(bind, group_by.terms).Product(items));
  if (select.group_distinct) {
    std::unordered_set<TermSet> seen;
    std::erase_if(group_by.sets, [&](const TermSet& set) { return !seen.insert(set).second; });
  }
  if (group_by.sets.size() == 1 && !group_by.terms.empty()) group_by.sets.clear();
  return group_by;
}

absl::StatusOr<size_t> PlanGroupingSets(Sets wanted, size_t keys, bool needs_values, Plan& plan) {
  std::ranges::stable_sort(wanted, std::greater(), [](const TermSet& set) { return set.count(); });
  // Rolling up states costs a step for each group, where scanning costs one for each row. But
  // values could be rolled up only if they all left the device. A set that no other includes is
  // scanned, since the groups of a union can be as many as the product of its sets' groups.
  const bool scans_all = needs_values && wanted.size() <= kMaxScannedSets;
  Sets sets;
  Sets rolled_up;
  for (const TermSet& set : wanted) {
    ASSIGN_OR_RETURN(const int superset, LastSuperset(sets, set));
    (scans_all || superset < 0 ? sets : rolled_up).push_back(set);
  }
  const bool has_unions = sets.size() > kMaxScannedSets;
  if (has_unions) {
    sets = FewUnions(sets);
    rolled_up = std::move(wanted);
  }
  const size_t scanned = sets.size();
  sets.insert(sets.end(), rolled_up.begin(), rolled_up.end());

  for (size_t number = 0; number < sets.size(); ++number) {
    GroupingSet& set = plan.grouping_sets.emplace_back();
    for (size_t key = 0; key < keys; ++key) set.keys.push_back(sets[number][key]);
    if (number >= scanned) {
      // Later sets have fewer keys, and so as a rule fewer groups.
      ASSIGN_OR_RETURN(set.source, LastSuperset(std::span(sets).first(number), sets[number]));
    } else if (scanned > 1) {
      plan.first_stage().key_sets.push_back(set.keys);
    }
  }
  return has_unions ? scanned : 0;
}

}  // namespace gpuagg::engine::sql

#include "server/sql/bind/clauses.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

// The first leaf that has the property. REQUIRES: the term has it from its leaves.
template <typename Property>
const Term* FirstLeaf(const Term* term, Property property) {
  while (!term->args.empty()) term = *std::ranges::find_if(term->args, property);
  return term;
}

class ClauseBinder {
 public:
  ClauseBinder(const Scope& scope, const Limits& limits, Builder& builder, Binder& binder)
      : scope_(scope), limits_(limits), b_(builder), binder_(binder) {}

  absl::StatusOr<Clauses> Bind(const PgQuery__SelectStmt& select) && {
    for (const Node* target : Nodes(select.target_list, select.n_target_list)) {
      RETURN_IF_ERROR(BindTarget(*target->res_target));
    }
    // A union has every column of its arms.
    for (size_t i = 0; select.larg != nullptr && i < scope_.columns().size(); ++i) {
      RETURN_IF_ERROR(AddOutput(scope_.columns()[i].name, {.term = scope_.columns()[i].term}));
    }
    if (select.where_clause != nullptr) {
      ASSIGN_OR_RETURN(const Term* where, binder_.BindCondition(*select.where_clause, "WHERE"));
      ASSIGN_OR_RETURN(clauses_.where, CoerceToBool(b_, where, "WHERE"));
    }
    if (select.having_clause != nullptr) {
      clauses_.having.node = select.having_clause;
      ASSIGN_OR_RETURN(const Term* having, binder_.BindCondition(*select.having_clause));
      ASSIGN_OR_RETURN(clauses_.having.term, CoerceToBool(b_, having, "HAVING"));
    }
    for (const Node* sort : Nodes(select.sort_clause, select.n_sort_clause)) {
      RETURN_IF_ERROR(BindSort(*sort->sort_by));
    }
    ASSIGN_OR_RETURN(GroupByClause group_by,
                     BindGroupBy(select, [this](const Node& key) { return BindKey(key); }));
    clauses_.group_by = std::move(group_by.terms);
    clauses_.grouping_sets = std::move(group_by.sets);
    clauses_.distinct = select.n_distinct_clause > 0 || (select.larg != nullptr && select.all == 0);
    ASSIGN_OR_RETURN(clauses_.offset, BindCount(select.limit_offset, "OFFSET",
                                                sql_state::kInvalidRowCountInResultOffsetClause));
    ASSIGN_OR_RETURN(clauses_.limit, BindCount(select.limit_count, "LIMIT",
                                               sql_state::kInvalidRowCountInLimitClause));
    if (clauses_.distinct) {
      RETURN_IF_ERROR(ResolveOutputs(b_, clauses_));
      RETURN_IF_ERROR(CheckSortsByOutputs());
    }
    return std::move(clauses_);
  }

 private:
  absl::Status BindTarget(const PgQuery__ResTarget& target) {
    const Node& node = *target.val;
    if (!IsStar(node)) {
      ASSIGN_OR_RETURN(const Term* term, binder_.BindOverRows(node));
      return AddOutput(*target.name != '\0' ? target.name : scope_.OutputName(node), {&node, term});
    }
    ASSIGN_OR_RETURN(const std::span<const NamedColumn> columns, scope_.Expand(*node.column_ref));
    for (const NamedColumn& column : columns) {
      RETURN_IF_ERROR(
          AddOutput(column.name, {.term = b_.WithLocation(column.term, target.location)}));
    }
    return absl::OkStatus();
  }

  absl::Status AddOutput(std::string name, Item item) {
    if (clauses_.outputs.size() == limits_.max_columns) {
      return PastLimit(sql_state::kTooManyColumns, item.term->at,
                       "the result has too many columns; the limit is ", limits_.max_columns);
    }
    output_names_.Add(name, static_cast<int>(clauses_.outputs.size()));
    clauses_.output_names.push_back(std::move(name));
    clauses_.outputs.push_back(item);
    return absl::OkStatus();
  }

  absl::Status BindSort(const PgQuery__SortBy& sort) {
    ASSIGN_OR_RETURN(const Item item, BindItem(*sort.node, false));
    ASSIGN_OR_RETURN(const bool descending, IsDescending(sort));
    const bool nulls_first = sort.sortby_nulls == PG_QUERY__SORT_BY_NULLS__SORTBY_NULLS_DEFAULT
                                 ? descending
                                 : sort.sortby_nulls == PG_QUERY__SORT_BY_NULLS__SORTBY_NULLS_FIRST;
    if (sorted_ids_.insert(item.term->id).second) {
      clauses_.order_by.push_back({item, descending, nulls_first});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<const Term*> BindKey(const Node& node) {
    ASSIGN_OR_RETURN(const Item item, BindItem(node, true));
    if (item.term->has_aggregate) {
      return Invalid(sql_state::kGroupingError, FirstLeaf(item.term, &Term::has_aggregate)->at,
                     "aggregate functions are not allowed in GROUP BY");
    }
    return item.term;
  }

  // An item of GROUP BY or ORDER BY: an output's name or ordinal, or an expression.
  absl::StatusOr<Item> BindItem(const Node& node, bool is_key) {
    const absl::string_view clause = is_key ? "GROUP BY" : "ORDER BY";
    const int at = LocationOf(node);
    Item item = {.node = &node};
    if (node.node_case == PG_QUERY__NODE__NODE_A_CONST) {
      const int32_t* ordinal = IntegerOf(node);
      if (ordinal == nullptr)
        return Invalid(sql_state::kSyntaxError, at, "non-integer constant in ", clause);
      if (*ordinal < 1 || *ordinal > std::ssize(clauses_.outputs)) {
        return Invalid(sql_state::kInvalidColumnReference, at, clause, " position ", *ordinal,
                       " is not in select list");
      }
      item = clauses_.outputs[*ordinal - 1];
    } else if (const std::span<const int> named = OutputsNamedBy(node, is_key); !named.empty()) {
      item = clauses_.outputs[named[0]];
      if (std::ranges::any_of(
              named, [&](int i) { return clauses_.outputs[i].term->id != item.term->id; })) {
        return Invalid(sql_state::kAmbiguousColumn, at, clause, " \"",
                       node.column_ref->fields[0]->string->sval, "\" is ambiguous");
      }
    } else {
      ASSIGN_OR_RETURN(item.term, binder_.BindOverRows(node, is_key ? clause : ""));
    }
    ASSIGN_OR_RETURN(item.term, ResolveUnknown(b_, item.term));
    return item;
  }

  // GROUP BY prefers a column to an output, and ORDER BY the reverse. Both prefer an exact match.
  std::span<const int> OutputsNamedBy(const Node& node, bool prefers_column) const {
    if (node.node_case != PG_QUERY__NODE__NODE_COLUMN_REF || node.column_ref->n_fields != 1 ||
        IsStar(node)) {
      return {};
    }
    const absl::string_view name = node.column_ref->fields[0]->string->sval;
    for (const auto find : {&NameIndex::Exactly, &NameIndex::Loosely}) {
      const bool is_column = !(scope_.names().*find)(name).empty();
      const std::span<const int> outputs = (output_names_.*find)(name);
      if (is_column && (prefers_column || outputs.empty())) return {};
      if (!outputs.empty()) return outputs;
    }
    return {};
  }

  absl::StatusOr<const Term*> BindCount(const Node* node, absl::string_view clause,
                                        const char* state_if_negative) {
    if (node == nullptr) return nullptr;
    ASSIGN_OR_RETURN(const Term* term, binder_.BindRowCount(*node, clause));
    if (!CastsImplicitly(term->sql(), SqlType::kFloat8)) {
      return Invalid(sql_state::kDatatypeMismatch, term->at, "argument of ", clause,
                     " must be type bigint, not type ", NameOf(term->sql()));
    }
    if (term->varies) {
      return Invalid(sql_state::kInvalidColumnReference, FirstLeaf(term, &Term::varies)->at,
                     "argument of ", clause, " must not contain variables");
    }
    ASSIGN_OR_RETURN(term, Coerce(b_, term, SqlType::kInt8));
    if (term->is_null()) return nullptr;
    if (term->is_constant() && std::get<Int128>(term->value) < 0) {
      return Invalid(state_if_negative, term->at, clause, " must not be negative");
    }
    const Term* lifted =
        b_.lifter().Lift(b_, nullptr, term, LiftRule::Fit::kNotNegative, term->type.data);
    return lifted != nullptr ? lifted : term;
  }

  absl::Status CheckSortsByOutputs() const {
    absl::flat_hash_set<int> ids;
    for (const Item& output : clauses_.outputs) ids.insert(output.term->id);
    for (const SortItem& sort : clauses_.order_by) {
      if (ids.contains(sort.item.term->id)) continue;
      return Invalid(sql_state::kInvalidColumnReference, sort.item.term->at,
                     "for SELECT DISTINCT, ORDER BY expressions must appear in select list");
    }
    return absl::OkStatus();
  }

  const Scope& scope_;
  const Limits& limits_;
  Builder& b_;
  Binder& binder_;
  Clauses clauses_;
  NameIndex output_names_;
  absl::flat_hash_set<int> sorted_ids_;
};

}  // namespace

absl::Status ResolveOutputs(Builder& b, Clauses& clauses) {
  for (Item& output : clauses.outputs) {
    ASSIGN_OR_RETURN(output.term, ResolveUnknown(b, output.term));
  }
  return absl::OkStatus();
}

absl::Status RefuseClauses(const ParseTree& tree, const PgQuery__SelectStmt& select) {
  const struct {
    bool is_present;
    PgQuery__Token token;
    const char* name;
  } clauses[] = {
      {select.with_clause != nullptr && select.with_clause->recursive != 0,
       PG_QUERY__TOKEN__RECURSIVE, "WITH RECURSIVE"},
      {select.op == PG_QUERY__SET_OPERATION__SETOP_INTERSECT, PG_QUERY__TOKEN__INTERSECT,
       "INTERSECT"},
      {select.op == PG_QUERY__SET_OPERATION__SETOP_EXCEPT, PG_QUERY__TOKEN__EXCEPT, "EXCEPT"},
      {select.n_values_lists > 0, PG_QUERY__TOKEN__VALUES, "VALUES"},
      {select.n_distinct_clause > 0 &&
           select.distinct_clause[0]->node_case != PG_QUERY__NODE__NODE__NOT_SET,
       PG_QUERY__TOKEN__DISTINCT, "DISTINCT ON"},
      {select.into_clause != nullptr, PG_QUERY__TOKEN__INTO, "SELECT INTO"},
      {select.limit_option == PG_QUERY__LIMIT_OPTION__LIMIT_OPTION_WITH_TIES, PG_QUERY__TOKEN__TIES,
       "WITH TIES"},
      {select.n_locking_clause > 0, PG_QUERY__TOKEN__FOR, "FOR UPDATE or FOR SHARE"},
      {select.n_target_list == 0 && select.larg == nullptr, PG_QUERY__TOKEN__SELECT,
       "SELECT without outputs"},
  };
  for (const auto& clause : clauses) {
    if (clause.is_present) return Unsupported(tree.Find(clause.token), clause.name);
  }
  if (select.n_window_clause > 0) return RefuseWindow(tree.Find(PG_QUERY__TOKEN__WINDOW), "WINDOW");
  return absl::OkStatus();
}

absl::StatusOr<Clauses> BindClauses(const PgQuery__SelectStmt& select, const Scope& scope,
                                    const Limits& limits, Builder& b, Binder& binder) {
  return ClauseBinder(scope, limits, b, binder).Bind(select);
}

}  // namespace gpuagg::engine::sql

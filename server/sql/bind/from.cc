#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/scalar/functions.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/operators.h"
#include "server/sql/bind/select.h"
#include "server/sql/parse/errors.h"

// Binds a FROM clause.

namespace gpuagg::engine::sql {
namespace {

absl::StatusOr<const NamedColumn*> FindUsing(const Scope& scope, absl::string_view name,
                                             absl::string_view which, int at) {
  std::span<const int> found = scope.names().Exactly(name);
  if (found.empty()) found = scope.names().Loosely(name);
  if (found.size() == 1) return &scope.columns()[found[0]];
  if (found.empty()) {
    return Invalid(sql_state::kUndefinedColumn, at, "column \"", name,
                   "\" specified in USING clause does not exist in ", which, " table");
  }
  return Invalid(sql_state::kAmbiguousColumn, at, "common column name \"", name,
                 "\" appears more than once in ", which, " table");
}

// The columns that USING or NATURAL compares.
std::vector<std::string> CommonNames(const PgQuery__JoinExpr& join, const Scope& left,
                                     const Scope& right) {
  std::vector<std::string> names;
  for (const Node* name : Nodes(join.using_clause, join.n_using_clause)) {
    names.emplace_back(name->string->sval);
  }
  for (const NamedColumn& column : left.columns()) {
    if (join.is_natural != 0 && !right.names().Exactly(column.name).empty()) {
      names.push_back(column.name);
    }
  }
  return names;
}

// Whether the term is surely NULL where all the columns that it reads are.
bool IsNullWithColumns(const Term* term) {
  if (term->args.empty()) return term->op == Op::kColumn;
  const bool is_strict = term->op >= Op::kAdd && FunctionOf(term->op).is_strict;
  return is_strict && IsNullWithColumns(*std::ranges::max_element(term->args, {}, &Term::varies));
}

bool AreDifferentColumns(const std::vector<Item>& outputs) {
  absl::flat_hash_set<int> seen;
  return std::ranges::all_of(outputs, [&](const Item& output) {
    return output.term->op == Op::kColumn && seen.insert(output.term->id).second;
  });
}

bool IsOneRange(const Block& block) { return block.ranges.size() == 1 && block.joins.empty(); }

}  // namespace

absl::StatusOr<std::vector<NamedColumn>> Select::Read(int subquery, std::string name, int at,
                                                      Block& block) {
  ASSIGN_OR_RETURN(block.ranges.emplace_back(),
                   statement_.AddResult(subquery, std::move(name), at));
  return statement_.OutputsOf(subquery, block.ranges.back().columns);
}

absl::StatusOr<std::vector<NamedColumn>> Select::Read(Select& subquery, std::string name,
                                                      Block& block) {
  RETURN_IF_ERROR(ResolveOutputs(b_, subquery.clauses_));
  // A grouping set makes a key NULL, which must not reach other outputs with the same expression.
  if (!subquery.CanMerge() ||
      (has_grouping_sets_ && !AreDifferentColumns(subquery.clauses_.outputs))) {
    ASSIGN_OR_RETURN(const int index, statement_.AddSubquery({&subquery}, Subquery::Use::kRows));
    return Read(index, std::move(name), subquery.at_, block);
  }
  block.Add(subquery.block_);
  std::vector<NamedColumn> columns;
  columns.reserve(subquery.clauses_.outputs.size());
  for (size_t i = 0; i < subquery.clauses_.outputs.size(); ++i) {
    columns.push_back({subquery.clauses_.output_names[i], subquery.clauses_.outputs[i].term});
  }
  return columns;
}

absl::StatusOr<Scope> Select::BindTable(const PgQuery__RangeVar& table, Block& block) {
  const int at = table.location;
  const WithName* with = *table.schemaname == '\0' ? names_ : nullptr;
  while (with != nullptr && absl::string_view(with->definition->ctename) != table.relname) {
    with = with->earlier;
  }
  std::vector<NamedColumn> columns;
  if (with == nullptr) {
    ASSIGN_OR_RETURN(block.ranges.emplace_back(), statement_.AddTable(table));
    const Range& range = block.ranges.back();
    for (size_t i = 0; i < range.columns.size(); ++i) {
      columns.push_back({range.names[i], range.columns[i]});
    }
  } else {
    const PgQuery__CommonTableExpr& definition = *with->definition;
    if (with->subquery) {
      ASSIGN_OR_RETURN(columns, Read(*with->subquery, table.relname, at, block));
    } else {
      ASSIGN_OR_RETURN(Select * query, statement_.Bind(*definition.ctequery->select_stmt,
                                                       with->outer, with->earlier, at));
      ASSIGN_OR_RETURN(columns, Read(*query, table.relname, block));
    }
    RETURN_IF_ERROR(Rename({definition.aliascolnames, definition.n_aliascolnames}, "WITH query",
                           table.relname, definition.location, columns));
  }
  Scope names(scope_.outer());
  RETURN_IF_ERROR(names.Add(&table, table.alias, std::move(columns), at, b_));
  return names;
}

absl::StatusOr<Scope> Select::BindFromItem(const Node& item, Block& block) {
  const ParseTree& tree = statement_.tree;
  switch (item.node_case) {
    case PG_QUERY__NODE__NODE_RANGE_VAR:
      return BindTable(*item.range_var, block);
    case PG_QUERY__NODE__NODE_JOIN_EXPR:
      return BindJoin(*item.join_expr, block);
    case PG_QUERY__NODE__NODE_RANGE_SUBSELECT:
      break;
    case PG_QUERY__NODE__NODE_RANGE_TABLE_SAMPLE:
      return Unsupported(tree.Find(PG_QUERY__TOKEN__TABLESAMPLE), "TABLESAMPLE");
    default:
      return Unsupported(tree.Find(PG_QUERY__TOKEN__FROM), "a function in FROM");
  }
  const PgQuery__RangeSubselect& subselect = *item.range_subselect;
  if (subselect.lateral != 0) return Unsupported(tree.Find(PG_QUERY__TOKEN__LATERAL_P), "LATERAL");
  const PgQuery__SelectStmt& select = *subselect.subquery->select_stmt;
  const int at = select.n_target_list > 0 ? LocationOf(*select.target_list[0]) : at_;
  ASSIGN_OR_RETURN(Select * query, statement_.Bind(select, scope_.outer(), names_, at));
  ASSIGN_OR_RETURN(auto columns, Read(*query, subselect.alias->aliasname, block));
  Scope names(scope_.outer());
  RETURN_IF_ERROR(names.Add(nullptr, subselect.alias, std::move(columns), at, b_));
  return names;
}

absl::StatusOr<Scope> Select::BindJoin(const PgQuery__JoinExpr& join, Block& block) {
  const int at = statement_.tree.Find(PG_QUERY__TOKEN__JOIN);
  if (join.jointype == PG_QUERY__JOIN_TYPE__JOIN_FULL) {
    return Unsupported(statement_.tree.Find(PG_QUERY__TOKEN__FULL), "FULL JOIN");
  }
  const bool is_left = join.jointype == PG_QUERY__JOIN_TYPE__JOIN_LEFT;
  const bool is_right = join.jointype == PG_QUERY__JOIN_TYPE__JOIN_RIGHT;
  Block side;
  ASSIGN_OR_RETURN(Scope left, BindFromItem(*join.larg, is_right ? side : block));
  ASSIGN_OR_RETURN(Scope right, BindFromItem(*join.rarg, is_left ? side : block));
  Scope& side_names = is_left ? right : left;
  if ((is_left || is_right) && !IsOneRange(side)) {
    // The side's own joins must be done first, so it becomes a subquery.
    Terms terms;
    side_names.ReplaceTerms([&](const Term* term) { return terms.emplace_back(term); });
    Select& query = statement_.NewSelect(nullptr, nullptr, at);
    query.Set(std::exchange(side, {}), terms, /*distinct=*/false);
    ASSIGN_OR_RETURN(const int index, statement_.AddSubquery({&query}, Subquery::Use::kRows));
    ASSIGN_OR_RETURN(const auto columns, Read(index, "the side of the join", at, side));
    side_names.ReplaceTerms([&](const Term* term) {
      Term* named =
          b_.Copy(columns[std::ranges::find(terms, term->id, &Term::id) - terms.begin()].term);
      named->column_name = term->column_name;
      return named;
    });
  }

  Terms conditions;
  std::vector<NamedColumn> merged;
  for (const std::string& name : CommonNames(join, left, right)) {
    ASSIGN_OR_RETURN(const NamedColumn* a, FindUsing(left, name, "left", at));
    ASSIGN_OR_RETURN(const NamedColumn* b, FindUsing(right, name, "right", at));
    Terms both = {a->term, b->term};
    RETURN_IF_ERROR(Unify(b_, both, "JOIN/USING"));
    Term* kept = b_.Copy(both[is_right ? 1 : 0]);
    kept->column_name = (is_right ? b : a)->term->column_name;
    merged.push_back({a->name, kept});
    ASSIGN_OR_RETURN(conditions.emplace_back(), Comparison(b_, Op::kEqual, {a->term, b->term}, at));
  }
  const auto joined_names = [&]() -> absl::StatusOr<Scope> {
    Scope names = left;
    RETURN_IF_ERROR(names.Add(right, LocationOf(*join.rarg)));
    return names;
  };
  if (join.quals != nullptr) {
    ASSIGN_OR_RETURN(const Scope names, joined_names());
    Binder binder(b_, aggregation_, names, statement_.limits, SubqueryBinderFor(names, block));
    ASSIGN_OR_RETURN(const Term* condition, binder.BindCondition(*join.quals, "JOIN conditions"));
    ASSIGN_OR_RETURN(conditions.emplace_back(), CoerceToBool(b_, condition, "JOIN/ON"));
  }
  if (is_left || is_right) {
    RETURN_IF_ERROR(AddLeftJoin(std::move(side), conditions, side_names, block));
  } else {
    block.Add({.conditions = std::move(conditions)});
  }

  ASSIGN_OR_RETURN(Scope names, joined_names());
  if (!merged.empty()) names.Merge(std::move(merged));
  if (join.join_using_alias != nullptr) return Unsupported(at, "an alias after USING");
  if (join.alias == nullptr) return names;
  Scope aliased(scope_.outer());
  RETURN_IF_ERROR(
      aliased.Add(nullptr, join.alias, {names.columns().begin(), names.columns().end()}, at, b_));
  return aliased;
}

absl::Status Select::AddLeftJoin(Block side, const Terms& conditions, Scope& names, Block& block) {
  BoundJoin join{.side = std::move(side.ranges[0])};
  const RangeSet own = SetOf(join.side);
  side.Add({.conditions = conditions});
  Terms own_tests;
  Terms tests;
  for (const Term* test : FiltersOf(b_, side.conditions)) {
    const std::optional<KeyPair> pair = statement_.ranges.PairOf(test, own, ~own);
    if (pair) {
      join.pairs.push_back(*pair);
      continue;
    }
    tests.push_back(test);
    if (IsWithin(statement_.ranges.Of(test), own)) own_tests.push_back(test);
  }
  absl::Status refusal;
  auto uniqueness = StatementBinder::Uniqueness::kUnknown;
  if (!KeyNeedsFilter(join.pairs, own_tests)) {
    ASSIGN_OR_RETURN(uniqueness,
                     statement_.Test(join.side, KeysOf(join.pairs), join.rule, &refusal));
  }
  if (uniqueness != StatementBinder::Uniqueness::kUnique && !own_tests.empty()) {
    // The key may still be unique among the rows that pass the side's own tests.
    std::erase_if(tests, [&](const Term* test) { return std::ranges::count(own_tests, test) > 0; });
    ASSIGN_OR_RETURN(join.side.relation.index, statement_.AddFiltered(join.side, own_tests));
    join.side.relation.kind = Relation::Kind::kSubquery;
  } else {
    RETURN_IF_ERROR(refusal);
  }

  const int at = join.side.at;
  tests.insert(tests.begin(), IsNotNull(b_, join.side.row, at));
  const Term* is_joined = AllInOrder(b_, tests, at);
  // The join of a subquery in the tests may need this one done first, and then cannot guard it.
  const auto probes_side = [&](const BoundJoin& other) {
    return std::ranges::any_of(other.pairs, [&](const KeyPair& pair) {
      return statement_.ranges.Of(pair.probe).test(join.side.number);
    });
  };
  const bool is_exact = std::ranges::none_of(block.joins, probes_side);
  if (is_exact && tests.size() > 1) {
    ASSIGN_OR_RETURN(join.unguarded, statement_.ranges.Copy(join.side));
    join.guard = std::exchange(is_joined, tests[0]);
  }
  names.ReplaceTerms([&](const Term* term) -> const Term* {
    if (is_exact && IsNullWithColumns(term)) return term;
    Term* guarded = b_.Copy(Case(b_, {is_joined}, {term, b_.Null(term->type, at)}, term->at));
    guarded->column_name = term->column_name;
    return guarded;
  });
  block.joins.push_back(std::move(join));
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::sql

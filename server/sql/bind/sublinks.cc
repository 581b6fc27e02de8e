#include <algorithm>
#include <utility>

#include "server/sql/bind/coercion.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/operators.h"
#include "server/sql/bind/select.h"
#include "server/sql/parse/errors.h"

// Binds the subqueries in expressions. A scalar one becomes a parameter. IN and EXISTS become a
// left join, and a test of whether it has matched.

namespace gpuagg::engine::sql {
namespace {

// The device finds the different keys of a larger table sooner than the host indexes it.
constexpr uint64_t kMostIndexedRows = uint64_t{1} << 22;

// Whether it is IN or = ANY, or with `negated` their opposite.
bool IsIn(const PgQuery__SubLink& link, bool& negated) {
  const std::string name = NameOf(Nodes(link.oper_name, link.n_oper_name));
  negated = link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__ALL_SUBLINK;
  if (negated) return name == "<>";
  return link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__ANY_SUBLINK &&
         (name.empty() || name == "=");
}

// Drops the clauses that cannot change whether the subquery has some row.
PgQuery__SelectStmt WithoutOrder(PgQuery__SelectStmt select, bool takes_any_row) {
  const int32_t* limit = select.limit_count == nullptr ? nullptr : IntegerOf(*select.limit_count);
  if (select.limit_offset != nullptr) return select;
  if (takes_any_row && limit != nullptr && *limit > 0) select.limit_count = nullptr;
  if (select.limit_count != nullptr) return select;
  select.n_sort_clause = 0;
  const bool has_on = select.n_distinct_clause > 0 &&
                      select.distinct_clause[0]->node_case != PG_QUERY__NODE__NODE__NOT_SET;
  if (!has_on) select.n_distinct_clause = 0;
  return select;
}

}  // namespace

Binder::Result Select::BindSubLink(const PgQuery__SubLink& link, const Terms& compared,
                                   bool is_filter, const Scope& scope, Block& block) {
  const int at = link.location;
  const PgQuery__SelectStmt& select = *link.subselect->select_stmt;
  if (link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__EXPR_SUBLINK) {
    ASSIGN_OR_RETURN(Select * query, statement_.Bind(select, &scope, names_, at));
    if (query->clauses_.outputs.size() != 1) {
      return Invalid(sql_state::kSyntaxError, at, "subquery must return only one column");
    }
    ASSIGN_OR_RETURN(const int index, statement_.AddSubquery({query}, Subquery::Use::kValue));
    return statement_.ValuesOf(index, at)[0].term;
  }
  const bool is_exists = link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__EXISTS_SUBLINK;
  bool is_negated = false;
  if (!is_exists && !IsIn(link, is_negated)) {
    return Unsupported(at, "a subquery that is neither a value nor after IN or EXISTS");
  }
  if (std::ranges::any_of(compared, &Term::has_aggregate)) {
    return Unsupported(at, "an aggregate before IN with a subquery");
  }
  ASSIGN_OR_RETURN(Select * query,
                   statement_.Bind(WithoutOrder(select, is_exists), &scope, names_, at));
  if (is_exists && !query->OnlyFilters()) {
    ASSIGN_OR_RETURN(const int index, statement_.AddSubquery({query}, Subquery::Use::kExists));
    return statement_.ValuesOf(index, at)[0].term;
  }
  if (is_exists) {
    ASSIGN_OR_RETURN(const Term* exists, Exists(query->block_, /*may_join=*/true, at, block));
    return is_filter ? exists : IsTrue(b_, exists, at);
  }
  Block inner;
  ASSIGN_OR_RETURN(const auto columns, Read(*query, "the subquery", inner));
  if (columns.size() != compared.size()) {
    return Invalid(sql_state::kSyntaxError, at, "subquery has too ",
                   columns.size() > compared.size() ? "many" : "few", " columns");
  }
  Terms outputs;
  for (const NamedColumn& column : columns) outputs.push_back(column.term);
  ASSIGN_OR_RETURN(const Term* is_in, BindIn(std::move(inner), outputs, compared,
                                             is_filter && !is_negated, at, block));
  return is_negated ? Not(b_, is_in, at) : is_in;
}

Binder::Result Select::BindIn(Block inner, const Terms& outputs, const Terms& compared,
                              bool is_filter, int at, Block& block) {
  Block equal = inner;
  for (size_t i = 0; i < outputs.size(); ++i) {
    ASSIGN_OR_RETURN(equal.conditions.emplace_back(),
                     Comparison(b_, Op::kEqual, {compared[i], outputs[i]}, at));
  }
  ASSIGN_OR_RETURN(const Term* is_found, Exists(std::move(equal), /*may_join=*/true, at, block));
  if (is_filter) return is_found;
  if (outputs.size() > 1) {
    return Unsupported(at, "a row before NOT IN, or before an IN that rows need not pass,");
  }
  // A value that is not found may still be any NULL that it was compared with.
  ASSIGN_OR_RETURN(const Term* has_row, Exists(inner, /*may_join=*/false, at, block));
  inner.conditions.push_back(IsNullTerm(b_, outputs[0], at));
  ASSIGN_OR_RETURN(const Term* has_null, Exists(std::move(inner), /*may_join=*/false, at, block));
  ASSIGN_OR_RETURN(
      const Term* value,
      Coerce(b_, compared[0],
             compared[0]->sql() == SqlType::kUnknown ? outputs[0]->sql() : compared[0]->sql()));
  const Term* is_null = Junction(b_, Op::kAnd, {has_row, IsNullTerm(b_, value, at)}, at);
  return Case(b_, {is_found, Junction(b_, Op::kOr, {has_null, is_null}, at)},
              {b_.Bool(true, at), b_.Null(SqlType::kBool, at), b_.Bool(false, at)}, at);
}

Binder::Result Select::Exists(Block inner, bool may_join, int at, Block& block) {
  const RangeSet own = inner.AllRanges();
  std::vector<KeyPair> pairs;
  Terms tests;  // those that the outer row must pass too
  bool tests_read_inner = false;
  for (const Term* test : FiltersOf(b_, std::exchange(inner.conditions, {}))) {
    const RangeSet reads = statement_.ranges.Of(test);
    if (IsWithin(reads, own)) {
      inner.conditions.push_back(test);
    } else if (const std::optional<KeyPair> pair = statement_.ranges.PairOf(test, own, ~own)) {
      pairs.push_back(*pair);
    } else {
      tests.push_back(test);
      tests_read_inner |= (reads & own).any();
    }
  }

  // A table's own index serves every call, so that the query needs no subquery run first.
  BoundJoin join{.side = inner.ranges[0], .pairs = pairs, .rule = RelationKey::Rule::kMayRepeat};
  bool joins_range = may_join && !pairs.empty() && own.count() == 1;
  const bool is_small = statement_.RowsOf(join.side.relation) <= kMostIndexedRows;
  if (joins_range && (tests_read_inner || !inner.conditions.empty())) {
    // The tests apply to the one row that matches, so no other may have its key.
    join.rule = RelationKey::Rule::kUnique;
    joins_range = is_small || tests_read_inner;
    if (joins_range) {
      ASSIGN_OR_RETURN(const auto uniqueness, statement_.Test(join.side, KeysOf(pairs), join.rule));
      joins_range = uniqueness == StatementBinder::Uniqueness::kUnique;
    }
  } else {
    joins_range &= is_small || join.side.relation.kind == Relation::Kind::kSubquery;
  }

  if (joins_range) {
    tests.insert(tests.begin(), inner.conditions.begin(), inner.conditions.end());
  } else if (tests_read_inner) {
    return Unsupported(at, "a subquery that compares its rows with the outer row by more than ",
                       "equalities, where those are not a unique key,");
  } else {
    Select& query = statement_.NewSelect(nullptr, nullptr, at);
    query.Set(std::move(inner), pairs.empty() ? Terms{b_.Bool(true, at)} : KeysOf(pairs),
              /*distinct=*/!pairs.empty());
    ASSIGN_OR_RETURN(const int index,
                     statement_.AddSubquery(
                         {&query}, pairs.empty() ? Subquery::Use::kExists : Subquery::Use::kRows));
    if (pairs.empty()) {
      tests.insert(tests.begin(), statement_.ValuesOf(index, at)[0].term);
      return AllInOrder(b_, tests, at);
    }
    Block keys;
    ASSIGN_OR_RETURN(const auto columns, Read(index, "the subquery", at, keys));
    join.side = keys.ranges[0];
    join.rule = RelationKey::Rule::kMayRepeat;
    for (size_t i = 0; i < pairs.size(); ++i) join.pairs[i].key = columns[i].term;
  }
  tests.insert(tests.begin(), IsNotNull(b_, join.side.row, at));
  block.joins.push_back(std::move(join));
  return AllInOrder(b_, tests, at);
}

}  // namespace gpuagg::engine::sql

#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/sql/bind/block.h"
#include "server/sql/bind/clauses.h"
#include "server/sql/bind/grouping.h"
#include "server/sql/planner.h"

// A statement is one or more SELECTs, and each is planned in three steps. It is *bound*, which
// gives its block and its clauses. A subquery that only filters and computes is then *merged* into
// the block around it. Any other SELECT is *grouped*, which orders its joins and chooses its keys.
// Once all that read it have been, it is *emitted* as a plan, with only the outputs that they use.

namespace gpuagg::engine::sql {

class Select;

// A name that WITH gives, and those that were given before it.
struct WithName {
  const WithName* earlier;
  const PgQuery__CommonTableExpr* definition;
  const Scope* outer;
  // Its subquery, which all uses share; nullopt if each use merges it.
  std::optional<int> subquery;
};

// How one output of a subquery lies in its result. A result's column has one scale, so a numeric
// with no fixed scale is held as its text, and so is the twin of a padded one (padding.h).
struct CarriedOutput {
  std::string name;
  Type type;
  bool has_twin = false;
  bool pads_only_zero = true;
};

// What a column of a result is, over the groups.
struct ResultTerm {
  const Term* term = nullptr;
  const Term* number = nullptr;  // if it is a numeric's text: the value that DISTINCT compares
};

// A subquery that will run as plans of its own.
struct BoundSubquery {
  Subquery planned;  // without its arms, until it is emitted
  std::vector<Select*> arms;
  std::vector<std::vector<ResultTerm>> terms;  // for each arm, and each column of the schema
  // If it has any, the schema has two columns for each: the value and its twin.
  std::vector<CarriedOutput> outputs;
  // Columns that no two rows have the same values in, if any are known.
  std::optional<std::vector<int>> unique_columns;
  std::vector<bool> is_used;  // for each column
};

// What the SELECTs of one statement share.
class StatementBinder {
 public:
  enum class Uniqueness : uint8_t { kUnique, kUnknown, kRepeats };

  StatementBinder(const ParseTree& tree, std::vector<std::string> table_names,
                  const Statement& statement, const Limits& limits, Builder& builder);

  // Also sets `placements`, unless it is null.
  absl::StatusOr<Plan> Run(Placements* placements);

  Select& NewSelect(const Scope* outer, const WithName* names, int at);
  // Binds a subquery. `outer` is the scope whose columns it may name.
  absl::StatusOr<Select*> Bind(const PgQuery__SelectStmt& select, const Scope* outer,
                               const WithName* names, int at);
  const WithName* AddName(WithName name) { return &with_names_.emplace_back(name); }

  // These make a subquery, and return its index. The first is of the rows of all the arms.
  absl::StatusOr<int> AddSubquery(std::vector<Select*> arms, Subquery::Use use);
  // This one has the range's own columns, for those of its rows that pass the conditions.
  absl::StatusOr<int> AddFiltered(const Range& range, Terms conditions);

  absl::StatusOr<Range> AddTable(const PgQuery__RangeVar& table);
  absl::StatusOr<Range> AddResult(int subquery, std::string name, int at);
  // The subquery's outputs, given a term for each column of its schema.
  std::vector<NamedColumn> OutputsOf(int subquery, const Terms& columns);
  // The outputs of a subquery whose use is not kRows.
  std::vector<NamedColumn> ValuesOf(int subquery, int at);

  // A resident table's rows, or the most that there can be for any other relation.
  uint64_t RowsOf(const Relation& relation) const;
  // Whether the values are a key of the range now. Sets `refusal` if they repeat.
  absl::StatusOr<Uniqueness> Test(const Range& range, const Terms& values, RelationKey::Rule rule,
                                  absl::Status* refusal = nullptr);

  // Notes that a plan reads these columns of the relation.
  void NoteUse(const Relation& relation, std::span<const int> columns);

  const ParseTree& tree;
  const Limits& limits;
  Builder& b;
  Ranges ranges;

 private:
  absl::Status EmitSubquery(BoundSubquery& subquery);
  void NoteUsedValues(Plan& plan);

  const Statement& statement_;
  const std::vector<std::string> table_names_;
  std::vector<std::unique_ptr<Select>> selects_;
  std::deque<WithName> with_names_;
  std::deque<BoundSubquery> subqueries_;
  std::vector<int> first_table_columns_;
  size_t depth_ = 0;
};

// One SELECT. Its code is in select.cc, but for FROM (from.cc), the subqueries in its expressions
// (sublinks.cc) and the order of its joins (join_order.cc).
class Select {
 public:
  Select(StatementBinder& statement, const Scope* outer, const WithName* names, int at);

  absl::Status Bind(const PgQuery__SelectStmt& select);
  // In place of Bind(): selects these terms from the block.
  void Set(Block block, const Terms& outputs, bool distinct);
  // Whether it has a row for each of its block's, in any order.
  bool OnlyFilters() const;
  // Whether its outputs can also stand for themselves in another block.
  bool CanMerge() const;
  absl::Status Group();

  // Each of these follows Group(). The first gives the statement's own plan.
  absl::StatusOr<Plan> Emit(Placements* placements);
  // The plan returns at most `most_rows`, unless it has a LIMIT.
  absl::StatusOr<Plan> EmitSubquery(std::span<const ResultTerm> outputs,
                                    std::optional<int> most_rows);
  // The outputs that no two rows have the same values in, if any are known.
  const std::optional<std::vector<int>>& unique_outputs() const { return unique_outputs_; }
  // Whether DISTINCT compares the outputs, so that none may be left out.
  bool compares_outputs() const { return plan_.last_stage().distinct; }

  Clauses& clauses() { return clauses_; }
  const Block& block() const { return block_; }
  int at() const { return at_; }

 private:
  // select.cc
  absl::Status BindWith(const PgQuery__WithClause& with);
  absl::Status BindUnion(const PgQuery__SelectStmt& select);
  absl::Status AddArms(const PgQuery__SelectStmt& select, bool drops_repeats,
                       std::vector<Select*>& arms);
  void FindUniqueOutputs();
  absl::Status EmitGroupClauses();
  Binder::SubqueryBinder SubqueryBinderFor(const Scope& scope, Block& block);

  // from.cc. Each adds to the block, and returns the names that it gives.
  absl::StatusOr<Scope> BindFromItem(const Node& item, Block& block);
  absl::StatusOr<Scope> BindTable(const PgQuery__RangeVar& table, Block& block);
  absl::StatusOr<Scope> BindJoin(const PgQuery__JoinExpr& join, Block& block);
  // The outputs of a subquery, which is merged into the block or else is a range of it.
  absl::StatusOr<std::vector<NamedColumn>> Read(Select& subquery, std::string name, Block& block);
  absl::StatusOr<std::vector<NamedColumn>> Read(int subquery, std::string name, int at,
                                                Block& block);
  // Joins the one range of `side`, and changes `names` to be NULL where the conditions fail.
  absl::Status AddLeftJoin(Block side, const Terms& conditions, Scope& names, Block& block);

  // sublinks.cc
  Binder::Result BindSubLink(const PgQuery__SubLink& link, const Terms& compared, bool is_filter,
                             const Scope& scope, Block& block);
  Binder::Result BindIn(Block inner, const Terms& outputs, const Terms& compared, bool is_filter,
                        int at, Block& block);
  // Whether any row of `inner` passes its conditions, which may read `block`. It may be NULL in
  // place of false. With `may_join`, the inner block's own range may become a side of `block`.
  Binder::Result Exists(Block inner, bool may_join, int at, Block& block);

  // join_order.cc
  absl::Status OrderJoins();
  absl::Status GroupByDependentColumns();
  // Puts the filters in an order in which each follows the joins that it reads.
  void OrderFilters(Terms& filters);
  absl::Status EmitRelations();

  StatementBinder& statement_;
  Builder& b_;
  const WithName* names_;
  const int at_;
  Scope scope_;
  Block block_;
  Aggregation aggregation_{b_};
  Binder binder_;
  Clauses clauses_;

  // Group() sets these. The block then has only its root among its ranges, and its joins in order.
  Grouping grouping_{b_, aggregation_, binder_};
  Terms filters_;
  std::optional<std::vector<int>> unique_outputs_;
  Plan plan_;
};

// Calls `visit` for each part of each expression of the plan's scans, or of its later stages.
void VisitScans(Plan& plan, absl::FunctionRef<void(Expr&)> visit);
void VisitLaterStages(Plan& plan, absl::FunctionRef<void(Expr&)> visit);

}  // namespace gpuagg::engine::sql

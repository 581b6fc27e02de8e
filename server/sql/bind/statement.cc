#include <algorithm>
#include <limits>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/padding.h"
#include "server/sql/bind/select.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

// Each output of a subquery has a column for its value and one for its twin.
constexpr int kColumnsPerOutput = 2;
static_assert(kColumnsPerOutput == Subquery::kParameters);

bool IsZero(const Node* node) {
  const int32_t* number = node == nullptr ? nullptr : IntegerOf(*node);
  return number != nullptr && *number == 0;
}

// Adds the columns for one output, given its term in each arm.
absl::Status Carry(Builder& b, std::string name, Terms terms, BoundSubquery& subquery) {
  for (const Term* term : terms) {
    if (term->op == Op::kArrayText) return Unsupported(term->at, "an array in a subquery's result");
  }
  if (terms.size() > 1) RETURN_IF_ERROR(Unify(b, terms, "UNION"));
  ASSIGN_OR_RETURN(terms[0], ResolveUnknown(b, terms[0]));
  const CarriedOutput output{std::move(name), terms[0]->type,
                             std::ranges::any_of(terms, &Term::unpadded),
                             std::ranges::all_of(terms, PadsOnlyZero)};
  for (size_t arm = 0; arm < terms.size(); ++arm) {
    const Term* term = terms[arm];
    const bool needs_text = output.has_twin || output.type == kUnconstrained;
    const ResultTerm text{needs_text ? Cast(b, term, SqlType::kText) : nullptr, term};
    subquery.terms[arm].push_back(output.type == kUnconstrained ? text : ResultTerm{term});
    subquery.terms[arm].push_back(output.type == kUnconstrained ? ResultTerm{} : text);
  }
  for (const ResultTerm& column : std::span(subquery.terms[0]).last(kColumnsPerOutput)) {
    const Type type = column.term != nullptr ? column.term->type : SqlType::kBool;
    subquery.planned.schema.push_back(FieldOf(output.name, type));
  }
  subquery.outputs.push_back(output);
  return absl::OkStatus();
}

}  // namespace

StatementBinder::StatementBinder(const ParseTree& tree, std::vector<std::string> table_names,
                                 const Statement& statement, const Limits& limits, Builder& builder)
    : tree(tree),
      limits(limits),
      b(builder),
      ranges(builder),
      statement_(statement),
      table_names_(std::move(table_names)) {
  const auto add_enums = [this](const Schema& schema) {
    for (const Field& field : schema) {
      if (field.enum_type != nullptr) b.enums().push_back(field.enum_type.get());
    }
  };
  add_enums(statement.schema);
  std::ranges::for_each(statement.other_schemas, add_enums);
}

Select& StatementBinder::NewSelect(const Scope* outer, const WithName* names, int at) {
  return *selects_.emplace_back(std::make_unique<Select>(*this, outer, names, at));
}

absl::StatusOr<Select*> StatementBinder::Bind(const PgQuery__SelectStmt& select, const Scope* outer,
                                              const WithName* names, int at) {
  // Each level has expressions of its own, which may be as deep as the limit.
  constexpr size_t kMaxSubqueryDepth = 16;
  if (depth_ == kMaxSubqueryDepth) {
    return PastLimit(sql_state::kStatementTooComplex, at,
                     "subqueries are nested too deeply; the limit is ", kMaxSubqueryDepth);
  }
  ++depth_;
  const absl::Cleanup leave = [this] { --depth_; };
  // Some clients write OFFSET 0, which would keep the subquery from being merged.
  PgQuery__SelectStmt own = select;
  if (IsZero(own.limit_offset)) own.limit_offset = nullptr;
  Select& bound = NewSelect(outer, names, at);
  RETURN_IF_ERROR(bound.Bind(own));
  return &bound;
}

absl::StatusOr<int> StatementBinder::AddSubquery(std::vector<Select*> arms, Subquery::Use use) {
  BoundSubquery subquery{.planned = {.use = use}};
  subquery.terms.resize(arms.size());
  for (Select* arm : arms) RETURN_IF_ERROR(arm->Group());
  const Clauses& first = arms[0]->clauses();
  for (size_t output = 0; output < first.outputs.size(); ++output) {
    Terms terms;
    for (Select* arm : arms) terms.push_back(arm->clauses().outputs[output].term);
    RETURN_IF_ERROR(Carry(b, first.output_names[output], std::move(terms), subquery));
  }
  if (arms.size() == 1 && arms[0]->unique_outputs()) {
    subquery.unique_columns = arms[0]->unique_outputs();
    for (int& column : *subquery.unique_columns) column *= kColumnsPerOutput;
  }
  subquery.arms = std::move(arms);
  subqueries_.push_back(std::move(subquery));
  return static_cast<int>(subqueries_.size()) - 1;
}

absl::StatusOr<int> StatementBinder::AddFiltered(const Range& range, Terms conditions) {
  Select& select = NewSelect(nullptr, nullptr, range.at);
  select.Set({.ranges = {range}, .conditions = std::move(conditions)}, range.columns, false);
  RETURN_IF_ERROR(select.Group());
  BoundSubquery& subquery = subqueries_.emplace_back(BoundSubquery{.arms = {&select}});
  std::vector<ResultTerm>& terms = subquery.terms.emplace_back();
  for (const Item& output : select.clauses().outputs) {
    terms.push_back({output.term});
    subquery.planned.schema.push_back(FieldOf("", output.term->type));
  }
  return static_cast<int>(subqueries_.size()) - 1;
}

absl::StatusOr<Range> StatementBinder::AddTable(const PgQuery__RangeVar& table) {
  const std::string name = FullName(table);
  const auto index =
      static_cast<size_t>(std::ranges::find(table_names_, name) - table_names_.begin());
  if (index > statement_.other_schemas.size()) {
    return Invalid(sql_state::kUndefinedTable, table.location, "relation \"", name,
                   "\" does not exist");
  }
  return ranges.Add({Relation::Kind::kTable, static_cast<int>(index), name},
                    index == 0 ? statement_.schema : statement_.other_schemas[index - 1],
                    table.location);
}

absl::StatusOr<Range> StatementBinder::AddResult(int subquery, std::string name, int at) {
  return ranges.Add({Relation::Kind::kSubquery, subquery, std::move(name)},
                    subqueries_[subquery].planned.schema, at);
}

std::vector<NamedColumn> StatementBinder::OutputsOf(int subquery, const Terms& columns) {
  std::vector<NamedColumn> outputs;
  for (const CarriedOutput& output : subqueries_[subquery].outputs) {
    const size_t first = kColumnsPerOutput * outputs.size();
    const Term* term = Cast(b, columns[first], output.type);
    if (output.has_twin && output.type != kUnconstrained) {
      term =
          WithUnpadded(b, term, Cast(b, columns[first + 1], kUnconstrained), output.pads_only_zero);
    }
    outputs.push_back({output.name, term});
  }
  return outputs;
}

std::vector<NamedColumn> StatementBinder::ValuesOf(int subquery, int at) {
  const Subquery& planned = subqueries_[subquery].planned;
  const int first = kFirstSubqueryParameter + Subquery::kParameters * subquery;
  if (planned.use == Subquery::Use::kExists) {
    return {{"exists", b.Leaf(Op::kParameter, SqlType::kBool, first, at)}};
  }
  Terms values;
  for (int i = 0; i < Subquery::kParameters; ++i) {
    values.push_back(b.Leaf(Op::kParameter, Type(planned.schema[i]), first + i, at));
  }
  return OutputsOf(subquery, values);
}

uint64_t StatementBinder::RowsOf(const Relation& relation) const {
  if (relation.kind == Relation::Kind::kOneRow) return 1;
  const auto index = static_cast<size_t>(relation.index);
  const bool is_known = relation.kind == Relation::Kind::kTable && index < statement_.rows.size();
  return (is_known ? statement_.rows[index] : std::nullopt)
      .value_or(std::numeric_limits<uint64_t>::max());
}

absl::StatusOr<StatementBinder::Uniqueness> StatementBinder::Test(const Range& range,
                                                                  const Terms& values,
                                                                  RelationKey::Rule rule,
                                                                  absl::Status* refusal) {
  const Relation& relation = range.relation;
  if (relation.kind == Relation::Kind::kOneRow) return Uniqueness::kUnique;
  if (relation.kind == Relation::Kind::kSubquery) {
    const auto is_among_values = [&](int column) {
      return std::ranges::count(values, range.columns[column]->id, &Term::id) > 0;
    };
    const std::optional<std::vector<int>>& unique = subqueries_[relation.index].unique_columns;
    return unique && std::ranges::all_of(*unique, is_among_values) ? Uniqueness::kUnique
                                                                   : Uniqueness::kUnknown;
  }
  if (RowsOf(relation) == std::numeric_limits<uint64_t>::max()) return Uniqueness::kUnknown;
  ASSIGN_OR_RETURN(const RelationKey key, ranges.KeyOf(range, values, rule));
  ASSIGN_OR_RETURN(const KeyFacts facts, statement_.facts_of_key(key));
  if (!facts.repeats && !(facts.has_nulls && rule == RelationKey::Rule::kPrimary)) {
    return Uniqueness::kUnique;
  }
  if (refusal != nullptr && refusal->ok()) {
    *refusal = At(range.at, absl::UnimplementedError(RepeatedKeyMessage(key, facts)));
  }
  return Uniqueness::kRepeats;
}

void StatementBinder::NoteUse(const Relation& relation, std::span<const int> columns) {
  if (relation.kind == Relation::Kind::kTable && relation.index == 0) {
    first_table_columns_.insert(first_table_columns_.end(), columns.begin(), columns.end());
  }
  if (relation.kind != Relation::Kind::kSubquery) return;
  BoundSubquery& subquery = subqueries_[relation.index];
  subquery.is_used.resize(subquery.planned.schema.size());
  for (const int column : columns) subquery.is_used[column] = true;
}

void StatementBinder::NoteUsedValues(Plan& plan) {
  const auto note = [this](const Expr& expr) {
    if (expr.op != Op::kParameter || !IsSubqueryParameter(expr.index)) return;
    const auto [index, column] =
        std::div(expr.index - kFirstSubqueryParameter, Subquery::kParameters);
    const bool has_value = subqueries_[index].planned.use == Subquery::Use::kValue;
    NoteUse({Relation::Kind::kSubquery, index}, {&column, has_value ? 1U : 0U});
  };
  VisitScans(plan, note);
  VisitLaterStages(plan, note);
}

absl::Status StatementBinder::EmitSubquery(BoundSubquery& subquery) {
  if (subquery.is_used.empty()) return absl::OkStatus();
  Subquery& planned = subquery.planned;
  const bool keeps_all = std::ranges::any_of(subquery.arms, &Select::compares_outputs);
  for (int column = 0; column < std::ssize(planned.schema); ++column) {
    if (subquery.is_used[column] || (keeps_all && subquery.terms[0][column].term != nullptr)) {
      planned.columns.push_back(column);
    }
  }
  // A result needs a column to have rows.
  if (planned.columns.empty()) {
    planned.columns = {0};
    planned.schema[0] = {"", {TypeId::kBool}};
    for (std::vector<ResultTerm>& terms : subquery.terms) terms[0] = {b.Bool(true, 0)};
  }
  // A value needs a second row only to refuse it.
  std::optional<int> most_rows;
  if (planned.use != Subquery::Use::kRows) most_rows = planned.use == Subquery::Use::kValue ? 2 : 1;
  for (size_t arm = 0; arm < subquery.arms.size(); ++arm) {
    std::vector<ResultTerm> outputs;
    outputs.reserve(planned.columns.size());
    for (const int column : planned.columns) outputs.push_back(subquery.terms[arm][column]);
    ASSIGN_OR_RETURN(planned.arms.emplace_back(),
                     subquery.arms[arm]->EmitSubquery(outputs, most_rows));
    NoteUsedValues(planned.arms.back());
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> StatementBinder::Run(Placements* placements) {
  Select& select = NewSelect(nullptr, nullptr, 0);
  RETURN_IF_ERROR(select.Bind(tree.select()));
  RETURN_IF_ERROR(ResolveOutputs(b, select.clauses()));
  RETURN_IF_ERROR(select.Group());
  ASSIGN_OR_RETURN(Plan plan, select.Emit(placements));
  NoteUsedValues(plan);
  // A subquery is made before all that read it.
  std::vector<Subquery> subqueries(subqueries_.size());
  std::vector<Plan*> plans = {&plan};
  for (size_t i = subqueries.size(); i-- > 0;) {
    RETURN_IF_ERROR(EmitSubquery(subqueries_[i]));
    subqueries[i] = std::move(subqueries_[i].planned);
    for (Plan& arm : subqueries[i].arms) plans.emplace_back(&arm)->time_zone = b.time_zone();
  }
  RETURN_IF_ERROR(b.parameters().Describe(plan));
  std::ranges::sort(first_table_columns_);
  std::ranges::unique_copy(first_table_columns_, std::back_inserter(plan.first_table_columns));
  if (plans.size() == 1 && plan.root.kind == Relation::Kind::kTable) return plan;

  const auto visit_parameters = [&plans](const auto& visit) {
    const auto visit_if_parameter = [&](Expr& expr) {
      if (expr.op == Op::kParameter) visit(expr.index);
    };
    for (Plan* one : plans) {
      VisitScans(*one, visit_if_parameter);
      VisitLaterStages(*one, visit_if_parameter);
    }
  };
  int& first = plan.first_subquery_parameter;
  visit_parameters([&](int index) {
    if (index < kFirstSubqueryParameter) first = std::max(first, index + 1);
  });
  visit_parameters([&](int& index) {
    if (IsSubqueryParameter(index)) index += first - kFirstSubqueryParameter;
  });
  plan.subqueries = std::make_shared<const std::vector<Subquery>>(std::move(subqueries));
  return plan;
}

}  // namespace gpuagg::engine::sql

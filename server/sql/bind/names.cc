#include "server/sql/bind/names.h"

#include "absl/strings/ascii.h"
#include "server/base/utf8.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

constexpr size_t kIdentifierBytes = 63;

std::string Loosen(absl::string_view name) {
  return absl::AsciiStrToLower(CutAtCharacter(name, kIdentifierBytes));
}

std::span<const int> Find(const absl::flat_hash_map<std::string, std::vector<int>>& positions,
                          absl::string_view name) {
  const auto found = positions.find(name);
  return found == positions.end() ? std::span<const int>() : found->second;
}

std::string LastOf(Node* const* parts, size_t count) { return NameOf(Nodes(parts, count).last(1)); }

// A scalar subquery has the name of its output.
std::string SubqueryName(const PgQuery__SubLink& link) {
  if (link.sub_link_type == PG_QUERY__SUB_LINK_TYPE__EXISTS_SUBLINK) return "exists";
  if (link.sub_link_type != PG_QUERY__SUB_LINK_TYPE__EXPR_SUBLINK) return "";
  const PgQuery__SelectStmt* select = link.subselect->select_stmt;
  while (select->larg != nullptr) select = select->larg;
  if (select->n_target_list == 0) return "";
  const PgQuery__ResTarget& target = *select->target_list[0]->res_target;
  if (*target.name != '\0') return target.name;
  if (target.val->node_case != PG_QUERY__NODE__NODE_COLUMN_REF) {
    return Scope().OutputName(*target.val);
  }
  return LastOf(target.val->column_ref->fields, target.val->column_ref->n_fields);
}

// The name that an expression has of itself, which a cast or a CASE around it keeps. May be empty.
std::string OwnName(const Scope& scope, const Node& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_COLUMN_REF: {
      const absl::StatusOr<const NamedColumn*> column = scope.Resolve(*node.column_ref);
      return column.ok() ? (*column)->name : "";
    }
    case PG_QUERY__NODE__NODE_SUB_LINK:
      return SubqueryName(*node.sub_link);
    case PG_QUERY__NODE__NODE_FUNC_CALL:
      return LastOf(node.func_call->funcname, node.func_call->n_funcname);
    case PG_QUERY__NODE__NODE_SQLVALUE_FUNCTION:
      return absl::AsciiStrToLower(Describe(node));
    case PG_QUERY__NODE__NODE_A_EXPR:
      return node.a_expr->kind == PG_QUERY__A__EXPR__KIND__AEXPR_NULLIF ? "nullif" : "";
    case PG_QUERY__NODE__NODE_COALESCE_EXPR:
      return "coalesce";
    case PG_QUERY__NODE__NODE_MIN_MAX_EXPR:
      return node.min_max_expr->op == PG_QUERY__MIN_MAX_OP__IS_LEAST ? "least" : "greatest";
    case PG_QUERY__NODE__NODE_COLLATE_CLAUSE:
      return OwnName(scope, *node.collate_clause->arg);
    case PG_QUERY__NODE__NODE_GROUPING_FUNC:
      return "grouping";
    case PG_QUERY__NODE__NODE_A_INDIRECTION:
      return OwnName(scope, *node.a_indirection->arg);
    case PG_QUERY__NODE__NODE_TYPE_CAST:
      return OwnName(scope, *node.type_cast->arg);
    case PG_QUERY__NODE__NODE_CASE_EXPR:
      return node.case_expr->defresult == nullptr ? "" : OwnName(scope, *node.case_expr->defresult);
    default:
      return "";
  }
}

}  // namespace

absl::Status Rename(Nodes names, absl::string_view kind, absl::string_view table, int at,
                    std::span<NamedColumn> columns) {
  if (names.size() > columns.size()) {
    return Invalid(sql_state::kInvalidColumnReference, at, kind, " \"", table, "\" has ",
                   columns.size(), " columns available but ", names.size(), " columns specified");
  }
  for (size_t i = 0; i < names.size(); ++i) columns[i].name = names[i]->string->sval;
  return absl::OkStatus();
}

void NameIndex::Add(absl::string_view name, int position) {
  exact_[name].push_back(position);
  loose_[Loosen(name)].push_back(position);
}

std::span<const int> NameIndex::Exactly(absl::string_view name) const { return Find(exact_, name); }

std::span<const int> NameIndex::Loosely(absl::string_view name) const {
  return Find(loose_, Loosen(name));
}

void Scope::Columns::Add(const NamedColumn& column) {
  names.Add(column.name, static_cast<int>(columns.size()));
  columns.push_back(column);
}

absl::Status Scope::Add(const PgQuery__RangeVar* table, const PgQuery__Alias* alias,
                        std::vector<NamedColumn> columns, int at, Builder& b) {
  Table added{.has_alias = alias != nullptr};
  if (table != nullptr) {
    added.name = added.relation = table->relname;
    added.full_name = FullName(*table);
  }
  if (alias != nullptr) {
    added.name = alias->aliasname;
    RETURN_IF_ERROR(Rename({alias->colnames, alias->n_colnames}, "table", added.name, at, columns));
  }
  auto own = std::make_shared<Columns>();
  for (NamedColumn& column : columns) {
    Term* named = b.Copy(column.term);
    named->column_name = std::make_shared<std::string>(absl::StrCat(added.name, ".", column.name));
    column.term = named;
    own->Add(column);
    all_.Add(column);
  }
  added.columns = std::move(own);
  return AddTable(std::move(added), at);
}

absl::Status Scope::AddTable(Table table, int at) {
  for (const Table& other : tables_) {
    const bool differs_by_schema =
        !table.has_alias && !other.has_alias && table.full_name != other.full_name;
    if (other.name == table.name && !differs_by_schema) {
      return Invalid(sql_state::kDuplicateAlias, at, "table name \"", table.name,
                     "\" specified more than once");
    }
  }
  tables_.push_back(std::move(table));
  return absl::OkStatus();
}

absl::Status Scope::Add(const Scope& other, int at) {
  for (const Table& table : other.tables_) RETURN_IF_ERROR(AddTable(table, at));
  for (const NamedColumn& column : other.columns()) all_.Add(column);
  return absl::OkStatus();
}

void Scope::Merge(std::vector<NamedColumn> merged) {
  const Columns earlier = std::exchange(all_, {});
  for (const NamedColumn& column : merged) all_.Add(column);
  for (const NamedColumn& column : earlier.columns) {
    if (std::ranges::count(merged, column.name, &NamedColumn::name) == 0) all_.Add(column);
  }
}

void Scope::ReplaceTerms(absl::FunctionRef<const Term*(const Term*)> replace) {
  for (NamedColumn& column : all_.columns) column.term = replace(column.term);
  for (Table& table : tables_) {
    auto own = std::make_shared<Columns>(*table.columns);
    for (NamedColumn& column : own->columns) column.term = replace(column.term);
    table.columns = std::move(own);
  }
}

absl::StatusOr<const Scope::Columns*> Scope::FindQualified(
    const PgQuery__ColumnRef& reference) const {
  const std::string qualifier = NameOf(Nodes(reference.fields, reference.n_fields - 1));
  bool is_hidden_by_alias = false;
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const Columns* found = nullptr;
    for (const Table& table : scope->tables_) {
      const bool names_table = qualifier == table.relation || qualifier == table.full_name;
      is_hidden_by_alias |= names_table;
      if (table.has_alias ? qualifier != table.name : !names_table) continue;
      if (std::exchange(found, table.columns.get()) == nullptr) continue;
      return Invalid(sql_state::kAmbiguousAlias, reference.location, "table reference \"",
                     qualifier, "\" is ambiguous");
    }
    if (found != nullptr) return found;
  }
  return Invalid(sql_state::kUndefinedTable, reference.location,
                 is_hidden_by_alias ? "invalid reference to" : "missing",
                 " FROM-clause entry for table \"",
                 LastOf(reference.fields, reference.n_fields - 1), "\"");
}

absl::StatusOr<std::span<const NamedColumn>> Scope::Expand(const PgQuery__ColumnRef& star) const {
  if (star.n_fields > 1) {
    ASSIGN_OR_RETURN(const Columns* table, FindQualified(star));
    return table->columns;
  }
  if (!tables_.empty()) return columns();
  return Invalid(sql_state::kSyntaxError, star.location,
                 "SELECT * with no tables specified is not valid");
}

absl::StatusOr<const NamedColumn*> Scope::Resolve(const PgQuery__ColumnRef& reference) const {
  std::vector<const Columns*> searched;
  if (reference.n_fields > 1) {
    ASSIGN_OR_RETURN(searched.emplace_back(), FindQualified(reference));
  } else {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      searched.push_back(&scope->all_);
    }
  }
  const int at = reference.location;
  const Node& last = *reference.fields[reference.n_fields - 1];
  if (last.node_case != PG_QUERY__NODE__NODE_STRING) {
    return Unsupported(at, "a whole row as a value");
  }
  const absl::string_view name = last.string->sval;
  for (const auto find : {&NameIndex::Exactly, &NameIndex::Loosely}) {
    for (const Columns* columns : searched) {
      const std::span<const int> found = (columns->names.*find)(name);
      if (found.size() == 1) return &columns->columns[found[0]];
      if (found.empty()) continue;
      return Invalid(sql_state::kAmbiguousColumn, at, "column reference \"", name,
                     "\" is ambiguous");
    }
  }
  if (reference.n_fields == 1)
    return Invalid(sql_state::kUndefinedColumn, at, "column \"", name, "\" does not exist");
  return Invalid(sql_state::kUndefinedColumn, at, "column ",
                 NameOf(Nodes(reference.fields, reference.n_fields).last(2)), " does not exist");
}

std::string Scope::OutputName(const Node& expression) const {
  std::string name = OwnName(*this, expression);
  if (!name.empty() || expression.node_case == PG_QUERY__NODE__NODE_COLUMN_REF) return name;
  if (expression.node_case == PG_QUERY__NODE__NODE_TYPE_CAST) {
    const PgQuery__TypeName& type = *expression.type_cast->type_name;
    return LastOf(type.names, type.n_names);
  }
  return expression.node_case == PG_QUERY__NODE__NODE_CASE_EXPR ? "case" : "?column?";
}

}  // namespace gpuagg::engine::sql

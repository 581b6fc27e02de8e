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

// The name that an expression has of itself, which a cast or a CASE around it keeps. May be empty.
std::string OwnName(const Scope& scope, const Node& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_COLUMN_REF: {
      const absl::StatusOr<int> column = scope.Resolve(*node.column_ref);
      return column.ok() ? scope.columns()[*column].name : "";
    }
    case PG_QUERY__NODE__NODE_FUNC_CALL:
      return LastOf(node.func_call->funcname, node.func_call->n_funcname);
    case PG_QUERY__NODE__NODE_A_EXPR:
      return node.a_expr->kind == PG_QUERY__A__EXPR__KIND__AEXPR_NULLIF ? "nullif" : "";
    case PG_QUERY__NODE__NODE_COALESCE_EXPR:
      return "coalesce";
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

void NameIndex::Add(absl::string_view name, int position) {
  exact_[name].push_back(position);
  loose_[Loosen(name)].push_back(position);
}

std::span<const int> NameIndex::Exactly(absl::string_view name) const { return Find(exact_, name); }

std::span<const int> NameIndex::Loosely(absl::string_view name) const {
  return Find(loose_, Loosen(name));
}

std::string FullName(const PgQuery__RangeVar& table) {
  std::string name;
  for (const absl::string_view part : {table.catalogname, table.schemaname}) {
    if (!part.empty()) absl::StrAppend(&name, part, ".");
  }
  return name + table.relname;
}

absl::StatusOr<Scope> Scope::Of(const PgQuery__RangeVar& table, const Schema& schema) {
  Scope scope;
  scope.table_ = FullName(table);
  scope.relation_ = table.relname;
  scope.columns_ = schema;
  if (table.alias != nullptr) {
    scope.alias_ = table.alias->aliasname;
    if (table.alias->n_colnames > schema.size()) {
      return Invalid(sql_state::kInvalidColumnReference, table.location, "table \"", scope.alias_,
                     "\" has ", schema.size(), " columns available but ", table.alias->n_colnames,
                     " columns specified");
    }
    for (size_t i = 0; i < table.alias->n_colnames; ++i) {
      scope.columns_[i].name = table.alias->colnames[i]->string->sval;
    }
  }
  for (int i = 0; i < std::ssize(schema); ++i) scope.names_.Add(scope.columns_[i].name, i);
  return scope;
}

std::string Scope::QualifiedName(int column) const {
  return absl::StrCat(alias_.empty() ? relation_ : alias_, ".", columns_[column].name);
}

absl::Status Scope::CheckQualifier(const PgQuery__ColumnRef& reference) const {
  if (reference.n_fields == 1) return absl::OkStatus();
  const std::string qualifier = NameOf(Nodes(reference.fields, reference.n_fields - 1));
  const bool names_table = qualifier == relation_ || qualifier == table_;
  if (alias_.empty() ? names_table : qualifier == alias_) return absl::OkStatus();
  return Invalid(sql_state::kUndefinedTable, reference.location,
                 names_table ? "invalid reference to" : "missing",
                 " FROM-clause entry for table \"",
                 LastOf(reference.fields, reference.n_fields - 1), "\"");
}

absl::StatusOr<int> Scope::Resolve(const PgQuery__ColumnRef& reference) const {
  RETURN_IF_ERROR(CheckQualifier(reference));
  const int at = reference.location;
  const Node& last = *reference.fields[reference.n_fields - 1];
  if (last.node_case != PG_QUERY__NODE__NODE_STRING) {
    return Unsupported(at, "a whole row as a value");
  }
  const absl::string_view name = last.string->sval;
  std::span<const int> found = names_.Exactly(name);
  if (found.empty()) found = names_.Loosely(name);
  if (found.size() == 1) return found[0];
  if (found.size() > 1)
    return Invalid(sql_state::kAmbiguousColumn, at, "column reference \"", name, "\" is ambiguous");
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

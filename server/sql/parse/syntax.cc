#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "server/sql/parse/parse.h"

namespace gpuagg::engine::sql {
namespace {

template <typename T>
T FieldOf(const ProtobufCMessage& message, size_t offset) {
  return *reinterpret_cast<const T*>(reinterpret_cast<const char*>(&message) + offset);
}

// The message that a node wraps, whatever its kind.
const ProtobufCMessage* ContentOf(const Node& node) {
  const ProtobufCFieldDescriptor* field =
      protobuf_c_message_descriptor_get_field(node.base.descriptor, node.node_case);
  return field == nullptr ? nullptr : FieldOf<const ProtobufCMessage*>(node.base, field->offset);
}

class TableFinder {
 public:
  void Visit(const ProtobufCMessage& message) {
    if (message.descriptor == &pg_query__node__descriptor) {
      const ProtobufCMessage* content = ContentOf(reinterpret_cast<const Node&>(message));
      if (content != nullptr) Visit(*content);
    } else if (message.descriptor == &pg_query__range_var__descriptor) {
      const auto& table = reinterpret_cast<const PgQuery__RangeVar&>(message);
      if (*table.schemaname != '\0' || !with_names_.contains(table.relname)) {
        found_.emplace_back(table.location, FullName(table));
      }
    } else if (message.descriptor == &pg_query__select_stmt__descriptor) {
      VisitSelect(reinterpret_cast<const PgQuery__SelectStmt&>(message));
    } else if (message.descriptor != &pg_query__with_clause__descriptor) {
      VisitFields(message);
    }
  }

  std::vector<std::string> Names() && {
    std::ranges::sort(found_);
    std::vector<std::string> names;
    std::set<absl::string_view> seen;
    for (const auto& [location, name] : found_) {
      if (seen.insert(name).second) names.push_back(name);
    }
    return names;
  }

 private:
  // A name that WITH gives holds from the end of its definition to the end of its SELECT.
  void VisitSelect(const PgQuery__SelectStmt& select) {
    const PgQuery__WithClause* with = select.with_clause;
    const Nodes definitions = with == nullptr ? Nodes() : Nodes(with->ctes, with->n_ctes);
    std::vector<std::multiset<absl::string_view>::iterator> added;
    for (const Node* definition : definitions) {
      const char* name = definition->common_table_expr->ctename;
      if (with->recursive != 0) added.push_back(with_names_.insert(name));
      Visit(definition->base);
      added.push_back(with_names_.insert(name));
    }
    VisitFields(select.base);
    for (const auto name : added) with_names_.erase(name);
  }

  void VisitFields(const ProtobufCMessage& message) {
    for (const ProtobufCFieldDescriptor& field :
         std::span(message.descriptor->fields, message.descriptor->n_fields)) {
      const bool is_choice = (field.flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0;  // of a constant
      if (field.type != PROTOBUF_C_TYPE_MESSAGE || is_choice) continue;
      if (field.label == PROTOBUF_C_LABEL_REPEATED) {
        const std::span items(FieldOf<const ProtobufCMessage* const*>(message, field.offset),
                              FieldOf<size_t>(message, field.quantifier_offset));
        for (const ProtobufCMessage* item : items) Visit(*item);
      } else if (const auto* child = FieldOf<const ProtobufCMessage*>(message, field.offset)) {
        Visit(*child);
      }
    }
  }

  std::multiset<absl::string_view> with_names_;
  std::vector<std::pair<int, std::string>> found_;
};

}  // namespace

std::string FullName(const PgQuery__RangeVar& table) {
  std::string name;
  for (const absl::string_view part : {table.catalogname, table.schemaname}) {
    if (!part.empty()) absl::StrAppend(&name, part, ".");
  }
  return name + table.relname;
}

std::vector<std::string> TablesOf(const PgQuery__SelectStmt& select) {
  TableFinder finder;
  finder.Visit(select.base);
  return std::move(finder).Names();
}

std::string Describe(const Node& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_ROW_EXPR:
      return "a row constructor that is not compared with another";
    case PG_QUERY__NODE__NODE_A_ARRAY_EXPR:
      return "an ARRAY outside ANY or ALL";
    case PG_QUERY__NODE__NODE_A_INDIRECTION:
      return "a subscript or field selection";
    case PG_QUERY__NODE__NODE_NAMED_ARG_EXPR:
      return "a named argument";
    case PG_QUERY__NODE__NODE_SET_TO_DEFAULT:
      return "DEFAULT";
    case PG_QUERY__NODE__NODE_XML_EXPR:
    case PG_QUERY__NODE__NODE_XML_SERIALIZE:
      return "XML";
    case PG_QUERY__NODE__NODE_SQLVALUE_FUNCTION: {
      const absl::string_view name =
          protobuf_c_enum_descriptor_get_value(&pg_query__sqlvalue_function_op__descriptor,
                                               node.sqlvalue_function->op)
              ->name;
      return std::string(absl::StripSuffix(absl::StripPrefix(name, "SVFOP_"), "_N"));
    }
    default: {
      const ProtobufCMessage* content = ContentOf(node);
      return content == nullptr ? "an empty expression" : content->descriptor->short_name;
    }
  }
}

Nodes ItemsOf(const Node& list) { return {list.list->items, list.list->n_items}; }

std::string NameOf(Nodes parts) {
  const std::string name = absl::StrJoin(parts, ".", [](std::string* out, const Node* part) {
    out->append(part->node_case == PG_QUERY__NODE__NODE_STRING ? part->string->sval : "*");
  });
  return std::string(absl::StripPrefix(name, "pg_catalog."));
}

int LocationOf(const Node& node) {
  // As in DATE '2024-01-01'.
  if (node.node_case == PG_QUERY__NODE__NODE_TYPE_CAST && node.type_cast->location < 0) {
    return std::max(node.type_cast->type_name->location, 0);
  }
  const ProtobufCMessage* content = ContentOf(node);
  if (content == nullptr) return 0;
  const ProtobufCFieldDescriptor* field =
      protobuf_c_message_descriptor_get_field_by_name(content->descriptor, "location");
  return field == nullptr ? 0 : std::max(FieldOf<int32_t>(*content, field->offset), 0);
}

const int32_t* IntegerOf(const Node& node) {
  const bool is_integer = node.node_case == PG_QUERY__NODE__NODE_A_CONST &&
                          node.a_const->val_case == PG_QUERY__A__CONST__VAL_IVAL;
  return is_integer ? &node.a_const->ival->ival : nullptr;
}

bool IsStar(const Node& node) {
  return node.node_case == PG_QUERY__NODE__NODE_COLUMN_REF &&
         node.column_ref->fields[node.column_ref->n_fields - 1]->node_case ==
             PG_QUERY__NODE__NODE_A_STAR;
}

}  // namespace gpuagg::engine::sql

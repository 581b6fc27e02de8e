#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "server/sql/parse/parse.h"

namespace gpuagg::engine::sql {
namespace {

template <typename T>
T FieldOf(const ProtobufCMessage& message, const ProtobufCFieldDescriptor& field) {
  return *reinterpret_cast<const T*>(reinterpret_cast<const char*>(&message) + field.offset);
}

// The message that a node wraps, whatever its kind.
const ProtobufCMessage* ContentOf(const Node& node) {
  const ProtobufCFieldDescriptor* field =
      protobuf_c_message_descriptor_get_field(node.base.descriptor, node.node_case);
  return field == nullptr ? nullptr : FieldOf<const ProtobufCMessage*>(node.base, *field);
}

}  // namespace

std::string Describe(const Node& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_SUB_LINK:
      return "a subquery";
    case PG_QUERY__NODE__NODE_ROW_EXPR:
      return "a row constructor";
    case PG_QUERY__NODE__NODE_A_ARRAY_EXPR:
      return "an ARRAY outside ANY or ALL";
    case PG_QUERY__NODE__NODE_A_INDIRECTION:
      return "a subscript or field selection";
    case PG_QUERY__NODE__NODE_COLLATE_CLAUSE:
      return "COLLATE";
    case PG_QUERY__NODE__NODE_NAMED_ARG_EXPR:
      return "a named argument";
    case PG_QUERY__NODE__NODE_SET_TO_DEFAULT:
      return "DEFAULT";
    case PG_QUERY__NODE__NODE_XML_EXPR:
    case PG_QUERY__NODE__NODE_XML_SERIALIZE:
      return "XML";
    case PG_QUERY__NODE__NODE_MIN_MAX_EXPR:
      return node.min_max_expr->op == PG_QUERY__MIN_MAX_OP__IS_LEAST ? "LEAST" : "GREATEST";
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
  return field == nullptr ? 0 : std::max(FieldOf<int32_t>(*content, *field), 0);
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

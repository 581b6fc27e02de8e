#include "server/scalar/array_output.h"

#include <span>
#include <string>

#include "absl/strings/match.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

// Quotes an element that would otherwise be read back as something else.
void AppendElement(const std::string& element, std::string& array) {
  const bool is_bare = !element.empty() && !absl::EqualsIgnoreCase(element, "NULL") &&
                       element.find_first_of("{},\"\\ \t\n\r\v\f") == std::string::npos;
  if (!is_bare) array += '"';
  for (const char byte : element) {
    if (byte == '"' || byte == '\\') array += '\\';
    array += byte;
  }
  if (!is_bare) array += '"';
}

}  // namespace

absl::StatusOr<Value> EvaluateArrayText(const Expr& expr, const Bindings& bindings) {
  ASSIGN_OR_RETURN(const Value count, Evaluate(expr.args[0], bindings));
  if (IsNull(count) || std::get<Int128>(count) <= 0) return Value();
  std::string array = "{";
  MemoryCharge charge;
  for (const Expr& arg : std::span(expr.args).subspan(1)) {
    ASSIGN_OR_RETURN(const Value element, Evaluate(arg, bindings));
    if (array.size() > 1) array += ',';
    if (IsNull(element)) {
      array += "NULL";
    } else {
      AppendElement(std::get<std::string>(element), array);
    }
    RETURN_IF_ERROR(charge.Cover(array.capacity()));
  }
  array += '}';
  return Value(std::move(array));
}

}  // namespace gpuagg::engine

#include "server/sql/bind/call.h"

#include "absl/strings/str_join.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

std::string SignatureOf(const Call& call) {
  const auto type_name = [](std::string* out, const Term* arg) {
    absl::StrAppend(out, NameOf(arg->sql()));
  };
  return absl::StrCat("function ", call.name, "(", absl::StrJoin(call.args, ", ", type_name), ")");
}

}  // namespace

absl::Status Call::CoerceTo(Builder& b, std::initializer_list<SqlType> types) {
  if (args.size() > types.size()) return NoSuchFunction();
  for (size_t i = 0; i < args.size(); ++i) {
    if (!CastsImplicitly(args[i]->sql(), types.begin()[i])) return NoSuchFunction();
  }
  for (size_t i = 0; i < args.size(); ++i) {
    ASSIGN_OR_RETURN(args[i], Coerce(b, args[i], types.begin()[i]));
  }
  return absl::OkStatus();
}

absl::Status Call::NoSuchFunction() const {
  return Invalid(sql_state::kUndefinedFunction, at, SignatureOf(*this), " does not exist");
}

absl::Status Call::NotUnique() const {
  return Invalid(sql_state::kAmbiguousFunction, at, SignatureOf(*this), " is not unique");
}

}  // namespace gpuagg::engine::sql

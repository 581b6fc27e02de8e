#pragma once

#include <initializer_list>
#include <string>

#include "absl/status/statusor.h"
#include "server/sql/bind/builder.h"

namespace gpuagg::engine::sql {

// A call of a function or an aggregate, with its arguments bound.
struct Call {
  // Casts the arguments to these types, or as many of them as there are arguments, implicitly.
  absl::Status CoerceTo(Builder& b, std::initializer_list<SqlType> types);

  absl::Status NoSuchFunction() const;
  // An unknown argument would suit several of PostgreSQL's overloads.
  absl::Status NotUnique() const;

  std::string name;
  Terms args;
  int at = 0;
};

bool IsScalarFunction(absl::string_view name);

// Binds the call by its row in server/scalar/functions.cc. REQUIRES: IsScalarFunction(call.name).
absl::StatusOr<const Term*> CallScalarFunction(Builder& b, Call call);

// Binds a regular expression's operator or function, whose arguments are all text. A constant
// pattern that is invalid or refused fails here, whether or not any row would reach it.
absl::StatusOr<const Term*> BindRegex(Builder& b, Op op, Terms args, int at);

absl::StatusOr<const Term*> BindWidthBucket(Builder& b, Call& call);

// Binds date_trunc, extract or date_part. Each takes a field's name, and then a date or a time.
absl::StatusOr<const Term*> BindDateFunction(Builder& b, Call& call);

}  // namespace gpuagg::engine::sql

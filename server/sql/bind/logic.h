#pragma once

#include "server/sql/bind/builder.h"

// Three-valued logic and the conditionals. As in PostgreSQL, each drops the arms that constants
// rule out, and with them any error from folding those arms.
namespace gpuagg::engine::sql {

// Joins any number of booleans with `op`, which is kAnd or kOr.
const Term* Junction(Builder& b, Op op, const Terms& args, int at);

const Term* Not(Builder& b, const Term* term, int at);
const Term* IsNullTerm(Builder& b, const Term* term, int at);
const Term* IsNotNull(Builder& b, const Term* term, int at);
const Term* IsTrue(Builder& b, const Term* term, int at);

// REQUIRES: `results` have one type, and end with the ELSE, which has no condition.
const Term* Case(Builder& b, const Terms& conditions, const Terms& results, int at);

// REQUIRES: `args` have one type.
const Term* Coalesce(Builder& b, const Terms& args, int at);

// Splits a condition into the tests that a row must all pass, in an order that raises no error
// where PostgreSQL's would not: first those that cannot raise, then by PostgreSQL's cost.
Terms FiltersOf(Builder& b, const Terms& conditions);

// True where all the tests are. Unlike AND, a test that is NULL keeps later ones from raising.
const Term* AllInOrder(Builder& b, Terms tests, int at);

}  // namespace gpuagg::engine::sql

#pragma once

#include "server/sql/bind/builder.h"

namespace gpuagg::engine::sql {

// Splits a condition into the tests that a row must all pass, in an order that raises no error
// where PostgreSQL's would not: first those that cannot raise, then by PostgreSQL's cost.
Terms FiltersOf(Builder& b, const Terms& conditions);

// True where all the tests are. Unlike AND, a test that is NULL keeps later ones from raising.
const Term* AllInOrder(Builder& b, Terms tests, int at);

}  // namespace gpuagg::engine::sql

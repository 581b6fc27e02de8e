#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/plan/expression.h"

// A plan scans one *relation*, its *root*, which is a table or the result of a subquery. Each other
// relation that it reads is the *side* of a join. A row of the root *matches* at most one row of
// each side, which the scan finds by *probing* an index of the side's key.
//
// The plan's schema is the root's columns, and then for each join the side's columns and a *row
// column*. That is the number of the matching row, as an int4. Where no row matches, it and all the
// side's columns are NULL. So an inner join is a left join with a filter on its row column.

namespace gpuagg::engine {

struct Relation {
  // kOneRow has no columns, and is what a SELECT without FROM reads.
  enum class Kind : uint8_t { kTable, kSubquery, kOneRow };

  Kind kind = Kind::kTable;
  int index = 0;     // among the tables that the statement names, or among its subqueries
  std::string name;  // for messages
};

// A key of a relation, and what the plan assumes of it. That is checked before each run.
struct RelationKey {
  enum class Rule : uint8_t {
    kMayRepeat,  // any one of the rows with a key will do
    kUnique,     // among the rows that have no NULL in it
    kPrimary,    // unique, and never NULL
  };

  Relation relation;
  std::vector<Expr> values;  // their columns are numbered as in the relation's own schema
  std::string names;         // of the values, for messages
  Rule rule = Rule::kUnique;
};

// What a relation's rows say of a key.
struct KeyFacts {
  bool repeats = false;
  std::string repeated;  // the values of one key that does, as text
  bool has_nulls = false;
};

struct Join {
  RelationKey key;
  // What each of the key's values must equal. They read no column of this join or a later one. That
  // for a text has an Op::kKeyCode.
  std::vector<Expr> probes;
  bool is_inner = false;
  int first_in_schema = 0;  // where the side's columns start in the plan's schema
  // The side's columns that are read, and its row column. They are adjacent in Plan::columns.
  std::vector<Expr> columns;
  Expr row;
};

inline const Join* FindJoin(const std::vector<Join>& joins, int column) {
  for (const Join& join : joins) {
    if (column <= join.row.index && column >= join.row.index - std::ssize(join.columns))
      return &join;
  }
  return nullptr;
}

// The refusal of a join to a key that repeats.
inline std::string RepeatedKeyMessage(const RelationKey& key, const KeyFacts& facts) {
  const std::string which = key.names.empty()
                                ? ", and no equality joins it to the other tables"
                                : " with the key (" + key.names + ")=(" + facts.repeated + ")";
  return "the join would multiply rows, since \"" + key.relation.name + "\" has more than one row" +
         which + "; join on a unique key, or group that side by its key in a subquery";
}

}  // namespace gpuagg::engine

#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/plan/joins.h"
#include "server/sql/bind/builder.h"

// A *block* is the FROM and WHERE of one SELECT, with those of the plain subqueries that were
// merged into it. It becomes the scan of one plan: see server/plan/joins.h.
//
// Each use of a relation in a statement is a *range*, and has columns with numbers of their own. So
// a term means the same in any block, until a plan's columns are numbered last.

namespace gpuagg::engine::sql {

inline constexpr size_t kMaxRanges = 256;
using RangeSet = std::bitset<kMaxRanges>;

struct Range {
  int number = 0;
  Relation relation;
  // A leaf for each column of the relation's schema, and then its row column.
  int first_column = 0;
  Terms columns;
  const Term* row = nullptr;
  std::vector<std::string> names;  // as `columns`
  int at = 0;
};

// An equality of a value of a side's rows with a value of the rows that look for them.
struct KeyPair {
  const Term* key;
  const Term* probe;
  const Term* test;
};

struct BoundJoin {
  Range side;
  std::vector<KeyPair> pairs;
  RelationKey::Rule rule = RelationKey::Rule::kUnique;
  bool is_inner = false;
  // If set, only the rows that pass it are matched. Where it reads the side, it means the row that
  // the key alone matches, which a join to `unguarded` finds. That is another range of the
  // relation.
  const Term* guard = nullptr;
  std::optional<Range> unguarded;
};

struct Block {
  // What is joined by the conditions, in any order.
  std::vector<Range> ranges;
  // Left joins, which include those for IN and EXISTS.
  std::vector<BoundJoin> joins;
  Terms conditions;

  void Add(const Block& other);
  RangeSet AllRanges() const;
};

// Numbers the ranges of a statement and their columns.
class Ranges {
 public:
  explicit Ranges(Builder& builder) : b_(builder) {}

  // Fails past kMaxRanges.
  absl::StatusOr<Range> Add(Relation relation, const Schema& schema, int at);

  absl::StatusOr<Range> Copy(const Range& range);

  // The ranges whose columns the term reads.
  RangeSet Of(const Term* term);

  // The test as a pair, if it compares a value of the ranges in `side` with one of those in
  // `others` in a way that an index can.
  std::optional<KeyPair> PairOf(const Term* test, const RangeSet& side, const RangeSet& others);

  // The key of the side that the values make.
  absl::StatusOr<RelationKey> KeyOf(const Range& side, const Terms& values, RelationKey::Rule rule);

 private:
  struct Reads {
    RangeSet ranges;
    bool has_parameter = false;
  };
  Reads ReadsOf(const Term* term);

  Builder& b_;
  std::vector<int> range_of_column_;
  int count_ = 0;
  absl::flat_hash_map<int, Reads> reads_;  // by Term::id
};

inline RangeSet SetOf(const Range& range) { return RangeSet().set(range.number); }
inline bool IsWithin(const RangeSet& part, const RangeSet& whole) { return (part & ~whole).none(); }

Terms KeysOf(const std::vector<KeyPair>& pairs);

template <typename Visit>
void VisitTree(Expr& expr, const Visit& visit) {
  visit(expr);
  for (Expr& arg : expr.args) VisitTree(arg, visit);
}

}  // namespace gpuagg::engine::sql

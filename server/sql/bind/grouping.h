#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/sql/bind/clauses.h"

namespace gpuagg::engine::sql {

// How a statement's rows form groups, and what its expressions become once they have.
class Grouping {
 public:
  Grouping(Builder& builder, Aggregation& aggregation, Binder& binder)
      : b_(builder), aggregation_(aggregation), binder_(binder) {}

  // Chooses the keys, and sets the first stage's sink and the last stage's `distinct`.
  absl::Status Choose(const Clauses& clauses, Plan& plan);

  const Terms& keys() const { return keys_; }
  // See Placements::keys.
  const std::vector<int>& placements() const { return placements_; }

  // Restates an item in terms of keys and aggregates.
  absl::StatusOr<const Term*> OverGroups(const Item& item);

  // Ties are broken by the group keys. Where `GROUP BY x::text` groups by x instead, these extra
  // sort keys break them by the text.
  std::vector<SortItem> TieBreakers(const Clauses& clauses);

 private:
  // Makes the terms the keys. Returns the first that is past the limit on keys, or null.
  const Term* GroupBy(const Terms& terms);
  absl::Status ChooseKeys(const Clauses& clauses, Plan& plan);
  absl::Status GroupBySets(const Clauses& clauses, Plan& plan);
  // Makes each call of grouping() an expression of the groups.
  absl::Status ReplaceGroupingCalls(const Clauses& clauses, const Plan& plan);
  const Term* SetNumber(int at);
  const Term* KeyFor(const Term* term);
  const Term* Replace(const Term* term, bool is_whole_item);

  Builder& b_;
  Aggregation& aggregation_;
  Binder& binder_;
  bool selects_rows_ = false;
  Terms keys_;
  std::vector<int> placements_;
  absl::flat_hash_map<int, const Term*> replacements_;  // by the id of a term over rows
  // A constant key is NULL in the sets that lack it, but an equal part of an expression is not.
  absl::flat_hash_map<int, const Term*> whole_replacements_;
};

}  // namespace gpuagg::engine::sql

#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/request_scope.h"
#include "server/exec/key_index.h"
#include "server/exec/query.h"
#include "server/scheduler/device_set.h"

// Gives a query the rows that its plan reads, where that is more than one table: see
// server/plan/joins.h. A resident side's index and columns are cached with its version, and kept in
// the pool's spare room.

namespace gpuagg::engine {

// Sets the query's source to its plan's root, attaches the sides of the joins, and chooses the
// plan's string form. `results` are those of the subqueries. Fails with UNIMPLEMENTED if a key
// breaks its rule.
absl::Status AttachRelations(const DeviceSet& devices, std::span<const RelationRows> results,
                             Query& query);

// Fails in the same way, for any key of a named table in any of the statement's plans.
absl::Status CheckKeysOfTables(const Query& query);

// Makes the key's index if that is not cached. `cache` may be null.
absl::StatusOr<KeyFacts> FactsOfKey(const RelationKey& key, const RelationRows& rows,
                                    LookupCache* cache);

// The sides of one query's joins, ready to be probed.
class JoinedSides {
 public:
  // Fails as AttachRelations() does. REQUIRES: the query's source is the root.
  absl::Status Attach(const Query& query, std::span<const RelationRows> results);

  // Of the plan's schema.
  std::span<const SourceColumn> columns() const { return columns_; }
  // The same for two queries only if each column of their schemas has the same rows.
  const std::string& identity() const { return identity_; }
  std::span<const Dictionary* const> key_texts() const { return key_texts_; }

  const Source& rows(size_t join) const { return sides_[join].rows; }
  const KeyIndex& index(size_t join) const { return *sides_[join].index; }
  // REQUIRES: input.is_of_side().
  const LookupTable& TableOf(const Input& input) const {
    return tables_[input.column][input.expr.op == Op::kNumericWord ? input.expr.index : 0];
  }

 private:
  struct Side {
    Source rows;
    std::shared_ptr<const KeyIndex> index;
  };

  absl::Status AttachSide(const Query& query, const Join& join, const RelationRows& side);

  std::vector<SourceColumn> columns_;
  std::string identity_;
  std::vector<const Dictionary*> key_texts_;
  std::vector<Side> sides_;
  std::vector<std::array<LookupTable, 2>> tables_;  // by Plan::columns, and then by word
  std::vector<std::shared_ptr<const void>> held_;
  std::deque<MemoryCharge> charges_;  // for what is not cached
  // Stands for the version and the dictionaries' lineages of a side that is not resident.
  const std::shared_ptr<const void> token_ = std::make_shared<char>();
};

inline std::span<const Dictionary* const> KeyTextsOf(const Query& query) {
  return query.joins != nullptr ? query.joins->key_texts() : std::span<const Dictionary* const>();
}

inline absl::string_view IdentityOfJoins(const Query& query) {
  return query.joins != nullptr ? absl::string_view(query.joins->identity()) : "";
}

}  // namespace gpuagg::engine

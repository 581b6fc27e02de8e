#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/engine/request.h"
#include "server/sql/plan_cache.h"
#include "server/sql/planner.h"
#include "server/storage/catalog.h"

namespace gpuagg::engine {

class LookupCache;

// Remembers which tables each shape of SQL names, and forgets them all when full. Not thread-safe.
class TableNames {
 public:
  explicit TableNames(size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // What this returns is valid until the next Add().
  const std::vector<std::string>* Find(const std::string& shape) const;
  void Add(const std::string& shape, std::vector<std::string> names);

 private:
  const size_t capacity_bytes_;
  size_t bytes_ = 0;
  absl::flat_hash_map<std::string, std::vector<std::string>> names_;
};

// What all StatementPlanners share. Thread-safe.
struct SharedPlans {
  const table::Catalog& tables;
  const Limits& limits;
  PlanCache cache;
  LookupCache* indexes = nullptr;  // for those of keys; may be null
  absl::Mutex mutex;
  TableNames names ABSL_GUARDED_BY(mutex){kMiB};
};

// Builds statements from requests, and finds their plans. Not thread-safe. It takes no lock of its
// own, and allocates nothing, for a shape of statement that it has seen lately.
class StatementPlanner {
 public:
  // What becomes of a text's literals: see server/sql/lifted_literals.h.
  enum class Literals : char {
    // The text is planned as it stands. Partial states are fingerprinted by such a plan.
    kAsWritten,
    // The plan is that of the text's shape, and literal_values() has its hidden parameters.
    kLifted,
    // The plan is a copy of that one, with the values as constants. Many calls then share them.
    kPutBack,
  };

  explicit StatementPlanner(SharedPlans& shared, const table::Owner& owner = {}) : shared_(shared) {
    set_owner(owner);
  }

  // Whom the next statements are for. Owners share no plans, or else the count of plans made would
  // tell one what SQL another has run.
  void set_owner(const table::Owner& owner);

  // The next statements are in this zone, as ParseTimeZoneSetting() reads it. Empty for UTC.
  absl::Status SetTimeZone(absl::string_view name);
  TimeZone time_zone() const { return time_zone_; }

  // The tables that a statement names, in order. The caller must keep them while it calls Plan().
  using Tables = std::vector<table::VersionPointer>;

  // Starts a statement whose first table is rows that have these fields, and so is null among the
  // `tables`. Any others are resident.
  absl::Status Start(absl::string_view sql, const RequestColumns& fields,
                     const RequestColumns& parameters, Tables& tables);
  // Starts a statement on resident tables.
  absl::Status StartOnTables(absl::string_view sql, const RequestColumns& parameters,
                             Tables& tables);
  // While this is set, a plan serves only the versions of the tables that it was made for. It is
  // for a statement whose usual plan has joined by a key that now repeats.
  void set_plans_for_versions(bool is_set) { plans_for_versions_ = is_set; }

  // Of the first table.
  const Schema& schema() const { return *schema_; }
  // These may be changed between calls of Plan().
  std::vector<Parameter>& parameters() { return parameters_; }

  absl::StatusOr<PlanCache::PlanPointer> Plan(Literals literals);
  // These two describe the last plan.
  const sql::LiteralValues& literal_values() const { return text_->values; }
  bool finishes_with_literals() const { return text_->finishes_with_literals; }

  const Limits& limits() const { return shared_.limits; }

 private:
  static constexpr size_t kRecurringTexts = 128;

  // An entry of this planner's small cache, which is in front of the shared one.
  struct OwnPlan {
    std::shared_ptr<const CachedPlan> cached;
    // It has its own reference count, so that threads do not contend for one.
    PlanCache::PlanPointer plan;
  };

  // A text, and what was last worked out from it.
  struct Text {
    std::string sql;
    bool is_valid = false;  // as UTF-8 without NULs; otherwise it has no shape
    sql::Shape shape;
    std::vector<std::string> tables;  // empty until they are known

    // `plan` and the values hold for this context, until the planner's generation changes.
    const OwnPlan* plan = nullptr;
    uint64_t generation = 0;
    std::string context;
    sql::LiteralValues values;
    bool finishes_with_literals = false;
  };

  // Stands for a resident table's schema in the planner's own keys, however wide it is.
  struct SchemaNumber {
    std::weak_ptr<const void> owner;  // once it expires, another schema may have its address
    uint64_t number = 0;
  };

  absl::Status SetSqlAndParameters(absl::string_view sql, const RequestColumns& parameters);
  Text& TextFor(absl::string_view sql);
  absl::Status FindTableNames();
  // Appends the tables from the `first` on, and their part of `schema_key_`.
  absl::Status AddTables(size_t first, Tables& tables);
  uint64_t NumberOf(const table::Version& table);

  // What these return is valid until the next call of any of them.
  absl::StatusOr<const OwnPlan*> FindPlan(Literals literals);
  absl::StatusOr<const OwnPlan*> FindAsWritten();
  absl::StatusOr<const OwnPlan*> FindVariant();
  absl::StatusOr<const OwnPlan*> Find(PlanCache::Make make);  // by `key_`

  void StartKey(Literals literals, std::string& key) const;
  std::string SharedKey(const std::string& key) const;
  Statement MakeStatement() const;
  absl::StatusOr<CachedPlan> MakeAsWritten() const;
  absl::StatusOr<CachedPlan> MakeVariant(const sql::LiftedLiterals* first);

  SharedPlans& shared_;
  table::Owner owner_;
  TimeZone time_zone_;
  std::string time_zone_name_;

  // The statement.
  Text* text_ = &other_text_;
  const Schema* schema_ = &fields_;
  Schema fields_;           // of a batch
  std::string schema_key_;  // those fields, and a SchemaNumber for each resident table
  const Tables* tables_ = nullptr;
  bool plans_for_versions_ = false;
  std::vector<Parameter> parameters_;
  std::vector<sql::Literal> literals_;  // the text's, then the values of structural parameters

  // A short text gets a place here, by its hash, when it comes a second time.
  std::array<size_t, kRecurringTexts> last_hashes_{};
  std::array<std::unique_ptr<Text>, kRecurringTexts> recurring_texts_;
  Text other_text_;

  TableNames recent_names_{32 * kKiB};
  absl::flat_hash_map<const Schema*, SchemaNumber> schema_numbers_;
  uint64_t last_schema_number_ = 0;

  absl::node_hash_map<std::string, OwnPlan> plans_;
  size_t plan_bytes_ = 0;
  uint64_t generation_ = 0;  // how often `plans_` has been emptied
  OwnPlan large_plan_;       // one that is too large for `plans_`, until Plan() returns
  std::string key_;
  std::string context_;
};

}  // namespace gpuagg::engine

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/select.h"
#include "server/sql/parse/errors.h"

// Chooses a block's root and the order of its joins, and writes them into its plan.

namespace gpuagg::engine::sql {
namespace {

using Rule = RelationKey::Rule;
using Uniqueness = StatementBinder::Uniqueness;

absl::Status Correlated(int at) {
  return Unsupported(at,
                     "a subquery that reads the outer query's columns, other than in the WHERE ",
                     "of a plain subquery after IN or EXISTS,");
}

// A guess at the share of the rows that pass a test.
double SelectivityOf(const Term* test) {
  if (test->op == Op::kEqual) return 0.05;
  return test->op == Op::kIn || test->op == Op::kOr ? 0.1 : 0.4;
}

// Tries to reach each range of a block from one root, by unique keys.
class JoinOrder {
 public:
  JoinOrder(StatementBinder& statement, const Block& block, const Terms& tests)
      : statement_(statement), ranges_(statement.ranges), block_(block), tests_(tests) {}

  // With `guesses`, a key that is not known to be unique is taken to be, until the plan runs.
  absl::StatusOr<bool> Try(const Range& root, bool guesses, absl::Status& refusal) {
    placed_ = SetOf(root);
    joins_.clear();
    std::vector<const Range*> left;
    for (const Range& range : block_.ranges) {
      if (&range != &root) left.push_back(&range);
    }
    // The sides that drop the most rows are probed first.
    std::ranges::stable_sort(left, {}, [this](const Range* range) {
      double share = 1;
      for (const Term* test : OwnTests(*range)) share *= SelectivityOf(test);
      return share;
    });
    // A side may have more keys once others are placed, so a guess is the last resort.
    for (Effort effort = Effort::kKnown; !left.empty();) {
      auto next = left.begin();
      for (; next != left.end(); ++next) {
        ASSIGN_OR_RETURN(const bool is_placed, Place(**next, effort, refusal));
        if (is_placed) break;
      }
      if (next != left.end()) {
        left.erase(next);
        effort = Effort::kKnown;
      } else if (PlaceLeftJoin()) {
        effort = Effort::kKnown;
      } else if (guesses && effort != Effort::kWithoutKey) {
        effort = static_cast<Effort>(static_cast<int>(effort) + 1);
      } else {
        return false;
      }
    }
    while (PlaceLeftJoin()) continue;
    return true;
  }

  // Filters each side that must be, and takes what the joins test out of the tests.
  absl::StatusOr<std::vector<BoundJoin>> Finish(Terms& tests) {
    std::vector<BoundJoin> joins;
    for (auto& [join, own_tests] : joins_) {
      if (!own_tests.empty()) {
        ASSIGN_OR_RETURN(join.side.relation.index, statement_.AddFiltered(join.side, own_tests));
        join.side.relation.kind = Relation::Kind::kSubquery;
      }
      if (join.is_inner) {
        for (const KeyPair& pair : join.pairs) std::erase(tests, pair.test);
        for (const Term* test : own_tests) std::erase(tests, test);
        tests.push_back(IsNotNull(statement_.b, join.side.row, join.side.at));
      }
      joins.push_back(std::move(join));
    }
    return joins;
  }

 private:
  // kGuessedWhole takes only a side whose equalities with the other ranges are all in its key.
  enum class Effort : uint8_t { kKnown, kGuessedWhole, kGuessed, kWithoutKey };

  Terms OwnTests(const Range& range) {
    Terms own;
    for (const Term* test : tests_) {
      if (ranges_.Of(test) == SetOf(range)) own.push_back(test);
    }
    return own;
  }

  bool PlaceLeftJoin() {
    const auto is_ready = [this](const KeyPair& pair) {
      return IsWithin(ranges_.Of(pair.probe), placed_);
    };
    for (const BoundJoin& join : block_.joins) {
      if (placed_.test(join.side.number) || !std::ranges::all_of(join.pairs, is_ready)) continue;
      const RangeSet with_side = placed_ | SetOf(join.side);
      if (join.guard != nullptr && !IsWithin(ranges_.Of(join.guard), with_side)) continue;
      placed_ = with_side;
      joins_.emplace_back(join, Terms());
      return true;
    }
    return false;
  }

  absl::StatusOr<bool> Place(const Range& side, Effort effort, absl::Status& refusal) {
    std::vector<KeyPair> pairs;
    for (const Term* test : tests_) {
      if (const auto pair = ranges_.PairOf(test, SetOf(side), placed_)) pairs.push_back(*pair);
    }
    const auto place = [&](std::vector<KeyPair> keys, Terms own_tests) {
      placed_.set(side.number);
      joins_.emplace_back(BoundJoin{side, std::move(keys), Rule::kUnique, /*is_inner=*/true},
                          std::move(own_tests));
      return true;
    };
    // No row will pass, so any match will do. Folding may have dropped the equalities.
    if (std::ranges::any_of(tests_, &Term::is_constant)) {
      place({}, {});
      joins_.back().first.rule = Rule::kMayRepeat;
      return true;
    }
    Terms own_tests = OwnTests(side);
    const bool needs_filter = KeyNeedsFilter(pairs, own_tests);
    if (needs_filter && effort == Effort::kKnown) return false;
    // One column is quicker to probe than several, and the other equalities are then filters.
    for (size_t i = 0; effort == Effort::kKnown && pairs.size() > 1 && i < pairs.size(); ++i) {
      ASSIGN_OR_RETURN(const Uniqueness alone,
                       statement_.Test(side, {pairs[i].key}, Rule::kUnique));
      if (alone == Uniqueness::kUnique) return place({pairs[i]}, {});
    }
    if (effort != Effort::kKnown && effort != Effort::kWithoutKey && pairs.empty()) return false;
    const auto could_join = [&](const Term* test) {
      return ranges_.PairOf(test, SetOf(side), ~SetOf(side)).has_value();
    };
    if (effort == Effort::kGuessedWhole &&
        std::ranges::count_if(tests_, could_join) > std::ssize(pairs)) {
      return false;
    }
    if (needs_filter) return place(std::move(pairs), std::move(own_tests));
    ASSIGN_OR_RETURN(const Uniqueness uniqueness,
                     statement_.Test(side, KeysOf(pairs), Rule::kUnique,
                                     effort == Effort::kKnown ? nullptr : &refusal));
    if (uniqueness == Uniqueness::kUnique) return place(std::move(pairs), {});
    if (effort == Effort::kKnown) return false;
    // The key may still be unique among the rows that pass the side's own tests.
    if (uniqueness == Uniqueness::kRepeats && own_tests.empty()) return false;
    return place(std::move(pairs), std::move(own_tests));
  }

  StatementBinder& statement_;
  Ranges& ranges_;
  const Block& block_;
  const Terms tests_;
  RangeSet placed_;
  std::vector<std::pair<BoundJoin, Terms>>
      joins_;  // each with the tests that filter its side first
};

// The equalities that every arm of a disjunction has, by which ranges may be joined.
Terms SharedEqualities(Builder& b, const Term* test) {
  if (test->op != Op::kOr || test->size > kMaxPlanNodes) return {};
  Terms shared = FiltersOf(b, {test->args[0]});
  std::erase_if(shared, [](const Term* term) {
    return term->op != Op::kEqual || term->may_raise || !term->args[1]->varies;
  });
  for (size_t i = 1; i < test->args.size() && !shared.empty(); ++i) {
    const Terms own = FiltersOf(b, {test->args[i]});
    std::erase_if(shared, [&](const Term* term) {
      return std::ranges::count(own, term->id, &Term::id) == 0;
    });
  }
  return shared;
}

// The compiler writes out a join's probes wherever its side is read, and so those of the joins that
// they read. In a chain of keys with several columns, that doubles at each step.
absl::Status CheckExpandedSize(Plan& plan, int at) {
  constexpr size_t kMaxProbeNodes = 4096;
  std::vector<size_t> sizes;  // of each join's probes
  size_t size = 0;
  const auto add = [&](const Expr& part) {
    const Join* join = part.op == Op::kColumn ? FindJoin(plan.joins, part.index) : nullptr;
    if (join != nullptr) size += sizes[join - plan.joins.data()];
  };
  const auto too_large = [at](size_t limit) {
    return PastLimit(sql_state::kStatementTooComplex, at,
                     "the joins are chained too deeply; the limit on their keys' operands, counted "
                     "each time that they are needed, is ",
                     limit);
  };
  for (Join& join : plan.joins) {
    size = join.probes.size();
    for (Expr& probe : join.probes) VisitTree(probe, add);
    if (size > kMaxProbeNodes) return too_large(kMaxProbeNodes);
    sizes.push_back(size);
  }
  VisitScans(plan, add);
  return size > kMaxPlanNodes ? too_large(kMaxPlanNodes) : absl::OkStatus();
}

// Finds the columns that the term reads outside its aggregates and the group's keys.
void FindUngrouped(const Term* term, absl::flat_hash_set<int>& seen, Terms& columns) {
  if (!term->varies || !seen.insert(term->id).second) return;
  if (term->op == Op::kColumn) columns.push_back(term);
  for (const Term* arg : term->args) FindUngrouped(arg, seen, columns);
}

// `texts` counts the plan's text keys.
absl::StatusOr<Join> EmitJoin(StatementBinder& statement, const BoundJoin& bound, int& texts) {
  Join join{.is_inner = bound.is_inner};
  ASSIGN_OR_RETURN(join.key, statement.ranges.KeyOf(bound.side, KeysOf(bound.pairs), bound.rule));
  if (bound.pairs.empty()) join.probes = join.key.values;
  for (const KeyPair& pair : bound.pairs) {
    ASSIGN_OR_RETURN(Expr probe, statement.b.EmitPerRow(pair.probe));
    join.probes.push_back(probe.type.is_text()
                              ? Expr{Op::kKeyCode, {TypeId::kInt4}, {std::move(probe)}, texts++}
                              : std::move(probe));
  }
  return join;
}

// Makes the probe NULL, and so match nothing, where the join's guard is not true.
absl::Status Guard(Builder& b, const BoundJoin& join, Expr& probe) {
  ASSIGN_OR_RETURN(Expr guard, b.EmitPerRow(join.guard));
  VisitTree(guard, [&](Expr& part) {
    if (part.op == Op::kColumn && part.index >= join.side.first_column &&
        part.index <= join.side.row->index) {
      part.index += join.unguarded->first_column - join.side.first_column;
    }
  });
  const DataType type = probe.type;
  probe = {Op::kCase, type, {std::move(guard), std::move(probe), {.type = type}}};
  return absl::OkStatus();
}

}  // namespace

absl::Status Select::OrderJoins() {
  if (block_.ranges.size() == 1 && block_.joins.empty()) return absl::OkStatus();
  Terms tests;
  // A condition that is never true would hide the equalities that join the ranges.
  for (const Term* condition : block_.conditions) {
    for (const Term* test : FiltersOf(b_, {condition})) {
      std::ranges::copy(SharedEqualities(b_, test), std::back_inserter(tests));
      tests.push_back(test);
    }
  }
  std::vector<const Range*> roots;
  roots.reserve(block_.ranges.size());
  for (const Range& range : block_.ranges) roots.push_back(&range);
  // A result is most often far smaller than the table that it is joined to.
  std::ranges::stable_sort(roots, std::greater(), [this](const Range* range) {
    return std::pair(range->relation.kind == Relation::Kind::kTable,
                     statement_.RowsOf(range->relation));
  });
  JoinOrder order(statement_, block_, tests);
  absl::Status refusal;
  for (const bool guesses : {false, true}) {
    for (const Range* root : roots) {
      ASSIGN_OR_RETURN(const bool is_ordered, order.Try(*root, guesses, refusal));
      if (!is_ordered) continue;
      ASSIGN_OR_RETURN(std::vector<BoundJoin> joins, order.Finish(tests));
      if (joins.size() + 1 < block_.AllRanges().count()) return Correlated(at_);
      block_ = {{*root}, std::move(joins), std::move(tests)};
      return absl::OkStatus();
    }
  }
  return refusal;
}

// As with a primary key in PostgreSQL, a group has one value of each other column of the range.
absl::Status Select::GroupByDependentColumns() {
  if (clauses_.group_by.empty() || !clauses_.grouping_sets.empty()) return absl::OkStatus();
  absl::flat_hash_set<int> seen;
  for (const Term* key : clauses_.group_by) seen.insert(key->id);
  Terms ungrouped;
  for (const Item& output : clauses_.outputs) FindUngrouped(output.term, seen, ungrouped);
  for (const SortItem& sort : clauses_.order_by) FindUngrouped(sort.item.term, seen, ungrouped);
  if (clauses_.having.term != nullptr) FindUngrouped(clauses_.having.term, seen, ungrouped);

  const Terms keys = clauses_.group_by;
  const auto add_columns_of = [&](const Range& range, const BoundJoin* join) -> absl::Status {
    const auto is_own = [&](const Term* term) {
      return term->op == Op::kColumn && statement_.ranges.Of(term) == SetOf(range);
    };
    Terms own_keys;
    std::ranges::copy_if(keys, std::back_inserter(own_keys), is_own);
    if (own_keys.empty() || std::ranges::none_of(ungrouped, is_own)) return absl::OkStatus();
    const auto is_grouped = [&](const KeyPair& pair) {
      return std::ranges::count(own_keys, pair.key->id, &Term::id) > 0;
    };
    // A match has no NULL in the key that it was found by.
    if (join == nullptr || join->pairs.empty() || !std::ranges::all_of(join->pairs, is_grouped)) {
      if (range.relation.kind != Relation::Kind::kTable) return absl::OkStatus();
      ASSIGN_OR_RETURN(const Uniqueness uniqueness,
                       statement_.Test(range, own_keys, Rule::kPrimary));
      if (uniqueness != Uniqueness::kUnique) return absl::OkStatus();
      ASSIGN_OR_RETURN(plan_.grouped_keys.emplace_back(),
                       statement_.ranges.KeyOf(range, own_keys, Rule::kPrimary));
    }
    std::ranges::copy_if(ungrouped, std::back_inserter(clauses_.group_by), is_own);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(add_columns_of(block_.ranges[0], nullptr));
  for (const BoundJoin& join : block_.joins) RETURN_IF_ERROR(add_columns_of(join.side, &join));
  return absl::OkStatus();
}

// Those that may raise come last already, so that they meet only rows that the joins keep.
void Select::OrderFilters(Terms& filters) {
  if (block_.joins.empty()) return;
  const auto may_raise = std::ranges::find_if(filters, &Term::may_raise);
  std::ranges::stable_sort(filters.begin(), may_raise, {}, [this](const Term* filter) {
    const RangeSet reads = statement_.ranges.Of(filter);
    size_t joins = block_.joins.size();
    while (joins > 0 && !reads.test(block_.joins[joins - 1].side.number)) --joins;
    const bool tests_match =
        joins > 0 && filter->id == IsNotNull(b_, block_.joins[joins - 1].side.row, 0)->id;
    return std::pair(joins, !tests_match);
  });
  // A probe that may raise must meet only the rows that the other filters keep.
  RangeSet risky;
  for (const BoundJoin& join : block_.joins) {
    const auto is_risky = [&](const Term* term) {
      return term != nullptr && (term->may_raise || (statement_.ranges.Of(term) & risky).any());
    };
    if (!is_risky(join.guard) && std::ranges::none_of(join.pairs, is_risky, &KeyPair::probe))
      continue;
    risky.set(join.side.number);
    std::ranges::stable_partition(filters, [&](const Term* filter) {
      return !statement_.ranges.Of(filter).test(join.side.number);
    });
  }
}

// Lists the columns that are read, and numbers them by that list instead of by the statement.
absl::Status Select::EmitRelations() {
  const Range& root = block_.ranges[0];
  plan_.root = root.relation;
  std::vector<const Range*> sides;
  int texts = 0;
  for (const BoundJoin& bound : block_.joins) {
    if (bound.unguarded) {
      sides.push_back(&*bound.unguarded);
      ASSIGN_OR_RETURN(plan_.joins.emplace_back(), EmitJoin(statement_, bound, texts));
    }
    sides.push_back(&bound.side);
    ASSIGN_OR_RETURN(plan_.joins.emplace_back(), EmitJoin(statement_, bound, texts));
    if (bound.unguarded) RETURN_IF_ERROR(Guard(b_, bound, plan_.joins.back().probes[0]));
  }
  absl::flat_hash_map<int, int> numbers;
  VisitScans(plan_, [&](const Expr& expr) {
    if (expr.op == Op::kColumn) numbers[expr.index] = -1;
  });

  int first_in_schema = 0;
  const auto add = [&](const Term* column, int in_schema, std::string name) {
    numbers[column->index] = static_cast<int>(plan_.columns.size());
    plan_.columns.push_back(first_in_schema + in_schema);
    plan_.column_names.push_back(std::move(name));
    return Expr{.op = Op::kColumn, .type = column->type.data, .index = numbers[column->index]};
  };
  const auto add_columns = [&](const Range& range, Join* join) {
    std::vector<int> used;
    for (int i = 0; i < std::ssize(range.columns); ++i) {
      if (!numbers.contains(range.columns[i]->index)) continue;
      used.push_back(i);
      const Type type = range.columns[i]->type;
      if (type.sql == SqlType::kEnum) plan_.enum_columns.push_back(FieldOf(range.names[i], type));
      if (join == nullptr) {
        add(range.columns[i], i, range.names[i]);
      } else {
        join->columns.push_back(
            add(range.columns[i], i, range.relation.name + "." + range.names[i]));
      }
    }
    statement_.NoteUse(range.relation, used);
    const int count = static_cast<int>(range.columns.size());
    if (join != nullptr) {
      join->first_in_schema = first_in_schema;
      join->row = add(range.row, count, "match in " + range.relation.name);
    }
    first_in_schema += count + (join != nullptr ? 1 : 0);
  };
  const auto note_use_of_key = [this](RelationKey& key) {
    for (Expr& value : key.values) {
      VisitTree(value, [&](const Expr& part) {
        if (part.op == Op::kColumn) statement_.NoteUse(key.relation, {&part.index, 1});
      });
    }
  };
  add_columns(root, nullptr);
  for (size_t i = 0; i < plan_.joins.size(); ++i) {
    add_columns(*sides[i], &plan_.joins[i]);
    note_use_of_key(plan_.joins[i].key);
  }
  std::ranges::for_each(plan_.grouped_keys, note_use_of_key);

  bool reads_outer = false;
  VisitScans(plan_, [&](Expr& expr) {
    if (expr.op != Op::kColumn) return;
    expr.index = numbers[expr.index];
    reads_outer |= expr.index < 0;
  });
  if (reads_outer) return Correlated(at_);
  return plan_.joins.empty() ? absl::OkStatus() : CheckExpandedSize(plan_, at_);
}

}  // namespace gpuagg::engine::sql

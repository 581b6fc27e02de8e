#include "server/compiler/staged_program.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "server/base/status.h"
#include "server/compiler/analysis.h"
#include "server/compiler/cutoff.h"
#include "server/compiler/domain_texts.h"
#include "server/compiler/group_bounds.h"
#include "server/compiler/prepared_plan.h"
#include "server/compiler/set_values.h"

namespace gpuagg::engine {
namespace {

using Code = GroupBounds::Code;

// Further keys nearly never decide, and the host breaks any ties that are left.
constexpr size_t kMaxSortTerms = 8;
// Every group runs these instructions, and more would make a launch long.
constexpr size_t kMaxGroupCode = 256;

// A selection's first sort key, if rows after the cutoff can be dropped without hiding an error.
std::optional<Collection> CutoffOf(const Plan& plan, const ScanInputs& inputs,
                                   const ScanStats& stats) {
  const Stage& last = plan.last_stage();
  if (!plan.selects_rows() || !last.limit || last.distinct || !last.filters.empty()) return {};
  Collection keys{.kind = Collection::Kind::kSortKeys, .state = Collection::kPosition};
  const std::vector<State>& states = plan.first_stage().states;
  if (!last.order_by.empty()) {
    const Expr* key = CutoffKey(plan);
    if (key == nullptr || !inputs.IsOrdered(*key) || Analyze(*key, inputs, stats).is_wide())
      return {};
    keys.state = plan.aggregates[last.order_by[0].expr.index].states.back();
    keys.descending = last.order_by[0].descending;
    keys.nulls_first = last.order_by[0].nulls_first;
  }
  const auto may_fail = [&](const State& state) {
    const bool is_key = keys.state >= 0 && state.args == states[keys.state].args;
    return !is_key && !state.args.empty() && Analyze(state.args[0], inputs, stats).may_fail;
  };
  if (std::ranges::any_of(states, may_fail)) return {};
  return keys;
}

// The host rolls up from all the groups. It also takes it that there were no rows if no entry comes
// back, and then makes the one group of a scan without keys, or a grand total. LIMIT leaves one.
bool MayDropGroups(const Plan& plan) {
  return !plan.first_stage().keys.empty() && !plan.rolls_up() &&
         (!plan.has_grand_total() || plan.last_stage().filters.empty());
}

// Compiles the last stage's HAVING, ORDER BY and LIMIT, as far as the device can apply them.
class PruningCompiler {
 public:
  PruningCompiler(const Plan& plan, const ScanInputs& inputs, const Source& source,
                  StagedProgram& staged)
      : plan_(plan),
        inputs_(inputs),
        source_(source),
        staged_(staged),
        bounds_(plan, staged.scan) {}

  void Run() {
    Code& code = staged_.group_code;
    const Stage& last = plan_.last_stage();
    for (const Expr& filter : last.filters) {
      const std::optional<Code> test = bounds_.OfCondition(filter);
      if (!test || code.size() > kMaxGroupCode) return;
      AppendTest(*test, kernels::kBoundAnd);
    }
    if (!last.limit || last.distinct) return;
    const size_t filter_size = code.size();
    if (!std::ranges::all_of(last.order_by, [this](const SortKey& key) { return Add(key); })) {
      code.resize(filter_size);
      staged_.sort_terms.clear();
      return;
    }
    // The host breaks ties by the keys.
    const std::vector<Expr>& keys = plan_.first_stage().keys;
    for (int key = 0; key < std::ssize(keys); ++key) {
      Add({.expr = {.op = Op::kKey, .type = keys[key].type, .index = key}});
    }
    if (bounded_term_.empty()) return;
    code.emplace_back();
    staged_.sort_terms.back().code = static_cast<uint32_t>(code.size());
    code.insert(code.end(), bounded_term_.begin(), bounded_term_.end());
  }

 private:
  void AppendTest(const Code& test, kernels::BoundOpcode join) {
    Code& code = staged_.group_code;
    code.insert(code.end(), test.begin(), test.end());
    code.push_back({.opcode = static_cast<uint16_t>(join)});
  }

  // The domain of a key, a minimum or a maximum.
  int DomainOf(const Expr& leaf) const {
    const EntryLayout& layout = staged_.scan.layout;
    return leaf.op == Op::kKey ? layout.keys[leaf.index].domain
                               : layout.states[plan_.aggregates[leaf.index].states[1]].domain;
  }

  // Returns false if the key may fail for a group in a way that the device cannot foresee.
  bool Add(const SortKey& key) {
    if (staged_.group_code.size() > kMaxGroupCode) return false;
    kernels::SortTerm term{.descending = key.descending, .nulls_first = key.nulls_first};
    const std::optional<kernels::GroupField> field = bounds_.ExactField(key.expr);
    bool is_usable = field.has_value();
    if (field) {
      term.field = *field;
      if (key.expr.type.is_text()) is_usable = UseText(DomainOf(key.expr), term);
    } else if (const std::optional<Code> code =
                   key.expr.op == Op::kKey ? std::nullopt : bounds_.OfNumber(key.expr)) {
      // The host evaluates it for every group that passes HAVING, whether or not it decides. The
      // device does so only for the first term.
      if (has_last_term_ || !staged_.sort_terms.empty()) AppendTest(*code, kernels::kBoundCheck);
      term.kind = kernels::kBoundedTerm;
      is_usable = true;
      if (!has_last_term_) bounded_term_ = *code;
    } else if (key.expr.op != Op::kKey) {
      return false;
    }
    if (is_usable && !has_last_term_) {
      staged_.sort_terms.push_back(term);
      staged_.reads_strings |= term.kind == kernels::kTextTerm;
    }
    has_last_term_ |= !is_usable || term.kind == kernels::kBoundedTerm ||
                      staged_.sort_terms.size() == kMaxSortTerms;
    return true;
  }

  // A text beyond the dictionary that starts the domain is not in the pool, so its group is kept.
  bool UseText(int domain, kernels::SortTerm& term) const {
    if (inputs_.domains[domain].is_ordered) return true;
    const std::optional<int> start = DomainTexts(inputs_, plan_.columns, source_).StartOf(domain);
    if (!start) return false;
    const SourceColumn& column = source_.columns[plan_.columns[*start]];
    term.kind = kernels::kTextTerm;
    term.strings = column.strings.table.first_word;
    term.code = static_cast<uint32_t>(column.dictionary->entries().size());
    return column.strings.pool != kNoPool;
  }

  const Plan& plan_;
  const ScanInputs& inputs_;
  const Source& source_;
  StagedProgram& staged_;
  GroupBounds bounds_;
  Code bounded_term_;
  bool has_last_term_ = false;
};

// An entry that nearly fills a cache line is given all of it, and so never costs two misses.
void PadToLine(EntryLayout& layout) {
  constexpr int kLineWords = 8;
  // The program's Merge bytes are padded to as many.
  static_assert(kLineWords == sizeof(uint64_t));
  if (layout.words < kLineWords && layout.words >= kLineWords * 3 / 4) layout.words = kLineWords;
}

// Whether each group has one entry, whose words a kernel's 16-bit offsets reach.
bool HasPlainEntries(const EntryLayout& layout) {
  const auto has_scales = [](const KeyField& key) { return key.scales_bit >= 0; };
  return layout.candidate_words == 0 && layout.parts.empty() &&
         std::ranges::none_of(layout.keys, has_scales) &&
         layout.words <= std::numeric_limits<uint16_t>::max();
}

}  // namespace

absl::StatusOr<StagedProgram> CompileStaged(const PreparedPlan& prepared, const ScanInputs& inputs,
                                            ScanStats stats, const Source& source) {
  const Plan& plan = prepared.plan;
  std::vector<Collection> collections = prepared.collections;
  if (std::optional<Collection> cutoff = CutoffOf(plan, inputs, stats)) collections = {*cutoff};
  stats.collections = collections;
  ASSIGN_OR_RETURN(Program scan, Compile(plan.first_stage(), inputs, stats));
  PadToLine(scan.layout);
  return AddLaterStages(plan, std::move(scan), inputs, stats, source);
}

absl::StatusOr<StagedProgram> AddLaterStages(const Plan& plan, Program program,
                                             const ScanInputs& inputs, const ScanStats& stats,
                                             const Source& source) {
  const Stage& scan = plan.first_stage();
  const std::span collections = stats.collections;
  StagedProgram staged{.scan = std::move(program)};
  const bool has_plain_entries = HasPlainEntries(staged.scan.layout);
  if (!has_plain_entries && !collections.empty()) {
    return absl::UnimplementedError("a group has several entries");
  }

  for (const Collection& collection : collections) {
    StagedProgram::Collector& collector =
        staged.collectors.emplace_back(StagedProgram::Collector{collection});
    const bool has_set = collection.kind == Collection::Kind::kDistinctValues ||
                         collection.kind == Collection::Kind::kCountedValues;
    if (has_set && !stats.collects_later) {
      const std::optional<ValueRange> range =
          RangeInSet(AnalyzeAll(scan.states[collection.state].args, inputs, stats));
      if (!range) return absl::UnimplementedError("a row value needs more than one word");
      collector.set.emplace(staged.scan.layout, *range);
    }
    for (const Percentile& percentile : collection.percentiles) {
      collector.fraction_cells.push_back(AddConstant({percentile.fraction}, staged.scan));
    }
  }

  const Stage& last = plan.last_stage();
  if (last.limit) staged.limit_cell = AddConstant({*last.limit}, staged.scan);
  if (last.offset) staged.offset_cell = AddConstant({*last.offset}, staged.scan);
  if (has_plain_entries && MayDropGroups(plan)) PruningCompiler(plan, inputs, source, staged).Run();
  staged.group_code.emplace_back();
  return staged;
}

}  // namespace gpuagg::engine

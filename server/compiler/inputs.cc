#include "server/compiler/inputs.h"

#include <algorithm>
#include <utility>

#include "server/compiler/code_tests.h"
#include "server/scalar/functions.h"

namespace gpuagg::engine {
namespace {

// A look-up table costs a row less than this many tests of its code do.
constexpr size_t kMaxCodeTests = 16;
constexpr size_t kMaxListedCodes = 64;

template <typename Predicate>
bool AnyNode(const Expr& expr, Predicate predicate) {
  return predicate(expr) ||
         std::ranges::any_of(expr.args, [&](const Expr& arg) { return AnyNode(arg, predicate); });
}

// The text column that `expr` reads, if it reads nothing else of a row.
std::optional<int> SoleTextColumn(const Expr& expr) {
  std::optional<int> column;
  const bool reads_more = AnyNode(expr, [&](const Expr& node) {
    if (node.op != Op::kColumn) return node.op == Op::kRowPosition;
    if (!column) column = node.index;
    return !node.type.is_text() || node.index != *column;
  });
  return reads_more ? std::nullopt : column;
}

bool IsOrdering(Op op) { return op >= Op::kLess && op <= Op::kGreaterOrEqual; }

// Counts the tests of a column's codes that `expr` combines. Past kMaxCodeTests if it does more.
size_t CodeTestsIn(const Expr& expr) {
  if (expr.op == Op::kConstant) return 0;
  if (IsCodeTest(expr)) return expr.args.size() <= 1 + kMaxListedCodes ? 1 : kMaxCodeTests + 1;
  if (expr.op < Op::kAnd || expr.op > Op::kCase) return kMaxCodeTests + 1;
  size_t tests = 0;
  for (const Expr& arg : expr.args) tests += CodeTestsIn(arg);
  return tests;
}

// What a kernel does with a text.
struct TextUse {
  bool meets_others = false;
  bool needs_order = false;
};

class InputFinder {
 public:
  InputFinder(StringCosts costs, const std::vector<Join>& joins)
      : found_{.joins = joins, .string_costs = costs} {
    // The host may have to probe for a row, which it does for one call.
    for (const Join& join : joins) {
      found_.inputs_use_parameters |= std::ranges::any_of(join.probes, UsesParameters);
    }
  }

  // Finds the inputs of `expr`, and the text constants that its value can be.
  void Collect(const Expr& expr, TextUse use = {}) {
    if (!ReadsRows(expr)) {
      if (expr.type.is_text()) CommonDomain(use).constants.push_back(expr);
      return;
    }
    if (found_.string_costs.Of(expr) > 0) {
      for (const Expr& arg : expr.args) {
        if (IsTextColumn(arg)) Collect(CodesOf(arg));
      }
      return;
    }
    // A look-up table that depends on a parameter is made anew for each call, and a numeric of
    // several words takes a table for each, so avoid those.
    const std::optional<int> column = expr.op == Op::kColumn ? expr.index : SoleTextColumn(expr);
    const auto suits_table = [&] {
      return !UsesParameters(expr) && WordCountOf(expr.type) == 1 &&
             CodeTestsIn(expr) > kMaxCodeTests && !found_.string_costs.IsReadIn(expr);
    };
    if (expr.op == Op::kColumn) return AddInput({*column, expr}, use);
    if (column && (NeedsHost(expr) || suits_table())) {
      return AddInput({*column, expr, /*needs_table=*/true}, use);
    }
    if (NeedsHost(expr)) {
      const std::vector<Expr> columns = ColumnsIn(expr);
      return AddInput({columns[0].index, expr, /*needs_table=*/true, columns}, use);
    }
    CollectArguments(expr, use);
  }

  // Zones can answer a code test, however long its list, but not a look-up table.
  void CollectFilter(const Expr& filter) {
    IsCodeTest(filter) ? CollectArguments(filter, {}) : Collect(filter);
  }

  // Adds the inputs of code_tests.h. REQUIRES: all the other inputs have been found.
  void CollectOwnCodes(const Expr& test) {
    if (found_.Find(test)) return;
    if (!IsCodeTest(test)) {
      for (const Expr& arg : test.args) CollectOwnCodes(arg);
      return;
    }
    const Expr& column = *std::ranges::find_if(test.args, ReadsRows);
    const std::optional<int> input = found_.Find(column);
    if (input && (uses_[*input].meets_others || uses_[*input].needs_order)) {
      AddInput({column.index, OwnCodesOf(column)}, {});
    }
  }

  // Gives each text input its domain.
  ScanInputs Finish() && {
    for (size_t i = 0; i < found_.inputs.size(); ++i) {
      Input& input = found_.inputs[i];
      if (!input.expr.type.is_text()) continue;
      const TextUse use = uses_[i];
      input.needs_table |= use.meets_others || use.needs_order;
      if (use.meets_others) {
        CommonDomain(use);
        input.domain = found_.common_domain;
        continue;
      }
      input.domain = static_cast<int>(found_.domains.size());
      TextDomain& domain = found_.domains.emplace_back();
      domain.is_ordered = use.needs_order;
      if (!input.needs_table) domain.column = input.column;
    }
    found_.has_text |= !found_.domains.empty();
    return std::move(found_);
  }

 private:
  void CollectArguments(const Expr& expr, TextUse use) {
    const bool compares = IsComparison(expr.op) || expr.op == Op::kIn || expr.op == Op::kIsNull;
    if (compares) {
      use = {.meets_others = std::ranges::count_if(expr.args, ReadsRows) > 1,
             .needs_order = IsOrdering(expr.op)};
    } else if (expr.type.is_text()) {
      use.meets_others = true;
      CommonDomain(use);
    }
    for (const Expr& arg : expr.args) {
      if (!compares || ReadsRows(arg)) Collect(arg, arg.type.is_text() ? use : TextUse());
    }
  }

  TextDomain& CommonDomain(TextUse use) {
    if (found_.common_domain == kNoDomain) {
      found_.common_domain = static_cast<int>(found_.domains.size());
      found_.domains.emplace_back();
    }
    TextDomain& domain = found_.domains[found_.common_domain];
    domain.is_ordered |= use.needs_order;
    return domain;
  }

  // Adds the input, unless it is there already. A table of numerics takes an input for each word.
  void AddInput(Input input, TextUse use) {
    const Expr expr = input.expr;
    if (const std::optional<int> known = found_.Find(expr)) {
      uses_[*known].meets_others |= use.meets_others;
      uses_[*known].needs_order |= use.needs_order;
      return;
    }
    found_.inputs_use_parameters |= UsesParameters(expr);
    found_.has_text |= input.needs_table;
    found_.has_per_row_inputs |= input.is_per_row();
    const Join* join = input.is_per_row() ? nullptr : FindJoin(found_.joins, input.column);
    input.is_joined = join != nullptr;
    found_.has_text |= input.is_joined;
    const int words = input.needs_table || input.is_joined ? WordCountOf(expr.type) : 1;
    for (int word = 0; word < words; ++word) {
      if (words > 1) input.expr = WordExpr(expr, word);
      found_.inputs.push_back(input);
      uses_.push_back(use);
    }
    if (join == nullptr) return;
    if (expr == join->row) {
      for (const Expr& probe : join->probes) Collect(probe);
    } else {
      Collect(join->row);
      // A bare text may turn out to need a table, once all its uses are known.
      if (input.needs_table || expr.type.is_text()) Collect(CodesOf({.index = input.column}));
    }
  }

  ScanInputs found_;
  std::vector<TextUse> uses_;  // as found_.inputs
};

}  // namespace

std::optional<int> ScanInputs::Find(const Expr& expr) const {
  const auto match = std::ranges::find_if(inputs, [&](const Input& input) {
    return (input.expr.op == Op::kNumericWord ? input.expr.args[0] : input.expr) == expr;
  });
  if (match == inputs.end()) return std::nullopt;
  return static_cast<int>(match - inputs.begin());
}

int ScanInputs::DomainOf(const Expr& expr) const {
  if (!expr.type.is_text()) return kNoDomain;
  const std::optional<int> input = Find(expr);
  return input ? inputs[*input].domain : common_domain;
}

bool ScanInputs::IsOrdered(const Expr& expr) const {
  const int domain = DomainOf(expr);
  return domain == kNoDomain || domains[domain].is_ordered;
}

ScanInputs FindInputs(const Stage& scan, const Expr* sort_key, StringCosts costs,
                      const std::vector<Join>& joins) {
  InputFinder finder(costs, joins);
  const bool has_one_row_a_group = !scan.keys.empty() && scan.keys[0].op == Op::kRowPosition;
  for (const Expr& filter : scan.filters) finder.CollectFilter(filter);
  // A grouping set has or lacks a whole key, and its parts may be in others too.
  ComputedKeys computed_keys = scan.key_sets.empty() ? ComputedKeys(scan.keys) : ComputedKeys();
  for (const Expr& key : computed_keys.ForKernel(scan.keys)) finder.Collect(key);
  for (const State& state : scan.states) {
    if (state.filter) finder.Collect(*state.filter);
    if (costs.IsReadFor(scan, state)) {
      finder.Collect(state.args[0]);
      finder.Collect(OwnCodesOf(state.args[0]));
      continue;
    }
    const bool is_extreme = state.kind == StateKind::kMin || state.kind == StateKind::kMax;
    for (const Expr& arg : state.args) {
      const bool is_sorted_by = sort_key != nullptr && arg == *sort_key;
      const bool compares_strings = is_sorted_by && costs.order > 0 && IsTextColumn(arg);
      if (compares_strings) finder.Collect(CodesOf(arg));
      const bool needs_order = is_sorted_by || (is_extreme && !has_one_row_a_group);
      finder.Collect(arg, {.needs_order = needs_order && !compares_strings});
    }
  }
  for (const Expr& filter : scan.filters) finder.CollectOwnCodes(filter);
  ScanInputs inputs = std::move(finder).Finish();
  inputs.computed_keys = std::move(computed_keys);
  return inputs;
}

void MakeTablesPerRow(ScanInputs& inputs) {
  for (Input& input : inputs.inputs) {
    if (input.needs_table) {
      input.row_columns = ColumnsIn(input.expr);
      input.is_joined = false;
    }
    inputs.has_per_row_inputs |= input.needs_table;
  }
}

bool NeedsHost(const Expr& expr) {
  if (expr.op == Op::kCast) return expr.type.is_text() || expr.args[0].type.is_text();
  return !expr.args.empty() && FunctionOf(expr.op).is_host_only_for(expr.type);
}

int WordCountOf(DataType type) {
  return type.is_unconstrained() ? kernels::kNumericWords : type.is_wide() ? 2 : 1;
}

Expr WordExpr(const Expr& numeric, int word) {
  return {.op = Op::kNumericWord, .type = {TypeId::kInt8}, .args = {numeric}, .index = word};
}

std::vector<Expr> ColumnsIn(const Expr& expr) {
  std::vector<Expr> columns;
  AnyNode(expr, [&](const Expr& node) {
    const bool is_new = node.op == Op::kColumn && std::ranges::count(columns, node) == 0;
    if (is_new) columns.push_back(node);
    return false;
  });
  return columns;
}

bool ReadsRows(const Expr& expr) {
  return AnyNode(
      expr, [](const Expr& node) { return node.op == Op::kColumn || node.op == Op::kRowPosition; });
}

bool UsesParameters(const Expr& expr) {
  return AnyNode(expr, [](const Expr& node) { return node.op == Op::kParameter; });
}

}  // namespace gpuagg::engine

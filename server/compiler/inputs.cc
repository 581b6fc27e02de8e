#include "server/compiler/inputs.h"

#include <algorithm>

#include "server/scalar/functions.h"

namespace gpuagg::engine {
namespace {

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

// Whether only the host can apply the operator. A kernel has a text's rank, but not its characters.
bool NeedsHost(const Expr& expr) {
  if (expr.op == Op::kCast) return expr.type.is_text() || expr.args[0].type.is_text();
  return !expr.args.empty() && FunctionOf(expr.op).is_host_only();
}

bool IsOrdering(Op op) { return op >= Op::kLess && op <= Op::kGreaterOrEqual; }

std::vector<Expr> ColumnsOf(const Expr& expr) {
  std::vector<Expr> columns;
  AnyNode(expr, [&](const Expr& node) {
    const bool is_new = node.op == Op::kColumn && std::ranges::count(columns, node) == 0;
    if (is_new) columns.push_back(node);
    return false;
  });
  return columns;
}

// Adds the input, unless it is there already. A table of numerics takes an input for each word.
void AddInput(Input input, ScanInputs& found) {
  const Expr expr = input.expr;
  if (found.Find(expr)) return;
  found.inputs_use_parameters |= UsesParameters(expr);
  found.has_text |= input.needs_table;
  found.has_per_row_inputs |= input.is_per_row();
  const int words = input.needs_table ? WordCountOf(expr.type) : 1;
  for (int word = 0; word < words; ++word) {
    if (words > 1) input.expr = WordExpr(expr, word);
    found.inputs.push_back(input);
  }
}

// Finds the inputs and the text constants of `expr`.
void Collect(const Expr& expr, ScanInputs& found) {
  if (!ReadsRows(expr)) {
    if (expr.type.is_text()) found.text_constants.push_back(expr);
    return;
  }
  // A look-up table that depends on a parameter is made anew for each call, and a numeric of
  // several words takes a table for each, so avoid those.
  const bool suits_table = !UsesParameters(expr) && WordCountOf(expr.type) == 1;
  const std::optional<int> column = expr.op == Op::kColumn ? expr.index : SoleTextColumn(expr);
  if (column && (expr.op == Op::kColumn || NeedsHost(expr) || suits_table)) {
    return AddInput({*column, expr, /*needs_table=*/SoleTextColumn(expr).has_value()}, found);
  }
  if (NeedsHost(expr)) {
    const std::vector<Expr> columns = ColumnsOf(expr);
    return AddInput({columns[0].index, expr, /*needs_table=*/true, columns}, found);
  }
  found.needs_text_order |= IsOrdering(expr.op) && expr.args[0].type.is_text();
  for (const Expr& arg : expr.args) Collect(arg, found);
}

}  // namespace

std::optional<int> ScanInputs::Find(const Expr& expr) const {
  const auto match = std::ranges::find_if(inputs, [&](const Input& input) {
    return (input.expr.op == Op::kNumericWord ? input.expr.args[0] : input.expr) == expr;
  });
  if (match == inputs.end()) return std::nullopt;
  return static_cast<int>(match - inputs.begin());
}

ScanInputs FindInputs(const Stage& scan, bool orders_texts) {
  ScanInputs found{.needs_text_order = orders_texts};
  const bool has_one_row_a_group = !scan.keys.empty() && scan.keys[0].op == Op::kRowPosition;
  for (const Expr& filter : scan.filters) Collect(filter, found);
  for (const Expr& key : scan.keys) Collect(key, found);
  for (const State& state : scan.states) {
    if (state.filter) Collect(*state.filter, found);
    for (const Expr& arg : state.args) Collect(arg, found);
    const bool is_extreme = state.kind == StateKind::kMin || state.kind == StateKind::kMax;
    found.needs_text_order |= is_extreme && !has_one_row_a_group && state.args[0].type.is_text();
  }
  found.has_text |= !found.text_constants.empty();

  const auto gives_text = [](const Input& input) { return input.expr.type.is_text(); };
  const auto text = std::ranges::find_if(found.inputs, gives_text);
  if (std::ranges::count_if(found.inputs, gives_text) == 1 && text->is_bare_column() &&
      !found.needs_text_order) {
    text->needs_table = false;
  }
  return found;
}

void MakeTablesPerRow(ScanInputs& inputs) {
  for (Input& input : inputs.inputs) {
    input.needs_table |= input.expr.type.is_text();
    if (input.needs_table) input.row_columns = ColumnsOf(input.expr);
    inputs.has_per_row_inputs |= input.needs_table;
  }
}

int WordCountOf(DataType type) {
  return type.is_unconstrained() ? kernels::kNumericWords : type.is_wide() ? 2 : 1;
}

Expr WordExpr(const Expr& numeric, int word) {
  return {.op = Op::kNumericWord, .type = {TypeId::kInt8}, .args = {numeric}, .index = word};
}

bool ReadsRows(const Expr& expr) {
  return AnyNode(
      expr, [](const Expr& node) { return node.op == Op::kColumn || node.op == Op::kRowPosition; });
}

bool UsesParameters(const Expr& expr) {
  return AnyNode(expr, [](const Expr& node) { return node.op == Op::kParameter; });
}

}  // namespace gpuagg::engine

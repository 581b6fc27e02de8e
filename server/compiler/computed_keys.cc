#include "server/compiler/computed_keys.h"

#include <algorithm>
#include <utility>

#include "server/compiler/inputs.h"
#include "server/scalar/functions.h"

namespace gpuagg::engine {
namespace {

// With more parts than keys and this many, the host works the keys out for each row instead.
constexpr size_t kMaxExtraParts = 16;

constexpr int kNoColumn = -1;
constexpr int kOtherColumns = -2;

struct Needs {
  int text_column = kNoColumn;  // the one that it reads, if it reads no other column
  bool host_per_row = false;
  bool may_fail = false;
};

Needs NeedsOf(const Expr& expr) {
  if (expr.op == Op::kColumn) return {expr.type.is_text() ? expr.index : kOtherColumns};
  Needs needs{.may_fail = !expr.args.empty() && FunctionOf(expr.op).can_fail};
  for (const Expr& arg : expr.args) {
    const Needs of_arg = NeedsOf(arg);
    if (of_arg.text_column != kNoColumn && of_arg.text_column != needs.text_column) {
      needs.text_column = needs.text_column == kNoColumn ? of_arg.text_column : kOtherColumns;
    }
    needs.host_per_row |= of_arg.host_per_row;
    needs.may_fail |= of_arg.may_fail;
  }
  needs.host_per_row |= needs.text_column == kOtherColumns && NeedsHost(expr);
  return needs;
}

bool IsComputed(const Expr& key) { return WordCountOf(key.type) == 1 && NeedsOf(key).host_per_row; }

}  // namespace

ComputedKeys::ComputedKeys(std::span<const Expr> keys) {
  if (std::ranges::none_of(keys, IsComputed)) return;
  const size_t most_parts = keys.size() + kMaxExtraParts;
  for (const Expr& key : keys) {
    if (!IsComputed(key)) {
      sources_.push_back({false, AddPart(key)});
      continue;
    }
    sources_.push_back({true, static_cast<int>(formulas_.size())});
    formulas_.push_back(key);
  }
  for (Expr& formula : formulas_) {
    if (TakeOutParts(formula, /*is_guarded=*/false, most_parts)) continue;
    *this = {};
    return;
  }
}

int ComputedKeys::AddPart(const Expr& part) {
  const auto index = std::ranges::find(parts_, part) - parts_.begin();
  if (index == std::ssize(parts_)) parts_.push_back(part);
  return static_cast<int>(index);
}

// Parameters go into parts too, so that a formula needs nothing but its entry.
bool ComputedKeys::TakeOutParts(Expr& expr, bool is_guarded, size_t most_parts) {
  if (!ReadsRows(expr) && !UsesParameters(expr)) return true;
  const Needs needs = NeedsOf(expr);
  // The kernel evaluates a part for every row, so it must not be what a CASE keeps from failing.
  // And grouping by `k || '-'` would take a look-up table only to make the groups of k.
  if (!needs.host_per_row && !(is_guarded && needs.may_fail) && expr.op != Op::kConcat) {
    expr = {.op = Op::kKey, .type = expr.type, .index = AddPart(expr)};
    return parts_.size() <= most_parts;
  }
  is_guarded |= !FunctionOf(expr.op).is_strict;
  return std::ranges::all_of(expr.args,
                             [&](Expr& arg) { return TakeOutParts(arg, is_guarded, most_parts); });
}

void ComputedKeys::Describe(EntryLayout& layout) const {
  if (empty()) return;
  layout.parts = std::exchange(layout.keys, {});
  layout.formulas = formulas_;
  for (const auto& [is_computed, index] : sources_) {
    layout.keys.push_back(is_computed ? KeyField{.formula = index} : layout.parts[index]);
  }
}

}  // namespace gpuagg::engine

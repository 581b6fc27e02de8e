#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "server/compiler/computed_keys.h"
#include "server/compiler/string_reads.h"
#include "server/plan/entries.h"
#include "server/plan/expression.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// A kernel holds a text as its number in a *text domain*. Texts that meet, in a comparison or as
// the results of a CASE, are in the scan's *common* domain. Any other input has one to itself.
struct TextDomain {
  // Set if the domain is the dictionary of this one of Plan::columns. The kernel then holds the
  // column's own codes, and the host has nothing to work out.
  std::optional<int> column;
  // Whether every other scan of the plan that holds that column's texts holds its codes too.
  bool is_coded_in_all_scans = false;
  // Whether the numbers sort as their texts do.
  bool is_ordered = false;
  // The constants that a row's value can be. One that is only compared is not in the domain.
  std::vector<Expr> constants;
};

// What a kernel loads for a row: a column, or a function that needs characters. The host works that
// out once for each entry of a text column's dictionary, or else for each different row.
struct Input {
  int column = 0;  // in Plan::columns
  Expr expr;
  // Whether the kernel looks the column's codes up in a table from the host.
  bool needs_table = false;
  // Every kColumn of `expr`, once, if it is worked out for each different row.
  std::vector<Expr> row_columns;
  int domain = kNoDomain;  // in ScanInputs::domains

  // Whether `column` is of a join's side. The kernel then loads the input for what another leaves
  // in the accumulator: for a row column that is the key, for an input that `needs_table` the
  // column's code, and otherwise the row column.
  bool is_joined = false;

  // Whether it is a side's column or its index, and so has a table in Query::joins.
  bool is_of_side() const { return is_joined && !needs_table; }
  bool is_per_row() const { return !row_columns.empty(); }
  bool is_bare_column() const { return expr.op == Op::kColumn; }
};

// What the host must supply for a scan's kernel to run.
struct ScanInputs {
  std::vector<Input> inputs;
  std::vector<TextDomain> domains;
  std::vector<Join> joins;  // the plan's
  int common_domain = kNoDomain;
  bool inputs_use_parameters = false;
  bool has_text = false;  // or joins: there are tables or texts to bind
  bool has_per_row_inputs = false;
  StringCosts string_costs;
  ComputedKeys computed_keys;

  bool has_tables() const { return std::ranges::any_of(inputs, &Input::needs_table); }

  // The input that stands for the whole of `expr`, if one does. If the host works out a numeric of
  // several words, each is an input, and this is the first of them.
  std::optional<int> Find(const Expr& expr) const;

  // These take a key of the scan, an argument of a state, or a part of one that a kernel evaluates.
  int DomainOf(const Expr& expr) const;
  // Whether what the kernel holds sorts as the value does. Only text may not.
  bool IsOrdered(const Expr& expr) const;
};

// `sort_key`, if it is given, is a value of a selection that the kernel must be able to compare.
ScanInputs FindInputs(const Stage& scan, const Expr* sort_key = nullptr, StringCosts costs = {},
                      const std::vector<Join>& joins = {});

// Makes every input that needs a table a per-row one. A query that has per-row inputs runs in
// small morsels, and a table of a whole dictionary would cost too much for each.
void MakeTablesPerRow(ScanInputs& inputs);

// Whether only the host can apply the operator. A kernel has a text's number, not its characters.
bool NeedsHost(const Expr& expr);

// The most words that a kernel needs for a value of this type.
int WordCountOf(DataType type);
// An Op::kNumericWord.
Expr WordExpr(const Expr& numeric, int word);

// Every kColumn of the expression, once.
std::vector<Expr> ColumnsIn(const Expr& expr);
bool ReadsRows(const Expr& expr);
bool UsesParameters(const Expr& expr);

}  // namespace gpuagg::engine

#pragma once

#include <optional>
#include <vector>

#include "server/plan/expression.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// What a kernel loads for a row: a column, or a function that needs characters. The host works that
// out once for each entry of a text column's dictionary, or else for each different row.
struct Input {
  int column = 0;  // in Plan::columns
  Expr expr;
  // Whether the kernel looks the column's codes up in a table from the host. It need not if the
  // column's dictionary serves as the scan's text domain.
  bool needs_table = false;
  // Every kColumn of `expr`, once, if it is worked out for each different row.
  std::vector<Expr> row_columns;

  bool is_per_row() const { return !row_columns.empty(); }
  bool is_bare_column() const { return expr.op == Op::kColumn; }
};

// What the host must supply for a scan's kernel to run.
struct ScanInputs {
  std::vector<Input> inputs;
  // The kernel's text constants. With the inputs' texts they make up the scan's text domain.
  std::vector<Expr> text_constants;
  bool needs_text_order = false;
  bool inputs_use_parameters = false;
  bool has_text = false;
  bool has_per_row_inputs = false;

  // The input that stands for the whole of `expr`, if one does. If the host works out a numeric of
  // several words, each is an input, and this is the first of them.
  std::optional<int> Find(const Expr& expr) const;
};

// `orders_texts` asks for a sorted text domain, even if the scan itself does not need one.
ScanInputs FindInputs(const Stage& scan, bool orders_texts);

// Makes every input that needs a table a per-row one. A query that has per-row inputs runs in
// small morsels, and a table of a whole dictionary would cost too much for each.
void MakeTablesPerRow(ScanInputs& inputs);

// The most words that a kernel needs for a value of this type.
int WordCountOf(DataType type);
// An Op::kNumericWord.
Expr WordExpr(const Expr& numeric, int word);

bool ReadsRows(const Expr& expr);
bool UsesParameters(const Expr& expr);

}  // namespace gpuagg::engine

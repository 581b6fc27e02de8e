#pragma once

#include <optional>
#include <vector>

#include "server/core/expression.h"
#include "server/core/plan.h"

namespace gpuagg::engine {

// What a kernel loads for a row: a column, or a function of one text column, which the host works
// out once for each dictionary entry.
struct Input {
  int column = 0;  // in Plan::columns
  Expr expr;
  // Whether a table from the host replaces the column's codes.
  bool needs_table = false;

  bool is_bare_column() const { return expr.op == Op::kColumn; }
};

// The line between a scan's per-row work and the host's.
struct ScanInputs {
  std::vector<Input> inputs;
  // The text constants that rows meet. With the inputs' texts they make up the scan's text domain.
  std::vector<Expr> text_constants;
  bool needs_text_order = false;
  bool inputs_use_parameters = false;
  bool has_text = false;
  // The input whose dictionary is the text domain as it stands, so that its codes need no table.
  std::optional<int> domain_input;

  // The input that stands for the whole of `expr`, if one does.
  std::optional<int> Find(const Expr& expr) const;
};

ScanInputs FindInputs(const Scan& scan);

bool ReadsRows(const Expr& expr);
bool UsesParameters(const Expr& expr);

}  // namespace gpuagg::engine

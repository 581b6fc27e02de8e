#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "server/data/column.h"
#include "server/data/time_zone.h"
#include "server/plan/expression.h"
#include "server/sql/parse/shape.h"

// Applications write their values into the SQL, so few texts recur, but their shapes do (see
// parse/shape.h). A literal that is only compared with something is therefore *lifted*: the plan
// has a hidden parameter in its place, after the statement's own, and a *rule* says how any text of
// the shape gives that parameter's value. Every other literal is *pinned*.
//
// Two literals are *twins* if the plan has one parameter for both, because they were written alike
// in the same test. Texts of one shape that agree in their pinned literals, their twins and the
// padded lengths of their lists are of one *variant*, and share a plan.

namespace gpuagg::engine::sql {

struct LiftRule {
  // How the formula's value becomes the parameter's.
  enum class Fit : uint8_t {
    kAsItIs,
    kNotNegative,
    // These restate a number or a time in `type`.
    kExactly,
    kRoundedDown,
    kRoundedUp,
  };

  struct Input {
    int literal = 0;
    DataType type;  // what it is read as; a numeric takes the precision and scale of its digits
  };

  std::vector<Input> inputs;
  Expr formula;  // its parameters are the inputs
  Fit fit = Fit::kAsItIs;
  DataType type;
  // If not 0, the one input is a list or an array. The rule then applies to each member, and gives
  // this many parameters, of which the last ones are repeats.
  size_t list_size = 0;
};

// What one plan makes of its text's literals.
struct LiftedLiterals {
  // Appends what tells the variants of this plan's shape apart.
  void AppendVariant(std::span<const Literal> literals, std::string& key) const;
  size_t bytes() const;

  std::vector<LiftRule> rules;  // in the order of their parameters
  std::vector<bool> is_pinned;  // for each literal
  std::vector<std::pair<int, int>> twins;
  bool are_used_after_scans = false;
  TimeZone time_zone;  // which the literals are read in
};

// How many parameters a list of this many members gets.
size_t PaddedListSize(size_t members);

// The values of a plan's hidden parameters. It keeps its memory from one text to the next.
class LiteralValues {
 public:
  // Applies the rules to a text of their variant. Returns false if one does not suit it, as with an
  // invalid date. The text must then be planned as it stands, which also gives any error.
  bool Read(const LiftedLiterals& lifted, std::span<const Literal> literals);
  void Clear();

  size_t size() const { return places_.size(); }
  // Appends a column of one row for each value. They point into `storage`, which is overwritten.
  void AppendColumns(std::string& storage, std::vector<ColumnView>& columns) const;

 private:
  class Reader;

  struct Place {
    DataType type;
    uint32_t first;
    uint32_t size;
  };

  std::string bytes_;
  std::vector<Place> places_;
};

}  // namespace gpuagg::engine::sql

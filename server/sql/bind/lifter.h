#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "server/sql/bind/term.h"
#include "server/sql/lifted_literals.h"
#include "server/sql/parse/parse.h"

// Decides which literals are lifted: see server/sql/lifted_literals.h.
//
// The statement is bound with its literals as constants, so it gets the usual types and errors. A
// constant that may be lifted also has a *formula* (Term::formula), which computes it from the
// literals. Casts and date arithmetic extend the formula, and whatever else uses the value drops
// it. If the formula reaches a comparison with something that varies, the constant is replaced.

namespace gpuagg::engine::sql {

class Builder;

// Whether the expression is made only of what a formula can follow.
bool MayHaveFormula(const Node& node);

class Lifter {
 public:
  // Lifts nothing.
  Lifter() = default;
  // `first` is for the first plan of the shape, if this is another variant.
  Lifter(absl::string_view sql, std::span<const Literal> literals, int first_parameter,
         const LiftedLiterals* first);

  bool is_active() const { return !literals_.empty(); }

  // Gives a formula to the term of a constant, if the lexer found the same.
  const Term* Track(Builder& b, const PgQuery__AConst& constant, const Term* term) const;
  // Gives a formula to each element of an array, if its text is a literal or a parameter.
  void TrackElements(Builder& b, const Term* text, Terms& elements) const;

  // Returns the parameter that replaces a constant, or null if it cannot be lifted. `tested` is
  // what it is compared with, or null for a row count.
  const Term* Lift(Builder& b, const Term* tested, const Term* constant, LiftRule::Fit fit,
                   DataType type);
  // Like Lift(), for all the members of a list. Returns none if they cannot be lifted.
  Terms LiftList(Builder& b, const Term* tested, const Terms& members, LiftRule::Fit fit);

  // Pins the literals of a constant's formula, or those that were lifted anywhere in the term.
  void Pin(const Term* term);

  // Ends a binding. Returns false if a literal was both lifted and pinned: the statement must then
  // be bound again, with this same object.
  bool Finish(const Builder& b, LiftedLiterals& lifted);

 private:
  int LiteralAt(int location) const;
  bool AreTwins(const LiftRule& a, const LiftRule& b) const;
  // Returns the index of the rule's first parameter. It reuses those of a twin.
  int AddRule(LiftRule rule, std::pair<int, int> test);
  void PinFormula(const Expr& formula);

  absl::string_view sql_;
  std::span<const Literal> literals_;
  int first_parameter_ = 0;
  const LiftedLiterals* first_ = nullptr;
  std::vector<bool> is_pinned_;

  // The rest is for one binding.
  std::vector<LiftRule> rules_;
  std::vector<int> rule_of_parameter_;
  std::vector<int> lift_counts_;  // for each literal
  std::vector<std::pair<int, int>> twins_;
  // The first parameter of a rule, by the ids of the two sides of its test.
  std::map<std::pair<int, int>, int> parameters_by_test_;
};

}  // namespace gpuagg::engine::sql

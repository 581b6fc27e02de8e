#include "server/sql/bind/lifter.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "server/sql/bind/builder.h"

namespace gpuagg::engine::sql {
namespace {

constexpr int kNoLiteral = -1;

// A formula's leaves are numbered by their literals. This one stands for any member of a list or
// element of an array, and Op::kParameter for a whole literal.
constexpr Op kMember = Op::kColumn;

const Expr& FirstLeaf(const Expr& formula) {
  return formula.args.empty() ? formula : FirstLeaf(formula.args[0]);
}

// Moves the leaves to the rule's inputs. Returns whether all of them are of this kind.
bool NumberInputs(Expr& formula, Op leaf, LiftRule& rule) {
  if (formula.op == Op::kParameter || formula.op == kMember) {
    rule.inputs.push_back({formula.index, formula.type});
    formula.index = static_cast<int>(rule.inputs.size()) - 1;
    return std::exchange(formula.op, Op::kParameter) == leaf;
  }
  return std::ranges::all_of(formula.args,
                             [&](Expr& arg) { return NumberInputs(arg, leaf, rule); });
}

bool Spells(const Literal& literal, const PgQuery__AConst& constant) {
  std::string storage;
  const absl::string_view text = Unquote(literal.text, storage);
  if (literal.kind >= Literal::Kind::kString) {
    return constant.val_case == PG_QUERY__A__CONST__VAL_SVAL && text == constant.sval->sval;
  }
  if (constant.val_case == PG_QUERY__A__CONST__VAL_FVAL) return text == constant.fval->fval;
  int32_t value = 0;
  return constant.val_case == PG_QUERY__A__CONST__VAL_IVAL && absl::SimpleAtoi(text, &value) &&
         value == constant.ival->ival;
}

}  // namespace

bool MayHaveFormula(const Node& node) {
  const auto all = [](Nodes nodes) {
    return std::ranges::all_of(nodes, [](const Node* part) { return MayHaveFormula(*part); });
  };
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_A_CONST:
    case PG_QUERY__NODE__NODE_PARAM_REF:
      return true;
    case PG_QUERY__NODE__NODE_A_ARRAY_EXPR:
      return all({node.a_array_expr->elements, node.a_array_expr->n_elements});
    case PG_QUERY__NODE__NODE_COLLATE_CLAUSE:
      return MayHaveFormula(*node.collate_clause->arg);
    case PG_QUERY__NODE__NODE_TYPE_CAST: {
      // Whether a cast to numeric(p, s) does anything depends on the literal's digits.
      const PgQuery__TypeName& type = *node.type_cast->type_name;
      return (type.n_typmods == 0 || NameOf(Nodes(type.names, type.n_names)) != "numeric") &&
             MayHaveFormula(*node.type_cast->arg);
    }
    case PG_QUERY__NODE__NODE_A_EXPR: {
      const PgQuery__AExpr& expression = *node.a_expr;
      const std::string name = NameOf(Nodes(expression.name, expression.n_name));
      return expression.kind == PG_QUERY__A__EXPR__KIND__AEXPR_OP &&
             (name == "+" || name == "-" || name == "*" || name == "/") &&
             MayHaveFormula(*expression.rexpr) &&
             (expression.lexpr == nullptr || MayHaveFormula(*expression.lexpr));
    }
    case PG_QUERY__NODE__NODE_FUNC_CALL: {
      const PgQuery__FuncCall& call = *node.func_call;
      const std::string name = NameOf(Nodes(call.funcname, call.n_funcname));
      return (name == "date_trunc" || name == "timezone" || name == "to_timestamp" ||
              name == "lower" || name == "upper" || SqlTypeNamed(name)) &&
             all({call.args, call.n_args});
    }
    default:
      return false;
  }
}

Lifter::Lifter(absl::string_view sql, std::span<const Literal> literals, int first_parameter,
               const LiftedLiterals* first)
    : sql_(sql),
      literals_(literals),
      first_parameter_(first_parameter),
      first_(first),
      is_pinned_(first != nullptr ? first->is_pinned : std::vector<bool>(literals.size())),
      lift_counts_(literals.size()) {}

int Lifter::LiteralAt(int location) const {
  if (location < 0) return kNoLiteral;
  const char* place = sql_.data() + location;
  const auto found = std::ranges::partition_point(literals_, [&](const Literal& literal) {
    return literal.parameter == Literal::kInText && literal.text.end() <= place;
  });
  if (found == literals_.end() || found->parameter != Literal::kInText) return kNoLiteral;
  const bool is_there =
      found->is_list() ? found->text.data() <= place : found->text.data() == place;
  return is_there ? static_cast<int>(found - literals_.begin()) : kNoLiteral;
}

const Term* Lifter::Track(Builder& b, const PgQuery__AConst& constant, const Term* term) const {
  const int index = LiteralAt(constant.location);
  if (index == kNoLiteral || is_pinned_[index]) return term;
  const Literal& literal = literals_[index];
  if (!literal.is_list() && !Spells(literal, constant)) return term;
  return b.WithFormula(term, {.op = literal.is_list() ? kMember : Op::kParameter,
                              .type = term->type.data,
                              .index = index});
}

void Lifter::TrackElements(Builder& b, const Term* text, Terms& elements) const {
  int index = kNoLiteral;
  if (text->op == Op::kParameter) {
    const auto found = std::ranges::find(literals_, text->index, &Literal::parameter);
    if (found != literals_.end()) index = static_cast<int>(found - literals_.begin());
  } else if (text->formula != nullptr && text->formula->op == Op::kParameter) {
    index = text->formula->index;
  }
  if (index == kNoLiteral || is_pinned_[index]) return;
  if (literals_[index].kind != Literal::Kind::kArray) return;
  for (const Term*& element : elements) {
    element = b.WithFormula(element, {.op = kMember, .type = {TypeId::kText}, .index = index});
  }
}

const Term* Lifter::Lift(Builder& b, const Term* tested, const Term* constant, LiftRule::Fit fit,
                         DataType type) {
  if (constant->formula == nullptr || (tested != nullptr && !tested->varies)) return nullptr;
  LiftRule rule{.formula = *constant->formula, .fit = fit, .type = type};
  if (!NumberInputs(rule.formula, Op::kParameter, rule)) return nullptr;
  // Row counts are never twins, since sharing one gains nothing.
  const int id = tested != nullptr ? tested->id : ~static_cast<int>(rules_.size());
  return b.LiftedParameter(type, AddRule(std::move(rule), {id, constant->id}), constant->at);
}

Terms Lifter::LiftList(Builder& b, const Term* tested, const Terms& members, LiftRule::Fit fit) {
  const DataType type = tested->type.data;
  const auto lacks_formula = [](const Term* member) { return member->formula == nullptr; };
  if (!tested->varies || (type.is_wide() && type.is_numeric()) || type.is_unconstrained() ||
      members.size() > kMaxLiftedListSize || std::ranges::any_of(members, lacks_formula)) {
    return {};
  }
  const auto leaf_of = [](const Term* member) -> const Expr& {
    return FirstLeaf(*member->formula);
  };
  Terms parameters;
  if (leaf_of(members[0]).op != kMember) {
    for (const Term* member : members) parameters.push_back(Lift(b, tested, member, fit, type));
    return std::ranges::count(parameters, nullptr) == 0 ? parameters : Terms();
  }

  const int index = leaf_of(members[0]).index;
  const Literal& literal = literals_[index];
  const auto is_member = [&](const Term* member) {
    return leaf_of(member).op == kMember && leaf_of(member).index == index;
  };
  if (!std::ranges::all_of(members, is_member)) return {};
  if (literal.is_list() && members.size() != literal.count) return {};
  // The formula for the widest kind of number in a list suits the narrower ones too.
  const Term* widest =
      std::ranges::max(members, {}, [&](const Term* member) { return leaf_of(member).type.id; });
  const int size = static_cast<int>(PaddedListSize(literal.count));
  LiftRule rule{.formula = *widest->formula, .fit = fit, .type = type};
  rule.list_size = size;
  if (!NumberInputs(rule.formula, kMember, rule) || rule.inputs.size() != 1) return {};
  const int first = AddRule(std::move(rule), {tested->id, widest->id});
  for (int i = 0; i < size; ++i)
    parameters.push_back(b.LiftedParameter(type, first + i, widest->at));
  return parameters;
}

bool Lifter::AreTwins(const LiftRule& a, const LiftRule& b) const {
  const auto are_alike = [&](const LiftRule::Input& x, const LiftRule::Input& y) {
    if (x.literal == y.literal) return true;
    // Only the first plan's twins are compared when a text's variant is found.
    return literals_[x.literal].text == literals_[y.literal].text &&
           (first_ == nullptr ||
            std::ranges::binary_search(first_->twins, std::pair(x.literal, y.literal)));
  };
  return a.formula == b.formula && a.fit == b.fit && a.type == b.type &&
         a.list_size == b.list_size && std::ranges::equal(a.inputs, b.inputs, are_alike);
}

int Lifter::AddRule(LiftRule rule, std::pair<int, int> test) {
  for (const LiftRule::Input& input : rule.inputs) ++lift_counts_[input.literal];
  const int next = static_cast<int>(rule_of_parameter_.size());
  const auto [known, is_new] = parameters_by_test_.try_emplace(test, next);
  if (!is_new) {
    const LiftRule& twin = rules_[rule_of_parameter_[known->second]];
    if (AreTwins(twin, rule)) {
      for (size_t i = 0; i < rule.inputs.size(); ++i) {
        const std::pair pair(twin.inputs[i].literal, rule.inputs[i].literal);
        if (pair.first != pair.second) twins_.push_back(pair);
      }
      return first_parameter_ + known->second;
    }
  }
  rule_of_parameter_.insert(rule_of_parameter_.end(), std::max<size_t>(rule.list_size, 1),
                            static_cast<int>(rules_.size()));
  rules_.push_back(std::move(rule));
  return first_parameter_ + next;
}

void Lifter::PinFormula(const Expr& formula) {
  if (formula.op == Op::kParameter || formula.op == kMember) is_pinned_[formula.index] = true;
  for (const Expr& arg : formula.args) PinFormula(arg);
}

void Lifter::Pin(const Term* term) {
  if (term->formula != nullptr) return PinFormula(*term->formula);
  if (!term->has_lifted) return;
  // Terms share their arguments, so each is visited once.
  absl::flat_hash_set<int> seen;
  for (Terms left = {term}; !left.empty();) {
    const Term* next = left.back();
    left.pop_back();
    if (!next->has_lifted || !seen.insert(next->id).second) continue;
    left.insert(left.end(), next->args.begin(), next->args.end());
    if (next->op != Op::kParameter) continue;
    const LiftRule& rule = rules_[rule_of_parameter_[next->index - first_parameter_]];
    for (const LiftRule::Input& input : rule.inputs) is_pinned_[input.literal] = true;
  }
}

bool Lifter::Finish(const Builder& b, LiftedLiterals& lifted) {
  for (const auto& [first, second] : twins_) {
    if (is_pinned_[first]) is_pinned_[second] = true;
  }
  bool is_settled = true;
  for (size_t i = 0; i < literals_.size(); ++i) {
    // A parameter can be used many times, and every use of its value must have been lifted.
    const int parameter = literals_[i].parameter;
    const bool has_other_use = parameter != Literal::kInText &&
                               b.parameters().structural_uses(parameter) != lift_counts_[i];
    if (lift_counts_[i] == 0 || has_other_use) is_pinned_[i] = true;
    is_settled &= !is_pinned_[i] || lift_counts_[i] == 0;
  }
  std::ranges::sort(twins_);
  lifted = {std::exchange(rules_, {}), is_pinned_, std::exchange(twins_, {})};
  lifted.time_zone = b.time_zone();
  rule_of_parameter_.clear();
  parameters_by_test_.clear();
  std::ranges::fill(lift_counts_, 0);
  return is_settled;
}

}  // namespace gpuagg::engine::sql

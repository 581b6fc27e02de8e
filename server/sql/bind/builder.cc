#include "server/sql/bind/builder.h"

#include <algorithm>
#include <utility>

#include "server/data/enum_type.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/functions.h"
#include "server/scalar/number_functions.h"
#include "server/scalar/time_functions.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

constexpr size_t kTextBytesPerNode = 64;
// Terms are made twice for a grouped query, and some only on the way to others.
constexpr size_t kMaxWork = 6 * kMaxPlanNodes;

absl::Status TooLarge(int at) {
  return PastLimit(sql_state::kStatementTooComplex, at,
                   "the query's expressions are too large; the limit is ", kMaxPlanNodes,
                   " operators and operands");
}

bool CastMayRaise(DataType from, DataType to) {
  if (from == to || to.is_text() || from.id == TypeId::kBool || to.id == TypeId::kBool) {
    return from.is_text() && !to.is_text();
  }
  if (to.is_float()) return !from.is_exact_number() && from.id != TypeId::kFloat4;
  if (to.is_unconstrained()) return !from.is_exact_number();
  if (from.is_integer() && to.is_integer()) return to.id < from.id;
  if (from.is_exact_number() && to.is_numeric()) {
    return to.scale < from.scale || WholeDigits(to) < WholeDigits(from);
  }
  return from.id != TypeId::kTimestamp && from.id != TypeId::kTimestampTz &&
         from.id != TypeId::kTime;
}

bool OperatorMayRaise(const Term& term) {
  if (term.op == Op::kCast) {
    return OptionOfIndex(term.index) == 0 && CastMayRaise(term.args[0]->type.data, term.type.data);
  }
  return FunctionOf(term.op).can_fail;
}

size_t OperatorCost(const Term& term) {
  if (term.op == Op::kCast) {
    const SqlType from = term.args[0]->sql();
    if (from == term.sql()) return 0;
    return from == SqlType::kText || term.sql() == SqlType::kText ? 2 * kCallCost : kCallCost;
  }
  return term.op <= Op::kCoalesce ? 0 : kCallCost;
}

// Notes an operator that only the host can compute, if its arguments differ from row to row. That
// is quick for one text column and slow for other text. For a numeric it is too slow to offer.
void NoteHostOperator(Term& term, int at) {
  if (!term.reads_column() || !FunctionOf(term.op).is_host_only_for(term.type.data)) return;
  if (term.op == Op::kToChar) return;  // it counts as a cast to text
  if (std::ranges::count(term.args, SqlType::kText, &Term::sql) > 0) {
    term.needs_host |= term.text_column == Term::kOtherColumns;
    return;
  }
  const absl::Status refusal =
      Unsupported(at, DisplayName(term.op, term.index),
                  " of a numeric in a filter, a key or an aggregate's argument");
  term.per_row_refusal.Update(
      WithMessage(refusal, absl::StrCat(refusal.message(), "; cast it to float8")));
}

void InheritFromArguments(Term& term) {
  for (const Term* arg : term.args) {
    term.at = std::min(term.at, arg->at);
    if (arg->reads_column() && arg->text_column != term.text_column) {
      term.text_column = term.reads_column() ? Term::kOtherColumns : arg->text_column;
    }
    term.needs_host |= arg->needs_host;
    term.varies |= arg->varies;
    term.has_aggregate |= arg->has_aggregate;
    term.may_raise |= arg->may_raise;
    term.has_lifted |= arg->has_lifted;
    // Sizes can double at each level, so they saturate.
    term.size = std::min(term.size + arg->size, kMaxWork);
    term.cost = std::min(term.cost + arg->cost, kMaxWork);
    term.failure.Update(arg->failure);
    term.per_row_refusal.Update(arg->per_row_refusal);
    // It is held as a text, which would not compare or convert as the array does.
    if (arg->op == Op::kArrayText) {
      term.failure.Update(Unsupported(arg->at, "an array of percentiles inside an expression"));
    }
  }
}

// Marks a per-row cast to or from text as the host's work, since no device handles characters.
void NoteCastOfText(Term& term) {
  const bool is_cast = term.op == Op::kCast || term.op == Op::kToChar;
  if (!is_cast || term.text_column != Term::kOtherColumns) return;
  const Term& arg = *term.args[0];
  term.needs_host |= arg.type.data.is_text() != term.type.data.is_text();
}

// Gives a cast between text and an enum the labels that it needs.
void AttachLabels(Term& cast) {
  const Type& from = cast.args[0]->type;
  const EnumType* type = from.data.is_text()        ? cast.type.enum_type
                         : cast.type.data.is_text() ? from.enum_type
                                                    : nullptr;
  if (type == nullptr) return;
  cast.value = type->packed();
  cast.size += type->packed().size() / kTextBytesPerNode;
}

template <typename T>
void AppendBytes(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Bytes that identify a term. Its arguments count by their ids, which keeps the bytes few.
std::string Signature(const Term& term) {
  std::string out;
  AppendBytes(out, term.op);
  AppendBytes(out, term.type.sql);
  AppendBytes(out, term.type.data);
  AppendBytes(out, term.index);
  for (const Term* arg : term.args) AppendBytes(out, arg->id);
  AppendBytes(out, static_cast<char>(term.value.index()));
  if (const auto* integer = std::get_if<Int128>(&term.value)) AppendBytes(out, *integer);
  if (const auto* real = std::get_if<double>(&term.value)) AppendBytes(out, *real);
  if (const auto* numeric = std::get_if<Numeric>(&term.value)) AppendBytes(out, *numeric);
  if (const auto* text = std::get_if<std::string>(&term.value)) out += *text;
  if (term.op == Op::kConstant) absl::StrAppend(&out, term.wide_literal, term.failure.message());
  return out;
}

// Replaces each parameter with its value. Returns whether all of them have one.
absl::StatusOr<bool> Substitute(Expr& expr, Parameters& parameters) {
  if (expr.op == Op::kParameter) {
    if (parameters.IsClock(expr.index)) {
      return absl::UnimplementedError(
          "the current time in a value that shapes the plan is not supported");
    }
    if (IsSubqueryParameter(expr.index)) {
      return absl::UnimplementedError("a subquery is not supported where a value shapes the plan");
    }
    ASSIGN_OR_RETURN(std::optional<Value> value, parameters.StructuralValue(expr.index));
    if (!value) return false;
    expr = {.type = expr.type, .value = *std::move(value)};
  }
  bool complete = true;
  for (Expr& arg : expr.args) {
    ASSIGN_OR_RETURN(const bool known, Substitute(arg, parameters));
    complete &= known;
  }
  return complete;
}

}  // namespace

const Term* Builder::Add(Term term) {
  std::string signature = Signature(term);
  work_ += 1 + signature.size() / kTextBytesPerNode;
  term.id = ids_.try_emplace(std::move(signature), static_cast<int>(ids_.size())).first->second;
  return &terms_.emplace_back(std::move(term));
}

const Term* Builder::Constant(Type type, Value value, int at) {
  const auto* text = std::get_if<std::string>(&value);
  const size_t size = 1 + (text == nullptr ? 0 : text->size() / kTextBytesPerNode);
  return Add({.type = type, .value = std::move(value), .at = at, .size = size});
}

const Term* Builder::Leaf(Op op, Type type, int index, int at) {
  Term term{.op = op, .type = type, .index = index, .at = at};
  if (op == Op::kColumn) term.text_column = type.data.is_text() ? index : Term::kOtherColumns;
  term.varies = op != Op::kParameter;
  term.has_aggregate = op == Op::kAggregate;
  return Add(std::move(term));
}

const Term* Builder::LiftedParameter(DataType type, int index, int at) {
  return Add({.op = Op::kParameter, .type = type, .index = index, .at = at, .has_lifted = true});
}

const Term* Builder::Failure(Type type, absl::Status failure, int at,
                             absl::string_view wide_literal) {
  return Add({.type = type,
              .at = at,
              .failure = At(at, std::move(failure)),
              .wide_literal = {wide_literal.data(), wide_literal.size()}});
}

const Term* Builder::Apply(Op op, Type type, Terms args, int at, int index) {
  if (is_version_1_ && std::ranges::any_of(args, &Term::reads_column)) {
    type.data.precision = std::min<uint8_t>(type.data.precision, kMaxNarrowDigits);
    for (const Term*& arg : args) arg = FitRow(arg);
  }
  Term term{.op = op, .type = type, .args = std::move(args), .index = index, .at = at};
  InheritFromArguments(term);
  if (op == Op::kCast) AttachLabels(term);
  if (term.failure.ok()) {
    if (FunctionOf(op).is_strict && std::ranges::any_of(term.args, &Term::is_null))
      return Null(type, term.at);
    if (op != Op::kRaise && std::ranges::all_of(term.args, &Term::is_constant)) return Fold(term);
  }
  NoteCastOfText(term);
  term.may_raise |= OperatorMayRaise(term);
  if (term.varies) term.cost += OperatorCost(term);
  NoteHostOperator(term, at);
  return Add(std::move(term));
}

Expr Builder::Expand(const Term& term) {
  if (term.op == Op::kCast && term.index == kShorteningCast) {
    return {kShortenFloat, term.type.data, {Expand(*term.args[0])}};
  }
  // A cast between equal DataTypes changes only the SqlType, which an Expr does not have.
  if (term.op == Op::kCast && term.args[0]->type.data == term.type.data) {
    return Expand(*term.args[0]);
  }
  Expr expr{.op = term.op, .type = term.type.data, .index = term.index, .value = term.value};
  // In `$1 IS NULL OR x = $1`, the type is found after the first use.
  if (term.op == Op::kParameter && !term.has_lifted && !parameters_.IsClock(term.index) &&
      !IsSubqueryParameter(term.index)) {
    expr.type = parameters_.Use(term.index).data;
  }
  expr.args.reserve(term.args.size());
  for (const Term* arg : term.args) expr.args.push_back(Expand(*arg));
  return expr;
}

absl::StatusOr<Value> Builder::Compute(Expr expr) const {
  if (is_version_1_) ReplaceVersion1Operators(expr);
  return Evaluate(expr, {});
}

const Term* Builder::Fold(const Term& term) {
  size_t work = term.size;
  // Matching one text against another may take the product of their lengths.
  if (FunctionOf(term.op).is_host_only() && term.args.size() > 1 && term.op != Op::kConcat) {
    work += (term.args[0]->size - 1) * (term.args[1]->size - 1) * kTextBytesPerNode;
  }
  if (absl::Status spent = Spend(work, term.at); !spent.ok()) {
    return Failure(term.type, std::move(spent), term.at);
  }
  absl::StatusOr<Value> value = Compute(Expand(term));
  if (!value.ok()) return Failure(term.type, value.status(), term.at);
  const Term* constant = Constant(term.type, *std::move(value), term.at);
  std::optional<Expr> formula = FormulaOf(term);
  return formula ? WithFormula(constant, *std::move(formula)) : constant;
}

// The type of a numeric constant depends on its digits. So a formula has a numeric only as a bare
// literal, or under a cast to another type.
std::optional<Expr> Builder::FormulaOf(const Term& term) {
  const auto has_formula = [](const Term* arg) { return arg->formula != nullptr; };
  if (term.op < Op::kAdd || term.sql() == SqlType::kNumeric ||
      std::ranges::none_of(term.args, has_formula)) {
    return std::nullopt;
  }
  Expr formula{.op = term.op, .type = term.type.data, .index = term.index, .value = term.value};
  for (const Term* arg : term.args) {
    formula.args.push_back(has_formula(arg) ? *arg->formula : Expand(*arg));
    if (formula.args.back().type != arg->type.data) return std::nullopt;
    if (arg->sql() == SqlType::kNumeric && term.op != Op::kCast) return std::nullopt;
  }
  if (term.op == Op::kCast && formula.args[0].type == formula.type) return formula.args[0];
  return formula;
}

const Term* Builder::FitRow(const Term* term) {
  if (!is_version_1_ || !term->type.data.is_wide() || term->sql() != SqlType::kNumeric) return term;
  return Apply(Op::kCast, DataType::Numeric(kMaxNarrowDigits, term->type.data.scale), {term},
               term->at);
}

Term* Builder::Copy(const Term* term) {
  work_ += term->args.empty() ? term->size : term->args.size();
  return &terms_.emplace_back(*term);
}

const Term* Builder::WithLocation(const Term* term, int at) {
  if (term->at == at) return term;
  Term* copy = Copy(term);
  copy->at = at;
  return copy;
}

const Term* Builder::WithFormula(const Term* term, Expr formula) {
  if (!term->is_constant() || term->is_null()) return term;
  Term* copy = Copy(term);
  copy->formula = std::make_shared<const Expr>(std::move(formula));
  return copy;
}

const Term* Builder::WithStandIn(const Term* term, const Term* stand_in) {
  Term* copy = Copy(term);
  copy->stand_in = stand_in;
  return copy;
}

const Term* Builder::WithCost(const Term* term, size_t cost) {
  if (!term->varies || term->cost == cost) return term;
  Term* copy = Copy(term);
  copy->cost = cost;
  return copy;
}

absl::StatusOr<Expr> Builder::Emit(const Term* term) {
  RETURN_IF_ERROR(term->failure);
  emitted_ += term->size;
  if (emitted_ > kMaxPlanNodes) return TooLarge(term->at);
  RETURN_IF_ERROR(Spend(0, term->at));
  return Expand(*term);
}

absl::StatusOr<Expr> Builder::EmitPerRow(const Term* term) {
  RETURN_IF_ERROR(term->per_row_refusal);
  return Emit(FitRow(term));
}

absl::StatusOr<std::optional<Value>> Builder::ValueNow(const Term* term, absl::string_view what) {
  if (term->varies) return Unsupported(term->at, what, " that is not a constant or a parameter");
  RETURN_IF_ERROR(term->failure);
  RETURN_IF_ERROR(Spend(term->size, term->at));
  Expr expr = Expand(*term);
  const absl::StatusOr<bool> known = Substitute(expr, parameters_);
  if (!known.ok()) return At(term->at, known.status());
  if (!*known) return std::nullopt;
  absl::StatusOr<Value> value = Compute(std::move(expr));
  if (!value.ok()) return At(term->at, value.status());
  if (const auto* text = std::get_if<std::string>(&*value)) {
    work_ += text->size() / kTextBytesPerNode;
  }
  return *std::move(value);
}

absl::Status Builder::Spend(size_t work, int at) {
  work_ += work;
  if (work_ > kMaxWork) return TooLarge(at);
  // A term also has its arguments, and its signature in `ids_`.
  constexpr size_t kBytesPerTerm = sizeof(Term) + 128;
  charge_status_.Update(charge_.Cover(terms_.size() * kBytesPerTerm + work_ * kTextBytesPerNode +
                                      emitted_ * sizeof(Expr)));
  return charge_status_;
}

}  // namespace gpuagg::engine::sql

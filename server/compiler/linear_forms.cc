#include "server/compiler/linear_forms.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"

namespace gpuagg::engine {
namespace {

std::optional<Int128> LiteralOf(const Node& node) {
  const bool is_literal = node.expr->op == Op::kConstant && !node.may_be_null && !node.may_fail;
  return is_literal ? std::optional(node.range.least) : std::nullopt;
}

// The form of a sum's or a count's argument, if nothing is lost by not evaluating it.
std::optional<LinearForm> SummableForm(const Node& node) {
  if (!node.expr->type.is_exact_number() || node.is_wide()) return std::nullopt;
  const LinearForm form = LinearForm::Of(node);
  return form.may_overflow ? std::nullopt : std::optional(form);
}

// A key's bits must sort as its values do, with or without KeyField::base added. So they must grow
// with the values, and can count steps only from a least value that exists.
LinearForm FormOfKey(const Node& key) {
  const LinearForm form = LinearForm::Of(key);
  return form.factor == 1 || (form.factor > 1 && !form.may_overflow) ? form : LinearForm{&key};
}

}  // namespace

LinearForm LinearForm::Of(const Node& node) {
  const Expr& expr = *node.expr;
  if (node.kind != Node::Kind::kOperator || node.works_in_slots || !IsIntegerArithmetic(expr)) {
    return {&node};
  }
  // This step is factor * varying + offset.
  const Node* varying = &node.args.front();
  Int128 factor = 1;
  Int128 offset = 0;
  if (expr.op == Op::kCast) {
    factor = PowerOfTen(expr.type.scale - expr.args[0].type.scale);
  } else {
    const std::optional<Int128> left = LiteralOf(node.args[0]);
    const std::optional<Int128> literal = left ? left : LiteralOf(node.args[1]);
    if (!literal) return {&node};
    if (left) varying = &node.args[1];
    (expr.op == Op::kMultiply ? factor : offset) = *literal;
    if (expr.op == Op::kSubtract) (left ? factor : offset) *= -1;
  }
  const LinearForm inner = Of(*varying);
  offset += factor * inner.offset;
  factor *= inner.factor;
  if (!ValueRange().Contains({std::min(factor, offset), std::max(factor, offset)})) return {&node};
  return {inner.base, static_cast<int64_t>(factor), static_cast<int64_t>(offset),
          inner.may_overflow || node.may_overflow || node.may_leave_type};
}

size_t ExprHash::operator()(const Expr& expr) const {
  const auto* number = std::get_if<Int128>(&expr.value);
  const auto* text = std::get_if<std::string>(&expr.value);
  const auto* real = std::get_if<double>(&expr.value);
  size_t hash = absl::HashOf(expr.op, expr.index, number ? static_cast<int64_t>(*number) : 0,
                             text ? absl::HashOf(*text) : 0, real ? ToOrdered(*real) : 0);
  for (const Expr& arg : expr.args) hash = absl::HashOf(hash, (*this)(arg));
  return hash;
}

SharedKeys::SharedKeys(std::vector<Node> keys) {
  struct Base {
    int keys = 0;
    std::optional<size_t> packed;
  };
  absl::flat_hash_map<Expr, Base, ExprHash> bases;
  std::vector<LinearForm> forms(keys.size());
  std::ranges::transform(keys, forms.begin(), FormOfKey);
  if (std::ranges::equal(keys, forms, {}, &Node::expr,
                         [](const LinearForm& form) { return form.base->expr; })) {
    packed_ = std::move(keys);
    return;
  }
  for (const LinearForm& form : forms) ++bases[*form.base->expr].keys;
  size_t checked_end = 0;
  for (size_t key = 0; key < keys.size(); ++key) {
    const LinearForm& form = forms[key];
    Base& base = bases[*form.base->expr];
    if (base.keys == 1) {
      sources_.push_back({packed_.size()});
      packed_.push_back(keys[key]);
      continue;
    }
    if (!base.packed) {
      base.packed = packed_.size();
      packed_.push_back(*form.base);
    }
    sources_.push_back({*base.packed, form.factor, form.offset});
    if (form.may_overflow) checked_end = key + 1;
  }
  // The earlier keys are checked too, so that a row still fails at the first of its errors.
  std::ranges::copy_if(std::span(keys).first(checked_end), std::back_inserter(checked_),
                       &Node::may_fail);
}

void SharedKeys::EmitChecks(Emitter& emitter) const {
  for (const Node& key : checked_) emitter.Evaluate(key);
}

void SharedKeys::ExpandFields(EntryLayout& layout) const {
  if (sources_.empty()) return;
  const std::vector<KeyField> fields = std::exchange(layout.keys, {});
  for (const Source& source : sources_) {
    KeyField& field = layout.keys.emplace_back(fields[source.packed]);
    // This wraps if the base's least value would overflow, and ReadKey() then wraps back.
    field.base = static_cast<int64_t>(Int128{field.base} * source.factor + source.offset);
    field.step *= source.factor;
  }
}

SharedSums::SharedSums(std::span<const State> states, std::span<const size_t> members,
                       const ScanInputs& inputs, const ScanStats& stats) {
  // Sums of different bare columns share nothing, and most queries have only those.
  const auto sums_arithmetic = [&](size_t index) {
    return states[index].kind == StateKind::kSum && IsIntegerArithmetic(states[index].args[0]);
  };
  if (std::ranges::none_of(members, sums_arithmetic)) return;
  for (const size_t index : members) {
    if (states[index].kind != StateKind::kSum) continue;
    const Node node = Analyze(states[index].args[0], inputs, stats);
    if (const auto form = SummableForm(node)) ++bases_[*form->base->expr].sums;
  }
  absl::erase_if(bases_, [](const auto& base) { return base.second.sums == 1; });
}

std::optional<StateField> SharedSums::Share(StateKind kind, std::span<const Node> args,
                                            EmitState emit) {
  if (bases_.empty() || args.size() != 1) return std::nullopt;
  if (kind != StateKind::kCount && kind != StateKind::kSum) return std::nullopt;
  const std::optional<LinearForm> form = SummableForm(args[0]);
  const auto found = form ? bases_.find(*form->base->expr) : bases_.end();
  if (found == bases_.end()) return std::nullopt;
  Base& base = found->second;
  if (!base.count) base.count = emit(StateKind::kCount, *form->base);
  if (kind == StateKind::kCount) return base.count;
  if (!base.sum) base.sum = emit(StateKind::kSum, *form->base);
  StateField field = *base.sum;
  if (form->factor != 1 || form->offset != 0) {
    field.linear = {base.count->word, form->factor, form->offset};
  }
  return field;
}

}  // namespace gpuagg::engine

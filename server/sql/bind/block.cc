#include "server/sql/bind/block.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/abi/bytecode.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {

void Block::Add(const Block& other) {
  ranges.insert(ranges.end(), other.ranges.begin(), other.ranges.end());
  joins.insert(joins.end(), other.joins.begin(), other.joins.end());
  conditions.insert(conditions.end(), other.conditions.begin(), other.conditions.end());
}

RangeSet Block::AllRanges() const {
  RangeSet all;
  for (const Range& range : ranges) all.set(range.number);
  for (const BoundJoin& join : joins) all.set(join.side.number);
  return all;
}

absl::StatusOr<Range> Ranges::Add(Relation relation, const Schema& schema, int at) {
  if (count_ == kMaxRanges) {
    return PastLimit(sql_state::kStatementTooComplex, at,
                     "the statement uses tables and subqueries too often; the limit is ",
                     kMaxRanges);
  }
  Range range{.number = count_++,
              .relation = std::move(relation),
              .first_column = static_cast<int>(range_of_column_.size()),
              .at = at};
  const auto add_column = [&](Type type) {
    range_of_column_.push_back(range.number);
    return b_.Leaf(Op::kColumn, type, static_cast<int>(range_of_column_.size()) - 1, at);
  };
  for (const Field& field : schema) {
    range.columns.push_back(add_column(Type(field)));
    range.names.push_back(field.name);
  }
  range.row = add_column(SqlType::kInt4);
  return range;
}

absl::StatusOr<Range> Ranges::Copy(const Range& range) {
  Schema schema;
  for (const Term* column : range.columns) {
    schema.push_back(FieldOf(range.names[schema.size()], column->type));
  }
  return Add(range.relation, schema, range.at);
}

Ranges::Reads Ranges::ReadsOf(const Term* term) {
  Reads reads{.has_parameter = term->op == Op::kParameter};
  if (term->op == Op::kColumn) reads.ranges.set(range_of_column_[term->index]);
  if (term->args.empty()) return reads;
  if (const auto known = reads_.find(term->id); known != reads_.end()) return known->second;
  for (const Term* arg : term->args) {
    const Reads own = ReadsOf(arg);
    reads = {reads.ranges | own.ranges, reads.has_parameter || own.has_parameter};
  }
  return reads_[term->id] = reads;
}

RangeSet Ranges::Of(const Term* term) { return ReadsOf(term).ranges; }

std::optional<KeyPair> Ranges::PairOf(const Term* test, const RangeSet& side,
                                      const RangeSet& others) {
  if (test->op != Op::kEqual || test->has_aggregate) return {};
  Terms sides = test->args;
  if (!IsWithin(Of(sides[0]), side)) std::swap(sides[0], sides[1]);
  if (!sides[0]->varies || !sides[1]->varies || !IsWithin(Of(sides[0]), side) ||
      !IsWithin(Of(sides[1]), others)) {
    return {};
  }
  // An index serves every call, so it cannot depend on a parameter.
  if (ReadsOf(sides[0]).has_parameter) return {};
  const DataType key = sides[0]->type.data;
  const DataType probe = sides[1]->type.data;
  if (key.is_unconstrained() || probe.is_unconstrained()) return {};
  // Equal values must have equal words.
  const bool differ = key.scale != probe.scale || key.is_wide() != probe.is_wide();
  if (differ && !Unify(b_, sides, "JOIN").ok()) return {};
  return KeyPair{sides[0], sides[1], test};
}

absl::StatusOr<RelationKey> Ranges::KeyOf(const Range& side, const Terms& values,
                                          RelationKey::Rule rule) {
  RelationKey key{.relation = side.relation, .rule = rule};
  constexpr size_t kMaxKeyValues = kernels::kMaxProbedWords / 2;
  if (values.size() > kMaxKeyValues) {
    return PastLimit(sql_state::kTooManyColumns, side.at,
                     "a join has too many equalities in its key; the limit is ", kMaxKeyValues);
  }
  for (const Term* value : values) {
    ASSIGN_OR_RETURN(key.values.emplace_back(), b_.Emit(value));
    absl::string_view name;
    VisitTree(key.values.back(), [&](Expr& part) {
      if (part.op == Op::kColumn) name = side.names[part.index -= side.first_column];
    });
    absl::StrAppend(&key.names, key.names.empty() ? "" : ", ",
                    value->op == Op::kColumn || value->op == Op::kCast ? "" : "a function of ",
                    name);
  }
  // With no equality every row has the same key, so the side may have only one.
  if (values.empty()) key.values.push_back({.type = {TypeId::kInt4}, .value = Int128{0}});
  return key;
}

Terms KeysOf(const std::vector<KeyPair>& pairs) {
  Terms keys;
  keys.reserve(pairs.size());
  for (const KeyPair& pair : pairs) keys.push_back(pair.key);
  return keys;
}

}  // namespace gpuagg::engine::sql

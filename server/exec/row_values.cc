#include "server/exec/row_values.h"

#include <algorithm>
#include <string>
#include <vector>

#include "kernels/abi/row_error.h"
#include "server/base/status.h"
#include "server/exec/joined_sides.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {

std::optional<Int128> HeldValue(const ChunkColumn& column, size_t row) {
  if (!column.validity.empty() && !BitAt(column.validity, row)) return std::nullopt;
  switch (column.encoding) {
    case kernels::kBits:
      return BitAt(column.values, row) ? 1 : 0;
    case kernels::kInt64s:
      return ElementAt<int64_t>(column.values, row);
    case kernels::kInt128s:
      return ElementAt<Int128>(column.values, row);
    case kernels::kFloat32s:
      return ToOrdered(ElementAt<float>(column.values, row));
    case kernels::kFloat64s:
      return ToOrdered(ElementAt<double>(column.values, row));
    default:
      return CodeAt(column, row);
  }
}

RowReader::RowReader(const Query& query, size_t call) : query_(&query) {
  const auto uses_parameters = [](const Join& join) {
    return std::ranges::any_of(join.probes, UsesParameters);
  };
  if (std::ranges::any_of(query.plan().joins, uses_parameters)) {
    query.ReadParameters(call, parameters_);
  }
}

absl::Status RowReader::Read(std::span<const Expr> columns, const SourceChunk& chunk, uint32_t row,
                             std::span<Value> values) const {
  for (const Expr& column : columns) {
    ASSIGN_OR_RETURN(values[column.index],
                     ValueOfHeld(Held(column.index, chunk, row), column.type,
                                 query_->source.columns[query_->plan().columns[column.index]]));
  }
  return absl::OkStatus();
}

// A probe that fails matches nothing here, since the kernel that repeats it raises the error.
std::optional<Int128> RowReader::HeldProbe(const Expr& probe, const SourceChunk& chunk,
                                           uint32_t row) const {
  if (probe.op == Op::kColumn) return Held(probe.index, chunk, row);
  std::vector<Value> values(query_->plan().columns.size());
  if (!Read(ColumnsIn(probe), chunk, row, values).ok()) return std::nullopt;
  const Bindings bindings{
      .parameters = parameters_, .columns = values, .key_texts = query_->joins->key_texts()};
  return HeldOf(Evaluate(probe, bindings).value_or(Value()));
}

std::optional<uint32_t> RowReader::MatchOf(size_t join, const SourceChunk& chunk,
                                           uint32_t row) const {
  KeyIndex::Key key;
  for (const Expr& probe : query_->plan().joins[join].probes) {
    const std::optional<Int128> held = HeldProbe(probe, chunk, row);
    if (!held) return std::nullopt;
    KeyIndex::AppendWords(*held, probe.type, key);
  }
  return query_->joins->index(join).Find(key);
}

std::optional<Int128> RowReader::Held(int column, const SourceChunk& chunk, uint32_t row) const {
  const Plan& plan = query_->plan();
  const Join* join = plan.JoinOf(column);
  if (join == nullptr) return HeldValue(chunk.columns[plan.columns[column]], row);
  const size_t number = join - plan.joins.data();
  const std::optional<uint32_t> match = MatchOf(number, chunk, row);
  if (!match || column == join->row.index) return match;
  const SourceChunk& side = ChunkOf(query_->joins->rows(number).chunks, *match);
  return HeldValue(side.columns[plan.columns[column] - join->first_in_schema],
                   *match - side.first_row);
}

std::optional<Int128> HeldOf(const Value& value) {
  if (const auto* real = std::get_if<double>(&value)) return ToOrdered(*real);
  return IsNull(value) ? std::nullopt : std::optional(std::get<Int128>(value));
}

absl::StatusOr<Value> ValueOfHeld(std::optional<Int128> held, DataType type,
                                  const SourceColumn& column) {
  if (!held) return Value();
  if (type.is_text()) return std::string(column.dictionary->entries()[static_cast<size_t>(*held)]);
  if (type.is_float()) return FromOrdered(static_cast<int64_t>(*held));
  if (type.is_numeric() && !RangeOfType(type).Contains({*held, *held})) {
    return RowErrorStatus(kernels::kBadNumericInput);
  }
  return *held;
}

}  // namespace gpuagg::engine

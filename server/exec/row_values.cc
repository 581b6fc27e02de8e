#include "server/exec/row_values.h"

#include <string>
#include <vector>

#include "kernels/abi/row_error.h"
#include "server/base/status.h"
#include "server/exec/joined_sides.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {
namespace {

absl::StatusOr<Value> ValueOfProbe(const Query& query, const Expr& probe, const SourceChunk& chunk,
                                   uint32_t row) {
  std::vector<Value> values(query.plan().columns.size());
  for (const Expr& column : ColumnsIn(probe)) {
    ASSIGN_OR_RETURN(values[column.index],
                     ValueOfHeld(HeldValue(query, column.index, chunk, row), column.type,
                                 query.source.columns[query.plan().columns[column.index]]));
  }
  return Evaluate(probe, {.columns = values, .key_texts = query.joins->key_texts()});
}

// A probe that fails matches nothing here, since the kernel that repeats it raises the error.
std::optional<uint32_t> MatchOf(const Query& query, size_t join, const SourceChunk& chunk,
                                uint32_t row) {
  KeyIndex::Key key;
  for (const Expr& probe : query.plan().joins[join].probes) {
    const std::optional<Int128> held =
        probe.op == Op::kColumn ? HeldValue(query, probe.index, chunk, row)
                                : HeldOf(ValueOfProbe(query, probe, chunk, row).value_or(Value()));
    if (!held) return std::nullopt;
    KeyIndex::AppendWords(*held, probe.type, key);
  }
  return query.joins->index(join).Find(key);
}

}  // namespace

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

std::optional<Int128> HeldValue(const Query& query, int column, const SourceChunk& chunk,
                                uint32_t row) {
  const Plan& plan = query.plan();
  const Join* join = plan.JoinOf(column);
  if (join == nullptr) return HeldValue(chunk.columns[plan.columns[column]], row);
  const size_t number = join - plan.joins.data();
  const std::optional<uint32_t> match = MatchOf(query, number, chunk, row);
  if (!match || column == join->row.index) return match;
  const SourceChunk& side = ChunkOf(query.joins->rows(number).chunks, *match);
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

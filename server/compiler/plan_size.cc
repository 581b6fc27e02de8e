#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "server/compiler/prepared_plan.h"

namespace gpuagg::engine {
namespace {

// What malloc adds to each block.
constexpr size_t kBlockOverheadBytes = 16;

size_t BlockBytes(size_t bytes) { return bytes == 0 ? 0 : bytes + kBlockOverheadBytes; }

// The bytes of the heap blocks that objects own. As members, the overloads can all call each other.
struct HeapBytes {
  static size_t OfAll(const auto&... parts) { return (Of(parts) + ...); }

  template <typename T>
  static size_t Of(const std::vector<T>& items) {
    size_t bytes = BlockBytes(items.capacity() * sizeof(T));
    if constexpr (!std::is_trivially_copyable_v<T>) {
      for (const T& item : items) bytes += Of(item);
    }
    return bytes;
  }
  static size_t Of(const KeySet& keys) { return BlockBytes(keys.capacity() / 8); }
  static size_t Of(const GroupingSet& set) { return Of(set.keys); }
  static size_t Of(const std::optional<Expr>& expr) { return expr ? Of(*expr) : 0; }
  static size_t Of(const std::string& text) {
    return text.capacity() > std::string().capacity() ? BlockBytes(text.capacity()) : 0;
  }

  static size_t Of(const Expr& expr) {
    const auto* text = std::get_if<std::string>(&expr.value);
    return Of(expr.args) + (text != nullptr ? Of(*text) : 0);
  }
  static size_t Of(const State& state) { return OfAll(state.args, state.filter); }
  static size_t Of(const Stage& stage) {
    return OfAll(stage.filters, stage.keys, stage.states, stage.order_by, stage.offset,
                 stage.limit) +
           Of(stage.key_sets);
  }
  static size_t Of(const Field& field) { return Of(field.name); }
  static size_t Of(const Aggregate& call) { return OfAll(call.states, call.fraction); }
  static size_t Of(const Output& output) { return OfAll(output.name, output.expr, output.exact); }
  static size_t Of(const SortKey& key) { return Of(key.expr); }
  static size_t Of(const RelationKey& key) {
    return OfAll(key.relation.name, key.values, key.names);
  }
  static size_t Of(const Join& join) { return OfAll(join.key, join.probes, join.columns); }
  static size_t Of(const Subquery& subquery) {
    return OfAll(subquery.arms, subquery.schema, subquery.columns);
  }
  static size_t Of(const Plan& plan) {
    return (plan.subqueries != nullptr ? Of(*plan.subqueries) : 0) + Of(plan.grouping_sets) +
           OfAll(plan.root.name, plan.joins, plan.grouped_keys, plan.first_table_columns,
                 plan.columns, plan.column_names, plan.parameter_types, plan.structural_parameters,
                 plan.stages, plan.aggregates, plan.outputs, plan.result_schema);
  }

  static size_t Of(const Input& input) { return OfAll(input.expr, input.row_columns); }
  static size_t Of(const TextDomain& domain) { return Of(domain.constants); }
  static size_t Of(const Constant& constant) { return Of(constant.expr); }
  static size_t Of(const ZoneTest& test) {
    return OfAll(test.args, test.steps, test.literals, test.constants);
  }
  static size_t Of(const PreparedScan& scan) {
    const Program& program = scan.program;
    return OfAll(scan.inputs.inputs, scan.inputs.domains, scan.inputs.joins, program.code,
                 program.constants, program.cells, program.varying, program.zone_filter,
                 program.layout.keys, program.layout.states, program.layout.parts,
                 program.layout.formulas, scan.inputs.computed_keys.parts(),
                 scan.inputs.computed_keys.formulas());
  }
};

}  // namespace

size_t BytesOf(const Plan& plan) { return sizeof plan + HeapBytes::Of(plan); }

size_t BytesOf(const PreparedPlan& prepared) {
  size_t bytes = sizeof prepared + HeapBytes::Of(prepared.plan);
  for (const PreparedScan& scan : prepared.scans)
    bytes += BlockBytes(sizeof scan) + HeapBytes::Of(scan);
  return bytes;
}

}  // namespace gpuagg::engine

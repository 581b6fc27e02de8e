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
  static size_t Of(const Plan& plan) {
    return Of(plan.grouping_sets) + OfAll(plan.table, plan.columns, plan.column_names,
                                          plan.parameter_types, plan.structural_parameters,
                                          plan.stages, plan.aggregates, plan.outputs,
                                          plan.result_schema);
  }

  static size_t Of(const Input& input) { return OfAll(input.expr, input.row_columns); }
  static size_t Of(const TextDomain& domain) { return Of(domain.constants); }
  static size_t Of(const Constant& constant) { return Of(constant.expr); }
  static size_t Of(const ZoneTest& test) {
    return OfAll(test.args, test.steps, test.literals, test.constants);
  }
  static size_t Of(const PreparedScan& scan) {
    const Program& program = scan.program;
    return OfAll(scan.inputs.inputs, scan.inputs.domains, program.code, program.constants,
                 program.cells, program.varying, program.zone_filter, program.layout.keys,
                 program.layout.states);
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

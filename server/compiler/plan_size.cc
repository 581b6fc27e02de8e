#include "server/compiler/plan_size.h"

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace gpuagg::engine {
namespace {

// What malloc adds to each block.
constexpr size_t kBlockOverheadBytes = 16;

// Adds up the heap blocks that objects own.
class HeapCounter {
 public:
  size_t bytes() const { return bytes_; }

  template <typename... Parts>
  void AddAll(const Parts&... parts) {
    (Add(parts), ...);
  }

 private:
  void AddBlock(size_t bytes) { bytes_ += bytes == 0 ? 0 : bytes + kBlockOverheadBytes; }

  template <typename T>
  void Add(const std::vector<T>& items) {
    AddBlock(items.capacity() * sizeof(T));
    if constexpr (!std::is_trivially_copyable_v<T>) {
      for (const T& item : items) Add(item);
    }
  }
  template <typename T>
  void Add(const std::optional<T>& item) {
    if (item) Add(*item);
  }
  void Add(const std::string& text) {
    if (text.capacity() > std::string().capacity()) AddBlock(text.capacity());
  }

  void Add(const Expr& expr) {
    Add(expr.args);
    if (const auto* text = std::get_if<std::string>(&expr.value)) Add(*text);
  }
  void Add(const State& state) { AddAll(state.args, state.filter); }
  void Add(const Stage& stage) {
    AddAll(stage.filters, stage.keys, stage.states, stage.order_by, stage.offset, stage.limit);
  }
  void Add(const Field& field) { Add(field.name); }
  void Add(const Aggregate& aggregate) { AddAll(aggregate.states, aggregate.fraction); }
  void Add(const Output& output) { AddAll(output.name, output.expr, output.exact); }
  void Add(const SortKey& key) { Add(key.expr); }
  void Add(const Plan& plan) {
    AddAll(plan.table, plan.columns, plan.column_names, plan.parameter_types,
           plan.structural_parameters, plan.stages, plan.aggregates, plan.outputs,
           plan.result_schema);
  }

  void Add(const Input& input) { AddAll(input.expr, input.row_columns); }
  void Add(const Constant& constant) { Add(constant.expr); }
  void Add(const PreparedScan& scan) {
    AddBlock(sizeof scan);
    const Program& program = scan.program;
    AddAll(scan.inputs.inputs, scan.inputs.text_constants, program.code, program.constants,
           program.cells, program.varying, program.column_bounds, program.layout.keys,
           program.layout.states);
  }

  size_t bytes_ = 0;
};

}  // namespace

size_t BytesOf(const Plan& plan) {
  HeapCounter counter;
  counter.AddAll(plan);
  return sizeof plan + counter.bytes();
}

size_t BytesOf(const PreparedPlan& prepared) {
  HeapCounter counter;
  counter.AddAll(prepared.plan);
  for (const PreparedScan& scan : prepared.scans) counter.AddAll(scan);
  return sizeof prepared + counter.bytes();
}

}  // namespace gpuagg::engine

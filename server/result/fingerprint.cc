#include "server/result/fingerprint.h"

#include <string>

#include "absl/container/flat_hash_map.h"
#include "server/result/encoding.h"

namespace gpuagg::engine::result {
namespace {

class PlanDescriber {
 public:
  explicit PlanDescriber(std::span<const Value> parameters) : parameters_(parameters) {}

  std::string Describe(const Plan& plan) && {
    for (const Scan& scan : plan.scans) {
      PutAll(scan.keys);
      PutUnsigned(scan.states.size(), out_);
      for (const State& state : scan.states) {
        PutUnsigned(static_cast<uint8_t>(state.kind), out_);
        PutAll(state.args);
        PutUnsigned(state.filter ? 1 : 0, out_);
        if (state.filter) Put(*state.filter);
      }
    }
    return std::move(out_);
  }

 private:
  void PutAll(std::span<const Expr> exprs) {
    PutUnsigned(exprs.size(), out_);
    for (const Expr& expr : exprs) Put(expr);
  }

  void Put(const Expr& expr) {
    const bool is_parameter = expr.op == Op::kParameter;
    PutUnsigned(static_cast<uint8_t>(is_parameter ? Op::kConstant : expr.op), out_);
    PutUnsigned(static_cast<uint8_t>(expr.type.id), out_);
    PutUnsigned(expr.type.scale, out_);
    if (is_parameter || expr.op == Op::kConstant) {
      PutValue(is_parameter ? parameters_[expr.index] : expr.value);
    } else if (expr.op == Op::kColumn) {
      PutUnsigned(expr.type.precision, out_);
      PutUnsigned(column_numbers_.try_emplace(expr.index, column_numbers_.size()).first->second,
                  out_);
    } else {
      PutSigned(expr.index, out_);
      PutAll(expr.args);
    }
  }

  void PutValue(const Value& value) {
    PutUnsigned(IsNull(value) ? 0 : 1, out_);
    if (const auto* integer = std::get_if<Int128>(&value)) PutSigned(*integer, out_);
    if (const auto* real = std::get_if<double>(&value)) PutSigned(ToOrdered(*real), out_);
    if (const auto* text = std::get_if<std::string>(&value)) PutText(*text, out_);
  }

  std::span<const Value> parameters_;
  absl::flat_hash_map<int, size_t> column_numbers_;
  std::string out_;
};

}  // namespace

uint64_t Checksum(absl::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

uint64_t Fingerprint(const Plan& plan, std::span<const Value> parameters) {
  return Checksum(PlanDescriber(parameters).Describe(plan));
}

}  // namespace gpuagg::engine::result

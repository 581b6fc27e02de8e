#include "server/result/fingerprint.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/compiler/analysis.h"
#include "server/result/encoding.h"
#include "server/scalar/time_functions.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine::result {
namespace {

// Writes the bytes whose checksum is a fingerprint.
class PlanDescriber {
 public:
  // Without `column_names`, it describes as version 1 did.
  PlanDescriber(std::span<const Value> parameters, const std::vector<std::string>* column_names)
      : parameters_(parameters), column_names_(column_names) {}

  std::string Describe(const Plan& plan) && {
    if (!plan.time_zone.is_utc()) PutText(plan.time_zone.name(), out_);
    for (const Stage& scan : plan.scans()) {
      if (column_names_ != nullptr) PutFilters(scan.filters);
      PutAll(scan.keys);
      for (const KeySet& set : scan.key_sets) {
        for (const bool has_key : set) out_.push_back(has_key ? '+' : '-');
      }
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
  // Filters are sorted, since the order in which they run changes no state.
  void PutFilters(std::span<const Expr> filters) {
    std::vector<std::string> described;
    for (const Expr& filter : filters) {
      PlanDescriber describer(parameters_, column_names_);
      describer.Put(filter);
      described.push_back(std::move(describer.out_));
    }
    std::ranges::sort(described);
    PutUnsigned(described.size(), out_);
    for (const std::string& filter : described) PutText(filter, out_);
  }

  // A number that is only compared counts by its value: a parameter's scale depends on other calls.
  void PutCompared(const Expr& side) {
    const bool is_given = side.op == Op::kParameter || side.op == Op::kConstant;
    const Value& value = side.op == Op::kParameter ? parameters_[side.index] : side.value;
    if (!is_given || !side.type.is_exact_number() || IsNull(value)) return Put(side);
    Int128 digits = std::get<Int128>(value);
    int scale = side.type.scale;
    for (; scale > 0 && digits % 10 == 0; --scale) digits /= 10;
    Put({.type = DataType::Numeric(kMaxDigits, scale), .value = digits});
  }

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
      if (column_names_ != nullptr) return PutText((*column_names_)[expr.index], out_);
      PutUnsigned(column_numbers_.try_emplace(expr.index, column_numbers_.size()).first->second,
                  out_);
    } else if (column_names_ != nullptr && IsComparison(expr.op)) {
      for (const Expr& side : expr.args) PutCompared(side);
    } else if (const TimeZone zone = ZoneOf(expr); !zone.is_utc()) {
      PutText(zone.name(), out_);
      PutSigned(OptionOfIndex(expr.index), out_);
      PutAll(expr.args);
    } else {
      if (!IsNull(expr.value)) PutValue(expr.value);
      PutSigned(expr.index, out_);
      PutAll(expr.args);
    }
  }

  void PutValue(const Value& value) {
    PutUnsigned(IsNull(value) ? 0 : 1, out_);
    if (const auto* integer = std::get_if<Int128>(&value)) PutSigned(*integer, out_);
    if (const auto* real = std::get_if<double>(&value)) PutSigned(ToOrdered(*real), out_);
    if (const auto* text = std::get_if<std::string>(&value)) PutText(*text, out_);
    if (const auto* numeric = std::get_if<Numeric>(&value))
      PutText(FormatValue(*numeric, {TypeId::kUnconstrained}), out_);
  }

  std::span<const Value> parameters_;
  const std::vector<std::string>* column_names_;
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
  std::string description = PlanDescriber(parameters, &plan.column_names).Describe(plan);
  // States hold an enum's ranks, which mean something else under other labels.
  for (const Field& column : plan.enum_columns) PutText(TypeNameOf(column), description);
  return Checksum(description);
}

uint64_t Version1Fingerprint(const Plan& plan, std::span<const Value> parameters) {
  return Checksum(PlanDescriber(parameters, nullptr).Describe(plan));
}

}  // namespace gpuagg::engine::result

#include <gmpxx.h>

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "kernels/abi/row_error.h"
#include "server/base/status.h"
#include "server/plan/entries.h"
#include "server/result/partial_states.h"
#include "server/result/states.h"
#include "server/scalar/row_function.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine::result {
namespace {

// A sum of floats has no display scale. It gets this many places after any leading zeros.
constexpr int kDigitsOfFloatSums = 40;

// A state, as version 1 stored it.
struct StoredState {
  Value value;    // a count, or a min, max or bit state; NULL if that is empty
  mpz_class sum;  // in units of 2^sum_exponent
  int sum_exponent = 0;
  uint32_t non_finite = 0;
};

Value ReadValueIf(bool is_present, DataType type, Decoder& in) {
  Value value;
  if (is_present) AssignCell(in.ReadValue(type, value), type, value);
  return value;
}

StoredState ReadState(const State& state, Decoder& in) {
  if (state.kind == StateKind::kCount) return {Int128{in.Unsigned(kMaxCount)}};
  if (!IsSum(state)) return {ReadValueIf(in.Unsigned(1) != 0, state.args[0].type, in)};
  Workspace workspace;
  SumLimbs limbs;
  const Total total = StateSlot::For(state, 0).form == StateForm::kWideSum
                          ? in.WideSum(state, limbs)
                          : Total{workspace.FromInteger(in.Signed())};
  StoredState stored{.sum_exponent = total.finite.exponent * kLimbBits,
                     .non_finite = total.non_finite};
  mpz_import(stored.sum.get_mpz_t(), total.finite.size, -1, sizeof(uint64_t), 0, 0,
             total.finite.limbs);
  if (total.finite.negative) stored.sum = -stored.sum;
  return stored;
}

// Converts through text, so that a float8 gives the shortest decimal that stands for it.
absl::StatusOr<Value> Convert(const Value& value, DataType from, DataType to) {
  if (from.id == to.id && from.scale == to.scale) return value;
  if (!from.is_float() || !to.is_text()) return ParseValue(FormatValue(value, from), to);
  ASSIGN_OR_RETURN(const Value numeric, Convert(value, from, {TypeId::kUnconstrained}));
  return Convert(numeric, {TypeId::kUnconstrained}, to);
}

absl::Status PutConverted(const Value& value, DataType from, DataType to, std::string& out) {
  ASSIGN_OR_RETURN(const Value converted, Convert(value, from, to));
  PutValue(CellViewing(converted), to, out);
  return absl::OkStatus();
}

bool HasUnconstrainedPart(const Expr& expr) {
  return expr.type.is_unconstrained() || std::ranges::any_of(expr.args, HasUnconstrainedPart);
}

// A float that reads as a short decimal is taken to be that decimal exactly. A number's text shows
// its scale, which version 1 did not keep.
bool IsRounded(const Value& value, DataType from, const Expr& key) {
  if (from.id == key.type.id && !HasUnconstrainedPart(key)) return false;
  if (key.type.is_text()) return true;
  const auto* real = std::get_if<double>(&value);
  double shortened = 0;
  return real != nullptr && absl::SimpleAtod(absl::StrFormat("%.15g", *real), &shortened) &&
         shortened != *real;
}

// The power of ten by which a sum state multiplies its value.
int ScaleOfSum(const State& state) {
  int scale = 0;
  for (const Expr& arg : state.args) scale += SumScaleOf(arg.type);
  return scale;
}

// Writes a sum in the units of the state `to`, rounding it if it has digits beyond them.
absl::Status PutSum(const StoredState& stored, const State& from, const State& to,
                    std::string& out) {
  const bool is_float = to.args[0].type.is_float();
  if (stored.non_finite != 0 && !is_float) return RowErrorStatus(kernels::kNumericNotFinite);
  const int exponent = is_float ? -MostLimbs(to) : 0;
  const int twos = stored.sum_exponent - exponent * kLimbBits;
  const int tens = ScaleOfSum(to) - ScaleOfSum(from);
  mpz_class power;
  mpz_ui_pow_ui(power.get_mpz_t(), 10, std::abs(tens));
  mpz_class numerator = abs(stored.sum);
  mpz_class denominator = 1;
  (twos > 0 ? numerator : denominator) <<= std::abs(twos);
  (tens > 0 ? numerator : denominator) *= power;
  const mpz_class magnitude = (2 * numerator + denominator) / (2 * denominator);
  const mpz_srcptr units = magnitude.get_mpz_t();

  // The forms that are Int128s keep two bits spare.
  const StateForm form = StateSlot::For(to, 0).form;
  const size_t most_bits = form == StateForm::kWideSum   ? (MostLimbs(to) - exponent) * kLimbBits
                           : form == StateForm::kLongSum ? 3 * kLimbBits - 2
                                                         : 2 * kLimbBits - 2;
  if (mpz_sizeinbase(units, 2) > most_bits) return RowErrorStatus(kernels::kNumericOverflow);
  const int sign = sgn(stored.sum);
  if (form == StateForm::kWideSum) {
    const int leading_zeros =
        sign == 0 ? 0 : ScaleOfSum(to) - static_cast<int>(mpz_sizeinbase(units, 10));
    const int display_scale =
        from.args[0].type.is_float()
            ? std::min(std::max(leading_zeros, 0) + kDigitsOfFloatSums, kSumScale)
            : ScaleOfSum(from);
    const Exact sum = Exact::Trimmed(mpz_limbs_read(units), static_cast<int>(mpz_size(units)),
                                     exponent, sign < 0);
    PutWideSum({sum, stored.non_finite, display_scale}, to, out);
    return absl::OkStatus();
  }
  const auto limb = [&](int i) { return Int128{mpz_getlimbn(units, i)}; };
  const int low = form == StateForm::kLongSum ? 1 : 0;
  if (low == 1) PutSigned(sign * limb(0), out);
  PutSigned(sign * (limb(low + 1) << kLimbBits | limb(low)), out);
  return absl::OkStatus();
}

// One stored group, which can be written for any of today's scans that is read from its scan.
struct StoredGroup {
  // Sets a bit of `rounded_keys` for each key that IsRounded().
  absl::Status PutKeys(const Version1Plan& plan, const Stage& to, std::string& out,
                       uint64_t& rounded_keys) const {
    uint64_t null_bits = 0;
    std::string values;
    for (size_t i = 0; i < to.keys.size(); ++i) {
      // A scan that counts values has the value as a further key.
      const size_t key = i < plan.keys.size() ? plan.keys[i] : keys.size() - 1;
      if (IsNull(keys[key])) {
        null_bits |= uint64_t{1} << i;
      } else {
        rounded_keys |= uint64_t{IsRounded(keys[key], scan.keys[key].type, to.keys[i])} << i;
        RETURN_IF_ERROR(PutConverted(keys[key], scan.keys[key].type, to.keys[i].type, values));
      }
    }
    PutUnsigned(null_bits, out);
    out += values;
    return absl::OkStatus();
  }

  absl::Status PutState(Version1Plan::StateSource source, const State& to, std::string& out) const {
    using enum Version1Plan::StateSource::Kind;
    const auto [kind, index] = source;
    if (IsSum(to)) return PutSum(states[index], scan.states[index], to, out);
    const Value& value = kind == kKey || kind == kCountOfKey ? keys[index] : states[index].value;
    if (kind == kState && to.kind == StateKind::kCount) {
      PutUnsigned(std::get<Int128>(value), out);
      return absl::OkStatus();
    }
    const bool has_value = kind == kScale ? std::get<Int128>(value) > 0 : !IsNull(value);
    PutUnsigned(has_value ? 1 : 0, out);
    if (!has_value || kind == kCountOfKey) return absl::OkStatus();
    // Finalising lowers this scale to the one that the terms were padded to.
    if (kind == kScale)
      return PutConverted(Int128{kMaxDigits}, to.args[0].type, to.args[0].type, out);
    const Expr& from = kind == kKey ? scan.keys[index] : scan.states[index].args[0];
    return PutConverted(value, from.type, to.args[0].type, out);
  }

  const Stage& scan;
  std::vector<Value> keys;
  std::vector<StoredState> states;
};

}  // namespace

absl::Status UpgradeBlock(Decoder& in, const Version1Plan& stored, const Plan& plan,
                          std::string& out, bool& has_rounded_keys) {
  const auto scan = static_cast<int>(in.Unsigned(stored.plan.scan_count - 1));
  const Stage& from = stored.plan.stages[scan];
  std::vector<StoredGroup> groups(in.Unsigned(kMaxBlockGroups), {from});
  in.Require(!groups.empty());
  for (StoredGroup& group : groups) {
    const uint64_t null_bits = in.NullBits(stored.plan);
    for (size_t i = 0; i < from.keys.size(); ++i) {
      group.keys.push_back(ReadValueIf((null_bits >> i & 1) == 0, from.keys[i].type, in));
    }
  }
  for (StoredGroup& group : groups) {
    group.states.reserve(from.states.size());
    for (const State& state : from.states) group.states.push_back(ReadState(state, in));
  }

  for (size_t target = 0; in.ok() && target < plan.scan_count; ++target) {
    if (stored.scans[target] != scan) continue;
    const Stage& to = plan.stages[target];
    PutUnsigned(target, out);
    PutUnsigned(groups.size(), out);
    uint64_t rounded_keys = 0;
    for (const StoredGroup& group : groups) {
      RETURN_IF_ERROR(group.PutKeys(stored, to, out, rounded_keys));
    }
    // A percentile is not harmed if one value is counted as two that are almost equal.
    const Stage distinct_count{.source = static_cast<int>(target), .sink = Sink::kAggregate};
    has_rounded_keys |=
        rounded_keys != 0 && (target == 0 || std::ranges::count(plan.stages, distinct_count) > 0);
    for (const StoredGroup& group : groups) {
      for (size_t i = 0; i < to.states.size(); ++i) {
        const auto source = target == 0 ? stored.states[i] : Version1Plan::StateSource{.index = 0};
        RETURN_IF_ERROR(group.PutState(source, to.states[i], out));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::result

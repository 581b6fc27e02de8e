#include "server/sql/bind/padding.h"

#include "absl/container/flat_hash_map.h"
#include "server/sql/bind/logic.h"

namespace gpuagg::engine::sql {
namespace {

class ScaleWriter {
 public:
  explicit ScaleWriter(Builder& b) : b_(b) {}

  // Terms share their arguments, so each is worked out only once.
  const Term* Of(const Term* twin) {
    if (const auto known = scales_.find(twin->id); known != scales_.end()) return known->second;
    const Term* scale = twin->type == kUnconstrained ? OfUnconstrained(twin)
                                                     : Constant(twin->type.data.scale, twin->at);
    return scales_[twin->id] = scale;
  }

  bool is_known() const { return is_known_; }

 private:
  const Term* Constant(int scale, int at) { return b_.Constant(SqlType::kInt4, Int128{scale}, at); }

  const Term* OfUnconstrained(const Term* twin) {
    const int at = twin->at;
    if (twin->args.empty()) {
      const auto* number = std::get_if<Numeric>(&twin->value);
      return Constant(number == nullptr ? 0 : kernels::display_scale_in(number->scales), at);
    }
    if (twin->op == Op::kCase || twin->op == Op::kCoalesce) return OfChoice(twin);
    // A number that is read from a text has whatever scale the text has.
    is_known_ &=
        twin->args[0]->type.data.is_exact_number() || twin->args[0]->type == kUnconstrained;
    const Term* left = Of(twin->args.front());
    const Term* right = Of(twin->args.back());
    if (twin->op == Op::kMultiply) return b_.Apply(Op::kAdd, SqlType::kInt4, {left, right}, at);
    if (left == right) return left;
    return Case(b_, {b_.Apply(Op::kGreater, SqlType::kBool, {left, right}, at)}, {left, right}, at);
  }

  const Term* OfChoice(const Term* twin) {
    Terms conditions;
    Terms scales;
    for (size_t i = 0; i + 1 < twin->args.size(); ++i) {
      const Term* arg = twin->args[i];
      if (twin->op == Op::kCase) {
        conditions.push_back(arg);
        arg = twin->args[++i];
      } else {
        conditions.push_back(IsNotNull(b_, arg->op == Op::kCast ? arg->args[0] : arg, arg->at));
      }
      scales.push_back(Of(arg));
    }
    scales.push_back(Of(twin->args.back()));
    return Case(b_, conditions, scales, twin->at);
  }

  Builder& b_;
  absl::flat_hash_map<int, const Term*> scales_;
  bool is_known_ = true;
};

}  // namespace

const Term* UnpaddedScale(Builder& b, const Term* term) {
  if (term->type == kUnconstrained) return nullptr;
  ScaleWriter writer(b);
  const Term* scale = writer.Of(Unpadded(term));
  if (!writer.is_known()) return nullptr;
  // Taking the greater of two scales repeats both, so a long sum's scale is a huge expression.
  return scale->size <= 8 * term->size ? scale : nullptr;
}

}  // namespace gpuagg::engine::sql

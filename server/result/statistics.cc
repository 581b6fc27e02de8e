#include "server/result/statistics.h"

namespace gpuagg::engine::result {
namespace {

Cell NotANumber() { return Cell::Number(kernels::kOrderedNan); }

// The formulas, on sums that are still multiplied by their powers of ten. As in PostgreSQL, a value
// that is not finite makes NaN of each sum of deviations that it takes part in, and NaN is not 0.
class Formulas {
 public:
  Formulas(const Moments& moments, Workspace& workspace)
      : m_(moments),
        w_(workspace),
        count_(workspace.FromInteger(moments.count)),
        x_is_finite_(moments.x.non_finite == 0),
        y_is_finite_(moments.y.non_finite == 0) {}

  // These divide a sum of deviations by `divisor`.
  Cell Variance(uint64_t divisor, bool takes_root = false) {
    if (divisor == 0) return Cell::Null();
    if (!x_is_finite_) return NotANumber();
    const auto round = takes_root ? RoundRootOfQuotient : RoundQuotient;
    return Cell::Rounded(round(SpreadX(), Denominator(divisor, 2 * m_.x_scale)));
  }

  Cell Covariance(uint64_t divisor) {
    if (divisor == 0) return Cell::Null();
    if (!BothAreFinite()) return NotANumber();
    return Cell::Rounded(RoundQuotient(SpreadXy(), Denominator(divisor, m_.x_scale + m_.y_scale)));
  }

  // The slope or the intercept of the line of least squares.
  Cell Line(bool gives_slope) {
    const Exact spread = SpreadX();
    if (x_is_finite_ && spread.is_zero()) return Cell::Null();
    if (!BothAreFinite()) return NotANumber();
    const Exact numerator =
        gives_slope ? w_.TimesPowerOfTen(SpreadXy(), m_.x_scale)
                    : w_.Subtract(w_.Multiply(m_.y.finite, m_.xx), w_.Multiply(m_.x.finite, m_.xy));
    return Cell::Rounded(RoundQuotient(numerator, w_.TimesPowerOfTen(spread, m_.y_scale)));
  }

  Cell Correlation(bool is_squared) {
    const Exact spread_x = SpreadX();
    const Exact spread_y = SpreadY();
    if (x_is_finite_ && spread_x.is_zero()) return Cell::Null();
    if (y_is_finite_ && spread_y.is_zero()) return is_squared ? Cell::Float(1) : Cell::Null();
    if (!BothAreFinite()) return NotANumber();
    const Exact spread_xy = SpreadXy();
    const auto round = is_squared ? RoundQuotient : RoundRootOfQuotient;
    const double size = round(w_.Multiply(spread_xy, spread_xy), w_.Multiply(spread_x, spread_y));
    return Cell::Rounded(spread_xy.negative && !is_squared ? -size : size);
  }

 private:
  bool BothAreFinite() const { return x_is_finite_ && y_is_finite_; }

  // The count times the sum of the products of deviations from the means.
  Exact Spread(const Exact& a, const Exact& b, const Exact& products) {
    return w_.Subtract(w_.Multiply(count_, products), w_.Multiply(a, b));
  }
  Exact SpreadX() { return Spread(m_.x.finite, m_.x.finite, m_.xx); }
  Exact SpreadY() { return Spread(m_.y.finite, m_.y.finite, m_.yy); }
  Exact SpreadXy() { return Spread(m_.x.finite, m_.y.finite, m_.xy); }

  Exact Denominator(uint64_t divisor, int scale) {
    return w_.TimesPowerOfTen(w_.Multiply(count_, w_.FromInteger(divisor)), scale);
  }

  const Moments& m_;
  Workspace& w_;
  const Exact count_;
  const bool x_is_finite_;
  const bool y_is_finite_;
};

}  // namespace

Cell Statistic(AggregateKind kind, const Moments& moments, Workspace& workspace) {
  Formulas formulas(moments, workspace);
  const uint64_t count = moments.count;
  switch (kind) {
    case AggregateKind::kVarPop:
      return formulas.Variance(count);
    case AggregateKind::kVarSamp:
      return formulas.Variance(count - 1);
    case AggregateKind::kSumOfSquaredDeviations:
      return formulas.Variance(1);
    case AggregateKind::kStddevPop:
      return formulas.Variance(count, /*takes_root=*/true);
    case AggregateKind::kStddevSamp:
      return formulas.Variance(count - 1, /*takes_root=*/true);
    case AggregateKind::kCovarPop:
      return formulas.Covariance(count);
    case AggregateKind::kCovarSamp:
      return formulas.Covariance(count - 1);
    case AggregateKind::kRegrSxy:
      return formulas.Covariance(1);
    case AggregateKind::kRegrSlope:
    case AggregateKind::kRegrIntercept:
      return formulas.Line(/*gives_slope=*/kind == AggregateKind::kRegrSlope);
    case AggregateKind::kRegrR2:
    case AggregateKind::kCorr:
      return formulas.Correlation(/*is_squared=*/kind == AggregateKind::kRegrR2);
    default:
      std::abort();
  }
}

}  // namespace gpuagg::engine::result

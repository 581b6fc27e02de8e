#include "server/scalar/time_functions.h"

#include "kernels/functions/row_functions.h"

namespace gpuagg::engine {

absl::StatusOr<Value> ApplyInZone(const Arguments& args) {
  const RowFunction call = CallWithShift(args.call);
  const int64_t time = args.integer(0);
  const int64_t shift = ZoneOf(args.call).ShiftAt(DirectionOf(args.call.op), time);
  uint32_t errors = 0;
  const int64_t result =
      kernels::apply_function(call.function, call.argument, time, shift, &errors);
  if (errors != 0) return RowErrorStatus(errors);
  return Int128{result};
}

RowFunction CallWithShift(const Expr& call) {
  const int option = OptionOfIndex(call.index);
  return call.op == Op::kTruncateInZone
             ? RowCall(kernels::kTimestampTruncateAtOffset, kDivisionCost, 0, option)
             : RowCall(kernels::kTimestampAddMicros, kPlainCost, 0, option);
}

}  // namespace gpuagg::engine

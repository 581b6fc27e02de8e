// Why a row failed. A call reports the set of its rows' errors.
#ifndef GPUAGG_KERNELS_ABI_ROW_ERROR_H_
#define GPUAGG_KERNELS_ABI_ROW_ERROR_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

enum RowError {
  kBadDictionaryIndex = 1 << 0,
  kBadNumericInput = 1 << 1,  // more digits than its column declares
  kHostError = 1 << 2,        // the row used a constant or a text function that failed on the host
  kDivisionByZero = 1 << 3,
  kInt2OutOfRange = 1 << 4,
  kInt4OutOfRange = 1 << 5,
  kInt8OutOfRange = 1 << 6,
  kNumericOverflow = 1 << 7,
  kFloatOverflow = 1 << 8,
  kFloatUnderflow = 1 << 9,
  kDateOutOfRange = 1 << 10,
  kTimestampOutOfRange = 1 << 11,
  kDateOutOfTimestampRange = 1 << 12,
  kInfiniteDateDifference = 1 << 13,
  kNumericNotFinite = 1 << 14,  // PostgreSQL's numeric would be NaN or infinite
  kInfiniteTimestampDifference = 1 << 16,
  kIntervalOutOfRange = 1 << 17,

  kRootOfNegative = 1 << 18,
  kZeroToNegativePower = 1 << 19,
  kComplexPower = 1 << 20,
  kLogarithmOfZero = 1 << 21,
  kLogarithmOfNegative = 1 << 22,
  kBucketOfNan = 1 << 23,

  // Errors take the low 24 bits. This bit is no error: the function's result is NULL.
  kResultIsNull = 1 << 24,
};

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_ROW_ERROR_H_

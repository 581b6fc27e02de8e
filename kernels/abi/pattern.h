// A LIKE pattern as the kernel runs it: a list of *steps*, each one word, that move a position
// through a string. A step that fails goes back to the latest kFindPiece, which searches on from
// one byte later. A *piece* is up to seven bytes of the pattern that hold no wildcard.
//
// A pattern is data. It takes kPatternCells of a call's constants: the first is the StringTable of
// the column, or NULL if the pattern is, and the others are the steps.
#ifndef GPUAGG_KERNELS_ABI_PATTERN_H_
#define GPUAGG_KERNELS_ABI_PATTERN_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

enum { kMaxPatternSteps = 15, kPatternCells = 1 + kMaxPatternSteps, kMaxPieceBytes = 7 };

// A step's highest byte has these fields. Its other bytes are a piece, or a count.
enum StepFields {
  kPieceBytesMask = 7,

  kStepKindMask = 3 << 3,
  kExpectPiece = 0 << 3,
  kFindPiece = 1 << 3,
  kSkipCharacters = 2 << 3,
  kSkipToLastBytes = 3 << 3,

  kIgnoresCase = 1 << 5,  // of ASCII letters, which are in lower case in the piece
  kMustEndString = 1 << 6,
  kIsLastStep = 1 << 7,
};

enum { kStepFieldsAt = 8 * kMaxPieceBytes };

SHARED_FUNCTION uint32_t step_fields(uint64_t step) { return (uint32_t)(step >> kStepFieldsAt); }

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_PATTERN_H_

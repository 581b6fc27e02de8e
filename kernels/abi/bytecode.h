// The instructions of the generic kernel: an accumulator machine whose every register holds a tile
// of rows, so that an instruction is dispatched once for many rows. Beside the accumulator and its
// NULL mask it has a mask of live rows. Only a live row can fail or reach a state.
#ifndef GPUAGG_KERNELS_ABI_BYTECODE_H_
#define GPUAGG_KERNELS_ABI_BYTECODE_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

enum { kMaxTemporaries = 48, kMaxSavedMasks = 64 };

// Where an instruction's operand comes from, at `index`.
enum Source {
  kNoSource,
  kFromInput,
  kFromTemporary,
  kFromConstant,
  kFromPosition,
  kFromHighWord,  // of an input that is a wide numeric
  kSwapped = 8,   // a flag: the operand and the accumulator change places first
};

// In the comments, "index: X" means that `index` is 1 if X holds.
enum Opcode {
  kEnd,      // for the host, `argument` is how many temporaries the program uses
  kEachSet,  // what follows runs once for each set of constants
  kLoad,
  kStore,      // to temporary `argument`
  kStoreLive,  // as kStore, for live rows only

  // The opcodes that end in Checked, and kCheckRange, fail with RowError `argument`.
  kPlus,
  kMinus,
  kTimes,
  kPlusChecked,
  kMinusChecked,
  kTimesChecked,
  kCheckRange,  // from -immediate - index to immediate
  kScale,       // multiplies by `immediate`
  kScaleDown,   // multiplies by `immediate` / 2^(64 + `argument`), without signs
  kClamp,       // to within `immediate` of zero
  kFloatPlus,
  kFloatMinus,
  kFloatTimes,
  kCall,         // apply_function(argument, immediate, ...)
  kCallMath,     // apply_math_function(argument, ...)
  kPickExtreme,  // the greater if `argument` is 1, else the lesser; NULL only if both are
  // The time's shift, in a table of `argument` entries at word `immediate` of the code: see
  // kernels/vm/time_zones.cl. index: the shift is added to the time, and does not replace it.
  kLookUpShift,

  // These read numerics from temporaries. In the first two, `argument` is a NumericFunction and
  // `immediate` its NumericOperands.
  kWideArithmetic,
  kCallNumeric,  // index: the operands are fixed-point, see kernels/vm/fixed_point.cl
  kLoadPart,     // `index` bits of part `argument`, of the slot `immediate`
  kIsAmongWide,  // as kIsAmong, for the slot in the high half of `immediate`

  kCompare,  // `argument` is a Comparison
  kDiffers,  // IS DISTINCT FROM
  kIsAmong,  // `argument` sorted values at word `immediate` of the code; `index` has ListFlags
  // Looks keys up in the index that is input `index`, which is loaded next. A key of one word is in
  // the accumulator. Otherwise `argument` is a ProbedKey, and `immediate` its ProbedWords.
  kProbe,
  // Whether the string with the accumulator's code matches the pattern at constant `argument`: see
  // pattern.h. For the host, `index` is the input of the codes, and `immediate` is the cost.
  kMatch,
  // The codes in the accumulator become references (strings.h) into the table at constant
  // `argument`. For the host, `index` and `immediate` are as for kMatch. The next three take those.
  kReferToStrings,
  kCountCharacters,
  kCompareStrings,   // `argument` is a Comparison
  kCompareWithText,  // the compared text at constant `argument`; `index` is a Comparison
  kTestNull,
  kLogicalNot,
  kLogicalAnd,
  kLogicalOr,

  kKeep,         // the rows whose Truth is in `argument`
  kKeepBetween,  // constants `argument` and `immediate`, inclusive; index: the values fit 32 bits
  kSplit,        // as kKeep, and saves the rows that it drops as mask `index`
  kSaveLive,     // as mask `index`
  kRestoreLive,
  kStopIfNoneLive,

  kPackKey,       // the accumulator less `immediate`, at the KeyPlace `argument`
  kPackNull,      // as kPackKey, for whether the accumulator is NULL
  kClearKeyWord,  // word `argument`
  kFindGroups,    // for the packed keys
  // The rows whose first `argument` key words are in the Partition `immediate`.
  kKeepPartition,

  // These are for a call index: see call_index.h.
  kFindRegion,  // by the operand, in the index at constant `argument`; immediate: 1 at its root
  kPackRegion,  // adds the region times `argument` to the dense key

  // These merge live rows that are not NULL into the state at word `argument` of their entries.
  kCountRows,  // counts the NULL rows too
  kCountValues,
  kSumNarrow,    // one digit
  kSumWide,      // two digits
  kSumProducts,  // four digits
  kSumFloats,    // `immediate` is a FloatSum
  kSumFloatProducts,
  kMergeWord,  // the accumulator XOR `immediate`, by the Merge `index`
  // These read temporaries, not the accumulator.
  kSumWideNumerics,      // of the slot `immediate`
  kSumNumerics,          // `immediate` is a NumericSum
  kMergeNumericExtreme,  // `immediate` is a NumericExtreme; index: it is a minimum

  // Each of these works on Collector `index` of a staged scan, with the accumulator's values. A
  // scan whose table is a list may list values too.
  kKeepNew,     // the rows that add theirs, less `immediate`, to a set at the SetPlace `argument`
  kListValues,  // XOR `immediate`
  kCutOff,      // XOR `immediate`, into bins or against their cutoff; argument: NULLs come first

  // The Rows sink: see kernels/operators/rows.cl. `argument` is a column's offset.
  kPlaceRows,
  kWriteValues,  // of `index` bytes each
  kWriteNulls,
};

enum Comparison { kIfLess, kIfGreater, kIfEqual, kNegated = 4 };

// kListIsInCells: the values are the constants from `immediate` on instead, two for a wide one.
enum ListFlags { kListHasNull = 1, kListIsInCells = 2 };

enum Truth { kTrue = 1, kFalse = 2, kUnknown = 4 };

// Bit offsets of the fields that are packed into one number.
enum KeyPlace { kKeyWordAt = 0, kKeyShiftAt = 10, kKeyDropAt = 16, kKeyIsFirstAt = 24 };
enum ProbedKey { kProbedWordsAt = 0, kProbedTemporaryAt = 8 };
// Two masks of a key's words: the high words of wide values, and those of them that are left out
// since they only repeat the sign of the low word.
enum ProbedWords { kHighWordsAt = 0, kSignWordsAt = 32, kMaxProbedWords = 32 };
// A set that counts rows makes kKeepNew keep them all, and give each its value's count so far.
enum SetPlace { kSetFirstBitAt = 0, kSetWordsAt = 16, kSetCountsRowsAt = 30 };
enum FloatSum { kFloatSumStateAt = 0, kFloatSumDigitsAt = 16, kFloatSumExponentAt = 32 };
// NumericSum and NumericExtreme start with a NumberSlot. A sum without a factor repeats it there.
enum NumericSum { kSumFactorAt = 16, kSumScaleAt = 32, kSumDigitsAt = 40, kSumHasFactorAt = 48 };
enum NumericExtreme { kExtremeKeyWordAt = 16, kExtremePartsAt = 32 };

struct Instruction {
  uint8_t opcode;
  uint8_t source;
  uint16_t index;
  int32_t argument;
  int64_t immediate;
};

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_BYTECODE_H_

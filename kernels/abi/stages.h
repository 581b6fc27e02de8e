// What the host writes for the stages that follow a scan in the same launch. stages.cl defines
// staged scan, phase, step and part.
//
// Everything that a staged scan writes is in its report, in the scratch buffer. So offsets here
// count words from that report's start, unless a comment says otherwise. A step may instead work on
// a leased table. Its `scan` then only describes that, and offsets count from the group buffer's
// start. For a table in several parts, `set_count` says how many: each has its share of the
// `partition`, and they lie `table_words_per_segment` apart.
#ifndef GPUAGG_KERNELS_ABI_STAGES_H_
#define GPUAGG_KERNELS_ABI_STAGES_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

// It follows the arena's Launches. The clear phase's first units zero these words of the output,
// and the others the scratch buffer.
struct ClearedOutput {
  uint32_t first_word;
  uint32_t words;
};

// Room for values that a scan collects. In a block, a staged Task is followed by its Collectors.
//   set     A hash table of keys, with `capacity` slots. For a mode, a word that counts the
//           key's rows follows each.
//   bitmap  A set that has a bit for every possible key. Its `capacity` is 0.
//   list    A List, and from kListHeaderWords on, up to `capacity` *records*: the key words of a
//           row's group, and then its value, as an unsigned word in the order that is wanted.
//   bins    A List, and then `capacity` bins, a power of two, and kSpareBins more. Each row of a
//           selection falls into one, which keeps the complement of its first sort key if that is
//           the earliest so far. The nth earliest bin is then a *cutoff*: n rows come no later.
struct Collector {
  uint32_t first_word;
  uint32_t capacity;
};

enum { kListHeaderWords = 16, kSpareBins = 64 };
enum CutoffFlags { kHasCutoff = 1, kKeepsNulls = 2 };

struct List {
  uint32_t size;
  uint32_t placed;  // how many values the place phase has found room for
  // The select phase sets these, for bins.
  uint64_t cutoff_flags;
  uint64_t cutoff;
};

// A percentile of each group's values. The value at its rank goes to word `state` of the group's
// entry and, if it is continuous, the value that follows goes to the next word.
struct Quantile {
  uint64_t fraction;  // the bits of a float8 from 0 to 1
  uint32_t state;
  uint32_t is_continuous;
};

// The step of the place, scatter and select phases, for one list.
struct ListStep {
  uint32_t scan;  // the Task, in the block
  uint32_t list;
  uint32_t grouped;     // room for the values in order of their groups, if there are keys
  uint32_t count_word;  // of an entry: how many values its group has in the list
  uint32_t quantiles;   // in the block
  uint32_t quantile_count;
  // If there are no quantiles, the list is this many bins, and the cutoff has this rank among them.
  uint32_t bins;
  uint32_t cutoff_rank;

  // The rest is for a leased table. Each part of the scatter phase reads a list of its own.
  uint32_t words_per_list;
  // A group with more values is *large*. The place phase lists it, and the select phase skips it.
  uint32_t most_values;
  uint32_t placed;  // from the block's output: a Placed, and then its LargeGroups
  uint32_t unused;
};

struct Placed {
  uint32_t values;
  uint32_t large_groups;
};

struct LargeGroup {
  uint32_t entry;
  uint32_t first;  // of its values, in `grouped`
  uint32_t count;
  uint32_t unused;
};

enum { kNarrowBins = 2048 };

// The step of the narrow phase. It reads `count` values, and takes those from `least` to
// `greatest`. With no `room`, it counts them in kNarrowBins uint32 bins, of 2^shift values each.
// Otherwise it writes a word that says how many there are, and then the values.
struct NarrowStep {
  uint32_t scan;
  uint32_t values;
  uint32_t count;
  uint32_t output;  // from the block's output
  uint64_t least;
  uint64_t greatest;
  uint32_t shift;
  uint32_t room;
};

// What the count phase does to a group's entry for each of its pairs.
enum PairAction {
  kCountPair,  // adds one to the count
  kSumPair,    // also adds the value to the two digits of the state
  // These two find a mode. They read the pair's last word, which counts its rows.
  kFindMostRows,  // raises the count to that, and then empties the state
  kOfferMode,     // if the count equals that, raises the state to the value XOR `flip`
};

// The step of the count phase. It reads a table whose keys are *pairs*: the key of a group, and
// then a value.
struct CountStep {
  uint32_t scan;
  uint32_t pairs;
  uint32_t pair_words;
  uint32_t capacity;  // of the table of pairs
  // The bits of the group's last key word that a pair does not use for its value.
  uint64_t key_mask;
  uint32_t count_word;
  uint32_t output;  // from the block's output: a word that counts the pairs, unless kOfferMode
  uint32_t action;
  uint32_t state_word;
  // The value is `base` plus `step` times the pair's last key field, which has these bits.
  uint32_t first_bit;
  uint32_t bits;
  int64_t base;
  int64_t step;
  uint64_t flip;
};

// The rank, from 0, that PostgreSQL gives a percentile among `count` values. It rounds a product of
// float8s, which this does in integers so that a device needs no fp64. REQUIRES: count > 0.
SHARED_FUNCTION uint32_t rank_of_quantile(struct Quantile quantile, uint32_t count) {
  const uint32_t biased = (uint32_t)(quantile.fraction >> 52) & 0x7ff;
  const uint64_t mantissa = (quantile.fraction & 0xfffffffffffffUL) | 1UL << 52;
  const uint64_t factor = count - (quantile.is_continuous != 0 ? 1 : 0);
  // Below 2^-40, the product is less than 1.
  if (biased < 1023 - 40 || factor == 0) return 0;
  const uint64_t high = multiply_high(mantissa, factor), low = mantissa * factor;
  const int32_t dropped = (high != 0 ? 128 - leading_zeros(high) : 64 - leading_zeros(low)) - 53;
  uint64_t product = low;
  if (dropped > 0) {
    const uint64_t midway = 1UL << (dropped - 1), rest = low & (2 * midway - 1);
    product = low >> dropped | high << (64 - dropped);
    product += rest > midway || (rest == midway && (product & 1) != 0) ? 1 : 0;
  }
  const int32_t places = 1075 - (int32_t)biased - dropped;
  if (places >= 64) return 0;
  // A continuous percentile is at the product's floor, and a discrete one before its ceiling.
  return (uint32_t)((product - (quantile.is_continuous != 0 ? 0 : 1)) >> places);
}

// Where an entry has a key or an aggregate.
enum FieldKind {
  kKeyField,   // `size` bits from bit `at`, plus `offset`. NULL if bit `null_at` is set.
  kWordField,  // word `at`, XOR `offset`. NULL if word `null_at` is 0.
  kSumField,   // `size` digits from word `at`, times 2^offset. NULL as for kWordField.
};

struct GroupField {
  int64_t offset;
  int32_t null_at;  // -1 if it is never NULL
  uint16_t at;
  uint8_t kind;
  uint8_t size;
};

// The instructions of a stack machine that bounds an expression of a group. See stages/bounds.cl.
enum BoundOpcode {
  kEndOfBounds,
  // These push a number.
  kBoundInteger,  // `field`, times `factor`
  kBoundFloat,    // `field`, which holds a float
  kBoundSum,      // `field`, times `factor`. If `argument` is 1, a word of NonFinite flags follows.
  kBoundConstant,  // cell `argument`, which holds a float
  // These push a truth value. They are exact.
  kFieldAtLeast,  // `field` against cell `argument`
  kFieldAtMost,
  // These replace their arguments by the result.
  kBoundNegate,
  kBoundRound,   // moves the number by up to `factor`
  kBoundIsNull,  // `argument` is 1 for IS NOT NULL
  kBoundAdd,
  kBoundMultiply,
  kBoundDivide,
  kBoundBetween,  // anything from one number to the other
  kBoundCoalesce,
  kBoundIsLess,  // may also be true if they are equal
  kBoundAnd,
  kBoundOr,
  kBoundCheck,   // the first argument, unless the second may have failed
  kBoundChoose,  // condition, then, else
};

enum { kMaxBoundsDepth = 8 };

struct BoundInstruction {
  struct GroupField field;
  uint16_t opcode;
  uint16_t may_underflow;  // a result that is too near zero is an error
  uint32_t argument;
  float factor;
  float limit;  // a result of this magnitude may be an error
};

enum SortTermKind {
  kExactTerm,    // `field`
  kTextTerm,     // the string whose code is `field`
  kBoundedTerm,  // the instructions from `code` on. No later term can be used.
};

// One key of the order in which groups are chosen.
struct SortTerm {
  struct GroupField field;
  uint64_t strings;  // a StringTable
  uint32_t code;     // for a kTextTerm: the first code that is not in that table
  uint8_t kind;
  uint8_t descending;
  uint8_t nulls_first;
  uint8_t unused;
};

// Selection stops once a part has at most this many groups to spare. The host drops those.
enum { kSpareGroups = 6 };

// The step of the prune phase. It writes a Survivors, and then their entries.
struct PruneStep {
  uint32_t scan;    // the Task, in the block
  uint32_t output;  // from the block's output
  uint32_t room;    // in entries
  uint32_t code;    // BoundInstructions, in the block. The first say whether a group may be kept.
  uint32_t terms;   // in the block
  uint32_t term_count;
  uint32_t keep;        // how many of the first groups are wanted; 0 for all
  uint32_t candidates;  // room for candidate_words() of the table's capacity, unless `keep` is 0
  int32_t rows_word;    // of an entry: the count to add to Survivors::rows; -1 for none
  uint32_t unused;
};

// A word for the sort key of each entry, and then half a word for its slot.
SHARED_FUNCTION uint64_t candidate_words(uint64_t capacity) {
  return capacity + (capacity + 1) / 2;
}

struct Survivors {
  uint64_t report[2];  // the start of the scan's report
  uint32_t count;      // which may be more than there was room for
  uint32_t groups;     // before pruning
  uint32_t rows;
  uint32_t unused;
};

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_STAGES_H_

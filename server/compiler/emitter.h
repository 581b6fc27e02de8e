#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/abi/bytecode.h"
#include "server/compiler/analysis.h"
#include "server/compiler/program.h"
#include "server/compiler/time_buckets.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {

// Writes the instructions for expressions, and hands out the kernel's registers.
class Emitter {
 public:
  // Leaves the node's value in the accumulator. Of a wide node it leaves only whether it is NULL.
  void Evaluate(const Node& node);
  // Emits `instruction` with `left` in the accumulator and `right` as its operand.
  void Apply(kernels::Instruction instruction, const Node& left, const Node& right);
  // Like Apply(), when the accumulator has the left side already.
  void ApplyToAccumulator(kernels::Instruction instruction, const Node& right);
  void Emit(kernels::Instruction instruction);
  void EmitWithLiteral(kernels::Instruction instruction, int64_t literal);  // as its operand
  // Evaluates the node into a temporary, from which later uses load it. Only a few can be shared.
  void Share(const Node& node);

  // Shares the row columns that the node reads, so that later uses need not probe again.
  // REQUIRES: no row that is not live now will be live later.
  void ShareMatches(const Node& node);

  // Leaves references to a column's strings in the accumulator, for a read of this cost.
  void ReferToStrings(const Node& codes, uint64_t cost);

  // These evaluate a number into temporaries, and return their slot. It is the caller's until it is
  // released, which also releases those that were taken after it.
  kernels::NumberSlot Hold(const Node& node);
  kernels::NumberSlot HoldNormalized(const Node& node);  // equal values then have equal mantissas
  std::pair<kernels::NumberSlot, kernels::NumberSlot> HoldBoth(const Node& left, const Node& right);
  void Release(kernels::NumberSlot slot);
  // Leaves the first `bits` bits of a part in the accumulator.
  void LoadPart(kernels::NumberSlot slot, int part, int bits);

  int AddConstant(Constant constant);
  size_t constant_count() const { return constants_.size(); }
  std::span<const Constant> constants() const { return constants_; }
  std::span<const CellList> cell_lists() const { return cell_lists_; }
  // Saves the set of live rows, and returns its mask. That is taken until the matching FreeMask().
  uint16_t SaveLive();
  void FreeMask() { --masks_; }

  // Ends the code, and gives it and the constants to the program.
  absl::Status Finish(Program& program) &&;

 private:
  // Room for the whole tables of about 60 conversions between zones.
  static constexpr size_t kMaxShiftWords = size_t{1} << 17;

  // A CASE or COALESCE whose result needs more than one word.
  struct Choice {
    const Node* node = nullptr;
    bool has_result = false;
    kernels::NumberSlot result{};
  };

  static kernels::Instruction ComparisonOf(Op op);

  kernels::Instruction WithOperand(kernels::Instruction instruction, const Node& node);
  std::optional<int> SharedTemporary(const Node& node) const;
  bool IsOperand(const Node& node) const { return node.is_operand() || SharedTemporary(node); }
  int TakeTemporary();
  uint16_t TakeMask();

  void EvaluateOperator(const Node& node);
  void EvaluateRescaled(const Node& node);
  void EvaluateConnective(const Node& node);
  void EvaluateChoice(const Node& node);
  void EvaluateIn(const Node& node);
  void SearchCells(std::span<const Node> candidates);
  void EvaluateIntegerArithmetic(const Node& node);
  void EvaluateFunction(const Node& node);
  void CheckType(DataType type, int32_t error);

  // Leaves in the accumulator what a joined input is loaded for. It does nothing for other nodes.
  void PrepareToLoad(const Node& node);
  void Probe(const Node& row_column);

  // Adds a constant that takes `count` cells, and returns the index of the first.
  int AddCells(Constant first, int count);
  void EvaluateStringRead(const Node& node);
  void CompareStrings(const Node& node);

  // Returns false if the node needs its plain row function.
  bool EvaluateTimeFunction(const Node& node);
  void EvaluateInZone(const Node& node);
  void EmitShiftLookUp(const Shifts& shifts, bool adds);

  kernels::NumberSlot TakeSlot(const Node& node);
  kernels::NumberSlot HoldLeaf(const Node& node);
  kernels::NumberSlot HoldResult(const Node& node);
  kernels::NumberSlot HoldJoinedWords(const Node& node);
  void EvaluateWord(const Node& node);
  void ChooseInto(Choice& choice, const Node& node);
  void EvaluateWideIn(const Node& node);
  void SearchCellPairs(const Node& node);
  void EmitNumericCall(const NumericCall& call, DataType type);
  void LoadFirstWord(kernels::NumberSlot slot);

  // A number that is still in its temporaries, though they may have been released.
  struct Held {
    const Expr* expr = nullptr;
    uint32_t temporary = 0;
  };

  std::vector<kernels::Instruction> code_;
  std::vector<int64_t> lists_;
  // Where each run of a ShiftTable is in `lists_`, by its first start and its length.
  std::map<std::pair<const int64_t*, size_t>, size_t> shift_tables_;
  size_t shift_words_ = 0;
  std::vector<Constant> constants_;
  std::vector<CellList> cell_lists_;
  std::vector<std::pair<const Expr*, int>> shared_;
  const Expr* in_accumulator_ = nullptr;
  Held last_held_;
  int temporaries_ = 0;
  int most_temporaries_ = 0;
  int masks_ = 0;
  int most_masks_ = 0;
  uint64_t row_function_cost_ = 0;
  bool needs_fp64_ = false;
};

// Compiles the scan's filters, and then whatever `emit_sink` emits for the rows that pass them.
absl::StatusOr<Program> CompileFilters(const Stage& scan, const ScanInputs& inputs,
                                       const ScanStats& stats,
                                       absl::FunctionRef<void(Emitter&)> emit_sink);

// The steps of Compile() follow. They are in filters.cc, keys.cc and states.cc.

// Emits the instructions that keep only the rows that pass every filter. Comparisons of a value
// with constants become one test of a range, whose bounds the host works out. Returns what the
// filters ask of a zone.
ZoneFilter EmitFilters(std::span<const Node> filters, Emitter& emitter);

// Packs the keys into as few bits as their ranges allow. Sets the keys of the program's layout, and
// its key_space.
void LayOutKeys(std::span<const Node> keys, Program& program);

// Emits the instructions that pack some of each row's keys into these fields.
void PackKeys(std::span<const Node> keys, std::span<const KeyField> fields, Emitter& emitter);
// Emits the instructions that pack each row's keys and find its entry.
void EmitKeys(std::span<const Node> keys, const EntryLayout& layout, Emitter& emitter);

// Leaves the count in the accumulator. REQUIRES: no dividend is below the origin.
void EmitStepCount(const StepCount& steps, Emitter& emitter);

// Adds to the keys the words that wide minima and maxima need: see EntryLayout::candidate_words.
void MakeRoomForCandidates(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                           Program& program);

// Gives each state its words in `layout`, after the keys, and emits the instructions that update
// them. Returns a kernels::Merge for each word of an entry.
std::vector<uint8_t> EmitStates(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                                EntryLayout& layout, Emitter& emitter);

}  // namespace gpuagg::engine

#include "server/compiler/row_program.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "server/base/integers.h"
#include "server/base/status.h"
#include "server/compiler/emitter.h"

namespace gpuagg::engine {
namespace {

static_assert(kernels::kTileAlignmentRows == sizeof(uint64_t),
              "an entry of that many rows has a word for each byte of a row");

template <typename T>
bool Holds(const ValueRange& range) {
  return ValueRange{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()}.Contains(range);
}

int BytesFor(const ValueRange& range) {
  return Holds<int8_t>(range) ? 1 : Holds<int16_t>(range) ? 2 : Holds<int32_t>(range) ? 4 : 8;
}

// Emits the instruction that writes the accumulator to a new column, and returns its offset.
int AddColumn(kernels::Opcode opcode, int bytes, RowLayout& layout, Emitter& emitter) {
  emitter.Emit({.opcode = static_cast<uint8_t>(opcode),
                .index = static_cast<uint16_t>(bytes),
                .argument = layout.row_bytes});
  return std::exchange(layout.row_bytes, layout.row_bytes + bytes);
}

RowField EmitField(const Node& value, RowLayout& layout, Emitter& emitter) {
  RowField field{.offset = layout.row_bytes, .bytes = sizeof(uint64_t), .domain = value.domain};
  if (value.is_wide()) {
    const kernels::NumberSlot slot = emitter.HoldNormalized(value);
    field.parts = std::max<int>(DivideUp(value.mantissa_bits(), kernels::kPartBits), 2);
    for (int part = 0; part <= field.parts; ++part) {
      emitter.LoadPart(slot, part < field.parts ? part : kernels::kScalesPart, kernels::kPartBits);
      AddColumn(kernels::kWriteValues, field.bytes, layout, emitter);
    }
    emitter.Release(slot);
  } else {
    emitter.Evaluate(value);
    field.bytes = BytesFor(value.range);
    AddColumn(kernels::kWriteValues, field.bytes, layout, emitter);
  }
  if (value.may_be_null) field.nulls_offset = AddColumn(kernels::kWriteNulls, 1, layout, emitter);
  return field;
}

}  // namespace

absl::StatusOr<RowProgram> CompileRows(const Plan& plan, const ScanInputs& inputs,
                                       const ScanStats& stats, bool writes_positions) {
  const Stage& scan = plan.first_stage();
  RowLayout layout;
  const auto emit_sink = [&](Emitter& emitter) {
    emitter.Emit({.opcode = kernels::kPlaceRows});
    for (const Aggregate& aggregate : plan.aggregates) {
      const Expr& value = scan.states[aggregate.states.back()].args[0];
      layout.fields.push_back(EmitField(Analyze(value, inputs, stats), layout, emitter));
    }
    if (!writes_positions || layout.fields.empty()) return;
    emitter.Evaluate(Analyze(scan.keys[0], inputs, stats));
    layout.positions_offset = AddColumn(kernels::kWriteValues, sizeof(uint32_t), layout, emitter);
  };
  ASSIGN_OR_RETURN(Program program, CompileFilters(scan, inputs, stats, emit_sink));

  // The kernel divides by an entry's size, and a team merges its empty cache into a small table.
  program.layout.words = layout.row_bytes = std::max(layout.row_bytes, 1);
  program.merges_word = static_cast<uint32_t>(program.code.size());
  program.code.resize(program.code.size() + DivideUp(layout.row_bytes, sizeof(uint64_t)));
  return RowProgram{std::move(program), std::move(layout)};
}

}  // namespace gpuagg::engine

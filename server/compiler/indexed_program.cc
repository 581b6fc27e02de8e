#include "server/compiler/indexed_program.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/abi/bytecode.h"
#include "server/base/integers.h"
#include "server/compiler/cost.h"

namespace gpuagg::engine {
namespace {

using kernels::Instruction;
using enum kernels::Opcode;
using enum kernels::Source;

constexpr size_t kMaxBoundedValues = 12;
constexpr size_t kWordsPerInstruction = sizeof(Instruction) / sizeof(uint64_t);

// The last is kEnd.
std::vector<Instruction> InstructionsOf(const Program& program) {
  std::vector<Instruction> code;
  code.reserve(program.merges_word / kWordsPerInstruction);
  do {
    const uint64_t* words = &program.code[code.size() * kWordsPerInstruction];
    std::memcpy(&code.emplace_back(), words, sizeof(Instruction));
  } while (code.back().opcode != kEnd);
  return code;
}

// Where the filters end, or 0 if there are none. Any later test is an aggregate's own FILTER.
size_t EndOfFilters(std::span<const Instruction> code) {
  const auto stop = std::ranges::find(code, kStopIfNoneLive, &Instruction::opcode);
  return stop == code.end() ? 0 : stop - code.begin();
}

bool LoadsInput(const Instruction& op) { return op.opcode == kLoad && op.source == kFromInput; }

// Removes the loads whose tests are gone.
void DropUnusedLoads(std::vector<Instruction>& code, std::span<const BoundedValue> values) {
  const auto ignores_accumulator = [](const Instruction& op) {
    return op.opcode == kFindRegion || op.opcode == kStopIfNoneLive || op.opcode == kClearKeyWord ||
           op.opcode == kPackRegion || op.opcode == kFindGroups || op.opcode == kCountRows;
  };
  for (auto load = code.begin(); load != code.end();) {
    const auto is_loaded = [&](const BoundedValue& value) { return value.input == load->index; };
    bool is_unused = LoadsInput(*load) && std::ranges::any_of(values, is_loaded);
    if (is_unused) {
      const Instruction& next = *std::find_if_not(load + 1, code.end(), ignores_accumulator);
      is_unused = next.opcode == kEnd || (next.opcode == kLoad && (next.source & kSwapped) == 0);
    }
    load = is_unused ? code.erase(load) : load + 1;
  }
}

// Gives `indexed` this code, and then the lists and the merges that follow the program's own.
void Link(std::vector<Instruction> code, const Program& program, size_t own_instructions,
          Program& indexed) {
  const size_t old_words = own_instructions * kWordsPerInstruction;
  const size_t new_words = code.size() * kWordsPerInstruction;
  const int added_words = indexed.layout.words - program.layout.words;
  for (Instruction& op : code) {
    if (op.opcode == kLookUpShift || ((op.opcode == kIsAmong || op.opcode == kIsAmongWide) &&
                                      (op.index & kernels::kListIsInCells) == 0)) {
      op.immediate += static_cast<int64_t>(new_words) - static_cast<int64_t>(old_words);
    }
    if (op.opcode >= kCountRows && op.opcode <= kMergeNumericExtreme) op.argument += added_words;
  }
  indexed.merges_word = static_cast<uint32_t>(program.merges_word - old_words + new_words);
  indexed.code.resize(indexed.merges_word + DivideUp(indexed.layout.words, sizeof(uint64_t)));
  std::memcpy(indexed.code.data(), code.data(), code.size() * sizeof(Instruction));
  std::copy(&program.code[old_words], &program.code[program.merges_word], &indexed.code[new_words]);
  auto* merges = reinterpret_cast<uint8_t*>(&indexed.code[indexed.merges_word]);
  std::fill_n(merges, added_words, kernels::kMergeOr);
  std::memcpy(merges + added_words, &program.code[program.merges_word], program.layout.words);
}

}  // namespace

Interval BoundedValue::IntervalIn(std::span<const kernels::Cell> cells) const {
  Interval interval;
  for (const Test& test : tests) {
    if (cells[test.least].is_null != 0 || cells[test.greatest].is_null != 0) return {1, 0};
    interval.least = std::max(interval.least, cells[test.least].value);
    interval.greatest = std::min(interval.greatest, cells[test.greatest].value);
  }
  return interval;
}

std::vector<BoundedValue> FindBoundedValues(const Program& program, const ScanInputs& inputs) {
  const std::vector<Instruction> code = InstructionsOf(program);
  // A row's region is lost once it has found a group, so it cannot find one in each of several
  // sets.
  if (std::ranges::count(code, kFindGroups, &Instruction::opcode) > 1) return {};
  // A value that is not a column waits for its look-up in a temporary.
  const size_t most =
      std::min<size_t>(kMaxBoundedValues, kernels::kMaxTemporaries - program.temporaries);
  std::vector<BoundedValue> values;
  for (size_t at = 1, end = EndOfFilters(code); at < end; ++at) {
    if (code[at].opcode != kKeepBetween) continue;
    std::optional<int> input;
    if (const Instruction& load = code[at - 1]; LoadsInput(load)) {
      const Input& loaded = inputs.inputs[load.index];
      if (loaded.is_bare_column() && !loaded.needs_table && !loaded.is_joined) input = load.index;
    }
    auto value = input ? std::ranges::find(values, input, &BoundedValue::input) : values.end();
    if (value == values.end()) {
      if (values.size() == most) break;
      value = values.insert(value, {.input = input});
    }
    for (; code[at].opcode == kKeepBetween; ++at) {
      value->tests.push_back({at, code[at].argument, static_cast<int>(code[at].immediate)});
    }
  }
  return values;
}

Program MakeIndexedProgram(const Program& program, std::span<const BoundedValue> values,
                           std::span<const size_t> levels, size_t keys_per_region) {
  const std::vector<Instruction> own = InstructionsOf(program);
  std::vector<std::optional<Instruction>> kept(own.begin(), own.end());
  std::vector<Instruction> look_ups;
  int temporary = program.temporaries;
  for (const size_t level : levels) {
    const BoundedValue& value = values[level];
    for (const BoundedValue::Test& test : value.tests) kept[test.instruction].reset();
    if (!value.input) kept[value.tests[0].instruction] = {.opcode = kStore, .argument = temporary};
    look_ups.push_back({.opcode = kFindRegion,
                        .source = static_cast<uint8_t>(value.input ? kFromInput : kFromTemporary),
                        .index = static_cast<uint16_t>(value.input ? *value.input : temporary++),
                        .argument = static_cast<int32_t>(program.cells.size()),
                        .immediate = look_ups.empty() ? 1 : 0});
  }
  // A test costs less than a look-up, so those that all calls share come first.
  size_t last_test = 0;
  for (const BoundedValue& value : values) {
    last_test = std::max(last_test, value.tests.back().instruction);
  }

  const bool has_keys = program.layout.key_words > 0;
  const size_t end_of_filters = EndOfFilters(own);
  const Instruction pack{.opcode = kPackRegion, .argument = static_cast<int32_t>(keys_per_region)};
  std::vector<Instruction> added = look_ups;
  std::vector<Instruction> code;
  for (size_t at = 0; at < own.size(); ++at) {
    if (own[at].opcode == kFindGroups) code.push_back(pack);
    if (kept[at]) code.push_back(*kept[at]);
    if (at == last_test) code.insert(code.end(), look_ups.begin(), look_ups.end());
    if (at == end_of_filters && !has_keys) {
      code.insert(code.end(), {{.opcode = kClearKeyWord}, pack, {.opcode = kFindGroups}});
      added.push_back(code.back());
    }
  }
  DropUnusedLoads(code, values);
  code.back().argument = temporary;

  Program indexed;
  indexed.row_cost = program.row_cost + RowCostOf(added);
  indexed.needs_fp64 = program.needs_fp64;
  indexed.layout.key_words = 1;
  indexed.layout.words = program.layout.words + (has_keys ? 0 : 1);
  Link(std::move(code), program, own.size(), indexed);
  return indexed;
}

}  // namespace gpuagg::engine

#include "server/compiler/program.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/abi/entry.h"
#include "kernels/abi/strips.h"
#include "server/base/status.h"
#include "server/compiler/emitter.h"
#include "server/compiler/scan_keys.h"

namespace gpuagg::engine {
namespace {

bool UsesConstants(const Node& node) {
  return node.kind == Node::Kind::kConstant || node.kind == Node::Kind::kStringRead ||
         std::ranges::any_of(node.args, UsesConstants);
}

// Unlike UsesParameters(), it sees those of the joins' probes too.
bool ReadsParameters(const Node& node) {
  const bool has_own = node.args.empty() || node.kind == Node::Kind::kInput;
  return (has_own && UsesParameters(*node.expr)) || std::ranges::any_of(node.args, ReadsParameters);
}

// Evaluates once, for all calls, the largest parts of `node` that use no constant. A part that may
// fail is not shared, since it must run only on the rows that pass a call's filters.
void ShareLargestParts(const Node& node, Emitter& emitter) {
  if (node.kind != Node::Kind::kRescaled && !node.may_fail && !node.is_wide() &&
      !UsesConstants(node)) {
    return emitter.Share(node);
  }
  for (const Node& arg : node.args) ShareLargestParts(arg, emitter);
}

// Ignores the errors of constants, since a call that has one never shares its rows.
bool MayFailOnRows(const Node& node) {
  if (node.kind == Node::Kind::kConstant || !node.may_fail) return false;
  const bool only_compares = node.kind == Node::Kind::kOperator && IsComparison(node.expr->op);
  return !only_compares || std::ranges::any_of(node.args, MayFailOnRows);
}

// Moves each string read behind the cheaper filters that follow it, up to one that may fail.
void DeferStringReads(std::span<Node> filters) {
  if (std::ranges::none_of(filters, &Node::string_cost)) return;
  for (auto first = filters.begin(); first != filters.end();) {
    const auto risk = std::ranges::find_if(first, filters.end(), &Node::may_fail);
    std::stable_partition(first, risk, [](const Node& filter) { return filter.string_cost == 0; });
    first = risk == filters.end() ? risk : risk + 1;
  }
}

// Where some filters use parameters, the calls are taken to differ only in those. This emits the
// others to run once for all calls, unless that could hide an error. Returns the filters left.
std::vector<Node> EmitSharedFilters(std::vector<Node> filters, Emitter& emitter) {
  const auto is_common = [](const Node& filter) {
    return !ReadsParameters(filter) && filter.string_cost == 0;
  };
  if (std::ranges::all_of(filters, is_common)) return filters;
  const auto first_risk = std::ranges::find_if(filters, MayFailOnRows);
  const auto first_left = std::stable_partition(filters.begin(), first_risk, is_common);
  EmitFilters(std::span(filters.begin(), first_left), emitter);
  filters.erase(filters.begin(), first_left);
  return filters;
}

void EmitSharedValues(const std::vector<Node>& filters, const Stage& scan, const ScanInputs& inputs,
                      const ScanStats& stats, Emitter& emitter) {
  const auto share = [&](const Expr& expr) {
    ShareLargestParts(Analyze(expr, inputs, stats), emitter);
  };
  for (const Node& filter : filters) ShareLargestParts(filter, emitter);
  std::ranges::for_each(inputs.computed_keys.ForKernel(scan.keys), share);
  for (const State& state : scan.states) {
    if (state.filter) share(*state.filter);
    if (state.kind != StateKind::kCount) std::ranges::for_each(state.args, share);
  }
}

// Bins a selection's first sort key, or in the rescan keeps the rows up to its cutoff.
void EmitCutoff(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                Emitter& emitter) {
  if (stats.collections.empty()) return;
  const Collection& keys = stats.collections[0];
  if (keys.kind != Collection::Kind::kSortKeys) return;
  const bool is_position = keys.state == Collection::kPosition;
  emitter.Evaluate(
      Analyze(is_position ? scan.keys[0] : scan.states[keys.state].args[0], inputs, stats));
  emitter.Emit({.opcode = kernels::kCutOff,
                .argument = keys.nulls_first ? 1 : 0,
                .immediate = static_cast<int64_t>(StateMask(keys.order()))});
  emitter.Emit({.opcode = kernels::kStopIfNoneLive});
}

// Computes the cells that are the same for every call, and lists the other constants as varying.
void PrecomputeCells(Program& program) {
  for (size_t i = program.cells.size(); i < program.constants.size(); ++i) {
    const Constant& constant = program.constants[i];
    kernels::Cell& cell = program.cells.emplace_back();
    if (constant.expr.op == Op::kConstant && !constant.expr.type.is_text()) {
      if (const auto known = CellOf(constant.expr.value, constant); known.ok()) {
        cell = *known;
        continue;
      }
    }
    program.varying.push_back(static_cast<int>(i));
  }
}

// Fails if the kernel has no room for the keys beside the temporaries.
absl::Status CheckKeyWords(int key_words, int temporaries) {
  const int most = kernels::max_key_words(temporaries);
  if (key_words <= most) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the keys are wider than a kernel holds: they take ", key_words, " words of ",
                   int{kernels::kKeyBitsPerWord}, " bits, and the limit for this query is ", most,
                   "; group by fewer, or cast them to narrower types"));
}

// A program runs once for each strip, and hashes and compares every word of its keys.
void AddCostOfWideKeys(Program& program) {
  constexpr uint64_t kCostOfKeyWord = 4;
  const uint32_t strips = kernels::strips_for(program.layout.key_words);
  if (strips == 1) return;
  program.row_cost = program.row_cost * strips + kCostOfKeyWord * program.layout.key_words;
}

absl::Status Finish(Emitter emitter, std::span<const uint8_t> merges, Program& program) {
  RETURN_IF_ERROR(std::move(emitter).Finish(program));
  RETURN_IF_ERROR(CheckKeyWords(program.layout.key_words, program.temporaries));
  AddCostOfWideKeys(program);
  program.merges_word = static_cast<uint32_t>(program.code.size());
  program.code.resize(program.code.size() + (merges.size() + 7) / 8);
  std::memcpy(&program.code[program.merges_word], merges.data(), merges.size());
  PrecomputeCells(program);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Program> Compile(const Stage& scan, const ScanInputs& inputs,
                                const ScanStats& stats) {
  std::vector<Node> filters = AnalyzeAll(scan.filters, inputs, stats);
  DeferStringReads(filters);
  const ScanKeys keys(scan, inputs, stats);

  Program program;
  LayOutKeys(keys.packed(), program);
  MakeRoomForCandidates(scan, inputs, stats, program);
  program.entries_per_row *= scan.groups_per_row();
  Emitter emitter;
  if (stats.shares_rows) {
    filters = EmitSharedFilters(std::move(filters), emitter);
    program.common_constants = emitter.constant_count();
    EmitSharedValues(filters, scan, inputs, stats, emitter);
    emitter.Emit({.opcode = kernels::kEachSet});
  }
  program.zone_filter = EmitFilters(filters, emitter);
  if (!filters.empty()) emitter.Emit({.opcode = kernels::kStopIfNoneLive});
  EmitCutoff(scan, inputs, stats, emitter);
  for (const Node& key : keys.packed()) emitter.ShareMatches(key);
  keys.EmitChecks(emitter);
  std::vector<uint8_t> merges;
  keys.ForEachSet(emitter, [&](std::span<const Node> values) {
    EmitKeys(values, program.layout, emitter);
    keys.ExpandFields(program.layout);
    inputs.computed_keys.Describe(program.layout);
    merges = EmitStates(scan, inputs, stats, program.layout, emitter);
  });
  program.has_exponent_ranges = std::ranges::any_of(scan.states, HasExponentRange);
  RETURN_IF_ERROR(Finish(std::move(emitter), merges, program));
  return program;
}

absl::StatusOr<CollectingProgram> CompileCollecting(const Stage& scan, const Collection& collection,
                                                    kernels::Partition groups,
                                                    const ScanInputs& inputs,
                                                    const ScanStats& stats) {
  const State& state = scan.states[collection.state];
  const bool lists = collection.kind == Collection::Kind::kRankedValues;
  std::vector<Node> filters = AnalyzeAll(scan.filters, inputs, stats);
  if (state.filter) filters.push_back(Analyze(*state.filter, inputs, stats));
  DeferStringReads(filters);
  std::vector<Node> values = AnalyzeAll(state.args, inputs, stats);
  const bool drops_nulls =
      !lists && values.size() == 1 && std::exchange(values[0].may_be_null, false);
  // The pass that made the groups has checked the keys that are not packed.
  const ScanKeys group_keys(scan, inputs, stats);
  std::vector<Node> keys(group_keys.packed().begin(), group_keys.packed().end());

  CollectingProgram collecting{.values = values[0].range};
  Program& program = collecting.program;
  LayOutKeys(keys, program);
  const int group_words = program.layout.key_words;
  if (!lists) {
    keys.insert(keys.end(), values.begin(), values.end());
    program = {};
    LayOutKeys(keys, program);
    const KeyField& first = program.layout.keys[group_keys.packed().size()];
    collecting.key_mask =
        MaskOfGroupKey(group_words, first.null_bit >= 0 ? first.null_bit : first.first_bit);
  }
  program.entries_per_row = scan.groups_per_row();
  std::vector<uint8_t> merges(std::max(program.layout.key_words, 1), kernels::kMergeOr);
  const bool counts_rows = collection.kind == Collection::Kind::kCountedValues;
  if (counts_rows) merges.push_back(kernels::kMergeAdd);
  program.layout.words = static_cast<int>(merges.size());

  Emitter emitter;
  EmitFilters(filters, emitter);
  if (!filters.empty()) emitter.Emit({.opcode = kernels::kStopIfNoneLive});
  const std::span<const KeyField> fields = program.layout.keys;
  group_keys.ForEachSet(emitter, [&](std::span<const Node> of_set) {
    PackKeys(of_set, fields, emitter);
    if (groups.left_out != 0) {
      emitter.Emit({.opcode = kernels::kKeepPartition,
                    .argument = group_words,
                    .immediate = std::bit_cast<int64_t>(groups)});
    }
    if (lists || drops_nulls) emitter.Evaluate(values[0]);
    if (lists) {
      return emitter.Emit({.opcode = kernels::kListValues,
                           .immediate = static_cast<int64_t>(StateMask(collection.order()))});
    }
    if (drops_nulls) {
      emitter.Emit({.opcode = kernels::kKeep, .argument = kernels::kTrue | kernels::kFalse});
    }
    PackKeys(values, fields.last(values.size()), emitter);
    emitter.Emit({.opcode = kernels::kFindGroups});
    if (counts_rows) {
      emitter.Emit({.opcode = kernels::kCountRows, .argument = program.layout.key_words});
    }
  });
  RETURN_IF_ERROR(Finish(std::move(emitter), merges, program));
  return collecting;
}

Program CompileMerging(const Program& entries) {
  Program program{.layout = entries.layout, .key_space = entries.key_space};
  const std::span merges(reinterpret_cast<const uint8_t*>(&entries.code[entries.merges_word]),
                         entries.layout.words);
  Emitter emitter;
  for (int word = 0; word < entries.layout.words; ++word) {
    emitter.Emit({.opcode = kernels::kLoad,
                  .source = kernels::kFromInput,
                  .index = static_cast<uint16_t>(word)});
    if (word >= entries.layout.key_words) {
      emitter.Emit({.opcode = kernels::kMergeWord, .index = merges[word], .argument = word});
      continue;
    }
    emitter.Emit({.opcode = kernels::kPackKey,
                  .argument = word << kernels::kKeyWordAt | 1 << kernels::kKeyIsFirstAt});
    if (word + 1 == entries.layout.key_words) emitter.Emit({.opcode = kernels::kFindGroups});
  }
  Finish(std::move(emitter), merges, program).IgnoreError();  // it has no temporaries or constants
  return program;
}

absl::StatusOr<Program> CompileFilters(const Stage& scan, const ScanInputs& inputs,
                                       const ScanStats& stats,
                                       absl::FunctionRef<void(Emitter&)> emit_sink) {
  std::vector<Node> filters = AnalyzeAll(scan.filters, inputs, stats);
  DeferStringReads(filters);
  Program program;
  Emitter emitter;
  program.zone_filter = EmitFilters(filters, emitter);
  if (!filters.empty()) emitter.Emit({.opcode = kernels::kStopIfNoneLive});
  emit_sink(emitter);
  RETURN_IF_ERROR(std::move(emitter).Finish(program));
  PrecomputeCells(program);
  return program;
}

uint32_t AddConstant(Constant constant, Program& program) {
  program.constants.push_back(std::move(constant));
  PrecomputeCells(program);
  return static_cast<uint32_t>(program.constants.size()) - 1;
}

}  // namespace gpuagg::engine

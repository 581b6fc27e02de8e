#include "absl/strings/str_cat.h"
#include "kernels/abi/bytecode.h"
#include "kernels/abi/layout.h"
#include "kernels/abi/lean.h"
#include "server/device/opencl/specializer.h"

namespace gpuagg::engine {
namespace {

// Each instruction is compiled in place, so a long program would take minutes.
constexpr size_t kMaxInstructions = 96;
constexpr uint32_t kAllFlags = ~uint32_t{0};

struct Usage {
  uint64_t rows = 0;
  size_t teams = 0;
};

Usage UsageOf(const Block& block, const Block::TaskRef& task, const Tuning& tuning) {
  Usage usage;
  for (size_t i = 0; i < task.segment_count; ++i) {
    const uint32_t rows = block.Read<kernels::Segment>(task.segments, i).count;
    usage.rows += rows;
    usage.teams += tuning.WantsTeam(rows, task) ? 1 : 0;
  }
  return usage;
}

// Defines the instructions. Returns false if there are too many, or if they merge references to
// strings that come from an input, which a sample cannot make up.
bool AppendSteps(const Block& block, const kernels::Task& task, std::string& defines) {
  std::string shared;
  std::string steps;
  bool makes_references = false;
  bool merges_texts = false;
  for (size_t i = 0; i < kMaxInstructions; ++i) {
    const auto op = block.Read<kernels::Instruction>(task.code, i);
    if (op.opcode == kernels::kEnd) {
      absl::StrAppend(&defines, "#define KNOWN_merges_texts ", merges_texts ? 1 : 0, "\n");
      absl::StrAppend(&defines, "#define SHARED_STEPS", shared, "\n#define STEPS_OF_EACH_SET",
                      steps, "\n");
      return true;
    }
    makes_references |= op.opcode == kernels::kReferToStrings;
    merges_texts |= op.opcode == kernels::kMergeWord && kernels::merges_texts(op.index);
    if (merges_texts && !makes_references) return false;
    if (op.opcode == kernels::kEachSet) {
      shared.swap(steps);
    } else {
      absl::StrAppend(&steps, " STEP(", block.Read<uint64_t>(task.code, 2 * i), "UL,",
                      block.Read<uint64_t>(task.code, 2 * i + 1), "UL)");
    }
  }
  return false;
}

// Defines, for each input, the encodings and the flags that the task's chunks have.
void AppendInputs(const Block& block, const kernels::Task& task, std::string& defines) {
  defines += "#define KNOWN_INPUTS";
  const size_t inputs =
      (task.chunk_words - kWordsOf<kernels::Chunk>) / kWordsOf<kernels::ColumnRef>;
  for (size_t input = 0; input < inputs; ++input) {
    uint32_t encodings = 0;
    uint32_t flags_of_any = 0;
    uint32_t flags_of_all = kAllFlags;
    for (uint32_t chunk = 0; chunk < task.chunk_count; ++chunk) {
      const auto column = block.Read<kernels::ColumnRef>(
          task.chunks + chunk * task.chunk_words + kWordsOf<kernels::Chunk>, input);
      encodings |= 1U << column.encoding;
      flags_of_any |= column.flags;
      flags_of_all &= column.flags;
    }
    // Where the bytes are costs next to nothing to look up, and changes from morsel to morsel.
    constexpr uint32_t kPlace =
        kernels::kIsInPool | kernels::kLookupIsLeased | kernels::kLookupIsPooled;
    absl::StrAppend(&defines, " INPUT(", input, ",", encodings, ",", flags_of_any | kPlace, ",",
                    flags_of_all & ~kPlace, ")");
  }
  defines += "\n";
}

}  // namespace

std::string SpecializationFor(const Block& block, const Block::TaskRef& ref, const Tuning& tuning,
                              uint64_t min_rows) {
  const auto task = block.Read<kernels::Task>(ref.task);
  const bool may_collect = ref.is_staged || (task.flags & kernels::kTableIsList) != 0;
  if (task.kind != kernels::kScanRows || may_collect || ref.segment_count == 0) return {};
  const Usage usage = UsageOf(block, ref, tuning);
  if (usage.rows * task.set_count < min_rows ||
      (usage.teams > 0 && usage.teams < ref.segment_count))
    return {};

  const bool key_is_slot = (task.flags & kernels::kKeyIsSlot) != 0;
  const bool caches_all = usage.teams > 0 && kernels::caches_every_entry(&task, tuning.cache_words);
  std::string defines =
      absl::StrCat("#define KNOWN_is_team ", usage.teams > 0 ? 1 : 0, "\n#define KNOWN_caches_all ",
                   caches_all ? 1 : 0, "\n#define KNOWN_key_words ", task.key_words,
                   "\n#define KNOWN_entry_words ", task.entry_words, "\n#define KNOWN_key_is_slot ",
                   key_is_slot ? 1 : 0, "\n#define KNOWN_has_host_errors ",
                   task.outliers > kWordsOf<kernels::Report> ? 1 : 0, "\n");
  if (!AppendSteps(block, task, defines)) return {};
  AppendInputs(block, task, defines);
  return defines;
}

bool SuitsLeanKernel(const Block& block, const Block::TaskRef& ref) {
  const auto task = block.Read<kernels::Task>(ref.task);
  for (size_t i = 0; task.kind == kernels::kScanRows; ++i) {
    switch (const auto op = block.Read<kernels::Instruction>(task.code, i); op.opcode) {
      case kernels::kEnd:
        return op.argument <= kernels::kMaxLeanTemporaries &&
               task.key_words <= kernels::kMaxLeanKeyWords;
      case kernels::kCallMath:
      case kernels::kCallNumeric:
      case kernels::kSumNumerics:
      case kernels::kMergeNumericExtreme:
        return false;
      default:
        break;
    }
  }
  return true;
}

}  // namespace gpuagg::engine

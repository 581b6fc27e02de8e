#include "server/compiler/pattern.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "server/base/utf8.h"

namespace gpuagg::engine {
namespace {

using enum kernels::StepFields;

// In the unit of cost.h.
constexpr uint64_t kRowCost = 32;
constexpr uint64_t kStepCost = 8;
constexpr uint64_t kSkippedCharacterCost = 6;
constexpr uint64_t kSearchCostPerWord = 6;
constexpr uint64_t kCandidateCost = 6;
constexpr uint64_t kRetryCost = 32;

uint32_t KindOf(uint64_t step) { return kernels::step_fields(step) & kStepKindMask; }
uint32_t BytesOf(uint64_t step) { return kernels::step_fields(step) & kPieceBytesMask; }

// The least distance between two places in a text that both start with the piece's first `bytes`.
uint32_t PeriodOf(uint64_t piece, uint32_t bytes) {
  uint32_t period = 1;
  while (period < bytes && (piece ^ piece >> 8 * period) << (64 - 8 * (bytes - period)) != 0) {
    ++period;
  }
  return period;
}

}  // namespace

bool IsMatch(const Expr& expr) {
  return (expr.op == Op::kLike || expr.op == Op::kILike) && expr.args[0].op == Op::kColumn &&
         IsGiven(expr.args[1]) && IsGiven(expr.args[2]);
}

std::optional<Pattern> Pattern::Compile(absl::string_view text, absl::string_view escape,
                                        bool ignores_case) {
  constexpr size_t kMaxCharacterBytes = 4;
  if (text.size() > kMaxBytes || escape.size() > kMaxCharacterBytes) return std::nullopt;
  if (!escape.empty() && !std::ranges::all_of(escape.substr(1), ContinuesCharacter)) {
    return std::nullopt;
  }
  const auto is_at_escape = [&] {
    return !escape.empty() && text[0] == escape[0] && absl::StartsWith(text, escape);
  };
  const auto is_at_wildcard = [&] { return (text[0] == '%' || text[0] == '_') && !is_at_escape(); };

  Pattern pattern;
  bool ends_in_percent = false;
  // Each turn takes a run of wildcards, whose order does not matter, and the literal after it.
  while (!text.empty()) {
    bool has_percent = false;
    uint64_t underscores = 0;
    for (; !text.empty() && is_at_wildcard(); text.remove_prefix(1)) {
      has_percent |= text[0] == '%';
      underscores += text[0] == '_' ? 1 : 0;
    }
    std::array<char, kMaxBytes> literal;
    size_t bytes = 0;
    for (; !text.empty() && !is_at_wildcard(); text.remove_prefix(1)) {
      if (is_at_escape()) text.remove_prefix(escape.size());
      if (text.empty()) return std::nullopt;
      literal[bytes++] = ignores_case ? absl::ascii_tolower(text[0]) : text[0];
    }
    if (underscores > 0) pattern.AddStep(kSkipCharacters, underscores);
    ends_in_percent = has_percent && bytes == 0;
    const bool is_suffix = has_percent && bytes > 0 && text.empty();
    if (is_suffix) pattern.AddStep(kSkipToLastBytes, bytes);
    pattern.AddPieces({literal.data(), bytes},
                      has_percent && !is_suffix ? kFindPiece : kExpectPiece, ignores_case);
  }
  if (pattern.size_ == 0) pattern.AddStep(kSkipCharacters, 0);
  if (pattern.size_ > kernels::kMaxPatternSteps) return std::nullopt;
  const uint64_t last = ends_in_percent ? kIsLastStep : kIsLastStep | kMustEndString;
  pattern.steps_[pattern.size_ - 1] |= last << kernels::kStepFieldsAt;
  return pattern;
}

void Pattern::AddStep(uint32_t fields, uint64_t operand) {
  if (size_ < steps_.size()) steps_[size_] = uint64_t{fields} << kernels::kStepFieldsAt | operand;
  ++size_;
}

void Pattern::AddPieces(absl::string_view literal, uint32_t first_kind, bool ignores_case) {
  for (size_t first = 0; first < literal.size(); first += kernels::kMaxPieceBytes) {
    const absl::string_view bytes = literal.substr(first, kernels::kMaxPieceBytes);
    uint64_t piece = 0;
    for (size_t i = 0; i < bytes.size(); ++i) {
      piece |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
    }
    const uint32_t kind = first == 0 ? first_kind : uint32_t{kExpectPiece};
    AddStep(kind | static_cast<uint32_t>(bytes.size()) | (ignores_case ? kIgnoresCase : 0), piece);
  }
}

// Each word of the string is passed by one search, so it costs what the costliest search does.
uint64_t Pattern::Cost(uint64_t longest) const {
  uint64_t once = kRowCost;
  uint64_t per_word = 0;
  uint64_t repeated = 0;  // the cost of the following steps that a retry runs again
  bool may_retry = false;
  for (size_t i = size_; i-- > 0;) {
    const uint64_t step = steps_[i];
    const uint32_t kind = KindOf(step);
    const uint64_t skipped = kind == kSkipCharacters ? static_cast<uint32_t>(step) : 0;
    const uint64_t cost = kStepCost + skipped * kSkippedCharacterCost;
    once += cost;
    repeated += cost;
    may_retry |= kind == kExpectPiece || (kernels::step_fields(step) & kMustEndString) != 0;
    if (kind == kFindPiece) {
      const uint64_t candidates = BytesOf(step) > 2 ? 8 * kCandidateCost / PeriodOf(step, 2) : 0;
      const uint64_t retries =
          may_retry ? 8 * (kRetryCost + repeated) / PeriodOf(step, BytesOf(step)) : 0;
      per_word = std::max(per_word, kSearchCostPerWord + candidates + retries);
    }
    if (kind == kFindPiece || kind == kSkipToLastBytes) {
      repeated = 0;
      may_retry = false;
    }
  }
  return once + per_word * longest / 8;
}

}  // namespace gpuagg::engine

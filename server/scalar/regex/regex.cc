#include "server/scalar/regex/regex.h"

#include <re2/re2.h>

#include <bit>
#include <span>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/scalar/regex/agreement.h"

namespace gpuagg::engine::regex {
namespace {

using Kind = Node::Kind;

// A search follows up to all the program's instructions at once, and this many take a step.
constexpr size_t kInstructionsPerStep = 16;

void WriteCharacters(const CharacterSet& set, std::string& out) {
  const std::span ranges = set.ranges();
  if (ranges.empty()) return absl::StrAppend(&out, "[^\\x00-\\x{10ffff}]");
  out += '[';
  for (const auto [first, last] : ranges) {
    absl::StrAppend(&out, "\\x{", absl::Hex(uint32_t{first}), "}-\\x{", absl::Hex(uint32_t{last}),
                    "}");
  }
  // RE2 takes [Kk] for a letter in any case, and may then let it match Unicode's Kelvin sign. A
  // third member, which no UTF-8 text has, prevents that.
  if (ranges.size() == 2 && ranges[0].first == ranges[0].last) out += "\\x{d800}";
  out += ']';
}

// Removes a final .* or .*$ that is sure to match the rest of the text. Returns whether it did.
bool DropTail(Node& pattern) {
  std::vector<Node>& parts = pattern.parts;
  if (pattern.kind != Kind::kSequence || parts.empty()) return false;
  const bool is_anchored = parts.back().kind == Kind::kEnd;
  const size_t count = is_anchored ? 2 : 1;
  if (parts.size() < count || (!is_anchored && (pattern.preferences & kShortest) != 0))
    return false;
  const Node& tail = parts[parts.size() - count];
  if (tail.kind != Kind::kRepeat || tail.least != 0 || tail.most != Node::kUnbounded ||
      tail.parts[0].characters != CharacterSet::All()) {
    return false;
  }
  parts.resize(parts.size() - count);
  return true;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Regex>> Regex::Compile(const Spec& spec) {
  ASSIGN_OR_RETURN(Node pattern, Parse(spec.pattern, spec.ignores_case));
  if (spec.wanted != 0) RETURN_IF_ERROR(CheckAgreement(pattern, spec.wanted));
  auto regex = std::make_shared<Regex>();
  regex->has_groups_ = pattern.groups != 0;
  regex->takes_rest_ = DropTail(pattern);
  std::string text;
  regex->Write(pattern, spec.wanted, text);

  re2::RE2::Options options;
  options.set_log_errors(false);
  options.set_max_mem(kMaxBytes);
  options.set_longest_match((pattern.preferences & kShortest) == 0 && !regex->takes_rest_);
  regex->program_ = std::make_shared<const re2::RE2>(text, options);
  if (!regex->program_->ok()) return Refusal("so many repetitions");
  regex->steps_per_byte_ += regex->program_->ProgramSize() / kInstructionsPerStep;
  return regex;
}

void Regex::Write(const Node& node, uint32_t wanted, std::string& out) {
  if (node.kind == Kind::kCharacter) return WriteCharacters(node.characters, out);
  if (node.kind == Kind::kStart) return absl::StrAppend(&out, "\\A");
  if (node.kind == Kind::kEnd) return absl::StrAppend(&out, "\\z");
  const bool captures = (node.group_bit & wanted) != 0;
  if (captures) numbers_.push_back(std::countr_zero(node.group_bit));
  out += captures ? "(" : "(?:";
  for (const Node& part : node.parts) {
    if (node.kind == Kind::kAlternatives && &part != node.parts.data()) out += '|';
    Write(part, wanted, out);
  }
  out += ')';
  if (node.kind != Kind::kRepeat) return;
  absl::StrAppend(&out, "{", node.least, ",",
                  node.most == Node::kUnbounded ? "" : absl::StrCat(node.most),
                  node.is_lazy ? "}?" : "}");
}

bool Regex::Matches(absl::string_view text) const {
  return program_->Match({text.data(), text.size()}, 0, text.size(), re2::RE2::UNANCHORED, nullptr,
                         0);
}

bool Regex::Find(absl::string_view text, size_t from, Groups& groups) const {
  std::array<re2::StringPiece, 1 + kLastNamedGroup> found;
  if (!program_->Match({text.data(), text.size()}, from, text.size(), re2::RE2::UNANCHORED,
                       found.data(), static_cast<int>(numbers_.size()))) {
    return false;
  }
  for (size_t i = 0; i < numbers_.size(); ++i) {
    groups[numbers_[i]] = {found[i].data(), found[i].size()};
  }
  if (takes_rest_) groups[0] = text.substr(groups[0].data() - text.data());
  return true;
}

}  // namespace gpuagg::engine::regex

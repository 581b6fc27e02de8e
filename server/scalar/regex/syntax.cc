#include "server/scalar/regex/syntax.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "server/base/status.h"
#include "server/base/utf8.h"

namespace gpuagg::engine::regex {
namespace {

using Kind = Node::Kind;

constexpr size_t kMaxPatternBytes = 16384;
constexpr int kMaxDepth = 50;
constexpr int kMaxRepeats = 255;  // as in PostgreSQL
// RE2 compiles no pattern that is as long, and nested repeats must not overflow a length.
constexpr int64_t kMaxLength = int64_t{1} << 32;

// Each class's ranges, as pairs of bytes.
constexpr std::pair<absl::string_view, absl::string_view> kClasses[] = {
    {"alnum", "09AZaz"},   {"alpha", "AZaz"},    {"ascii", {"\0\x7f", 2}},
    {"blank", "\t\t  "},   {"digit", "09"},      {"cntrl", {"\0\x1f\x7f\x9f", 4}},
    {"graph", "!~"},       {"lower", "az"},      {"print", " ~"},
    {"punct", "!/:@[`{~"}, {"space", "\t\r  "},  {"upper", "AZ"},
    {"word", "09AZ__az"},  {"xdigit", "09AFaf"},
};

std::optional<CharacterSet> ClassNamed(absl::string_view name) {
  for (const auto& [known, ends] : kClasses) {
    if (known != name) continue;
    CharacterSet members;
    for (size_t i = 0; i < ends.size(); i += 2) {
      members.Add({static_cast<uint8_t>(ends[i]), static_cast<uint8_t>(ends[i + 1])});
    }
    return members;
  }
  return std::nullopt;
}

absl::Status Invalid(absl::string_view why) {
  return InvalidInput(sql_state::kInvalidRegularExpression, "invalid regular expression: ", why);
}

CharacterSet Only(char32_t character) {
  CharacterSet set;
  set.Add({character, character});
  return set;
}

bool IsOneCharacter(const CharacterSet& set) {
  return set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].last;
}

Node Holding(Kind kind, std::vector<Node> parts) {
  Node node{.kind = kind, .parts = std::move(parts)};
  for (const Node& part : node.parts) {
    node.length =
        node.length && part.length ? std::optional(*node.length + *part.length) : std::nullopt;
    node.may_be_empty &= part.may_be_empty;
    node.preferences |= part.preferences;
    node.groups |= part.groups;
  }
  return node;
}

Node Wrapping(Kind kind, Node part) {
  std::vector<Node> parts;
  parts.push_back(std::move(part));
  return Holding(kind, std::move(parts));
}

Node AnyOf(std::vector<Node> branches) {
  Node node = Holding(Kind::kAlternatives, std::move(branches));
  if (node.length) {
    std::ranges::stable_sort(node.parts, std::greater(), &Node::length);
    const std::optional<int64_t> longest = node.parts.front().length;
    node.length = longest == node.parts.back().length ? longest : std::nullopt;
  }
  node.may_be_empty = std::ranges::any_of(node.parts, &Node::may_be_empty);
  node.preferences |= kLongest;
  return node;
}

class Parser {
 public:
  Parser(absl::string_view pattern, bool ignores_case)
      : rest_(pattern), ignores_case_(ignores_case) {}

  absl::StatusOr<Node> Pattern() {
    if (absl::StartsWith(rest_, "***")) return Refusal("a *** prefix");
    ignores_case_ |= Skip("(?i)");
    ASSIGN_OR_RETURN(Node root, Alternatives(0));
    if (!rest_.empty()) return Invalid("parentheses () not balanced");
    return root;
  }

 private:
  bool Skip(absl::string_view text) { return absl::ConsumePrefix(&rest_, text); }
  bool IsAt(absl::string_view text) const { return absl::StartsWith(rest_, text); }
  bool IsAtAnyOf(absl::string_view characters) const {
    return !rest_.empty() && absl::StrContains(characters, rest_[0]);
  }
  bool IsAtBound() const { return IsAt("{") && rest_.size() > 1 && absl::ascii_isdigit(rest_[1]); }

  // REQUIRES: the pattern has not ended.
  char32_t TakeCharacter() {
    const auto lead = static_cast<uint8_t>(rest_[0]);
    rest_.remove_prefix(1);
    if (lead < 0xc0) return lead;
    char32_t character = lead & (lead < 0xe0 ? 0x1f : lead < 0xf0 ? 0x0f : 0x07);
    for (; !rest_.empty() && ContinuesCharacter(rest_[0]); rest_.remove_prefix(1)) {
      character =
          std::min<char32_t>(character << 6 | (rest_[0] & 0x3f), CharacterSet::kLastCharacter);
    }
    return character;
  }

  absl::StatusOr<Node> Alternatives(int depth) {
    if (depth > kMaxDepth) return Refusal(absl::StrCat("more than ", kMaxDepth, " levels"));
    std::vector<Node> branches;
    do {
      std::vector<Node> atoms;
      while (!rest_.empty() && !IsAtAnyOf("|)")) {
        ASSIGN_OR_RETURN(atoms.emplace_back(), QuantifiedAtom(depth));
      }
      branches.push_back(Holding(Kind::kSequence, std::move(atoms)));
    } while (Skip("|"));
    return branches.size() == 1 ? std::move(branches[0]) : AnyOf(std::move(branches));
  }

  absl::StatusOr<Node> QuantifiedAtom(int depth) {
    if (IsAtAnyOf("*+?") || IsAtBound()) return Invalid("quantifier operand invalid");
    if (Skip("^") || Skip("\\A")) return Node{.kind = Kind::kStart};
    if (Skip("$") || Skip("\\Z")) return Node{.kind = Kind::kEnd};
    ASSIGN_OR_RETURN(Node atom, Skip("(") ? Group(depth) : Character());
    if (!IsAtAnyOf("*+?") && !IsAtBound()) return atom;
    return Repeat(std::move(atom));
  }

  absl::StatusOr<Node> Group(int depth) {
    const bool captures = !Skip("?:");
    if (captures && IsAt("?")) {
      return Refusal("lookahead, lookbehind, a comment, or an option other than a leading (?i)");
    }
    if (captures) groups_ = std::min(groups_ + 1, kLastNamedGroup + 1);
    const uint32_t bit = 1U << groups_;
    ASSIGN_OR_RETURN(Node inner, Alternatives(depth + 1));
    if (!Skip(")")) return Invalid("parentheses () not balanced");
    if (!captures) return inner;
    Node group = Wrapping(Kind::kGroup, std::move(inner));
    group.groups |= group.group_bit = bit;
    return group;
  }

  int Count() {
    int count = 0;
    for (; IsAtAnyOf("0123456789"); rest_.remove_prefix(1)) {
      count = std::min(10 * count + rest_[0] - '0', kMaxRepeats + 1);
    }
    return count;
  }

  absl::StatusOr<Node> Repeat(Node atom) {
    Node repeat = Wrapping(Kind::kRepeat, std::move(atom));
    const char32_t quantifier = TakeCharacter();
    repeat.least = quantifier == '+' ? 1 : 0;
    repeat.most = quantifier == '?' ? 1 : Node::kUnbounded;
    bool has_preference = true;
    if (quantifier == '{') {
      repeat.least = repeat.most = Count();
      has_preference = Skip(",");
      if (has_preference) repeat.most = IsAtAnyOf("0123456789") ? Count() : Node::kUnbounded;
      if (rest_.empty()) return Invalid("braces {} not balanced");
      if (!Skip("}") || std::max(repeat.least, repeat.most) > kMaxRepeats ||
          (repeat.most != Node::kUnbounded && repeat.most < repeat.least)) {
        return Invalid("invalid repetition count(s)");
      }
    }
    repeat.is_lazy = Skip("?");
    if (has_preference) repeat.preferences |= repeat.is_lazy ? kShortest : kLongest;
    repeat.may_be_empty |= repeat.least == 0;
    repeat.length = repeat.length && repeat.least == repeat.most
                        ? std::optional(std::min(*repeat.length * repeat.least, kMaxLength))
                        : std::nullopt;
    return repeat;
  }

  absl::StatusOr<Node> Character() {
    Node node{.length = 1, .may_be_empty = false, .kind = Kind::kCharacter};
    bool is_negated = false;
    if (Skip(".")) {
      node.characters = CharacterSet::All();
    } else if (Skip("[")) {
      is_negated = Skip("^");
      ASSIGN_OR_RETURN(node.characters, Bracket());
    } else {
      ASSIGN_OR_RETURN(node.characters, Literal());
    }
    if (ignores_case_) node.characters.FoldCase();
    if (is_negated) node.characters = node.characters.Complement();
    return node;
  }

  // One character, or an escape. REQUIRES: the pattern has not ended.
  absl::StatusOr<CharacterSet> Literal() {
    if (!Skip("\\")) return Only(TakeCharacter());
    if (rest_.empty()) return Invalid("invalid escape \\ sequence");
    if (!absl::ascii_isalnum(rest_[0])) return Only(TakeCharacter());
    if (IsAtAnyOf("123456789")) return Refusal("a back-reference");
    if (IsAtAnyOf("0bBcmMuUxyY")) return Refusal(absl::StrCat("\\", rest_.substr(0, 1)));
    const char letter = static_cast<char>(TakeCharacter());
    if (const size_t at = absl::string_view("aefnrtv").find(letter); at != rest_.npos) {
      return Only("\a\x1b\f\n\r\t\v"[at]);
    }
    const size_t at = absl::string_view("dsw").find(absl::ascii_tolower(letter));
    if (at == rest_.npos) return Invalid("invalid escape \\ sequence");
    const CharacterSet members = *ClassNamed(at == 0 ? "digit" : at == 1 ? "space" : "word");
    return absl::ascii_isupper(letter) ? members.Complement() : members;
  }

  absl::StatusOr<CharacterSet> BracketItem() {
    if (rest_.empty()) return Invalid("brackets [] not balanced");
    if (IsAt("[.") || IsAt("[=")) return Refusal("a collating element or an equivalence class");
    if (IsAt("[:<:]") || IsAt("[:>:]")) return Refusal("a word boundary");
    if (!Skip("[:")) return Literal();
    const size_t end = rest_.find(":]");
    if (end == rest_.npos) return Invalid("brackets [] not balanced");
    const std::optional<CharacterSet> members = ClassNamed(rest_.substr(0, end));
    rest_.remove_prefix(end + 2);
    if (!members) return Invalid("invalid character class");
    return *members;
  }

  absl::StatusOr<CharacterSet> Bracket() {
    const auto is_at_range = [this] { return IsAt("-") && !IsAt("-]"); };
    CharacterSet members;
    for (bool is_first = true; is_first || !Skip("]"); is_first = false) {
      if (!is_first && is_at_range()) return Invalid("invalid character range");
      ASSIGN_OR_RETURN(const CharacterSet item, BracketItem());
      members.Add(item);
      if (!is_at_range()) continue;
      rest_.remove_prefix(1);
      ASSIGN_OR_RETURN(const CharacterSet end, BracketItem());
      if (!IsOneCharacter(item) || !IsOneCharacter(end) ||
          end.ranges()[0].last < item.ranges()[0].first) {
        return Invalid("invalid character range");
      }
      members.Add({item.ranges()[0].first, end.ranges()[0].last});
    }
    return members;
  }

  absl::string_view rest_;
  bool ignores_case_;
  int groups_ = 0;
};

}  // namespace

absl::StatusOr<Node> Parse(absl::string_view pattern, bool ignores_case) {
  if (pattern.size() > kMaxPatternBytes) {
    return Refusal(absl::StrCat("more than ", kMaxPatternBytes, " bytes"));
  }
  return Parser(pattern, ignores_case).Pattern();
}

absl::Status Refusal(absl::string_view what) {
  return absl::UnimplementedError(
      absl::StrCat("a regular expression with ", what, " is not supported"));
}

}  // namespace gpuagg::engine::regex

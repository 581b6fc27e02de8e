#include "server/scalar/regex/agreement.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

namespace gpuagg::engine::regex {
namespace {

using Kind = Node::Kind;
using Piece = std::span<const Node>;

constexpr int kBothPreferences = kLongest | kShortest;

bool HasOneLength(const Node& node) { return node.length.has_value(); }

CharacterSet FirstCharacters(const Node& node) {
  CharacterSet first = node.characters;
  for (const Node& part : node.parts) {
    first.Add(FirstCharacters(part));
    if (node.kind == Kind::kSequence && !part.may_be_empty) break;
  }
  return first;
}

// Whether the next character always decides how to go on, and matching nothing is tried last.
// `next` has the characters that can follow the node, and is set to those that can come from its
// start on.
bool IsDeterministic(const Node& node, CharacterSet& next) {
  const CharacterSet first = FirstCharacters(node);
  if (node.kind == Kind::kSequence || node.kind == Kind::kGroup) {
    return std::ranges::all_of(node.parts | std::views::reverse,
                               [&](const Node& part) { return IsDeterministic(part, next); });
  }
  const bool repeats = node.kind == Kind::kRepeat;
  if ((repeats ? node.least != node.most : node.may_be_empty) && first.Overlaps(next)) return false;
  CharacterSet earlier;
  for (const Node& part : node.parts) {
    const CharacterSet own = FirstCharacters(part);
    CharacterSet following = next;
    if (repeats && node.most != 1) following.Add(first);
    if ((part.may_be_empty && (repeats || &part != &node.parts.back())) || own.Overlaps(earlier) ||
        !IsDeterministic(part, following)) {
      return false;
    }
    earlier.Add(own);
  }
  if (!node.may_be_empty) next = {};
  next.Add(first);
  return true;
}

// Whether backtracking tries the piece's ends in the order of its preference.
bool TriesEndsInOrder(Piece piece) {
  int preferences = kNoPreference;
  for (const Node& node : piece) preferences |= node.preferences;
  // A part of one length moves every end alike.
  while (!piece.empty() && HasOneLength(piece.front())) piece = piece.subspan(1);
  while (!piece.empty() && HasOneLength(piece.back())) piece = piece.first(piece.size() - 1);
  if (piece.empty()) return true;
  if (preferences == kBothPreferences) return false;
  if (const Node& only = piece[0]; piece.size() == 1) {
    if (only.kind == Kind::kSequence || only.kind == Kind::kGroup) {
      return TriesEndsInOrder(only.parts);
    }
    const bool repeats_nothing = only.kind == Kind::kRepeat && only.parts[0].may_be_empty;
    if (std::ranges::all_of(only.parts, HasOneLength) && !repeats_nothing) return true;
  }
  CharacterSet next;
  return preferences == kLongest &&
         std::ranges::all_of(piece | std::views::reverse,
                             [&](const Node& node) { return IsDeterministic(node, next); });
}

std::vector<Piece> PiecesOf(const Node& sequence) {
  std::vector<Piece> pieces;
  const Node* first = sequence.parts.data();
  int preferences = kNoPreference;
  for (const Node& atom : sequence.parts) {
    preferences |= atom.preferences;
    if (atom.groups == 0 && preferences != kBothPreferences) continue;
    pieces.insert(pieces.end(), {{first, &atom}, {&atom, 1}});
    first = &atom + 1;
    preferences = kNoPreference;
  }
  return pieces;  // what follows the last of them gets the text that is left
}

// Whether the two agree on the wanted groups, given the text that the node matches.
bool AgreesOnGroups(const Node& node, uint32_t wanted) {
  const auto has_wanted = [wanted](const Node& part) { return (part.groups & wanted) != 0; };
  if (!has_wanted(node)) return true;
  // They differ in which turn of a repeat a group keeps, and in whether an empty turn counts.
  if (node.kind == Kind::kRepeat && (node.most != 1 || node.parts[0].may_be_empty)) return false;
  if (node.kind == Kind::kSequence) {
    const Node* const end = node.parts.data() + node.parts.size();
    for (const Piece piece : PiecesOf(node)) {
      if (std::none_of(piece.data(), end, has_wanted)) break;
      const bool has_one_end = std::all_of(piece.data() + piece.size(), end, HasOneLength);
      if (!has_one_end && !TriesEndsInOrder(piece)) return false;
    }
  }
  return std::ranges::all_of(node.parts,
                             [wanted](const Node& part) { return AgreesOnGroups(part, wanted); });
}

}  // namespace

absl::Status CheckAgreement(const Node& pattern, uint32_t wanted) {
  const bool runs_to_end = pattern.kind == Kind::kSequence && !pattern.parts.empty() &&
                           pattern.parts.back().kind == Kind::kEnd;
  if ((pattern.preferences & kShortest) != 0 && !runs_to_end && !TriesEndsInOrder({&pattern, 1})) {
    return Refusal(
        "a non-greedy quantifier beside other quantifiers or alternatives, and no final $,");
  }
  if (AgreesOnGroups(pattern, wanted)) return absl::OkStatus();
  return Refusal(
      "a captured group that is repeated, or whose text RE2 could choose differently from "
      "PostgreSQL,");
}

}  // namespace gpuagg::engine::regex

#include "server/scalar/text_functions.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "server/base/request_scope.h"
#include "server/base/utf8.h"

namespace gpuagg::engine {
namespace {

// The bytes that the first `count` characters take.
size_t PrefixBytes(absl::string_view text, int64_t count) {
  size_t bytes = 0;
  for (; count > 0 && bytes < text.size(); --count) {
    ++bytes;
    while (bytes < text.size() && ContinuesCharacter(text[bytes])) ++bytes;
  }
  return bytes;
}

absl::string_view FirstCharacter(absl::string_view text) {
  return text.substr(0, PrefixBytes(text, 1));
}

absl::string_view TakeCharacter(absl::string_view& text) {
  const absl::string_view character = FirstCharacter(text);
  text.remove_prefix(character.size());
  return character;
}

absl::string_view LastCharacter(absl::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && ContinuesCharacter(text[start])) --start;
  return text.substr(start);
}

// In UTF-8 no character is a part of another, so searching bytes finds whole characters.
bool IsAmong(absl::string_view character, absl::string_view characters) {
  return RequestScope::Spend(characters.size()) && absl::StrContains(characters, character);
}

// Like text.find(), which can take the product of the two lengths, where this takes their sum.
size_t Find(absl::string_view text, absl::string_view sought, size_t start = 0) {
  if (text.size() - start < sought.size()) return absl::string_view::npos;
  const void* found =
      memmem(text.data() + start, text.size() - start, sought.data(), sought.size());
  return found == nullptr ? absl::string_view::npos : static_cast<const char*>(found) - text.data();
}

}  // namespace

int64_t CharacterCount(absl::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return !ContinuesCharacter(c); });
}

absl::StatusOr<bool> MatchesLike(absl::string_view text, absl::string_view pattern,
                                 absl::string_view escape, bool ignore_case) {
  if (CharacterCount(escape) > 1) {
    return absl::InvalidArgumentError("invalid escape string: it must be empty or one character");
  }
  // A mismatch only ever needs the latest % to take one more character.
  bool can_retry = false;
  absl::string_view retry_text;
  absl::string_view retry_pattern;
  while (!text.empty()) {
    absl::string_view wanted = TakeCharacter(pattern);
    const bool is_escaped = !wanted.empty() && wanted == escape;
    if (is_escaped) {
      if (pattern.empty()) {
        return absl::InvalidArgumentError("LIKE pattern must not end with escape character");
      }
      wanted = TakeCharacter(pattern);
    } else if (wanted == "%") {
      if (pattern.empty()) return true;
      can_retry = true;
      retry_text = text;
      retry_pattern = pattern;
      continue;
    }
    const absl::string_view found = TakeCharacter(text);
    if (found == wanted || (wanted == "_" && !is_escaped) ||
        (ignore_case && absl::EqualsIgnoreCase(found, wanted))) {
      continue;
    }
    if (!can_retry || !RequestScope::Spend(retry_pattern.size() - pattern.size())) return false;
    TakeCharacter(retry_text);
    if (retry_text.empty()) return false;
    text = retry_text;
    pattern = retry_pattern;
  }
  return pattern.empty() ||
         (escape != "%" && pattern.find_first_not_of('%') == absl::string_view::npos);
}

absl::string_view Trim(absl::string_view text, absl::string_view characters, TrimSide side) {
  while (side != TrimSide::kTrailing && !text.empty() &&
         IsAmong(FirstCharacter(text), characters)) {
    TakeCharacter(text);
  }
  while (side != TrimSide::kLeading && !text.empty() && IsAmong(LastCharacter(text), characters)) {
    text.remove_suffix(LastCharacter(text).size());
  }
  return text;
}

absl::StatusOr<absl::string_view> Substring(absl::string_view text, int64_t start,
                                            std::optional<int64_t> count) {
  if (count && *count < 0) {
    return absl::InvalidArgumentError("negative substring length not allowed");
  }
  text.remove_prefix(PrefixBytes(text, start - 1));
  if (!count) return text;
  return text.substr(0, PrefixBytes(text, *count + std::min<int64_t>(start - 1, 0)));
}

absl::StatusOr<absl::string_view> SplitPart(absl::string_view text, absl::string_view delimiter,
                                            int64_t field) {
  if (field == 0) return absl::InvalidArgumentError("field position must not be zero");
  if (delimiter.empty()) return field == 1 || field == -1 ? text : absl::string_view();
  size_t start = 0;
  const auto skip_field = [&] {
    const size_t end = Find(text, delimiter, start);
    start = end + delimiter.size();
    return end != absl::string_view::npos;
  };
  if (field < 0) {
    for (field += 2; skip_field();) ++field;
    if (field < 1) return absl::string_view();
    start = 0;
  }
  for (; field > 1; --field) {
    if (!skip_field()) return absl::string_view();
  }
  text.remove_prefix(start);
  return text.substr(0, Find(text, delimiter));
}

}  // namespace gpuagg::engine

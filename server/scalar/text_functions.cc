#include "server/scalar/text_functions.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/base/limits.h"
#include "server/base/request_scope.h"
#include "server/base/utf8.h"
#include "server/scalar/text_search.h"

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
  return text.substr(CutAtCharacter(text, text.size() - 1).size());
}

// In UTF-8 no character is a part of another, so searching bytes finds whole characters.
bool IsAmong(absl::string_view character, absl::string_view characters) {
  return RequestScope::Spend(characters.size()) && absl::StrContains(characters, character);
}

// Like text.find(), but in linear time. That one can take the product of the two lengths.
size_t Find(absl::string_view text, absl::string_view sought, size_t start = 0) {
  if (text.size() - start < sought.size()) return absl::string_view::npos;
  const void* found =
      memmem(text.data() + start, text.size() - start, sought.data(), sought.size());
  return found == nullptr ? absl::string_view::npos : static_cast<const char*>(found) - text.data();
}

// An empty `escape` means that there is none.
absl::StatusOr<bool> MatchesLike(absl::string_view text, absl::string_view pattern,
                                 absl::string_view escape, bool ignore_case) {
  if (IsPlainPattern(pattern, escape)) return MatchesPlainPattern(text, pattern, ignore_case);
  if (CharacterCount(escape) > 1) {
    return InvalidInput(sql_state::kInvalidEscapeSequence,
                        "invalid escape string: it must be empty or one character");
  }
  // After a mismatch it is enough to let the latest % take one more character, and try again.
  bool can_retry = false;
  absl::string_view retry_text;
  absl::string_view retry_pattern;
  while (!text.empty()) {
    absl::string_view wanted = TakeCharacter(pattern);
    const bool is_escaped = !wanted.empty() && wanted == escape;
    if (is_escaped) {
      if (pattern.empty()) {
        return InvalidInput(sql_state::kInvalidEscapeSequence,
                            "LIKE pattern must not end with escape character");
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

Value TextValue(absl::string_view text) { return std::string(text); }

// Fails unless there is room for a result of this size. PostgreSQL has the same limit.
absl::Status ChargeResult(const Arguments& args, size_t bytes, MemoryCharge& charge) {
  if (bytes < kGiB) return charge.Cover(bytes);
  return absl::ResourceExhaustedError(
      absl::StrCat("the result of ", DisplayName(args.call.op, 0), " is over 1 GiB"));
}

}  // namespace

absl::StatusOr<Value> Like(const Arguments& args) {
  ASSIGN_OR_RETURN(const bool matches, MatchesLike(args.text(0), args.text(1), args.text(2),
                                                   args.call.op == Op::kILike));
  return BoolValue(matches);
}

absl::StatusOr<Value> Length(const Arguments& args) { return Int128{CharacterCount(args.text(0))}; }
absl::StatusOr<Value> Lower(const Arguments& args) { return absl::AsciiStrToLower(args.text(0)); }
absl::StatusOr<Value> Upper(const Arguments& args) { return absl::AsciiStrToUpper(args.text(0)); }

absl::StatusOr<Value> Trim(const Arguments& args) {
  absl::string_view text = args.text(0);
  const absl::string_view characters = args.text(1);
  const auto side = static_cast<TrimSide>(args.call.index);
  while (side != TrimSide::kTrailing && !text.empty() &&
         IsAmong(FirstCharacter(text), characters)) {
    TakeCharacter(text);
  }
  while (side != TrimSide::kLeading && !text.empty() && IsAmong(LastCharacter(text), characters)) {
    text.remove_suffix(LastCharacter(text).size());
  }
  return TextValue(text);
}

// Characters count from 1.
absl::StatusOr<Value> Substring(const Arguments& args) {
  const int64_t skipped = args.integer(1) - 1;
  const absl::string_view rest = args.text(0).substr(PrefixBytes(args.text(0), skipped));
  if (args.size() == 2) return TextValue(rest);
  const int64_t count = args.integer(2);
  if (count < 0)
    return InvalidInput(sql_state::kSubstringError, "negative substring length not allowed");
  return TextValue(rest.substr(0, PrefixBytes(rest, count + std::min<int64_t>(skipped, 0))));
}

// Fields count from 1, or from the end if the number is negative.
absl::StatusOr<Value> SplitPart(const Arguments& args) {
  absl::string_view text = args.text(0);
  const absl::string_view delimiter = args.text(1);
  int64_t field = args.integer(2);
  if (field == 0) return absl::InvalidArgumentError("field position must not be zero");
  if (delimiter.empty()) return TextValue(field == 1 || field == -1 ? text : "");
  size_t start = 0;
  const auto skip_field = [&] {
    const size_t end = Find(text, delimiter, start);
    start = end + delimiter.size();
    return end != absl::string_view::npos;
  };
  if (field < 0) {
    for (field += 2; skip_field();) ++field;
    if (field < 1) return std::string();
    start = 0;
  }
  for (; field > 1; --field) {
    if (!skip_field()) return std::string();
  }
  text.remove_prefix(start);
  return TextValue(text.substr(0, Find(text, delimiter)));
}

absl::StatusOr<Value> Concatenate(const Arguments& args) {
  MemoryCharge charge;
  RETURN_IF_ERROR(ChargeResult(args, args.text(0).size() + args.text(1).size(), charge));
  return absl::StrCat(args.text(0), args.text(1));
}

// A negative count says how many characters to leave out at the other end.
absl::StatusOr<Value> Left(const Arguments& args) {
  const absl::string_view text = args.text(0);
  int64_t count = args.integer(1);
  if (count < 0) count += static_cast<int64_t>(CharacterCount(text));
  return TextValue(text.substr(0, PrefixBytes(text, count)));
}

absl::StatusOr<Value> Right(const Arguments& args) {
  const absl::string_view text = args.text(0);
  const int64_t count = args.integer(1);
  const int64_t skipped = count < 0 ? -count : static_cast<int64_t>(CharacterCount(text)) - count;
  return TextValue(text.substr(PrefixBytes(text, skipped)));
}

absl::StatusOr<Value> Replace(const Arguments& args) {
  const absl::string_view text = args.text(0);
  const absl::string_view from = args.text(1);
  const absl::string_view to = args.text(2);
  if (from.empty()) return TextValue(text);
  constexpr size_t kNowhere = absl::string_view::npos;
  size_t matches = 0;
  for (size_t at = 0; (at = Find(text, from, at)) != kNowhere; at += from.size()) ++matches;
  const size_t bytes = text.size() - matches * from.size() + matches * to.size();
  MemoryCharge charge;
  RETURN_IF_ERROR(ChargeResult(args, bytes, charge));
  std::string result;
  result.reserve(bytes);
  size_t copied = 0;
  for (; matches > 0; --matches) {
    if (!RequestScope::Spend(1 + to.size() / sizeof(uint64_t))) return RequestScope::status();
    const size_t at = Find(text, from, copied);
    absl::StrAppend(&result, text.substr(copied, at - copied), to);
    copied = at + from.size();
  }
  absl::StrAppend(&result, text.substr(copied));
  return result;
}

// Characters count from 1, and 0 means that the text was not found.
absl::StatusOr<Value> Position(const Arguments& args) {
  const size_t at = Find(args.text(0), args.text(1));
  if (at == absl::string_view::npos) return Int128{0};
  return Int128{CharacterCount(args.text(0).substr(0, at))} + 1;
}

}  // namespace gpuagg::engine

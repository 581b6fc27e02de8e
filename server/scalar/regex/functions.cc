#include "server/scalar/regex/functions.h"

#include <string>

#include "absl/strings/match.h"
#include "server/base/limits.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/base/utf8.h"
#include "server/scalar/regex/cache.h"

namespace gpuagg::engine::regex {
namespace {

constexpr uint32_t kWholeMatch = 1;
constexpr size_t kMaxResultBytes = kGiB - 1;  // as in PostgreSQL

// The bytes of the character at `at`, or 1 at the end of the text.
size_t CharacterBytes(absl::string_view text, size_t at) {
  size_t end = at + 1;
  while (end < text.size() && ContinuesCharacter(text[end])) ++end;
  return end - at;
}

// RE2 cannot be stopped, so a search is counted before it starts.
bool MaySearch(const Regex& regex, size_t bytes) {
  return RequestScope::Spend(bytes * regex.steps_per_byte());
}

struct Flags {
  bool replaces_all = false;
  bool ignores_case = false;
};

absl::StatusOr<Flags> ReadFlags(absl::string_view letters) {
  Flags flags;
  for (size_t at = 0; at < letters.size(); ++at) {
    const absl::string_view letter = letters.substr(at, CharacterBytes(letters, at));
    if (letter == "g") {
      flags.replaces_all = true;
    } else if (letter == "i" || letter == "c") {
      flags.ignores_case = letter == "i";
    } else if (absl::StrContains("bemnpqstwx", letter)) {
      return Refusal(absl::StrCat("the flag \"", letter, "\""));
    } else {
      return InvalidInput(sql_state::kInvalidParameterValue,
                          "invalid regular expression option: \"", letter, "\"");
    }
  }
  return flags;
}

// Calls `use_text` or `use_group` for each part of a replacement. Group 0 is the whole match.
void ReadReplacement(absl::string_view replacement, auto use_text, auto use_group) {
  for (size_t at = 0; (at = replacement.find('\\')) < replacement.size() - 1;) {
    const char escaped = replacement[at + 1];
    const bool is_group = escaped == '&' || (escaped >= '1' && escaped <= '9');
    use_text(replacement.substr(0, is_group ? at : at + 1));
    if (is_group) use_group(escaped == '&' ? 0 : escaped - '0');
    // A backslash before any other character stands for itself.
    replacement.remove_prefix(is_group || escaped == '\\' ? at + 2 : at + 1);
  }
  use_text(replacement);
}

}  // namespace

absl::StatusOr<Value> Match(const Arguments& args) {
  ASSIGN_OR_RETURN(const auto regex, Cache::Get({args.text(1), args.call.op == Op::kRegexIMatch}));
  if (!MaySearch(*regex, args.text(0).size())) return RequestScope::status();
  return BoolValue(regex->Matches(args.text(0)));
}

absl::StatusOr<Value> Replace(const Arguments& args) {
  const absl::string_view text = args.text(0);
  const absl::string_view replacement = args.text(2);
  ASSIGN_OR_RETURN(const Flags flags, ReadFlags(args.size() > 3 ? args.text(3) : ""));
  uint32_t wanted = kWholeMatch;
  ReadReplacement(
      replacement, [](absl::string_view /*part*/) {}, [&](int group) { wanted |= 1U << group; });
  ASSIGN_OR_RETURN(const auto regex, Cache::Get({args.text(1), flags.ignores_case, wanted}));

  std::string result;
  MemoryCharge charge;
  absl::Status status;
  const auto append = [&](absl::string_view part) {
    if (result.size() + part.size() > kMaxResultBytes) {
      status.Update(absl::ResourceExhaustedError("the result of regexp_replace is over 1 GiB"));
    }
    // A string that grows holds its old bytes, and twice as many new ones.
    if (status.ok()) status = charge.Cover(3 * (result.size() + part.size()));
    if (status.ok()) result.append(part.data(), part.size());
  };
  Regex::Groups groups;
  size_t copied = 0;
  for (size_t from = 0; from <= text.size() && status.ok();) {
    if (!MaySearch(*regex, text.size() - from + replacement.size())) return RequestScope::status();
    if (!regex->Find(text, from, groups)) break;
    const size_t start = groups[0].data() - text.data();
    append(text.substr(copied, start - copied));
    ReadReplacement(replacement, append, [&](int group) { append(groups[group]); });
    copied = start + groups[0].size();
    if (!flags.replaces_all) break;
    from = copied + (groups[0].empty() ? CharacterBytes(text, copied) : 0);
  }
  append(text.substr(copied));
  RETURN_IF_ERROR(status);
  return result;
}

absl::StatusOr<Value> Substring(const Arguments& args) {
  constexpr uint32_t kFirstGroup = 2;
  ASSIGN_OR_RETURN(const auto regex,
                   Cache::Get({.pattern = args.text(1), .wanted = kWholeMatch | kFirstGroup}));
  if (!MaySearch(*regex, args.text(0).size())) return RequestScope::status();
  Regex::Groups groups;
  if (!regex->Find(args.text(0), 0, groups)) return Value();
  const absl::string_view found = groups[regex->has_groups() ? 1 : 0];
  return found.data() == nullptr ? Value() : std::string(found);
}

}  // namespace gpuagg::engine::regex

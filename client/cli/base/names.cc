#include "client/cli/base/names.h"

#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/base/terminal.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kMaxComparedBytes = 64;
constexpr size_t kMaxListedNames = 20;

// The name in lower case, without spaces or punctuation.
std::string Normalized(std::string_view name) {
  std::string normalized;
  for (const char character : name.substr(0, kMaxComparedBytes)) {
    if (absl::ascii_isalnum(character) || !absl::ascii_isascii(character)) {
      normalized += ToLower(character);
    }
  }
  return normalized;
}

// How many bytes must be added, dropped, changed or swapped with their neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older;
  std::vector<size_t> old;
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old = row;
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

std::string InSqlQuotes(const std::string& name) {
  return Quoted(absl::StrReplaceAll(name, {{"\"", "\"\""}}));
}

}  // namespace

bool IsMentioned(const std::string& name, std::string_view lower_sql) {
  const auto in_word = [&](size_t at) {
    return at < lower_sql.size() && (absl::ascii_isalnum(lower_sql[at]) || lower_sql[at] == '_');
  };
  const std::string word = absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"\"", "\"\""}});
  size_t at = lower_sql.find(word);
  while (at != std::string::npos && (in_word(at - 1) || in_word(at + word.size()))) {
    at = lower_sql.find(word, at + 1);
  }
  return at != std::string::npos;
}

bool HasDefaultName(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(std::string(text));
  constexpr std::string_view kStem = "column";
  for (size_t at = lower.find(kStem); at != std::string::npos; at = lower.find(kStem, at + 1)) {
    if (absl::ascii_isdigit(lower[at + kStem.size()])) return true;
  }
  return false;
}

std::string SuggestColumn(std::string_view wanted, const std::vector<std::string>& names) {
  const std::string target = Normalized(wanted);
  const size_t tolerance = (target.size() + 1) / 3;
  const std::string* nearest = nullptr;
  size_t least = tolerance + 2;
  for (const std::string& name : names) {
    const std::string normalized = Normalized(name);
    size_t distance = EditDistance(target, normalized);
    if (distance > tolerance) {
      const bool is_part = target.size() > 2 && normalized.find(target) != std::string::npos;
      distance = tolerance + (is_part ? 1 : 2);
    }
    if (distance < least) {
      least = distance;
      nearest = &name;
    }
  }
  if (nearest != nullptr) return "Did you mean " + InSqlQuotes(*nearest) + "?";
  std::string list = "The columns are ";
  for (size_t i = 0; i < std::min(names.size(), kMaxListedNames); ++i) {
    absl::StrAppend(&list, i > 0 ? ", " : "", InSqlQuotes(names[i]));
  }
  if (names.size() > kMaxListedNames) {
    absl::StrAppend(&list, " and ", names.size() - kMaxListedNames, " more");
  }
  return list + '.';
}

}  // namespace gpuagg::cli

#include "client/cli/csv/sniffer.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "client/cli/csv/tokenizer.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kSampleRecords = 100;

// How the first records look when cut at one delimiter.
struct Trial {
  char delimiter;
  std::vector<size_t> field_counts;

  size_t header_fields() const { return field_counts.empty() ? 0 : field_counts[0]; }

  auto Score() const {
    return std::tuple(header_fields() > 1, std::ranges::count(field_counts, header_fields()),
                      header_fields());
  }

  // Most records have several fields, and the same number.
  bool BodyIsTable() const {
    if (field_counts.size() < 3 || field_counts.back() == 1) return false;
    const size_t alike = std::ranges::count(field_counts, field_counts.back());
    return alike * 2 > field_counts.size();
  }

  std::string Name() const { return Quoted({&delimiter, 1}); }
};

Trial Try(char delimiter, std::string_view text, bool is_last) {
  Trial trial = {delimiter};
  Tokenizer tokenizer(delimiter);
  while (!text.empty() && trial.field_counts.size() < kSampleRecords) {
    const Tokenizer::Outcome outcome = tokenizer.Read(text, is_last);
    if (outcome != Tokenizer::Outcome::kRecord) break;
    if (!tokenizer.IsBlankLine()) trial.field_counts.push_back(tokenizer.field_count());
    text.remove_prefix(tokenizer.record_bytes());
  }
  return trial;
}

}  // namespace

absl::Status RefuseOtherFormats(std::string_view start) {
  struct Signature {
    std::string_view bytes;
    const char* problem;
  };
  static constexpr char kUtf16[] = "it is UTF-16; convert it with `iconv -f utf-16 -t utf-8`";
  static constexpr Signature kSignatures[] = {
      {"\x1f\x8b", "it is compressed; pipe it in with `zcat FILE | gpuagg query SQL -`"},
      {"\xff\xfe", kUtf16},
      {"\xfe\xff", kUtf16},
      {"PAR1\x15", "it is Parquet, not CSV"},
      {"ARROW1\0"sv, "it is Arrow, not CSV"},
      {"PK\x03\x04", "it is a zip archive or a spreadsheet; save it as CSV"},
  };
  for (const Signature& signature : kSignatures) {
    if (start.starts_with(signature.bytes)) return absl::InvalidArgumentError(signature.problem);
  }
  return absl::OkStatus();
}

absl::StatusOr<char> GuessDelimiter(std::string_view start, bool is_last) {
  std::vector<Trial> trials;
  for (const char delimiter : ",\t;|"sv) trials.push_back(Try(delimiter, start, is_last));
  std::ranges::stable_sort(trials, std::greater(), &Trial::Score);
  const Trial& best = trials[0];
  if (best.header_fields() > 1) {
    if (best.Score() != trials[1].Score()) return best.delimiter;
    return absl::InvalidArgumentError("the delimiter could be " + best.Name() + " or " +
                                      trials[1].Name() + "; say which with --delimiter");
  }
  for (const Trial& trial : trials) {
    if (!trial.BodyIsTable()) continue;
    return absl::InvalidArgumentError(
        "the first line has one field, but later lines are cut by " + trial.Name() +
        "; remove any title above the column names or, if there is just one column, give a "
        "--delimiter that it does not hold");
  }
  return ',';
}

}  // namespace gpuagg::cli

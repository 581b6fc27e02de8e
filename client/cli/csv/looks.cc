#include "client/cli/csv/looks.h"

#include "client/cli/csv/ascii.h"
#include "client/cli/csv/date_text.h"
#include "client/cli/csv/number_text.h"

namespace gpuagg::cli {
namespace {

// A number and then one short word.
bool IsMeasured(std::string_view text, const Notation& notation) {
  constexpr size_t kMaxUnitBytes = 8;
  const size_t space = text.rfind(' ');
  if (space == std::string_view::npos || text.size() - space - 1 > kMaxUnitBytes) return false;
  return (ScanNumber(text.substr(0, space), notation).looks & kNumberLooks) != 0;
}

}  // namespace

Notation NotationOf(const CsvOptions& options) {
  return {.decimal_mark = options.decimal_mark.value_or('.'),
          .date_order = options.date_order.value_or(DateOrder::kDayFirst),
          .is_mark_given = options.decimal_mark.has_value(),
          .is_order_given = options.date_order.has_value(),
          .has_usual_nulls = std::ranges::count(options.null_markers, "") == 0,
          .first_year = options.first_year};
}

Looks LooksOfWord(std::string_view text) {
  if (IsAnyOf(text, {"true", "false"})) return kLooksTrueOrFalse;
  if (IsAnyOf(text, {"yes", "y", "on"})) return kLooksYes;
  if (IsAnyOf(text, {"no", "n", "off"})) return kLooksNo;
  if (IsAnyOf(text, {"t"})) return kLooksT;
  if (IsAnyOf(text, {"f"})) return kLooksF;
  if (IsAnyOf(text, {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nat", "null", "(null)", "none",
                     "nil", "\\n", "-", "--", "–", "—", "?", "."})) {
    return kLooksMissing;
  }
  if (IsAnyOf(text, {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#error!"})) {
    return kLooksFailed;
  }
  return kLooksText;
}

Looks LooksOf(std::string_view text, const Notation& notation) {
  if (text.empty()) return kLooksEmpty;
  if (const Looks looks = ScanNumber(text, notation).looks; looks != 0) return looks;
  if (const Looks looks = ScanMoment(text, notation).looks; looks != 0) return looks;
  if (IsMeasured(text, notation)) return kLooksMeasured;
  const Looks looks = LooksOfWord(text);
  return looks == kLooksMissing && !notation.has_usual_nulls ? Looks{kLooksText} : looks;
}

std::optional<bool> ParseBool(std::string_view text) {
  const auto abbreviates = [&](std::string_view word) {
    return EqualsIgnoringCase(text, word.substr(0, text.size()));
  };
  if (text.empty() || EqualsIgnoringCase(text, "o")) return {};
  if (abbreviates("true") || abbreviates("yes") || abbreviates("on") || text == "1") return true;
  if (abbreviates("false") || abbreviates("no") || abbreviates("off") || text == "0") return false;
  return {};
}

}  // namespace gpuagg::cli

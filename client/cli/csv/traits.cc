#include "client/cli/csv/traits.h"

#include "client/cli/csv/date_text.h"
#include "client/cli/csv/number_text.h"

namespace gpuagg::cli {
namespace {

// Whether the text is a number and then one short word.
bool HasUnit(std::string_view text, const Notation& notation) {
  constexpr size_t kMaxUnitBytes = 8;
  const size_t space = text.rfind(' ');
  if (space == std::string_view::npos || text.size() - space - 1 > kMaxUnitBytes) return false;
  return (ScanNumber(text.substr(0, space), notation).traits & kNumberTraits) != 0;
}

}  // namespace

Notation Notation::Of(const CsvOptions& options) {
  return {.decimal_mark = options.decimal_mark.value_or('.'),
          .date_order = options.date_order.value_or(DateOrder::kDayFirst),
          .is_mark_given = options.decimal_mark.has_value(),
          .is_order_given = options.date_order.has_value(),
          .has_usual_nulls = std::ranges::count(options.null_markers, "") == 0,
          .first_year = options.first_year};
}

Traits TraitsOfWord(std::string_view text) {
  if (IsAnyOf(text, {"true", "false"})) return kIsTrueOrFalse;
  if (IsAnyOf(text, {"yes", "y", "on"})) return kIsYes;
  if (IsAnyOf(text, {"no", "n", "off"})) return kIsNo;
  if (IsAnyOf(text, {"t"})) return kIsT;
  if (IsAnyOf(text, {"f"})) return kIsF;
  if (IsAnyOf(text, {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nat", "null", "(null)", "none",
                     "nil", "\\n", "-", "--", "–", "—", "?", "."})) {
    return kIsMissing;
  }
  if (IsAnyOf(text, {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#error!"})) {
    return kIsFormulaError;
  }
  return kIsText;
}

Traits TraitsOf(std::string_view text, const Notation& notation) {
  if (text.empty()) return kIsEmpty;
  if (const Traits traits = ScanNumber(text, notation).traits; traits != 0) return traits;
  if (const Traits traits = ScanDateTime(text, notation).traits; traits != 0) return traits;
  if (HasUnit(text, notation)) return kHasUnit;
  const Traits traits = TraitsOfWord(text);
  return traits == kIsMissing && !notation.has_usual_nulls ? Traits{kIsText} : traits;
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

#include "postgres.h"

#include "deparse/fields.h"

#include "parser/scansup.h"
#include "utils/datetime.h"

static const Field kFields[] = {
    {DTK_MICROSEC, "microseconds", true, true},
    {DTK_MILLISEC, "milliseconds", true, true, .scale = 3},
    {DTK_SECOND, "second", true, true, .scale = 6},
    {DTK_MINUTE, "minute", true, true},
    {DTK_HOUR, "hour", true, true},
    {DTK_DAY, "day", false, true},
    {DTK_WEEK, "week", false, true},
    {DTK_MONTH, "month", false, true},
    {DTK_QUARTER, "quarter", false, true},
    {DTK_YEAR, "year", false, true, true},
    {DTK_DECADE, "decade", false, true, true},
    {DTK_CENTURY, "century", false, true, true},
    {DTK_MILLENNIUM, "millennium", false, true, true},
    {DTK_DOW, "dow"},
    {DTK_ISODOW, "isodow"},
    {DTK_DOY, "doy"},
    {DTK_ISOYEAR, "isoyear", .only_grows = true},
    {DTK_EPOCH, "epoch", .only_grows = true, .scale = 6},
};

const Field* FindField(const char* given) {
  char* name = downcase_truncate_identifier(given, strlen(given), false);
  int token;
  int type = DecodeUnits(0, name, &token);
  const bool is_special = type == UNKNOWN_FIELD;
  if (is_special) type = DecodeSpecial(0, name, &token);
  for (size_t i = 0; i < lengthof(kFields); ++i) {
    const Field* field = &kFields[i];
    if (field->token == token && type == (token == DTK_EPOCH ? RESERV : UNITS)) {
      // date_trunc does not know the spellings, such as "mm", that only extract does.
      return is_special && field->truncates ? NULL : field;
    }
  }
  return NULL;
}

#include "postgres.h"

#include "deparse/literals.h"

#include "base/decimal.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

// More than any numeric on the server has on either side of the point, even a quotient or a float.
enum { BOUND_DIGITS = 500 };

static char* NumericText(Datum value, bool is_bound) {
  const Decimal decimal = ReadDecimal(value);
  const bool is_huge = !decimal.is_finite || WholeDigits(&decimal) > BOUND_DIGITS;
  if (!is_bound && (is_huge || WholeDigits(&decimal) + decimal.shown_scale > MAX_NUMERIC_DIGITS)) {
    return NULL;
  }
  char* text = DatumGetCString(DirectFunctionCall1(numeric_out, value));
  // NaN is greater than every number.
  if (is_huge) return psprintf("%s1e%d", text[0] == '-' ? "-" : "", BOUND_DIGITS);
  if (decimal.shown_scale <= BOUND_DIGITS) return text;
  const int kept = strchr(text, '.') - text + 1 + BOUND_DIGITS;
  return psprintf("%.*s%s", kept, text, LeastScale(&decimal) > BOUND_DIGITS ? "1" : "");
}

static char* DateText(DateADT date) {
  char text[MAXDATELEN + 1];
  if (DATE_NOT_FINITE(date)) {
    EncodeSpecialDate(date, text);
  } else {
    struct pg_tm fields;
    j2date(date + POSTGRES_EPOCH_JDATE, &fields.tm_year, &fields.tm_mon, &fields.tm_mday);
    EncodeDateOnly(&fields, USE_ISO_DATES, text);
  }
  return pstrdup(text);
}

// An instant is written in UTC, and says so.
static char* TimestampText(Timestamp time, bool is_instant, bool is_bound) {
  char text[MAXDATELEN + 1];
  if (TIMESTAMP_NOT_FINITE(time)) {
    EncodeSpecialTimestamp(time, text);
    return pstrdup(text);
  }
  if (time >= TIMESTAMP_CEILING && !is_bound) return NULL;
  struct pg_tm fields;
  fsec_t fraction;
  if (timestamp2tm(Min(time, TIMESTAMP_CEILING), NULL, &fields, &fraction, NULL, NULL) != 0) {
    return NULL;
  }
  fields.tm_isdst = 0;
  EncodeDateTime(&fields, fraction, is_instant, 0, NULL, USE_ISO_DATES, text);
  return pstrdup(text);
}

static char* IntervalText(const Interval* interval) {
  struct pg_itm fields;
  char text[MAXDATELEN + 1];
  interval2itm(*interval, &fields);
  EncodeInterval(&fields, INTSTYLE_POSTGRES, text);
  return pstrdup(text);
}

char* ValueText(Oid type, Datum value, bool is_bound) {
  const Kind kind = KindOfType(type);
  switch (kind) {
    case KIND_OPAQUE:
      return NULL;
    case KIND_BOOL:
      return pstrdup(DatumGetBool(value) ? "true" : "false");
    case KIND_FLOAT4:
      return float_to_shortest_decimal(DatumGetFloat4(value));
    case KIND_FLOAT8:
      return double_to_shortest_decimal(DatumGetFloat8(value));
    case KIND_NUMERIC:
      return NumericText(value, is_bound);
    case KIND_DATE:
      return DateText(DatumGetDateADT(value));
    case KIND_TIMESTAMP:
    case KIND_TIMESTAMPTZ:
      return TimestampText(DatumGetTimestamp(value), kind == KIND_TIMESTAMPTZ, is_bound);
    case KIND_INTERVAL:
      return IntervalText(DatumGetIntervalP(value));
    case KIND_BPCHAR:
      return TextDatumGetCString(DirectFunctionCall1(rtrim1, value));
    default: {
      Oid output;
      bool is_varlena;
      getTypeOutputInfo(type, &output, &is_varlena);
      return OidOutputFunctionCall(output, value);
    }
  }
}

char* Literal(Oid type, Datum value, bool is_null, bool is_bound) {
  const Kind kind = KindOfType(type);
  if (is_null) return psprintf("NULL::%s", KindName(kind));
  char* text = ValueText(type, value, is_bound);
  if (text == NULL || kind == KIND_BOOL) return text;
  if (IsIntegerKind(kind) || kind == KIND_NUMERIC) {
    if (text[0] == '-') text = psprintf("(%s)", text);
    const bool has_type = kind == KIND_INT4 || is_bound || strchr(text, '.') != NULL;
    return has_type ? text : psprintf("%s::%s", text, KindName(kind));
  }
  if (is_bound && StoredId(kind) == GPUAGG_TEXT) return QuoteText(text);
  return psprintf("%s::%s", QuoteText(text), KindName(kind));
}

char* ArrayText(Datum array) {
  ArrayType* elements = DatumGetArrayTypeP(array);
  ArrayIterator iterator = array_create_iterator(elements, 0, NULL);
  StringInfo out = makeStringInfo();
  Datum value;
  bool is_null;
  while (array_iterate(iterator, &value, &is_null)) {
    if (out->len > 0) appendStringInfoChar(out, ',');
    if (is_null) {
      appendStringInfoString(out, "NULL");
      continue;
    }
    appendStringInfoChar(out, '"');
    for (const char* c = ValueText(ARR_ELEMTYPE(elements), value, true); *c != '\0'; ++c) {
      if (*c == '"' || *c == '\\') appendStringInfoChar(out, '\\');
      appendStringInfoChar(out, *c);
    }
    appendStringInfoChar(out, '"');
  }
  return psprintf("{%s}", out->data);
}

// The server's strings always conform to the standard, so a backslash is plain.
char* QuoteText(const char* text) {
  StringInfo out = makeStringInfo();
  appendStringInfoChar(out, '\'');
  for (; *text != '\0'; ++text) {
    if (*text == '\'') appendStringInfoChar(out, '\'');
    appendStringInfoChar(out, *text);
  }
  appendStringInfoChar(out, '\'');
  return out->data;
}

#include "postgres.h"

#include "base/decimal.h"

#include "fmgr.h"

// The header of a numeric on disk, which pg_upgrade keeps from changing. The short form has its
// weight in the header, and the long one after it.
enum {
  FORM_MASK = 0xc000,
  FORM_LONG_NEGATIVE = 0x4000,
  FORM_SHORT = 0x8000,
  FORM_SPECIAL = 0xc000,
  LONG_SCALE_MASK = 0x3fff,
  SHORT_NEGATIVE = 0x2000,
  SHORT_SCALE_SHIFT = 7,
  SHORT_FIELD_MASK = 0x3f,
  SHORT_WEIGHT_SIGN = 0x40,
};

enum { BASE = 10000, BASE_DIGITS = 4 };

static int16 WordAt(const char* words, int index) {
  int16 word;
  memcpy(&word, words + index * sizeof word, sizeof word);
  return word;
}

Decimal ReadDecimal(Datum numeric) {
  const struct varlena* packed = PG_DETOAST_DATUM_PACKED(numeric);
  const char* words = VARDATA_ANY(packed);
  const uint16 header = WordAt(words, 0);
  const int form = header & FORM_MASK;
  if (form == FORM_SPECIAL) return (Decimal){.is_finite = false};
  const bool is_short = form == FORM_SHORT;
  const int header_words = is_short ? 1 : 2;
  return (Decimal){
      .is_finite = true,
      .is_negative = is_short ? (header & SHORT_NEGATIVE) != 0 : form == FORM_LONG_NEGATIVE,
      .shown_scale =
          is_short ? header >> SHORT_SCALE_SHIFT & SHORT_FIELD_MASK : header & LONG_SCALE_MASK,
      .digits = words + header_words * sizeof(int16),
      .digit_count = VARSIZE_ANY_EXHDR(packed) / sizeof(int16) - header_words,
      .weight =
          is_short ? (header & SHORT_FIELD_MASK) - (header & SHORT_WEIGHT_SIGN) : WordAt(words, 1),
  };
}

// The number of digits before the point, or minus the number of zeros that follow the point.
// REQUIRES: the value is not zero.
static int Magnitude(const Decimal* decimal) {
  const int first = WordAt(decimal->digits, 0);
  return decimal->weight * BASE_DIGITS + 1 + (first >= 10) + (first >= 100) + (first >= 1000);
}

int WholeDigits(const Decimal* decimal) {
  return decimal->digit_count == 0 ? 0 : Max(Magnitude(decimal), 0);
}

static int StoredScale(const Decimal* decimal) {
  return (decimal->digit_count - 1 - decimal->weight) * BASE_DIGITS;
}

int LeastScale(const Decimal* decimal) {
  if (decimal->digit_count == 0) return 0;
  const int last = WordAt(decimal->digits, decimal->digit_count - 1);
  const int zeros = (last % 10 == 0) + (last % 100 == 0) + (last % 1000 == 0);
  return Max(StoredScale(decimal) - zeros, 0);
}

bool ToUnscaled(const Decimal* decimal, int precision, int scale, int128* unscaled) {
  *unscaled = 0;
  if (!decimal->is_finite) return false;
  if (decimal->digit_count == 0) return true;
  if (Magnitude(decimal) + scale > precision || LeastScale(decimal) > scale) return false;
  int128 value = 0;
  for (int i = 0; i + 1 < decimal->digit_count; ++i) {
    value = value * BASE + WordAt(decimal->digits, i);
  }
  // The last digit may reach past the scale, with zeros that would not fit.
  int last = WordAt(decimal->digits, decimal->digit_count - 1);
  int base = BASE;
  int missing = scale - StoredScale(decimal);
  for (; missing < 0; ++missing) {
    last /= 10;
    base /= 10;
  }
  value = value * base + last;
  for (; missing > 0; --missing) value *= 10;
  *unscaled = decimal->is_negative ? -value : value;
  return true;
}

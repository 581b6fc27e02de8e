// Reads a numeric's digits in place, which a load cannot afford to do through text.
#pragma once

typedef struct Decimal {
  // False for NaN and infinity, and then the other fields are not set.
  bool is_finite;
  bool is_negative;
  // The decimal places that it shows.
  int shown_scale;
  // In base 10,000, without zeros at either end. Not aligned. The first counts 10,000^weight.
  const char* digits;
  int digit_count;
  int weight;
} Decimal;

// The result may point into the datum.
Decimal ReadDecimal(Datum numeric);

// The digits that the value needs before the point, and those that it needs after it.
int WholeDigits(const Decimal* decimal);
int LeastScale(const Decimal* decimal);

// Gives the value times 10^scale, unless that has a fraction or more than `precision` digits.
bool ToUnscaled(const Decimal* decimal, int precision, int scale, int128* unscaled);

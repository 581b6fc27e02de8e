// The fields of dates and times that the server knows, for date_trunc and extract.
#pragma once

typedef struct Field {
  int token;
  const char* name;
  bool is_in_day;
  bool truncates;
  // Whether the field only grows with time. For an infinite date, such a field is infinite, and any
  // other is NULL.
  bool only_grows;
  int scale;
} Field;

// Finds a field by any of PostgreSQL's spellings. Returns NULL if the server has no such field.
const Field* FindField(const char* given);

#include "postgres.h"

#include "deparse/zones.h"

#include "deparse/literals.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

// No zone's clocks change, and change back, within this.
#define SAMPLE_MICROSECONDS USECS_PER_DAY
// Before this no zone changes, and truncating may leave the range of timestamps.
#define FIRST_CHANGE (MIN_TIMESTAMP / 2)

// No zone is as far as this from UTC.
enum { ZONE_REACH_DAYS = 8 };

typedef struct Step {
  ZoneStep op;
  const char* argument;
  pg_tz* zone;
  Datum field;
  int64 microseconds;
} Step;

// The steps from a column's value to an expression's.
typedef struct Chain {
  const char* column;
  int count;
  Step* steps;
} Chain;

// An arm of the CASE: the ranges of the column over which every step has the same offset.
typedef struct Arm {
  // For each step, in seconds east.
  int* offsets;
  StringInfoData ranges;
  int range_count;
} Arm;

// Walks through time, and cuts it into ranges wherever an offset changes.
typedef struct RangeSplitter {
  const Chain* chain;
  List* arms;
  // The range that has not ended yet.
  Arm* arm;
  Timestamp start;
} RangeSplitter;

pg_tz* FindZone(const char* name) {
  if (name[0] == '\0') return session_timezone;
  if (strlen(name) >= TZ_STRLEN_MAX) return NULL;
  int offset;
  pg_tz* zone;
  char* lowered = downcase_truncate_identifier(name, strlen(name), false);
  const int type = DecodeTimezoneAbbrev(0, lowered, &offset, &zone);
  if (type == TZ || type == DTZ) return pg_tzset_offset(-offset);
  return type == DYNTZ ? NULL : pg_tzset(name);
}

// The search works because days start in order in every zone, even where one was skipped.
DateADT DateBeside(TimestampTz instant, int direction) {
  if (TIMESTAMP_IS_NOBEGIN(instant)) return DATEVAL_NOBEGIN;
  if (TIMESTAMP_IS_NOEND(instant)) return DATEVAL_NOEND;
  DateADT date = instant / USECS_PER_DAY - direction * ZONE_REACH_DAYS;
  date = Max(date, -POSTGRES_EPOCH_JDATE);
  while (date_cmp_timestamptz_internal(date, instant) * direction < 0) date += direction;
  return date;
}

static Chain ReadChain(List* expression) {
  List* steps = lfourth(expression);
  Chain chain = {.column = quote_identifier(strVal(linitial(expression))),
                 .steps = palloc0(list_length(steps) * sizeof(Step))};
  ListCell* cell;
  foreach (cell, steps) {
    Step* step = &chain.steps[chain.count++];
    step->op = intVal(linitial(lfirst(cell)));
    step->argument = strVal(lsecond(lfirst(cell)));
    if (step->op == STEP_TRUNCATE) step->field = CStringGetTextDatum(step->argument);
    if (step->op == STEP_ADD) step->microseconds = strtoi64(step->argument, NULL, 10);
    if (step->op != STEP_TO_LOCAL && step->op != STEP_TO_UTC) continue;
    step->zone = FindZone(step->argument);
    if (step->zone == NULL) {
      ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
              errmsg("time zone \"%s\" not recognized", step->argument));
    }
  }
  return chain;
}

static bool HasFixedOffset(const Step* step) {
  long offset;
  return step->zone == NULL || pg_get_timezone_offset(step->zone, &offset);
}

static void FindOffsets(const Chain* chain, Timestamp time, int* offsets) {
  int latest = 0;
  for (int i = 0; i < chain->count; ++i) {
    const Step* step = &chain->steps[i];
    time = Min(Max(time, FIRST_CHANGE), TIMESTAMP_CEILING);
    struct pg_tm fields;
    fsec_t fraction;
    int west = 0;
    switch (step->op) {
      case STEP_TO_LOCAL:
        timestamp2tm(time, &west, &fields, &fraction, NULL, step->zone);
        latest = -west;
        break;
      case STEP_TO_UTC:
        timestamp2tm(time, NULL, &fields, &fraction, NULL, NULL);
        west = -DetermineTimeZoneOffset(&fields, step->zone);
        break;
      case STEP_UNDO_OFFSET:
        west = latest;
        break;
      case STEP_TRUNCATE:
        time = DatumGetTimestamp(
            DirectFunctionCall2(timestamp_trunc, step->field, TimestampGetDatum(time)));
        break;
      case STEP_ADD:
        time += step->microseconds;
        break;
    }
    offsets[i] = -west;
    time += offsets[i] * USECS_PER_SEC;
  }
}

static Arm* ArmAt(RangeSplitter* splitter, Timestamp time) {
  const size_t size = splitter->chain->count * sizeof(int);
  int* offsets = palloc(size);
  FindOffsets(splitter->chain, time, offsets);
  ListCell* cell;
  foreach (cell, splitter->arms) {
    Arm* known = lfirst(cell);
    if (memcmp(known->offsets, offsets, size) != 0) continue;
    pfree(offsets);
    return known;
  }
  Arm* arm = palloc0(sizeof(Arm));
  arm->offsets = offsets;
  initStringInfo(&arm->ranges);
  splitter->arms = lappend(splitter->arms, arm);
  return arm;
}

// Ends the open range, and opens one of another arm.
static void Cut(RangeSplitter* splitter, Timestamp time, Arm* next) {
  Arm* arm = splitter->arm;
  if (arm != NULL) {
    const char* column = splitter->chain->column;
    appendStringInfo(&arm->ranges, "%s%s >= %s AND %s < %s", arm->range_count++ > 0 ? " OR " : "",
                     column, TimestampLiteral(splitter->start), column, TimestampLiteral(time));
  }
  splitter->start = arm == NULL ? DT_NOBEGIN : time;
  splitter->arm = next;
}

// The open range reaches `from`. Finds where the arm changes, up to and including `to`.
static void CutWithin(RangeSplitter* splitter, Timestamp from, Timestamp to, Arm* arm_at_end) {
  if (arm_at_end == splitter->arm) return;
  if (to - from == 1) {
    Cut(splitter, to, arm_at_end);
    return;
  }
  const Timestamp middle = from + (to - from) / 2;
  CutWithin(splitter, from, middle, ArmAt(splitter, middle));
  CutWithin(splitter, middle, to, arm_at_end);
}

static Timestamp StartOfYear(int year) {
  return (date2j(year, 1, 1) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
}

static void CutYear(RangeSplitter* splitter, int year) {
  CHECK_FOR_INTERRUPTS();
  Timestamp time = Max(StartOfYear(year), MIN_TIMESTAMP);
  Arm* first = ArmAt(splitter, time);
  if (first != splitter->arm) Cut(splitter, time, first);
  for (const Timestamp last = Min(StartOfYear(year + 1), TIMESTAMP_CEILING) - 1; time < last;) {
    const Timestamp next = Min(time + SAMPLE_MICROSECONDS, last);
    CutWithin(splitter, time, next, ArmAt(splitter, next));
    time = next;
  }
}

// The years of a column's finite values, in order, with 0 for 1 BC.
static List* YearsOf(const Remote* remote, const Copy* copy, const char* column) {
  const char* is_finite = psprintf("%s > '-infinity' AND %s <= %s", column, column,
                                   TimestampLiteral(TIMESTAMP_CEILING));
  List* years = DistinctIntegers(remote, copy, "", psprintf("extract(year FROM %s)::int4", column),
                                 is_finite, NIL);
  ListCell* cell;
  foreach (cell, years) lfirst_int(cell) += lfirst_int(cell) < 0;
  return years;
}

// SQL that applies the steps to `sql`. If `offsets` is NULL, as for EXPLAIN, it writes zone_offset
// for each.
static const char* StepsSql(const Chain* chain, const char* sql, const int* offsets) {
  for (int i = 0; i < chain->count; ++i) {
    const Step* step = &chain->steps[i];
    if (step->op == STEP_TRUNCATE) {
      sql = psprintf("date_trunc('%s', %s)", step->argument, sql);
    } else if (step->op != STEP_ADD && offsets == NULL) {
      sql = psprintf("(%s %c zone_offset)", sql, step->op == STEP_TO_LOCAL ? '+' : '-');
    } else {
      const int64 shift = step->op == STEP_ADD ? step->microseconds : offsets[i] * USECS_PER_SEC;
      if (shift != 0) sql = psprintf("(%s + %s)", sql, IntervalLiteral(&(Interval){.time = shift}));
    }
  }
  return sql;
}

static const char* CaseSql(const RangeSplitter* splitter, const char* start) {
  // The longest test is left to ELSE, which also takes NULL and infinity.
  const Arm* otherwise = linitial(splitter->arms);
  ListCell* cell;
  foreach (cell, splitter->arms) {
    if (((Arm*)lfirst(cell))->range_count > otherwise->range_count) otherwise = lfirst(cell);
  }
  StringInfo arms = makeStringInfo();
  foreach (cell, splitter->arms) {
    const Arm* arm = lfirst(cell);
    if (arm == otherwise) continue;
    appendStringInfo(arms, "WHEN %s THEN %s ", arm->ranges.data,
                     StepsSql(splitter->chain, start, arm->offsets));
  }
  const char* last = StepsSql(splitter->chain, start, otherwise->offsets);
  return arms->len == 0 ? last : psprintf("CASE %sELSE %s END", arms->data, last);
}

char* ZonedSql(List* expression, const Remote* remote, const Copy* copy, bool* depends_on_rows) {
  const Chain chain = ReadChain(expression);
  const Kind from = intVal(lsecond(expression));
  const Kind to = intVal(lthird(expression));
  const char* sql = from == KIND_DATE ? psprintf("%s::timestamp", chain.column) : chain.column;
  bool is_fixed = true;
  for (int i = 0; i < chain.count; ++i) is_fixed &= HasFixedOffset(&chain.steps[i]);

  if (!is_fixed && copy == NULL) {
    sql = StepsSql(&chain, sql, NULL);
  } else {
    RangeSplitter splitter = {.chain = &chain};
    List* years = is_fixed ? NIL : YearsOf(remote, copy, chain.column);
    *depends_on_rows |= !is_fixed;
    ListCell* cell;
    foreach (cell, years) CutYear(&splitter, lfirst_int(cell));
    if (years == NIL) Cut(&splitter, 0, ArmAt(&splitter, 0));
    Cut(&splitter, DT_NOEND, NULL);
    sql = CaseSql(&splitter, sql);
  }
  const Kind reached = from == KIND_DATE ? KIND_TIMESTAMP : from;
  return reached == to ? pstrdup(sql) : psprintf("%s::%s", sql, KindName(to));
}

#include "postgres.h"

#include "deparse/zones.h"

#include "base/types.h"
#include "parser/scansup.h"
#include "utils/datetime.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

enum {
  // No zone is as far as this from UTC.
  ZONE_REACH_DAYS = 8,
  // No zone changes before the first year, and after the last each follows one rule for ever.
  FIRST_YEAR = 1840,
  LAST_YEAR = 2100,
  // No zone's clocks change, and change back, within this.
  SAMPLE_SECONDS = 3 * SECS_PER_DAY,
};

// Whether a server has agreed with PostgreSQL on a zone.
typedef struct Verdict {
  Oid server;
  // PostgreSQL loads each zone once, and never frees it.
  const pg_tz* zone;
  ZoneUse use;
  TimestampTz load_time;
  bool agrees;
} Verdict;

static List* verdicts = NIL;

pg_tz* FindZone(const char* name) {
  if (name[0] == '\0' || strlen(name) >= TZ_STRLEN_MAX) return NULL;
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

// Instants and their local times, as two columns of the server's timestamps.
typedef struct Samples {
  StringInfoData instants;
  StringInfoData local_times;
} Samples;

static void AddSample(Samples* samples, pg_time_t second, long offset) {
  const int64 instant = second * USECS_PER_SEC;
  const int64 local_time = instant + offset * USECS_PER_SEC;
  appendBinaryStringInfoNT(&samples->instants, (const char*)&instant, sizeof instant);
  appendBinaryStringInfoNT(&samples->local_times, (const char*)&local_time, sizeof local_time);
}

static pg_time_t StartOfYear(int year) {
  return (pg_time_t)(date2j(year, 1, 1) - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
}

// Samples both ends of each span that has one offset, and enough between them to meet any span that
// only the server has.
static Samples SampleZone(const pg_tz* zone) {
  Samples samples;
  initStringInfo(&samples.instants);
  initStringInfo(&samples.local_times);
  const pg_time_t last = StartOfYear(LAST_YEAR + 1);
  for (pg_time_t start = StartOfYear(FIRST_YEAR), end; start < last; start = end) {
    long offset;
    long next_offset;
    int is_summer;
    const int changes =
        pg_next_dst_boundary(&start, &offset, &is_summer, &end, &next_offset, &is_summer, zone);
    if (changes < 0) elog(ERROR, "could not find the changes of a time zone");
    if (changes == 0 || end > last) end = last;
    for (pg_time_t time = start; time < end; time += SAMPLE_SECONDS)
      AddSample(&samples, time, offset);
    AddSample(&samples, end - 1, offset);
  }
  return samples;
}

static bool ServerAgrees(const Remote* remote, pg_tz* zone, ZoneUse use) {
  const Samples samples = SampleZone(zone);
  const char* name = pg_get_timezone_name(zone);
  Handles* handles = NewHandles();
  if (use == ZONE_OF_REQUEST) {
    SetRequest(handles, "SELECT count(*) FROM t WHERE instant::timestamp <> local_time", NIL);
    gpuagg_request_set_time_zone(handles->request, name);
  } else {
    SetRequest(handles, "SELECT count(*) FROM t WHERE (instant AT TIME ZONE $1) <> local_time",
               list_make1((char*)name));
  }
  handles->batch = gpuagg_batch_new(samples.instants.len / sizeof(int64));
  gpuagg_batch_add(handles->batch, "instant", GPUAGG_TIMESTAMPTZ, samples.instants.data, NULL);
  gpuagg_batch_add(handles->batch, "local_time", GPUAGG_TIMESTAMP, samples.local_times.data, NULL);
  gpuagg_request_set_rows(handles->request, handles->batch);
  // Unlike a request, a scan keeps to the server's limit on messages.
  gpuagg_error* error = AWAIT(gpuagg_scan_new(ClientOf(remote), handles->request, &handles->scan));
  if (error == NULL) error = AWAIT(gpuagg_scan_write(handles->scan, handles->batch));
  if (error == NULL) error = AWAIT(gpuagg_scan_finish(handles->scan, &handles->result));
  if (!IsAboutQuery(error)) CheckRemote(remote, error);
  const bool agrees = error == NULL && gpuagg_result_int(handles->result, 0, 0) == 0;
  gpuagg_error_free(error);
  ClearHandles(handles);
  pfree(samples.instants.data);
  pfree(samples.local_times.data);
  return agrees;
}

static Verdict* VerdictOn(const Remote* remote, const pg_tz* zone, ZoneUse use) {
  const Oid server = remote->server->serverid;
  ListCell* cell;
  foreach (cell, verdicts) {
    Verdict* known = lfirst(cell);
    if (known->server == server && known->zone == zone && known->use == use) return known;
  }
  MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
  Verdict* verdict = palloc(sizeof(Verdict));
  *verdict = (Verdict){server, zone, use, DT_NOBEGIN};
  verdicts = lappend(verdicts, verdict);
  MemoryContextSwitchTo(caller);
  return verdict;
}

// As POSIX writes it, counting westward.
static const char* OffsetName(long east) {
  if (east == 0) return "UTC";
  const long seconds = labs(east);
  return psprintf("UTC%c%02ld:%02ld:%02ld", east > 0 ? '-' : '+', seconds / SECS_PER_HOUR,
                  seconds / SECS_PER_MINUTE % MINS_PER_HOUR, seconds % SECS_PER_MINUTE);
}

const char* ServerZoneName(const Remote* remote, pg_tz* zone, ZoneUse use, TimestampTz load_time) {
  long offset;
  if (pg_get_timezone_offset(zone, &offset)) return OffsetName(offset);
  if (load_time == DT_NOEND)
    return ServerAgrees(remote, zone, use) ? pg_get_timezone_name(zone) : NULL;
  Verdict* verdict = VerdictOn(remote, zone, use);
  if (load_time > verdict->load_time) {
    verdict->agrees = ServerAgrees(remote, zone, use);
    verdict->load_time = load_time;
  }
  return verdict->agrees ? pg_get_timezone_name(zone) : NULL;
}

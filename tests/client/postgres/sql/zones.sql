\pset format unaligned
\pset tuples_only

-- Every half hour around changes of the clocks: forward, back, at midnight, by half an hour and
-- by a whole day; then local mean time, far years and infinity.
CREATE TABLE times AS
SELECT at, at AT TIME ZONE 'UTC' AS wall, (at AT TIME ZONE 'UTC')::date AS day
FROM (SELECT start + i * interval '30 minutes' + j * interval '1 microsecond'
      FROM unnest('{2024-03-09,2024-11-02,2018-11-03,2018-02-16,2024-04-05,2011-12-29,1883-11-17,
                    2006-10-28,9999-03-13,0001-12-30 BC}'::timestamptz[]) AS start,
           generate_series(0, 150) AS i, generate_series(-1, 0) AS j
      UNION ALL VALUES ('infinity'::timestamptz), ('-infinity'), (NULL)) AS t(at);
SELECT gpuagg_load('gpu', 'times', 'TABLE times');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (times) FROM SERVER gpu INTO fast;

SET timezone = 'UTC';
SELECT compare($$SELECT date_trunc('day', at), count(*) FROM times GROUP BY 1 ORDER BY 1 DESC NULLS LAST LIMIT 3$$);
SELECT compare($$SELECT extract(year FROM day), count(*) FROM times WHERE extract(year FROM day) > 2024 GROUP BY 1$$);
SET timezone = 'America/New_York';
SELECT compare($$SELECT date_trunc('day', at), count(*) FROM times GROUP BY 1 ORDER BY 1 DESC NULLS LAST LIMIT 3$$);
SELECT compare($$SELECT count(*) FROM times WHERE day >= timestamptz '2024-03-10 04:00+00' AND at < date '2024-11-03'$$);
SELECT compare($$SELECT count(*) FROM times GROUP BY date_trunc('day', coalesce(at, '2000-01-01')) ORDER BY 1 LIMIT 1$$);

-- In each zone, all of these are pushed down, and give PostgreSQL's answers.
CREATE FUNCTION zone_strays(zone text) RETURNS SETOF text LANGUAGE sql AS $f$
  SELECT set_config('timezone', zone, true);
  SELECT strays('SELECT %s, count(*), min(at) FROM times GROUP BY 1',
    $$date_trunc('hour', at)$$, $$date_trunc('day', at)$$, $$date_trunc('week', at)$$,
    $$date_trunc('month', at)::date$$, $$date_trunc('year', at)$$, $$date_trunc('month', day)$$,
    $$date_trunc('day', at, 'Europe/Berlin')$$, $$at AT TIME ZONE 'Asia/Kathmandu'$$,
    $$(wall AT TIME ZONE 'EST') AT TIME ZONE 'Europe/London'$$, 'at::date', 'wall::timestamptz',
    $$at + interval '1 day 1 hour'$$, $$at - interval '1 month'$$, 'extract(hour FROM at)',
    'extract(isoyear FROM at)', $$date_part('epoch', at)$$, 'wall < at', 'day = at::date', 'day < at',
    $$day <= timestamptz '2011-12-30 10:00+00'$$, $$day < timestamptz '2018-11-04 03:00+00'$$,
    $$day = timestamptz '2018-11-04 03:00+00'$$, $$wall > timestamptz '2024-03-10 07:15+00'$$,
    $$at >= timestamp '2024-11-03 01:30'$$, $$to_char(at, 'YYYY-MM-DD HH24')$$, 'at::time')
$f$;
SELECT zone, ARRAY(SELECT zone_strays(zone))
FROM unnest('{UTC,America/New_York,America/Sao_Paulo,America/St_Johns,Australia/Lord_Howe,
              Pacific/Apia,CET,<+0545>-05:45}'::text[]) AS zone;

-- Buckets
SELECT compare($$SELECT date_bin('90 minutes', placed, '2001-01-01'), count(*) FROM orders GROUP BY 1 ORDER BY 1 LIMIT 2$$);
SELECT compare($$SELECT to_timestamp(floor(extract(epoch FROM placed) / 86400) * 86400), count(*) FROM orders GROUP BY 1 ORDER BY 1 LIMIT 2$$);
SELECT compare($$SELECT to_char(day, 'FMMonth YYYY'), count(*) FROM orders WHERE day < current_date GROUP BY 1 ORDER BY 2, 1 LIMIT 2$$);
SELECT strays('SELECT %s, count(*) FROM orders GROUP BY 1',
  $$placed AT TIME ZONE interval '-08:00'$$, $$placed AT TIME ZONE 'UTC+3'$$, $$seen AT TIME ZONE 'cet'$$,
  $$placed AT TIME ZONE 'america/toronto'$$, $$placed AT TIME ZONE current_setting('timezone')$$,
  $$date_bin('1 week', seen, '2023-05-05 05:00')$$, 'to_timestamp(weight)', $$to_char(seen, 'IYYY-"W"IW')$$);

-- What the server lacks
SELECT strays('SELECT %s, count(*) FROM orders GROUP BY 1',
  $$placed AT TIME ZONE 'MSK'$$, $$placed AT TIME ZONE 'FOO5BAR,M3.2.0,M11.1.0'$$, $$placed AT TIME ZONE 'Nowhere'$$,
  $$placed AT TIME ZONE (ARRAY['UTC', 'EST', 'PST'])[rank + 1]$$, $$to_char(placed, 'TZ')$$, 'placed::timetz',
  $$date_bin('1 month', seen, '2001-01-01')$$, $$to_char(placed - seen, 'HH24')$$);

-- A generic plan takes its fields, zones, lengths and formats as it runs.
SET plan_cache_mode = force_generic_plan;
PREPARE local_units(text, text) AS
  SELECT date_trunc($1, at AT TIME ZONE $2), date_trunc($1, at, $2), date_trunc($1, at), count(*)
  FROM times GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT 1;
SELECT compare($$EXECUTE local_units('day', 'Europe/Paris')$$);
SELECT strays('EXECUTE local_units(%s)', $$'hour', 'Australia/Lord_Howe'$$, $$'month', 'PST'$$, $$'day', NULL$$,
              $$'day', 'MSK'$$, $$'day', 'Nowhere'$$);
PREPARE bins(interval, text) AS
  SELECT to_char(date_bin($1, placed, '2001-01-01Z'), $2), count(*) FROM orders WHERE placed > now() - 9999 * $1 GROUP BY 1;
SELECT compare($$EXECUTE bins('30 days', 'YYYY-MM-DD')$$);
RESET plan_cache_mode;

-- A plan follows the session's zone.
PREPARE latest AS SELECT max(at::date) - date '2000-01-01' FROM fast.times WHERE at < '9000-01-01Z';
SET timezone = 'America/New_York';
EXECUTE latest;
SELECT gpuagg_load('gpu', 'times', $$SELECT '2030-07-01 04:30Z'::timestamptz AS at,
                                            NULL::timestamp AS wall, NULL::date AS day$$, true);
EXECUTE latest;
SELECT date '2030-07-01' - date '2000-01-01';
SET timezone = 'America/Chicago';
EXECUTE latest;

\pset format unaligned
\pset tuples_only
CREATE TABLE shifts AS
SELECT i AS id, md5(i::text)::uuid AS worker, nullif(i % 7, 0) * interval '97 minutes 0.5 seconds' + time '20:00' AS starts,
       nullif(i % 11, 0) * interval '1 month -3 days 5:00:01' * (i % 3 - 1) AS pause,
       timestamptz '2024-02-20 00:00+00' + i * interval '7 hours' AS opened,
       timestamptz '2024-03-09 00:00+00' + i * i * interval '11 minutes' AS closed
FROM generate_series(1, 200) AS i;
SELECT gpuagg_load('gpu', 'shifts', 'TABLE shifts');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (shifts) FROM SERVER gpu INTO fast;
SET timezone = 'America/New_York';
SET intervalstyle = sql_standard;

SELECT compare($$SELECT * FROM shifts$$);
SELECT compare($$SELECT starts, avg(closed - opened), sum(pause) FROM shifts WHERE pause > '-1 year +2 days' GROUP BY 1 ORDER BY 2 LIMIT 2$$);

-- All of these are pushed down, and give PostgreSQL's answers.
SELECT strays('SELECT %s, count(*) FROM shifts GROUP BY 1',
  'pause', '-pause', 'pause * 1.5', 'id * pause', 'pause / 7', $$pause + interval '1 day'$$, '(closed - opened) - pause',
  'opened + pause', 'closed::timestamp - pause', 'opened::date + pause', 'opened::date + starts', 'starts + pause',
  $$starts - time '12:00'$$, $$opened + id * interval '1 day'$$, 'age(closed, opened)', 'pause::time', 'starts::interval',
  'starts::text', 'extract(epoch FROM pause)', 'extract(year FROM pause)', 'extract(quarter FROM pause)',
  'extract(second FROM pause)', 'extract(epoch FROM starts)', $$date_part('minute', starts)$$, $$date_trunc('day', pause)$$,
  $$starts BETWEEN '01:00' AND '22:00'$$, $$pause IN ('0', '27 days 5:00:01')$$, 'closed - opened > pause',
  $$worker > '80000000000000000000000000000000'$$, $$greatest(pause, '1 day')$$, $$coalesce(starts, '24:00')$$);
SELECT strays('SELECT id %% 4, %s FROM shifts GROUP BY 1',
  'avg(pause)', 'sum(starts)', 'min(pause)', 'max(starts)', 'count(DISTINCT pause)',
  'percentile_cont(0.3) WITHIN GROUP (ORDER BY closed - opened)', 'percentile_disc(0.3) WITHIN GROUP (ORDER BY worker)',
  'percentile_disc(ARRAY[0.1, 0.6]) WITHIN GROUP (ORDER BY pause)', 'mode() WITHIN GROUP (ORDER BY starts)',
  'round(max(extract(epoch FROM closed - opened)) / 3600, 1)');

-- These are not, or fail as they do locally.
SELECT strays('SELECT id %% 4, %s FROM shifts GROUP BY 1',
  'sum(DISTINCT pause)', 'max(justify_days(pause))', 'max(pause::text)', 'max(starts::time(0))',
  $$count(*) FILTER (WHERE pause < '178000000 years')$$, 'max(extract(dow FROM pause))', 'max(pause / (id - 5))');

SET plan_cache_mode = force_generic_plan;
PREPARE late(interval, time, uuid[]) AS
  SELECT count(*) FROM shifts WHERE closed > opened + $1 AND starts > $2 AND worker <> ALL ($3);
SELECT compare(format($$EXECUTE late('1 month -1 hour', '03:00', '{%s}')$$, md5('199')));

-- A column may be declared as text, or read from text.
CREATE FOREIGN TABLE shift_texts (worker text, starts text, pause text) SERVER gpu OPTIONS (table_name 'shifts');
SELECT min(worker), max(starts), max(pause) FROM shift_texts WHERE worker LIKE 'c%';
SELECT gpuagg_load('gpu', 'shifts', $$SELECT id, worker::text, starts::text, '-1 days +02:00' AS pause, opened, closed FROM shifts$$);
SELECT count(DISTINCT worker), max(starts), sum(pause) FROM fast.shifts WHERE worker > md5('')::uuid;
SELECT count(DISTINCT worker), max(starts), count(*) * interval '-1 days +02:00' FROM shifts WHERE worker > md5('')::uuid;
SELECT gpuagg_load('gpu', 'shifts', 'TABLE shifts', append => true);
SELECT count(*), count(DISTINCT worker) FROM fast.shifts;
SELECT gpuagg_load('gpu', 'shifts', $$SELECT interval '300000 years' AS pause$$);
SELECT gpuagg_drop('gpu', 'shifts');

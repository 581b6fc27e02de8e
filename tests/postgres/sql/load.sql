\pset format unaligned
\pset tuples_only
SET timezone = 'America/New_York';
SET datestyle = iso;

CREATE TABLE events AS
SELECT timestamptz '2024-03-01' + i * interval '6 hours' AS at, i * 0.25 AS n
FROM generate_series(0, 11) AS i;
SELECT gpuagg_load('gpu', 'events', 'TABLE events');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (events) FROM SERVER gpu INTO fast;
SELECT row_count, loaded_at BETWEEN now() - interval '1 hour' AND clock_timestamp(), bytes > 0
FROM gpuagg_copies WHERE table_name = 'events';

-- Appending, and replacing a range
SELECT gpuagg_load('gpu', 'events', $$SELECT 1.5 AS n, timestamptz '2024-03-04' AS at$$, append => true);
SELECT count(*), sum(n) FROM fast.events;
UPDATE events SET n = 100.00 WHERE at >= '2024-03-03';
SELECT gpuagg_load('gpu', 'events', $$SELECT * FROM events WHERE at >= '2024-03-03'$$,
                   range_column => 'at', range_start => date '2024-03-03');
SELECT compare($$SELECT at::date, sum(n) FROM events GROUP BY 1$$);
DELETE FROM events WHERE at < '2024-03-02';
SELECT gpuagg_load('gpu', 'events', 'TABLE events LIMIT 0', range_column => 'at', range_end => '2024-03-02');

-- Each of these fails, and leaves the copy as it was.
\set VERBOSITY terse
SELECT gpuagg_load('gpu', 'events', $$SELECT 1 AS a, 'NaN'::numeric(5, 2) AS price$$);
SELECT gpuagg_load('gpu', 'events', $$SELECT 'Infinity'::numeric AS price$$);
SELECT gpuagg_load('gpu', 'events', 'SELECT 1 / 3.0 AS third');
SELECT gpuagg_load('gpu', 'events', 'SELECT * FROM (VALUES (1e12), (1e-7)) AS v(spread)');
SELECT gpuagg_load('gpu', 'events', 'SELECT (i * 1e11)::numeric(30, 2) AS late FROM generate_series(1, 300000) AS i');
SELECT gpuagg_load('gpu', 'events', $$SELECT '294276-01-01'::timestamp AS far$$);
SELECT gpuagg_load('gpu', 'events', 'SELECT now() AS at, 0.125 AS n', append => true);
SELECT gpuagg_load('gpu', 'events', 'SELECT now() AS at, 1 AS n', append => true);
SELECT gpuagg_load('gpu', 'events', 'SELECT 1 / (300000 - i) FROM generate_series(1, 300000) AS i');
SELECT gpuagg_load('gpu', 'events', 'TABLE events', range_column => 'n', range_start => 50);
SELECT gpuagg_load('gpu', 'events', 'TABLE events', range_column => 'at');
SELECT gpuagg_load('gpu', 'events', 'TABLE events', range_column => 'x', range_end => 1);
SELECT gpuagg_load('gpu', 'events', 'SELECT 1 AS a, 2 AS a');
SELECT gpuagg_load('gpu', 'events', 'SELECT');
SELECT gpuagg_load('gpu', 'events', '');
SELECT gpuagg_load('gpu', 'events', NULL);
SELECT gpuagg_load('gpu', 'events', 'SELECT 1; SELECT 2');
SELECT gpuagg_load('gpu', 'events', 'DELETE FROM events RETURNING *');
SELECT gpuagg_load('gpu', 'events', 'WITH d AS (DELETE FROM events RETURNING *) TABLE d');
SELECT gpuagg_load('gpu', 'absent', 'TABLE events', append => true);
SELECT gpuagg_load('gpu', 'gpuagg_fdw_types', 'TABLE events');
\set VERBOSITY default
SELECT compare($$SELECT count(*), sum(n) FROM events$$);

-- A copy that has been given other types is not read as the old ones.
SELECT gpuagg_load('gpu', 'events', 'SELECT at, n::float8 FROM events');
SELECT count(*) FROM fast.events WHERE n > 1;
SELECT gpuagg_drop('gpu', 'events');
SELECT count(*) FROM fast.events;

-- The edges of each type, under styles that lose digits
CREATE DOMAIN price AS numeric(6, 2) CHECK (VALUE > 0);
CREATE TABLE edges (i int8, f float8, n numeric(18, 18), w numeric(38, 18), r numeric(5, -2), p price,
                    d date, t timestamp, c bpchar, b bytea, v interval, a date[], g point, s time);
INSERT INTO edges VALUES
  (-9223372036854775808, 'NaN', -0.999999999999999999, 12345.5, 1234500, 1, '4714-11-24 BC',
   '294247-01-09', 'a ', '\x00ff', '-1 day 2 hours', '{2024-02-01}', '(0.1234567890123456,1)', '24:00'),
  (9223372036854775807, '5e-324', 0.000000000000000001, 0, -100, 9999.99, '5874897-12-31',
   '-infinity', 'a', '', '1 mon', '{}', NULL, '00:00');
INSERT INTO edges DEFAULT VALUES;
SET datestyle = 'sql, dmy';
SET intervalstyle = sql_standard;
SET extra_float_digits = -10;
SELECT gpuagg_load('gpu', 'edges', 'TABLE edges');
RESET ALL;
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (edges) FROM SERVER gpu INTO fast;
SELECT compare($$TABLE edges$$);
SELECT compare($$SELECT sum(i), avg(n), sum(w), max(r), avg(p), var_pop(i), count(DISTINCT c) FROM edges$$);
SELECT compare($$SELECT d > t::timestamptz, count(*) FROM edges GROUP BY 1$$);
SELECT compare($$SELECT count(*) FROM edges GROUP BY c$$);

-- A numeric with no declared scale gets the least that holds its values.
CREATE TABLE loose AS SELECT * FROM (VALUES (1.5, 1.50, 3 / 2.0), (2.125, 2.00, 1.25)) AS v(a, b, c);
SELECT gpuagg_load('gpu', 'loose', 'TABLE loose');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (loose) FROM SERVER gpu INTO fast;
TABLE fast.loose;

-- Aggregating without keeping
SELECT count(*) AS copies FROM gpuagg_copies \gset
SELECT * FROM gpuagg_query('gpu', 'SELECT status, sum(rate), count(*), min(day) FROM t GROUP BY 1 ORDER BY 1',
                           'SELECT *, 1 / 3.0 AS unused FROM orders')
  AS r(status status, total numeric, n int, day date);
SELECT status, sum(rate), count(*), min(day) FROM orders GROUP BY 1 ORDER BY status::text;
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(x), count(*) FROM t', 'SELECT 0.1::float8 AS x FROM generate_series(1, 1000000)')
  AS r(total float8, n int8);
SELECT * FROM gpuagg_query('gpu', 'SELECT count(*) FROM t', 'TABLE fast.orders') AS r(n int8);
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(id) FROM t', 'TABLE orders LIMIT 0') AS r(n int8);
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(nope) FROM t', 'TABLE orders') AS r(n int8);
SELECT * FROM gpuagg_query('gpu', 'SELECT 1, count(*) FROM t', 'TABLE orders') AS r(n int8);
SELECT gpuagg_query('gpu', 'SELECT count(*) FROM t', 'TABLE orders');
SELECT count(*) = :copies FROM gpuagg_copies;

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
SELECT gpuagg_load('gpu', 'events', $$SELECT 1.50 AS n, timestamptz '2024-03-04' AS at$$, append => true);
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
SELECT gpuagg_load('gpu', 'events', 'SELECT 1e38 AS long');
SELECT gpuagg_load('gpu', 'events', 'SELECT * FROM (VALUES (1e22), (1e-17)) AS v(spread)');
SELECT gpuagg_load('gpu', 'events', 'SELECT (i * 1e31)::numeric(50, 2) AS late FROM generate_series(1, 300000) AS i');
SELECT gpuagg_load('gpu', 'events', $$SELECT '294276-01-01'::timestamp AS far$$);
SELECT gpuagg_load('gpu', 'events', 'SELECT now() AS at, 0.125 AS n', append => true);
SELECT gpuagg_load('gpu', 'events', 'SELECT now() AS at, 1 AS n', append => true);
SELECT gpuagg_load('gpu', 'events', 'SELECT 1 / (300000 - i) FROM generate_series(1, 300000) AS i');
SELECT gpuagg_load('gpu', 'events', 'TABLE events', range_column => 'n', range_start => 50);
SELECT gpuagg_load('gpu', 'events', 'TABLE events', range_column => 'n', range_end => numeric 'Infinity');
SELECT gpuagg_load('gpu', 'events', 'TABLE events', range_column => 'n', range_start => -1e38);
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
SELECT gpuagg_load('gpu', 'events', 'TABLE events', append => true, put_id => '');
SET default_transaction_read_only = on;
SELECT gpuagg_load('gpu', 'events', 'TABLE events LIMIT 0');
SELECT gpuagg_drop('gpu', 'events');
RESET default_transaction_read_only;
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

-- A numeric with no declared scale keeps the digits of each row.
CREATE TABLE loose AS
SELECT i, i % 3 AS g, trim_scale(i * 0.125) AS a, round(nullif(i, 7), i % 4) AS b, i / 4.0 AS "c$1", i * 1.00 AS u
FROM generate_series(1, 100) AS i;
SELECT gpuagg_load('gpu', 'loose', 'TABLE loose');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (loose) FROM SERVER gpu INTO fast;
ANALYZE fast.loose;
SELECT compare($$TABLE loose ORDER BY i$$);
SELECT compare($$SELECT i, sum(a), avg(b), sum("c$1") FROM loose GROUP BY 1 ORDER BY 1$$);
SELECT compare($$SELECT g, min(a), max(b) FILTER (WHERE i < 99), max(a * b + u), min(u) FROM loose GROUP BY 1$$);
SELECT compare($$SELECT a, -b, u, count(*) FROM loose GROUP BY 1, 2, 3 ORDER BY 1$$);
SELECT compare($$SELECT x, (SELECT max(a * x) FROM loose WHERE g = 1) FROM unnest('{1.0,2.500,NULL}'::numeric[]) AS x$$);
SELECT compare($$SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY a), min(a::text) FROM loose$$);
PREPARE extremes AS SELECT min(a), max(a), sum(a) FILTER (WHERE i = 8) FROM fast.loose;
EXECUTE extremes;
SELECT gpuagg_load('gpu', 'loose', 'SELECT i, g, 13.00000 AS a, b, "c$1", u FROM loose WHERE i = 1', append => true);
EXECUTE extremes;
SELECT gpuagg_load('gpu', 'loose', 'SELECT i, round(a, 1) AS a FROM loose');
EXECUTE extremes;

-- A range has the rows that the same comparison selects, whatever the type of its bound.
CREATE TABLE steps AS SELECT i, date '2024-03-01' + i AS day, (i / 10.0)::float4 AS f FROM generate_series(1, 9) AS i;
CREATE FUNCTION refresh(name text, bound anyelement) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  test text = format('TABLE steps EXCEPT SELECT * FROM steps WHERE %I %%s %L::%s', name, bound, pg_typeof(bound));
BEGIN
  PERFORM gpuagg_load('gpu', 'steps', 'TABLE steps');
  RETURN concat_ws(' ', gpuagg_load('gpu', 'steps', format(test, '<'), range_column => name, range_start => bound),
                   gpuagg_load('gpu', 'steps', format(test, '>='), range_column => name, range_end => bound),
                   (SELECT row_count FROM gpuagg_copies WHERE table_name = 'steps'));
END $$;
SET timezone = 'America/New_York';
SELECT refresh('day', timestamptz '2024-03-08 12:00'), refresh('day', timestamptz '2024-03-08'),
       refresh('day', timestamp '2024-03-08 00:01'), refresh('day', timestamp '2024-03-08'),
       refresh('day', timestamp 'infinity'), refresh('f', 0.7), refresh('i', 6.5);
RESET timezone;

-- Text that joins a copy is read as its column's type.
SELECT gpuagg_load('gpu', 'typed', $$SELECT customer, code, status, region FROM orders LIMIT 0$$);
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (typed) FROM SERVER gpu INTO fast;
SELECT gpuagg_load('gpu', 'typed', $$SELECT repeat('A', 32) AS customer, 'a' AS code, 'new' AS status,
                                            'east'::char(6) AS region$$, append => true);
SELECT gpuagg_load('gpu', 'typed', $$SELECT NULL AS customer, 'a' AS code, 'lost' AS status, '' AS region$$, append => true);
SELECT count(*), count(*) FILTER (WHERE customer = 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa' AND code LIKE 'a   ' AND region = 'east')
FROM fast.typed;

-- A value that the copy's type would cut or round fails the load.
SELECT gpuagg_load('gpu', 'whole', $$SELECT date '2024-03-01' AS day, '{2024-03-01}'::date[] AS days, time(0) '10:00' AS at,
                                            interval '1' day AS span, 'n'::name AS label, '{}'::jsonb AS doc$$);
CREATE FUNCTION add(name text, value text) RETURNS bigint RETURN gpuagg_load('gpu', 'whole', (
  SELECT 'SELECT ' || string_agg(CASE c WHEN name THEN value WHEN 'day' THEN 'NULL::date' ELSE 'NULL' END || ' AS ' || c, ', ')
  FROM unnest('{day,days,at,span,label,doc}'::text[]) AS c), append => true);
\set SHOW_CONTEXT never
SELECT add('day', $$timestamp '2024-03-02 12:00'$$);
SELECT add('days', $$'{2024-03-02 12:00}'::timestamp[]$$);
SELECT add('days', $$'{2024-03-02 12:00}'$$);
SELECT add('at', $$time '10:00:00.7'$$);
SELECT add('at', $$timetz '10:00+02'$$);
SELECT add('span', $$interval '1 day 3 hours'$$);
SELECT add('label', $$repeat('n', 64)$$);
\set SHOW_CONTEXT errors
SELECT add('at', $$time '11:00'$$), add('span', $$'2 days'$$), add('doc', $$'{"a":1}'$$);
SELECT row_count FROM gpuagg_copies WHERE table_name = 'whole';

-- An id makes an append safe to repeat, even if the rows come in another order.
SELECT gpuagg_load('gpu', 'whole', 'SELECT id, region, amount FROM orders LIMIT 0');
SELECT gpuagg_load('gpu', 'whole', 'SELECT id, region, amount FROM orders', append => true, put_id => 'may');
SELECT gpuagg_load('gpu', 'whole', 'SELECT amount, region, id FROM orders ORDER BY 1', append => true, put_id => 'may');
SELECT gpuagg_load('gpu', 'whole', 'SELECT id, region, amount FROM orders LIMIT 9', append => true, put_id => 'may');
SELECT gpuagg_load('gpu', 'whole', 'SELECT id, region, amount FROM orders LIMIT 9', append => true, put_id => 'june');
SELECT row_count FROM gpuagg_copies WHERE table_name = 'whole';

-- Aggregating without keeping
SELECT count(*) AS copies FROM gpuagg_copies \gset
SELECT * FROM gpuagg_query('gpu', 'SELECT status, sum(rate), count(*), min(day) FROM t GROUP BY 1 ORDER BY status::text',
                           'SELECT *, 1 / 3.0 AS unused FROM orders')
  AS r(status status, total numeric, n int, day date);
SELECT status, sum(rate), count(*), min(day) FROM orders GROUP BY 1 ORDER BY status::text;
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(x), count(*) FROM t', 'SELECT 0.1::float8 AS x FROM generate_series(1, 1000000)')
  AS r(total float8, n int8);
SELECT * FROM gpuagg_query('gpu', $$SELECT code, count(*) FROM t WHERE code = 'ab' GROUP BY 1$$, 'TABLE orders')
  AS r(code char(4), n int8);
SELECT * FROM gpuagg_query('gpu', 'SELECT count(*) FROM t', 'TABLE fast.orders') AS r(n int8);
SELECT sum(n), max(word), max(o), max(table_name) FROM generate_series(1, 20) AS g,
  ROWS FROM (gpuagg_query('gpu', 'SELECT sum(i), max(i)::text FROM t', format('SELECT generate_series(1, %s) AS i', g))
             AS (n int8, word text), gpuagg_list(left('gpu', g + 2))) WITH ORDINALITY AS r(n, word, table_name, a, b, c, o)
WHERE o = 1;
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(id) FROM t', 'TABLE orders LIMIT 0') AS r(n int8);
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(nope) FROM t', 'TABLE orders') AS r(n int8);
SELECT * FROM gpuagg_query('gpu', 'SELECT 1, count(*) FROM t', 'TABLE orders') AS r(n int8);
SELECT gpuagg_query('gpu', 'SELECT count(*) FROM t', 'TABLE orders');
SELECT count(*) = :copies FROM gpuagg_copies;

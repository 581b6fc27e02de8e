\pset format unaligned
\pset tuples_only
SET datestyle = iso;
SET timezone = 'America/New_York';

-- Gives gpuagg_query's refusal or its answer, and fails if PostgreSQL's own answer differs.
CREATE FUNCTION both_ways(sql text, type text, source text = 'TABLE orders') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  ours text[];
  theirs text[];
BEGIN
  EXECUTE format('SELECT ARRAY(SELECT * FROM gpuagg_query(%L, %L, %L) AS r(x %s))', 'gpu', sql, source, type) INTO ours;
  EXECUTE format('WITH t AS (%s) SELECT ARRAY(SELECT x::%s FROM (%s) AS r(x))', source, type, sql) INTO theirs;
  IF ours <> theirs THEN RAISE 'different answers: % and %', ours[:3], theirs[:3]; END IF;
  RETURN ours[:3];
EXCEPTION WHEN feature_not_supported THEN RETURN SQLERRM;
END $$;

-- What depends on the zone
SELECT * FROM gpuagg_query('gpu', 'SELECT min(placed::date) FROM t', 'TABLE orders') AS r(day date);
SELECT both_ways($$SELECT min(date_trunc('day', placed)) FROM t$$, 'timestamptz');
SELECT both_ways($$SELECT min(date_trunc('month', day)) FROM t$$, 'timestamptz');
SELECT both_ways($$SELECT sum(extract(hour FROM placed)) FILTER (WHERE id < 3) FROM t$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE placed < '2023-01-02'$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE placed = ANY ('{2023-01-01 05:53}')$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE placed < date '2023-01-02'$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE placed > seen$$, 'int');
SELECT both_ways($$SELECT min(placed + interval '90 days') FROM t$$, 'timestamptz');
SELECT both_ways($$SELECT min(placed)::text FROM t$$, 'text');
SELECT both_ways($$SELECT min(coalesce(seen, placed)) FROM t$$, 'timestamptz');
-- What does not
SELECT both_ways($$SELECT min(placed + interval '90 minutes') FROM t WHERE placed > '2023-01-02 00:00-05'$$, 'timestamptz');
SELECT both_ways($$SELECT min(extract(epoch FROM placed)) FROM t$$, 'numeric');
SELECT both_ways($$SELECT max(placed) FROM t WHERE id < 5$$, 'timestamp');
SELECT both_ways($$SELECT max(placed) FROM t WHERE id < 6$$, 'text');
SELECT both_ways($$SELECT min(date_trunc('month', day::timestamp)) FROM t WHERE seen::text LIKE '2024%'$$, 'date');
SELECT both_ways($$SELECT min(date_trunc('day', placed)) FROM t$$, 'timestamptz', 'SELECT placed::timestamp FROM orders');
SET timezone = 'UTC';
SELECT both_ways($$SELECT min(date_trunc('day', placed)) FROM t WHERE placed > '2023-01-02'$$, 'timestamptz');

-- What depends on a collation, or on a type that the server sees as text
SELECT * FROM gpuagg_query('gpu', 'SELECT min(city) FROM t', 'TABLE orders') AS r(city text);
SELECT both_ways($$SELECT city AS c FROM t GROUP BY 1 ORDER BY c$$, 'text');
SELECT both_ways($$SELECT count(*) FROM t WHERE trim(city) BETWEEN 'a' AND 'c'$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE city ILIKE 'å%'$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE upper(city) = 'ZÜRICH'$$, 'int');
SELECT both_ways($$SELECT percentile_disc(0.1) WITHIN GROUP (ORDER BY city) FROM t$$, 'text');
CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
\set words '''SELECT unnest(ARRAY[$$a$$, $$A$$]) COLLATE any_case AS w'''
SELECT both_ways($$SELECT count(DISTINCT w) FROM t$$, 'int', :words);
SELECT both_ways($$SELECT count(*) FROM t GROUP BY w$$, 'int', :words);
SELECT both_ways($$SELECT count(*) FROM t WHERE w IN ('a', 'b')$$, 'int', :words);
SELECT * FROM gpuagg_query('gpu', 'SELECT min(status) FROM t', 'TABLE orders') AS r(status status);
SELECT both_ways($$SELECT count(*) FROM t WHERE coalesce(status, 'new') > 'paid'$$, 'int');
SELECT both_ways($$SELECT max(span) FROM t$$, 'interval', $$SELECT unnest('{9 days,10 days}'::interval[]) AS span$$);
SELECT both_ways($$SELECT count(DISTINCT span) FROM t$$, 'int', $$SELECT unnest('{1 day,24 hours}'::interval[]) AS span$$);
-- What does not
SELECT both_ways($$SELECT count(*) FROM t WHERE city LIKE 'Z%' OR city = 'Bern' GROUP BY city, status ORDER BY 1$$, 'int');
SELECT both_ways($$SELECT min(city) FROM t$$, 'text', 'SELECT city COLLATE "C" FROM orders');
SELECT both_ways($$SELECT min(status::text) FROM t HAVING count(extra) > max(length(city))$$, 'text');
SELECT both_ways($$SELECT customer FROM t ORDER BY 1 LIMIT 1$$, 'uuid');
-- The server's own functions and ways with names pass the check.
SELECT * FROM gpuagg_query('gpu', 'SELECT median(qty), round(avg(o."WEIGHT"), 2) FROM any_schema.orders AS o WHERE city = ''Bern''',
                           'TABLE orders') AS r(median float8, mean float8);

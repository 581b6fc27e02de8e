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
SET timezone = 'FOO5BAR,M3.2.0,M11.1.0';
SELECT both_ways($$SELECT min(placed::date) FROM t$$, 'date');
SELECT both_ways($$SELECT count(*) FROM t WHERE (placed, id) > ('2024-01-01', 5)$$, 'int8');
SELECT both_ways($$SELECT min(seen::date) FROM t$$, 'date');
SET timezone = 'UTC';
SELECT both_ways($$SELECT min(date_trunc('day', placed)) FROM t WHERE placed > '2023-01-02'$$, 'timestamptz');

-- Only one SELECT on one table
SELECT both_ways($$SELECT max(n) FROM (SELECT count(*) AS n FROM t GROUP BY city) AS g$$, 'int8');
SELECT both_ways($$SELECT avg(qty) FROM t UNION ALL SELECT avg(rank) FROM t$$, 'numeric');

-- Functions and rows that follow a collation, or see a type as text
SELECT both_ways($$SELECT count(DISTINCT greatest(city, 'b')) FROM t$$, 'int8');
SELECT both_ways($$SELECT count(*) FROM t WHERE (qty, city) < (5, 'b')$$, 'int8');
SELECT both_ways($$SELECT count(*) FROM t WHERE least(status, 'paid') = 'paid'$$, 'int8');
SELECT both_ways($$SELECT count(DISTINCT (qty, extra)) FROM t$$, 'int8');
SELECT both_ways($$SELECT count(DISTINCT extra || '{"n": 1}') FROM t$$, 'int8');
SELECT both_ways($$SELECT mode() WITHIN GROUP (ORDER BY city) FROM t$$, 'text');
SELECT both_ways($$SELECT count(DISTINCT (qty, left(city, 2) || region)) FROM t$$, 'int8');

-- What depends on a collation, or on a type that the server sees as text
SELECT * FROM gpuagg_query('gpu', 'SELECT min(city) FROM t', 'TABLE orders') AS r(city text);
SELECT both_ways($$SELECT city AS c FROM t GROUP BY 1 ORDER BY c$$, 'text');
SELECT both_ways($$SELECT count(*) FROM t WHERE trim(city) BETWEEN 'a' AND 'c'$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE city ILIKE 'å%'$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE city ~ '^\w+$'$$, 'int');
SELECT both_ways($$SELECT count(substring(city FROM '^\w+$')) FROM t$$, 'int');
SELECT both_ways($$SELECT count(*) FROM t WHERE c ~ 'a$'$$, 'int', $$SELECT 'a'::char(3) COLLATE "C" AS c$$);
SELECT both_ways($$SELECT regexp_replace(s, '\w', '-') FROM t WHERE s ~* 'A'$$, 'text', $$SELECT 'éa' COLLATE "C" AS s$$);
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

-- A uuid's constants must be spelled as its text is.
\set ids '''SELECT unnest(ARRAY[repeat($$a$$, 32), NULL])::uuid AS u'''
\set lower aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa
SELECT both_ways(format('SELECT count(*) FROM t ' || rest, upper(:'lower')), 'int', :ids), both_ways(format('SELECT count(*) FROM t ' || rest, :'lower'), 'int', :ids)
FROM unnest(ARRAY['WHERE u = %L', 'WHERE %L < u', 'WHERE u IN (NULL, %L, NULL)', $$WHERE u = ANY ('{%s}')$$, 'WHERE u IS DISTINCT FROM %L',
                  'WHERE nullif(u, %L) IS NULL', 'WHERE CASE u WHEN %L THEN true END', 'GROUP BY coalesce(u, %L)',
                  'GROUP BY CASE WHEN u IS NULL THEN %L ELSE u END', 'WHERE u::text = %L']) AS rest;
SELECT both_ways($$SELECT count(*) FROM t WHERE u = 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa'$$, 'int', :ids);
SELECT * FROM gpuagg_query('gpu', $$SELECT count(*) FROM t WHERE u = 'aaaa'$$, :ids) AS r(n int);
SELECT * FROM gpuagg_query('gpu', $$SELECT max(coalesce(u, 'none')) FROM t$$, :ids) AS r(u text);

-- A char(n) ignores trailing spaces, except under LIKE. Those after the blank line are answered.
SELECT rest, both_ways('SELECT count(*) FROM t ' || rest, 'int', $$SELECT unnest('{a,NULL}'::char(3)[]) AS c, 'a '::varchar AS v, 'a '::text AS s$$)
FROM unnest(ARRAY[
  $$WHERE c = 'a  '$$, $$WHERE c < 'a '$$, $$WHERE c IN ('b', 'a ')$$, $$WHERE c = ANY ('{"a "}')$$, $$WHERE c = v$$,
  $$WHERE CASE c WHEN 'a ' THEN true END$$, $$GROUP BY coalesce(c, 'a ')$$, $$GROUP BY coalesce(c, s)$$,
  $$WHERE c LIKE 'a__'$$, $$WHERE c NOT LIKE 'a'$$, $$WHERE c ILIKE 'A %'$$, $$WHERE c LIKE 'a_%'$$, $$WHERE c LIKE ANY ('{b%,%a}')$$,

  $$WHERE c = 'a'$$, $$WHERE c IN ('a', 'b')$$, $$WHERE c = s$$, $$WHERE c::text = rtrim(v)$$, $$WHERE c LIKE 'a%'$$,
  $$WHERE c::text LIKE 'a__'$$, $$WHERE length(c) = 1 AND upper(c) = 'A'$$, $$GROUP BY coalesce(c, 'a')$$]) AS rest;

-- Opaque types whose equality is that of their text
SELECT type, both_ways('SELECT count(DISTINCT x) FROM t', 'int', source), both_ways('SELECT count(*) FROM t GROUP BY x ORDER BY 1', 'int', source)
FROM (VALUES ('time', '10:00', '10:00:00', '10:00:00.5'), ('timetz', '10:00+00', '10:00:00+00', '11:00+01'),
             ('inet', '10.0.0.1', '10.0.0.1/32', '10.0.0.1/8'), ('bytea', 'a', '\x61', ''), ('varbit', '01', '01', '010'),
             ('int[]', '{1}', '{ 1 }', '[0:0]={1}'), ('daterange', '[2024-01-01,2024-01-01]', '[2024-01-01,2024-01-02)', 'empty'),
             ('numeric[]', '{1}', '{1.0}', '{2}'), ('jsonb', '1', '1.0', '2')) AS v(type, a, b, c),
     format('SELECT x::%s FROM (VALUES (%L), (%L), (%L)) AS v(x)', type, a, b, c) AS source;
SELECT sql, both_ways(sql, 'text', $$SELECT unnest('{9:00,10:00,10:00:00.5}'::time[]) AS at, inet '10.0.0.1' AS host, cidr '10.0.0.1' AS net, bytea 'ab' AS b$$)
FROM unnest(ARRAY[
  $$SELECT at FROM t GROUP BY 1 ORDER BY 1$$, $$SELECT count(*) FROM t WHERE at > '09:00:00' AND host = '10.0.0.1'$$,
  $$SELECT count(*) FROM t WHERE at = '9:00'$$, $$SELECT count(*) FROM t WHERE host = net$$, $$SELECT max(host) FROM t$$,
  $$SELECT max(host::text) FROM t$$, $$SELECT max(length(b)) FROM t$$, $$SELECT count(*) FROM t WHERE b LIKE 'a%'$$]) AS sql;

\pset format unaligned
\pset tuples_only
CREATE TABLE wanted AS
SELECT nullif(i, 30) - 2 AS n, md5(i::text)::uuid AS who, (ARRAY['east', 'West', 'south'])[i % 4] AS place,
       (ARRAY['a', 'ab ', 'x'])[i % 4]::char(3) AS tag, (enum_range(NULL::status))[i % 6] AS state
FROM generate_series(0, 49) AS i;
ANALYZE wanted;

CREATE FUNCTION requests(query text) RETURNS SETOF text LANGUAGE plpgsql SET search_path = fast, public AS $$
DECLARE
  line text;
BEGIN
  FOR line IN EXECUTE 'EXPLAIN ANALYZE ' || query LOOP
    IF line ~ 'Remote Requests' THEN RETURN NEXT btrim(line); END IF;
  END LOOP;
END $$;

-- The number of requests does not grow with the outer rows.
SELECT requests($$SELECT (SELECT sum(amount) FROM orders WHERE id = n) FROM generate_series(1, 5000) AS n$$);
SELECT requests($$SELECT (SELECT amount FROM orders WHERE id = n) FROM generate_series(1, 5000) AS n$$);

-- Aggregates, also for a key that is NULL or that no row has
SELECT compare($$SELECT n, (SELECT (count(*), avg(rate), min(status))::text FROM orders WHERE qty = n) FROM wanted$$);
SELECT compare($$SELECT n, (SELECT count(*) FROM orders WHERE who = customer AND region = place AND is_gift) FROM wanted$$);
SELECT compare($$SELECT n, (SELECT max(id) FROM orders WHERE code = tag AND status = state) FROM wanted$$);
SELECT compare($$SELECT n, (SELECT count(*) FROM orders WHERE rate = n / 8.0 AND weight = n) FROM wanted$$);
SELECT compare($$SELECT n, (SELECT count(*) FROM orders WHERE qty = n OFFSET n & 1) FROM wanted$$);
SELECT compare($$SELECT n, g.* FROM wanted, LATERAL (SELECT rank, sum(amount) FROM orders WHERE customer = who
                 GROUP BY 1 HAVING count(*) > 1 ORDER BY 2 DESC LIMIT 2) AS g$$);

-- Rows, in order
SELECT compare($$SELECT n, ARRAY(SELECT id FROM orders WHERE customer = who ORDER BY placed DESC LIMIT n + 2 OFFSET 1) FROM wanted$$);
SELECT compare($$SELECT n, (SELECT id FROM orders WHERE qty = n ORDER BY id LIMIT CASE n WHEN 40 THEN -1 ELSE 1 END) FROM wanted$$);
SELECT compare($$SELECT n, (SELECT count(*) FROM orders WHERE customer = who AND qty > n) FROM wanted$$);

-- No prefetch, since more than the key changes, or HAVING hides whether a key has rows
SELECT compare($$SELECT n, (SELECT sum(amount * n) FROM orders WHERE qty = n) FROM wanted$$);
SELECT compare($$SELECT n, (SELECT count(*) FROM orders WHERE qty < n) FROM wanted$$);
SELECT compare($$SELECT n, (SELECT count(*) FROM orders WHERE qty = n HAVING count(*) < 273) FROM wanted$$);
-- The rows are fetched again when a value of the query around both changes.
SELECT compare($$SELECT k, (SELECT sum((SELECT sum(id + k) FROM orders WHERE qty = n)) FROM wanted) FROM generate_series(1, 3) AS k$$);
-- A row that no run looks up raises no error.
SELECT compare($$SELECT n, (SELECT sum(100 / qty) FROM orders WHERE qty = n) FROM wanted WHERE n > 0$$);

-- A join to a few local rows fetches only their matches.
CREATE TABLE many AS SELECT i AS id, i % 7 AS kind FROM generate_series(1, 50000) AS i;
SELECT gpuagg_load('gpu', 'many', 'TABLE many');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (many) FROM SERVER gpu INTO fast;
ANALYZE fast.many;
SELECT compare($$SELECT n, kind FROM wanted JOIN many ON id = n + 1 AND kind < n WHERE n = 9$$);
SELECT compare($$SELECT n FROM wanted WHERE n = 9 AND EXISTS (SELECT FROM many WHERE id = length(place))$$);
-- If they turn out to be many, it prefetches, once it has run often enough for so many rows.
SELECT compare($$SELECT count(*), sum(kind) FROM wanted LEFT JOIN many ON id = n WHERE n * 0 = 0$$);

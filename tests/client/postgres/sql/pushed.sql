\pset format unaligned
\pset tuples_only

-- Clauses
SELECT compare($$SELECT count(*) FROM orders GROUP BY id, qty, rank, day, seen, weight, score, region, code$$);
SELECT compare($$SELECT region, sum(amount), avg(qty) FROM orders WHERE day >= '2024-01-01' GROUP BY region$$);
SELECT compare($$SELECT rank, count(*) FROM orders GROUP BY 1 HAVING sum(qty) > 4080 ORDER BY 2 DESC, 1 LIMIT 2$$);
SELECT compare($$SELECT region, max(day) FROM orders GROUP BY 1 ORDER BY 1 NULLS FIRST OFFSET 1$$);
SELECT compare($$SELECT id, amount FROM orders WHERE qty = 3 ORDER BY amount DESC NULLS LAST, id LIMIT 3$$);
SELECT compare($$SELECT id FROM orders LIMIT 2$$);
SELECT compare($$SELECT DISTINCT rank, is_gift FROM orders ORDER BY 1, 2$$);
SELECT compare($$SELECT count(*), sum(amount), avg(qty), min(region) FROM orders WHERE qty > 100$$);
SELECT compare($$SELECT 1 AS one, count(*) FROM orders WHERE qty > 100 GROUP BY 1$$);
SELECT compare($$SELECT true FROM orders HAVING count(*) > 0$$);
SELECT compare($$SELECT round(100.0 * sum(qty) / count(*), 1), rank + 1 FROM orders GROUP BY rank$$);

-- Aggregates, with PostgreSQL's own digits
SELECT compare($$SELECT sum(id), avg(id), avg(rank), avg(amount), avg(rate), sum(rate * amount) FROM orders$$);
SELECT compare($$SELECT sum(weight), avg(weight), sum(score), min(score), var_pop(rank) FROM orders$$);
SELECT compare($$SELECT stddev(qty), variance(amount), stddev_pop(id * 3000000000000000) FROM orders$$);
SELECT compare($$SELECT id, stddev(amount), var_pop(amount) FROM orders WHERE id < 3 GROUP BY 1$$);
SELECT compare($$SELECT count(DISTINCT customer) FILTER (WHERE is_gift), bool_or(is_gift), bit_xor(qty) FROM orders$$);
SELECT compare($$SELECT percentile_cont(0.9) WITHIN GROUP (ORDER BY amount), regr_count(qty, amount) FROM orders$$);
SELECT compare($$SELECT is_gift, sum(CASE WHEN is_gift THEN amount ELSE 0 END) FROM orders GROUP BY 1$$);
SELECT compare($$SELECT rank, avg(CASE rank WHEN 0 THEN rate WHEN 1 THEN amount ELSE 1 END) FROM orders GROUP BY 1$$);
SELECT compare($$SELECT sum(coalesce(amount, 0)), max(amount::numeric(9, 1)) FROM orders WHERE id = 1$$);

-- Types that are carried as text
SELECT compare($$SELECT status, count(*) FROM orders WHERE status IN ('new', 'paid') GROUP BY 1$$);
SELECT compare($$SELECT status, count(*) FROM orders WHERE status > 'new' GROUP BY 1 ORDER BY 1 DESC LIMIT 2$$);
SELECT compare($$SELECT min(status), max(status), percentile_disc(0.5) WITHIN GROUP (ORDER BY status) FROM orders$$);
SELECT compare($$SELECT code, length(code), count(*) FROM orders GROUP BY 1, 2 ORDER BY 1$$);
SELECT compare($$SELECT min(code), max(code), count(*) FROM orders WHERE code = 'ab  ' OR code LIKE 'a   '$$);
SELECT compare($$SELECT customer, count(extra) FROM orders WHERE customer < 'A0000000000000000000000000000000' GROUP BY 1 ORDER BY 1$$);
SELECT compare($$SELECT count(*) FROM orders WHERE upper(region) LIKE 'W%' OR status::text = 'new' AND extra IS NULL$$);
SELECT compare($$SELECT city, count(*) FROM orders WHERE city <> 'Bern' GROUP BY 1 ORDER BY 1 LIMIT 3$$);

-- Bounds that no column could hold, and long lists
SELECT compare($$SELECT count(*) FROM orders WHERE amount < 'NaN' AND rate > '-Infinity' AND amount > 1 / 3.0$$);
SELECT compare($$SELECT count(*) FROM orders WHERE seen < '294276-01-01' AND day < '5874897-01-01'$$);
SELECT compare($$SELECT count(*) FROM orders WHERE qty NOT IN (1, NULL) OR qty = ANY ('{}') OR region LIKE ANY ('{e%,n%}')$$);
SELECT compare(format('SELECT count(*) FROM orders WHERE customer = ANY (%L)',
                      ARRAY(SELECT md5(i::text) FROM generate_series(30, 20000) AS i)));

-- Values that are evaluated once, and parameters
SELECT compare($$SELECT count(*) FROM orders WHERE placed < now() - interval '7 days' AND day <= current_date$$);
SELECT compare($$SELECT count(*) FROM orders WHERE amount > (SELECT avg(amount) FROM orders)$$);
SELECT compare($$SELECT q, (SELECT sum(amount * q) FROM orders WHERE qty = q) FROM generate_series(1, 3) AS q$$);
SELECT compare($$SELECT * FROM unnest('{east,West}'::text[]) AS r, LATERAL (SELECT max(id) FROM orders WHERE region = r) AS m$$);
SET plan_cache_mode = force_generic_plan;
PREPARE top(text, numeric, int[], int) AS
  SELECT rank, sum(amount * $2) FROM fast.orders WHERE ($1 = '' OR day >= $1::date) AND qty = ANY ($3)
  GROUP BY 1 ORDER BY 1 LIMIT $4;
EXPLAIN (VERBOSE, COSTS OFF) EXECUTE top('', 1, '{1}', 1);
EXECUTE top('', 1.5, '{1,2}', 1);
SELECT rank, sum(amount * 1.5) FROM orders WHERE qty IN (1, 2) GROUP BY 1 ORDER BY 1 LIMIT 1;
EXECUTE top('2024-12-01', 1, '{1,NULL}', NULL);
SELECT rank, sum(amount) FROM orders WHERE day >= '2024-12-01' AND qty = 1 GROUP BY 1 ORDER BY 1;
EXECUTE top('', NULL, '{1}', 1);
EXECUTE top('', 1, NULL, 1);
EXECUTE top('', 1, '{1}', -1);
PREPARE few(bool, int) AS SELECT count(*) FROM fast.orders WHERE $1 HAVING count(*) < $2 + 1;
EXECUTE few(false, 0);

-- A plan sees an enum as it now is.
CREATE TYPE size AS ENUM ('small', 'large');
SELECT gpuagg_load('gpu', 'sizes', $$SELECT 'large'::size$$);
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (sizes) FROM SERVER gpu INTO fast;
PREPARE smallest AS SELECT min(size) FROM fast.sizes;
EXECUTE smallest;
ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';
SELECT gpuagg_load('gpu', 'sizes', $$SELECT 'medium'::size$$, append => true);
EXECUTE smallest;
PREPARE large AS SELECT count(*) FROM fast.sizes WHERE size = 'large';
EXECUTE large;
ALTER TYPE size RENAME VALUE 'large' TO 'big';
SELECT gpuagg_load('gpu', 'sizes', $$SELECT 'big'::size$$);
EXECUTE large;

-- Errors in the data read as they do locally.
SELECT compare($$SELECT sum(100 / qty) FROM orders$$);
SELECT compare($$SELECT count(*) FROM orders WHERE qty = 0 OR 100 / qty > 20$$);
SELECT compare($$SELECT max(qty * 1000000000) FROM orders$$);

\pset format unaligned
\pset tuples_only
SET plan_cache_mode = force_generic_plan;

-- Fields as parameters. A field that the server lacks, or that is wrong, is left to the fallback.
PREPARE buckets(text) AS SELECT date_trunc($1, seen), count(*), avg(qty) FROM orders GROUP BY 1 ORDER BY 1 LIMIT 2;
SELECT compare($$EXECUTE buckets('month')$$);
SELECT compare($$EXECUTE buckets('WEEKS')$$);
SELECT compare($$EXECUTE buckets(NULL)$$);
SELECT compare($$EXECUTE buckets('fortnight')$$);
SELECT compare($$EXECUTE buckets('dow')$$);
PREPARE parts(text) AS
  SELECT date_part($1, seen) + 1, sum(amount) FROM orders GROUP BY date_part($1, seen)
  HAVING count(*) > 0 AND md5(max(id)::text) > '1' ORDER BY 1 DESC LIMIT 2;
SELECT compare($$EXECUTE parts('dow')$$);
SELECT compare($$EXECUTE parts('julian')$$);
PREPARE latest(text) AS SELECT id FROM orders ORDER BY date_part($1, seen) DESC, id LIMIT 2 OFFSET 1;
SELECT compare($$EXECUTE latest('doy')$$);
SELECT compare($$EXECUTE latest('julian')$$);
PREPARE last_group(text) AS SELECT rank FROM orders GROUP BY 1 ORDER BY date_part($1, max(seen)) DESC, 1 LIMIT 1;
SELECT compare($$EXECUTE last_group('julian')$$);
PREPARE kinds(text) AS SELECT DISTINCT date_part($1, seen) > 5 FROM orders;
SELECT compare($$EXECUTE kinds('julian')$$);
PREPARE unused(text) AS
  SELECT CASE WHEN $1 <> 'all' THEN date_trunc($1, seen) END, count(*) FROM orders GROUP BY 1;
SELECT compare($$EXECUTE unused('year')$$);
SELECT compare($$EXECUTE unused('all')$$);

-- Arrays from subqueries, of any length
SELECT compare($$SELECT rank, count(*) FROM orders WHERE id = ANY (ARRAY(SELECT id + 1 FROM orders WHERE is_gift)) GROUP BY 1$$);
SELECT compare($$SELECT count(*) FROM orders WHERE region <> ALL (ARRAY(SELECT DISTINCT region FROM orders WHERE id < 3))$$);
SELECT compare($$SELECT count(*) FROM orders WHERE id <> ALL (ARRAY(SELECT qty FROM orders))$$);
SELECT compare($$SELECT count(*) FROM orders WHERE id = ANY (ARRAY(SELECT 1 WHERE false))$$);
SELECT compare($$SELECT count(*) FROM orders WHERE id = ANY (ARRAY(SELECT generate_series(1, 100001))) AND id < 9$$);
SELECT compare($$SELECT id, extra FROM orders WHERE id = ANY (ARRAY(SELECT generate_series(1, 100001))) AND id < 9 AND extra->>'n' = '1'$$);
-- One run falls back, and the next does not.
SELECT compare($$SELECT n, (SELECT sum(id) FROM orders WHERE id < 9 AND id = ANY (ARRAY(SELECT generate_series(1, n))))
                 FROM unnest('{100001,2,100002}'::int[]) AS n$$);

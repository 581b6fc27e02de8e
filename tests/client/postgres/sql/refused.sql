\pset format unaligned
\pset tuples_only

-- Each runs locally, and says why.
SELECT compare($$SELECT count(*) FROM orders WHERE qty > 5 AND md5(region) < '8'$$);
SELECT compare($$SELECT sum(sqrt(amount)) FROM orders$$);
SELECT compare($$SELECT sum(amount * (1 / 3.0) * (1 + 1e-9)) FROM orders$$);
SELECT compare($$SELECT count(*) FROM orders WHERE amount / 3 < 'NaN'$$);
SELECT compare(format('SELECT count(*) FROM orders WHERE amount / 2 = ANY (%L)', ARRAY(SELECT generate_series(1, 200))));
SELECT compare($$SELECT length(string_agg(region, ',')) FROM orders$$);
SELECT compare($$SELECT stddev(DISTINCT qty) FROM orders$$);
SELECT compare($$SELECT extra, count(*) FROM orders GROUP BY 1$$);
SELECT compare($$SELECT count(*) FROM orders WHERE extra->>'n' = '1'$$);
SELECT compare('SELECT count(*) FROM orders GROUP BY ' || string_agg('id + ' || n, ', ')) FROM generate_series(1, 101) AS n;
SELECT compare($$SELECT rank, avg(qty) FROM orders GROUP BY 1 HAVING sqrt(avg(qty)) > 2.12 AND count(*) > 1 LIMIT 5$$);
SELECT compare($$SELECT rank FROM orders GROUP BY 1 ORDER BY sqrt(avg(qty)) DESC, 1 LIMIT 1$$);
SELECT compare($$SELECT rank FROM orders ORDER BY rank FETCH FIRST 1 ROW WITH TIES$$);
SELECT compare($$SELECT sum(1 / qty) FROM orders LIMIT 0$$);
SELECT compare($$SELECT count(*) FROM orders WHERE random() < 2$$);
SELECT compare($$SELECT n, count(*) FROM orders JOIN (VALUES (1), (2)) AS v(n) ON n = qty GROUP BY 1$$);
SELECT compare($$SELECT rank, sum(sum(qty)) OVER (ORDER BY rank) FROM orders GROUP BY 1 LIMIT 2$$);
SELECT compare($$SELECT rank, generate_series(1, 2) FROM orders GROUP BY 1 ORDER BY 1, 2 LIMIT 3$$);
SELECT compare($$SELECT length(o::text), tableoid > 0 FROM orders AS o WHERE id = 2 FOR UPDATE$$);
SELECT compare(format('SELECT count(*) FROM orders WHERE id = ANY (%L) OR qty = ANY (%1$L)',
                      ARRAY(SELECT generate_series(1, 60000, 2))));
SELECT compare('SELECT sum(qty' || repeat(' + rank', 300) || ') FROM orders');

-- A test that can fail waits for the local one that guards it.
SELECT compare($$SELECT count(*) FROM orders WHERE gcd(qty, 0) > 0 AND 100 / qty > 20$$);

-- Collations
SELECT compare($$SELECT min(city), max(city) FROM orders$$);
SELECT compare($$SELECT count(*) FROM orders WHERE city > 'b'$$);
SELECT compare($$SELECT count(*) FROM orders WHERE city > 'b' COLLATE "C"$$);
SELECT compare($$SELECT count(*) FROM orders WHERE upper(city) = 'ZÜRICH' OR city ILIKE 'å%'$$);
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
SELECT compare($$SELECT count(*) FROM orders WHERE region = 'west' COLLATE blind$$);
SELECT compare($$SELECT count(DISTINCT region COLLATE blind) FROM orders$$);

-- A user's own function or operator is not the server's of the same name.
CREATE FUNCTION public.abs(text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 7; END';
CREATE OPERATOR public.- (rightarg = text, function = public.abs);
CREATE AGGREGATE public.sum(bool) (sfunc = boolor_statefunc, stype = bool);
SELECT compare($$SELECT sum(abs(region)) FROM orders$$);
SELECT compare($$SELECT sum(-region) FROM orders$$);
SELECT compare($$SELECT sum(is_gift) FROM orders$$);

-- The one exception, and the options
SELECT sum(amount * amount * id * 1e30) FROM fast.orders;
SELECT sum((weight * 'Infinity')::numeric) FROM fast.orders;
ALTER FOREIGN TABLE fast.orders OPTIONS (ADD numeric_arithmetic 'false');
SELECT compare($$SELECT sum(amount * amount * id * 1e30) FROM orders WHERE amount > 1.5$$);
SELECT compare($$SELECT sum((weight * 'Infinity')::numeric) FROM orders$$);
SELECT compare($$SELECT rank, sum(amount), stddev(amount) FROM orders GROUP BY 1 HAVING avg(amount) > 499$$);
SELECT compare($$SELECT sum(rate) FROM orders$$);
ALTER FOREIGN TABLE fast.orders OPTIONS (DROP numeric_arithmetic, ADD pushdown 'off');
SELECT compare($$SELECT count(*) FROM orders WHERE qty = 1$$);
ALTER FOREIGN TABLE fast.orders OPTIONS (DROP pushdown);

-- Copies are read-only.
INSERT INTO fast.orders DEFAULT VALUES;
UPDATE fast.orders SET qty = 0;
DELETE FROM fast.orders;
TRUNCATE fast.orders;

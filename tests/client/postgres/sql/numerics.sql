\pset format unaligned
\pset tuples_only

-- Quotients, in each clause
SELECT compare($$SELECT count(*) FROM orders WHERE floor(qty::numeric / 3 * 3) = qty AND amount / 7 > 100$$);
SELECT compare($$SELECT count(*) FROM orders WHERE qty / 3.0 = 1 / 3.0 OR qty / 4.0 IN (0.5, 2)$$);
SELECT compare($$SELECT qty / 3.0, count(*) FROM orders GROUP BY 1 ORDER BY 1 DESC NULLS LAST LIMIT 3$$);
SELECT compare($$SELECT DISTINCT rank / 7.0 FROM orders$$);
SELECT compare($$SELECT sum(amount / 3), avg(qty / 7.0), max(amount / id), count(DISTINCT qty / 3.0) FROM orders$$);
SELECT compare($$SELECT sum(round(amount / 3, 2)), stddev(rank / 3.0), sum(rate + qty / 2.0) FROM orders$$);
SELECT compare($$SELECT rank, avg(qty) FROM orders GROUP BY 1 HAVING avg(qty) > 4.5 AND count(*) > 1 LIMIT 5$$);
SELECT compare($$SELECT qty FROM orders GROUP BY 1 ORDER BY avg(amount) DESC, 1 LIMIT 2$$);
SELECT compare($$SELECT qty FROM orders GROUP BY 1 HAVING round(avg(rate), 2) > 0.7 ORDER BY sum(amount) / sum(id) LIMIT 2$$);
SELECT compare($$SELECT id FROM orders WHERE qty > 0 ORDER BY amount / qty DESC NULLS LAST, id LIMIT 3$$);
SELECT compare($$SELECT sum(amount / qty) FROM orders$$);
SELECT compare($$SELECT sum((weight / 3)::numeric), max(round((score / 3)::numeric, 2)) FROM orders$$);
-- A bound is compared with every digit of a quotient.
SELECT compare($$SELECT count(*) FROM orders WHERE qty / 3e30 / 1e10 = 1 / 3e30 / 1e10$$);

-- Each arm keeps its scale.
SELECT compare($$SELECT max(coalesce(amount, 0)), stddev(rate) FROM orders WHERE id = 1$$);
SELECT compare($$SELECT CASE WHEN is_gift THEN 1.50 ELSE 2 END, count(*) FROM orders GROUP BY 1$$);

-- A large quotient has the scale of its operands, whatever scale the copy stores them with.
CREATE TABLE scales (i int, mixed numeric, padded numeric(60, 30));
INSERT INTO scales VALUES (1, 1e20, 1e20), (2, 100000000000000000001.0, 2), (3, 100000000000000000000.125, 4), (4, NULL, NULL);
SELECT gpuagg_load('gpu', 'scales', 'TABLE scales');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (scales) FROM SERVER gpu INTO fast;
SELECT compare($$SELECT i, sum(mixed / 3), var_pop(mixed), percentile_disc(1) WITHIN GROUP (ORDER BY mixed) FROM scales GROUP BY 1$$);
SELECT compare($$SELECT i FROM scales WHERE mixed / 3 = 33333333333333333333$$);
SELECT compare($$SELECT i FROM scales GROUP BY 1 HAVING sum(mixed) / 3 = 33333333333333333333.7 OR min(mixed) / 3 = 33333333333333333333$$);
SELECT compare($$SELECT mixed FROM scales GROUP BY 1 HAVING mixed / (3 * count(*)) = 33333333333333333333$$);
SELECT compare($$SELECT count(*) FROM scales WHERE i < 4 HAVING avg(mixed) = 100000000000000000000.375$$);
SELECT compare($$SELECT mixed + 1 FROM scales GROUP BY 1 HAVING (mixed + 1) / (3 * count(*)) = 33333333333333333334$$);
SELECT compare($$SELECT sum(padded / 3) FROM scales WHERE i > 1$$);
PREPARE thirds(numeric) AS SELECT sum(mixed / $1) FROM fast.scales WHERE i IN (1, 5);
SET plan_cache_mode = force_generic_plan;
EXECUTE thirds(3);
EXECUTE thirds(3.00);
PREPARE below(numeric) AS SELECT count(*) FROM fast.scales WHERE mixed / 3 < $1;
EXECUTE below(1e60);
EXECUTE below('Infinity');
SELECT gpuagg_load('gpu', 'scales', 'SELECT 5 AS i, 100000000000000000000.00 AS mixed, 1.0 AS padded', append => true);
EXECUTE thirds(3);
RESET plan_cache_mode;

-- 38 digits
CREATE TABLE wide (i int, whole numeric(38), amount numeric(30, 10), fraction numeric(38, 38), loose numeric);
INSERT INTO wide VALUES
  (1, 1e38 - 1, 12345678901234567890.0123456789, 1 - 1e-38, 1 / 3.0),
  (2, 1 - 1e38, -0.0000000001, -1e-38, 0.25),
  (3, 18446744073709551616, 922337203.6854775808, 0, -12345678901234567),
  (4, NULL, NULL, NULL, NULL);
SELECT gpuagg_load('gpu', 'wide', 'TABLE wide');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (wide) FROM SERVER gpu INTO fast;
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'fast.wide'::regclass AND attnum > 1 ORDER BY attnum;
SELECT compare($$TABLE wide ORDER BY i$$);
SELECT compare($$SELECT sum(whole), min(whole), avg(amount), max(amount * 1.5), max(fraction), sum(loose) FROM wide$$);
SELECT compare($$SELECT whole, count(*) FROM wide WHERE whole IN (18446744073709551616, 1e38 - 1) GROUP BY 1$$);
SELECT compare($$SELECT x, (SELECT max(amount + x) FROM wide WHERE whole < x) FROM unnest('{1e19,2e19}'::numeric[]) AS x$$);
INSERT INTO wide VALUES (5, 1e30, 1e19, 0.5, 999999999999999999.5);
SELECT gpuagg_load('gpu', 'wide', 'SELECT * FROM wide WHERE i = 5', append => true);
UPDATE wide SET amount = -amount WHERE whole >= 1e25;
SELECT gpuagg_load('gpu', 'wide', 'SELECT * FROM wide WHERE whole >= 1e25', range_column => 'whole', range_start => 1e25);
SELECT compare($$TABLE wide ORDER BY i$$);
SELECT count(*) FROM fast.wide WHERE whole = ANY (length(current_user)::numeric || '{NaN,1e30,1e600,1e-600}'::numeric[]);
SELECT compare($$SELECT max(loose * loose) FROM wide WHERE i = 1$$);
-- This is past 38 digits.
SELECT sum(whole) FROM fast.wide WHERE whole > 0;

-- The scales of these factors are known only from the copy, and leave their products no fixed one.
CREATE TABLE factors AS
SELECT i, i / 7.0 AS a, round(i / 3.0, 20) AS b, round(i / 9.0, 6) AS c, (i / 7.0)::numeric(38, 30) AS d FROM generate_series(1, 5) AS i;
SELECT gpuagg_load('gpu', 'factors', 'TABLE factors');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (factors) FROM SERVER gpu INTO fast;
SELECT compare($$SELECT sum(b * c), avg(b * b), max(a * b), sum(d * i), sum(b * b) FROM factors$$);
SELECT compare($$SELECT b * b, count(*) FROM factors GROUP BY 1 ORDER BY 1 LIMIT 2$$);

-- Where all values had one scale, a later row keeps its own.
SELECT gpuagg_load('gpu', 'prices', 'SELECT 2.25 AS loose, 2.25::numeric(5, 2) AS declared');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (prices) FROM SERVER gpu INTO fast;
SELECT gpuagg_load('gpu', 'prices', 'SELECT 1.5 AS loose, 1.5 AS declared', append => true);
SELECT gpuagg_load('gpu', 'prices', 'SELECT round(1e25, 2) AS loose, 1.5 AS declared', append => true);
TABLE fast.prices;
CREATE TABLE fees AS SELECT i, i + 0.25 AS fee FROM generate_series(1, 3) AS i;
SELECT gpuagg_load('gpu', 'fees', 'TABLE fees');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (fees) FROM SERVER gpu INTO fast;
PREPARE fees AS SELECT min(fee), max(fee), sum(fee / 3) FROM fast.fees;
EXECUTE fees;
INSERT INTO fees VALUES (4, 5), (5, 5), (6, 0.500);
SELECT gpuagg_load('gpu', 'fees', 'SELECT * FROM fees WHERE i = 4', append => true);
SELECT gpuagg_load('gpu', 'fees', 'SELECT * FROM fees WHERE i > 4', range_column => 'i', range_start => 5);
EXECUTE fees;
SELECT min(fee), max(fee), sum(fee / 3) FROM fees;
SELECT compare($$SELECT i, max(fee), sum(fee / 3) FROM fees WHERE i > 3 GROUP BY 1$$);

-- A NULL has the same scale wherever it comes, so a load with an id can be repeated in another order.
SELECT gpuagg_load('gpu', 'prices', 'SELECT unnest(''{1.5,2.25}''::numeric[]) AS n');
SELECT gpuagg_load('gpu', 'prices', format('SELECT CASE WHEN i > 1000 THEN 1.5 END AS n FROM generate_series(%s) AS i', steps),
                   append => true, put_id => 'once')
FROM unnest(ARRAY['1, 300000', '300000, 1, -1']) AS steps;

-- gpuagg_query gives every digit.
SELECT avg(qty), sum(amount / 3), stddev(amount), sum(weight) FROM orders;
SELECT * FROM gpuagg_query('gpu', 'SELECT avg(qty), sum(amount / 3) AS "a, b", (stddev(amount)) s -- why, from
                                   , sum(weight) FROM t', 'TABLE orders') AS r(a numeric, b numeric, c text, d numeric);
SELECT * FROM gpuagg_query('gpu', 'SELECT rank / 3.0, avg(id) FROM ONLY t GROUP BY 1 ORDER BY avg DESC', 'TABLE orders')
  AS r(a numeric, b numeric(30, 20));
SELECT * FROM gpuagg_query('gpu', 'SELECT *, n / 3, n IS DISTINCT FROM 1 FROM t', 'SELECT 1 AS i, 1e30 AS n') AS r(i int, n numeric, a numeric, b bool);
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(n * n) FROM t', 'SELECT 1 / 3.0 AS n') AS r(a numeric);
SELECT * FROM gpuagg_query('gpu', 'SELECT DISTINCT rank / 3.0 FROM t', 'TABLE orders') AS r(a numeric);
SELECT * FROM gpuagg_query('gpu', 'SELECT DISTINCT weight FROM t ORDER BY 1 LIMIT 2', 'TABLE orders') AS r(a numeric);

\pset format unaligned
\pset tuples_only
CREATE TABLE buyers AS
SELECT md5(i::text)::uuid AS id, 'buyer ' || i AS name, nullif(i % 5, 4) AS tier, trim_scale(i / 4.0) AS rebate,
       timestamptz '2023-06-01 00:00+00' + i * interval '9 days' AS joined
FROM generate_series(3, 45) AS i;
CREATE TABLE tiers (tier int8, label char(6), fee numeric(5, 1));
INSERT INTO tiers VALUES (0, 'free', 0), (1, 'plus', 9.5), (2, 'gold', NULL), (7, 'unused', 1), (NULL, 'none', 2);
CREATE TABLE tariffs AS
SELECT region, code, status, count(*)::int AS price FROM orders WHERE id % 7 < 5 GROUP BY 1, 2, 3;
SELECT gpuagg_load('gpu', name, 'TABLE ' || name) FROM unnest('{buyers,tiers,tariffs}'::text[]) AS name;
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (buyers, tiers, tariffs) FROM SERVER gpu INTO fast;
ANALYZE fast.buyers, fast.tiers, fast.tariffs;

-- Inner and left joins, in chains and stars, with what comes above them
SELECT compare($$SELECT name, sum(amount), avg(qty) FROM buyers b JOIN orders o ON customer = b.id
                 WHERE tier < 3 AND is_gift GROUP BY 1 HAVING count(*) > 8 ORDER BY 2 DESC LIMIT 2$$);
SELECT compare($$SELECT label, count(*), sum(fee) FROM orders LEFT JOIN buyers b ON customer = b.id
                 LEFT JOIN tiers USING (tier) GROUP BY 1 ORDER BY 1$$);
SELECT compare($$SELECT count(*), sum(fee * qty) FROM tiers t, orders o, buyers b WHERE customer = b.id AND rank = t.tier AND placed > joined$$);
SELECT compare($$SELECT o.id, label, extra FROM orders o LEFT JOIN tiers ON rank = tier AND fee > 1 AND qty > 3 WHERE o.id < 9$$);
SELECT compare($$SELECT o.id, name FROM orders o JOIN buyers b ON customer = b.id ORDER BY rebate DESC, o.id LIMIT 3 OFFSET 1$$);
SELECT compare($$SELECT DISTINCT label, is_gift FROM orders LEFT JOIN tiers ON qty = tier WHERE coalesce(fee, 0) < 5$$);
SELECT compare($$SELECT sum(price) FROM orders JOIN tariffs USING (region, code, status)$$);
-- A part of the key is constant, and the rest repeats.
SELECT compare($$SELECT sum(price) FROM orders JOIN tariffs USING (region, code, status) WHERE region = 'east'$$);
SELECT compare($$SELECT sum(fee) FROM orders JOIN tiers ON qty = tier WHERE tier = 1$$);
SELECT compare($$SELECT sum(price) FROM orders LEFT JOIN tariffs USING (region, code, status) WHERE region = 'east'$$);
SELECT compare($$SELECT count(label) FROM orders LEFT JOIN (buyers b JOIN tiers USING (tier)) ON customer = b.id$$);
SELECT compare($$SELECT sum(a.qty * b.qty) FROM orders a JOIN orders b ON b.id = a.id + 1$$);
SELECT compare($$SELECT date_trunc('month', placed, 'Asia/Tokyo'), avg(placed - joined) FROM orders JOIN buyers b ON customer = b.id
                 WHERE joined::date < day GROUP BY ROLLUP (1) ORDER BY 1 LIMIT 2$$);
-- Each side's numerics keep their digits.
SELECT compare($$SELECT tier, sum(rebate), min(rebate), max(rebate + rate), avg(amount / rebate), sum(rebate * rate)
                 FROM orders LEFT JOIN buyers b ON customer = b.id GROUP BY 1$$);

-- Semi and anti joins, whose keys may repeat, and IN with its NULLs
SELECT compare($$SELECT count(*) FROM orders WHERE customer IN (SELECT id FROM buyers WHERE tier = 1)$$);
SELECT compare($$SELECT name FROM buyers b WHERE EXISTS (SELECT FROM orders WHERE customer = b.id AND amount > 998)$$);
SELECT compare($$SELECT name FROM buyers b WHERE NOT EXISTS (SELECT FROM orders WHERE customer = b.id)$$);
SELECT compare($$SELECT count(*) FROM orders LEFT JOIN tiers ON qty = tier WHERE tier IS NULL$$);
SELECT compare($$SELECT count(*) FROM orders WHERE customer IN (SELECT id FROM buyers JOIN tiers USING (tier) WHERE fee > 1)$$);
SELECT compare($$SELECT count(*) FROM orders WHERE qty NOT IN (SELECT tier FROM tiers)$$);
SELECT compare($$SELECT count(*) FROM orders WHERE qty NOT IN (SELECT tier FROM tiers WHERE fee < 2)$$);
SELECT compare($$SELECT count(*) FROM orders o WHERE is_gift OR EXISTS (SELECT FROM buyers WHERE id = customer AND tier = 2)$$);
SELECT compare($$SELECT count(*) FILTER (WHERE customer IN (SELECT id FROM buyers WHERE tier = 0)) FROM orders$$);

-- Subqueries, WITH and UNION ALL
SELECT compare($$SELECT max(n), avg(total), min(code) FROM (SELECT customer, code, count(*) AS n, sum(amount) AS total FROM orders GROUP BY 1, 2) AS g$$);
SELECT compare($$SELECT tier, sum(n) FROM buyers JOIN (SELECT customer, count(*) AS n FROM orders GROUP BY 1) AS g ON customer = id GROUP BY 1$$);
SELECT compare($$SELECT sum(amount) FROM (SELECT amount FROM orders ORDER BY placed DESC LIMIT 10) AS latest$$);
SELECT compare($$SELECT count(*) FROM orders WHERE customer IN (SELECT customer FROM orders GROUP BY 1 HAVING sum(qty) > 340)$$);
SELECT compare($$WITH days AS (SELECT day, sum(qty) AS n FROM orders GROUP BY 1)
                 SELECT count(*) FROM days a JOIN days b ON b.day = a.day + 1 WHERE b.n > a.n$$);
SELECT compare($$SELECT kind, sum(n) FROM (SELECT 'order' AS kind, qty AS n FROM orders WHERE is_gift
                 UNION ALL SELECT 'buyer', tier FROM buyers) AS u WHERE n > 1 GROUP BY 1$$);
SELECT compare($$SELECT count(*) FROM orders, (SELECT max(fee) FROM tiers) AS m WHERE qty < max$$);
-- A numeric keeps its digits on the way out of a subquery.
SELECT compare($$SELECT max(mean) FROM (SELECT avg(qty) AS mean FROM orders GROUP BY rank) AS g$$);
SELECT compare($$SELECT sum(n) FROM (SELECT amount AS n FROM orders UNION ALL SELECT fee FROM tiers) AS u$$);
SELECT compare($$SELECT n, count(*), sum(n) / 3 FROM (SELECT rebate AS n FROM buyers WHERE rebate < 2 UNION ALL SELECT fee FROM tiers) AS u
                 WHERE n <> 1 AND n <> 2 GROUP BY 1$$);
SELECT compare($$SELECT count(*), min(mean) FROM orders JOIN (SELECT rank, avg(rate) AS mean FROM orders GROUP BY 1) AS g USING (rank)
                 WHERE rate > mean$$);

-- The genetic planner, with joins that are refused among those that are not
SET geqo_threshold = 2;
SELECT answer('fast', query) = answer('public', query)
FROM (VALUES ($$SELECT count(*) FROM orders JOIN buyers b ON customer = b.id JOIN tiers t USING (tier)
                JOIN tiers u ON u.tier < rank LEFT JOIN tariffs USING (region, code, status)$$)) AS v(query);
RESET geqo_threshold;

-- These stay local, and say why.
SELECT compare($$SELECT count(*) FROM orders FULL JOIN tiers ON qty = tier$$);
SELECT compare($$SELECT count(*) FROM orders JOIN tiers ON qty < tier$$);
SELECT compare($$SELECT count(*) FROM orders JOIN tiers ON qty = tier WHERE md5(label) < '8'$$);
SELECT compare($$SELECT count(*) FROM orders JOIN tiers ON qty = tier AND md5(label || region) < '8'$$);
SELECT compare($$SELECT count(one) FROM orders LEFT JOIN (SELECT tier, 1 AS one FROM tiers) AS t ON qty = tier$$);
SELECT compare($$SELECT o.id FROM orders o JOIN tiers ON qty = tier WHERE o.id < 9 FOR UPDATE$$);
SELECT compare($$SELECT max(n) FROM (SELECT count(*) AS n FROM orders WHERE qty > (SELECT 3) GROUP BY rank) AS g$$);
CREATE VIEW gifts WITH (security_barrier) AS SELECT qty FROM orders WHERE is_gift;
CREATE VIEW fast.gifts WITH (security_barrier) AS SELECT qty FROM fast.orders WHERE is_gift;
SELECT compare($$SELECT count(*) FROM gifts WHERE 10 / (qty + 1) > 1$$);

-- A join that multiplies rows, or that fails on the server, falls back.
SELECT compare($$SELECT a.tier, count(*) FROM buyers a JOIN buyers b USING (tier) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 2$$);
SELECT compare($$SELECT sum(amount * fee * id * 1e32) FROM orders JOIN tiers ON qty = tier$$);
SELECT compare($$SELECT sum(100 / fee) FROM orders JOIN tiers ON qty = tier$$);

-- A cached plan follows the data.
SET plan_cache_mode = force_generic_plan;
PREPARE fees(int, int) AS
  SELECT label, sum(fee) FROM orders JOIN tiers ON qty = tier WHERE rank < $1 GROUP BY 1 ORDER BY 2 LIMIT $2;
SET search_path = fast;
EXECUTE fees(2, 3);
SELECT public.detours('EXECUTE fees(2, 3)');
SELECT public.gpuagg_load('gpu', 'tiers', 'SELECT * FROM public.tiers WHERE tier = 1', append => true);
EXECUTE fees(2, 3);
SELECT public.detours('EXECUTE fees(2, 3)');
SELECT public.gpuagg_load('gpu', 'tiers', 'TABLE public.tiers');
EXECUTE fees(2, 3);
SELECT public.detours('EXECUTE fees(2, 3)');
RESET search_path;

-- A join in a correlated subquery is prefetched, or falls back for all its runs.
SELECT compare($$SELECT n, (SELECT sum(fee) FROM orders JOIN tiers ON rank = tier WHERE qty = n) FROM generate_series(0, 30) AS n$$);
SELECT compare($$SELECT n, (SELECT count(*) FROM buyers a JOIN buyers b USING (tier) WHERE a.rebate > n) FROM generate_series(0, 12) AS n$$);

-- Every table needs its grant.
CREATE ROLE joiner;
GRANT USAGE ON SCHEMA fast TO joiner;
GRANT SELECT ON fast.orders TO joiner;
SET ROLE joiner;
SELECT count(*) FROM fast.orders JOIN fast.tiers ON qty = tier;
SELECT count(*) FROM fast.orders WHERE qty NOT IN (SELECT tier FROM fast.tiers);
SELECT max(n) FROM (SELECT count(*) AS n FROM fast.tiers GROUP BY tier) AS g;
-- The server's message could quote a row that a view hides.
SELECT detours('SELECT 1 FROM fast.orders a JOIN fast.orders b USING (day)');
RESET ROLE;

SELECT count(gpuagg_drop('gpu', name)) FROM unnest('{buyers,tiers,tariffs}'::text[]) AS name;

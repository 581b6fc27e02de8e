\pset format unaligned
\pset tuples_only

SELECT compare($$SELECT sum(greatest(amount - 500, 0)), max(least(qty, rank)) FROM orders$$);
SELECT compare($$SELECT region || '-' || rank, count(*) FROM orders WHERE qty & 1 = 1 GROUP BY 1 ORDER BY 1 LIMIT 2$$);
SELECT compare($$SELECT id FROM orders WHERE (placed, id) < ('2024-05-01 00:00+00', 9000) ORDER BY placed DESC, id DESC LIMIT 2$$);

-- All of these are pushed down, and give PostgreSQL's answers.
SELECT strays('SELECT %s, count(*) FROM orders GROUP BY 1',
  'greatest(qty, rank, NULL)', 'least(amount, rate, 1)', 'greatest(amount, 500.125)', 'least(rate, 0.5) / 3',
  'greatest(weight, score)', 'least(day, seen)', $$greatest(region, 'n')$$, $$least(customer, md5('')::uuid)$$,
  'width_bucket(weight, 1, 12, 7)', 'width_bucket(amount, 900, 100, 3)', 'sign(amount - 500)', 'sign(weight - 3)',
  'trunc(amount)', 'trunc(amount / 7, 3)', 'trunc(amount, -2)', 'trunc(weight)', 'sqrt(weight)', 'sqrt(qty)',
  'qty & 6', 'id | rank', 'qty # -1', '~rank', 'rank << 15', 'id << qty * 7', '-qty >> 1',
  $$region || city$$, $$code || '|'$$, $$'#' || id % 3$$, 'amount::text', $$rate || ''$$, '(amount / 3)::text',
  'customer::text', 'left(city, 2)', 'right(city, -1)', 'left(region, qty)', $$replace(city, 'a', 'ää')$$,
  $$position('r' IN city)$$, 'strpos(city, region)', 'region LIKE city',
  '(qty, rank) < (5, 1)', '(qty, region) >= (rank, NULL)', $$(status, amount) > ('paid', 1 / 3.0)$$,
  $$(day, id) <= (timestamptz '2024-01-01 00:00+00', 400)$$, '(qty, rank) = (3, 0)', $$(3, 'b') > (qty, city COLLATE "C")$$);
SELECT strays('SELECT rank, %s FROM orders GROUP BY 1',
  'sum(least(rate, amount))', 'avg(greatest(rate, 1))', 'min(greatest(amount, 1.5))', $$max(region || qty)$$,
  $$min(city COLLATE "C")$$, 'sum(sign(qty - 5))');

-- These are not, or fail as they do locally.
SELECT strays('SELECT %s, count(*) FROM orders GROUP BY 1',
  'ln(weight + 1)', 'weight ^ 3', 'exp(score)', 'sqrt(amount)', $$greatest(city, 'b')$$, $$least(status, 'paid')$$,
  $$(qty, city) < (5, 'b')$$, $$region || weight$$, 'day::text', 'width_bucket(qty, ARRAY[1, 5])',
  'sqrt(weight - 1)', 'width_bucket(weight, 1, 1, 3)');

-- Aggregates
SELECT compare($$SELECT sum(DISTINCT qty), avg(DISTINCT amount), count(DISTINCT (region, qty)), mode() WITHIN GROUP (ORDER BY status) FROM orders$$);
SELECT compare($$SELECT rank, percentile_cont(ARRAY[0.5, NULL, 0.99]) WITHIN GROUP (ORDER BY amount) FROM orders GROUP BY 1$$);
SELECT strays('SELECT rank, %1$s FROM orders GROUP BY 1',
  'avg(DISTINCT qty) FILTER (WHERE is_gift)', 'sum(DISTINCT rate)', 'sum(DISTINCT weight)', 'avg(DISTINCT weight)',
  'round(avg(DISTINCT rate), 2)', 'sum(DISTINCT qty / 3.0)', 'bit_or(DISTINCT qty)', 'every(DISTINCT is_gift)',
  'count(DISTINCT (code, status, customer))', 'count(DISTINCT (rate, 1))',
  'mode() WITHIN GROUP (ORDER BY qty DESC)', 'mode() WITHIN GROUP (ORDER BY rate)', 'mode() WITHIN GROUP (ORDER BY code)',
  $$percentile_disc('{0,0.3,1}'::float8[]) WITHIN GROUP (ORDER BY amount DESC)$$,
  $$percentile_disc('{0,0.3,1}'::float8[]) WITHIN GROUP (ORDER BY rate)$$,
  $$percentile_disc('{0.1,0.9}'::float8[]) WITHIN GROUP (ORDER BY placed)$$,
  $$percentile_disc('{0.1,0.9}'::float8[]) WITHIN GROUP (ORDER BY region || ' "x"')$$,
  $$(percentile_cont(ARRAY[0.1, 0.9]) WITHIN GROUP (ORDER BY weight) FILTER (WHERE rank = 1))[2]$$);
SELECT strays('SELECT rank, %1$s FROM orders GROUP BY 1',
  'mode() WITHIN GROUP (ORDER BY city)', 'count(DISTINCT (qty, extra))', 'bit_xor(DISTINCT qty)',
  $$percentile_disc('{0.5}'::float8[]) WITHIN GROUP (ORDER BY status)$$,
  $$percentile_cont('{{0.1},{0.9}}'::float8[]) WITHIN GROUP (ORDER BY qty)$$,
  $$percentile_cont('[0:0]={0.5}'::float8[]) WITHIN GROUP (ORDER BY qty)$$,
  $$percentile_cont('{1.5}'::float8[]) WITHIN GROUP (ORDER BY qty)$$);

-- Grouping sets
SELECT compare($$SELECT region, code, grouping(region, code) AS level, sum(amount), avg(qty) FROM orders
                 GROUP BY ROLLUP (region, code) HAVING count(*) > 200 ORDER BY level DESC, region, code LIMIT 3$$);
SELECT strays('SELECT rank, count(*), count(DISTINCT qty), sum(rate) FROM orders GROUP BY %s',
  'CUBE (rank, status, is_gift)', 'rank, ROLLUP (rate)', 'GROUPING SETS (rank, rank, ())', 'DISTINCT ROLLUP (rank), ROLLUP (rank)',
  'GROUPING SETS (rank, rank + 1, extract(year FROM day), amount / 7)', 'ROLLUP (rank) HAVING grouping(rank) = 1',
  $$ROLLUP (rank, status) HAVING coalesce(rank, 1) = 1 ORDER BY status, 1, 2$$);
SELECT compare($$SELECT rank, count(*) FROM orders WHERE id < 0 GROUP BY GROUPING SETS (rank, (), ())$$);
SELECT compare($$SELECT region, region::text, count(*) FROM orders GROUP BY CUBE (1, 2)$$);
-- A fallback blanks the same keys.
SELECT compare($$SELECT coalesce(region, 'all'), grouping(region), count(*) FROM orders WHERE to_char(placed, 'TZ') <> ''
                 GROUP BY ROLLUP (region) ORDER BY 2 DESC, 1 LIMIT 2$$);

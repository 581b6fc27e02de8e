\pset format unaligned
\pset tuples_only
\getenv address GPUAGG_SERVER
CREATE EXTENSION gpuagg_fdw;
CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (address :'address');
CREATE SCHEMA fast;

CREATE FUNCTION answer(schema text, query text) RETURNS text[] LANGUAGE plpgsql
SET search_path = public SET datestyle = iso AS $$
DECLARE
  result record;
  rows text[] = '{}';
BEGIN
  PERFORM set_config('search_path', schema || ', public', true);
  FOR result IN EXECUTE query LOOP rows = rows || result::text; END LOOP;
  IF query ~ 'ORDER BY [^()]*$' THEN RETURN rows; END IF;
  RETURN ARRAY(SELECT unnest(rows) ORDER BY 1);
EXCEPTION WHEN data_exception OR feature_not_supported THEN
  RETURN ARRAY[SQLSTATE || ' ' || SQLERRM];
END $$;

-- The lines of EXPLAIN ANALYZE that tell of a fallback or a prefetch. None if the query fails.
CREATE FUNCTION detours(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  line text;
BEGIN
  FOR line IN EXECUTE 'EXPLAIN ANALYZE ' || query LOOP
    IF line ~ '^ *(Ran Locally|Prefetched Rows):' THEN RETURN NEXT btrim(line); END IF;
  END LOOP;
EXCEPTION WHEN data_exception OR feature_not_supported THEN
  RETURN;
END $$;

-- Shows the plan and the first rows on the foreign tables, and fails if the local ones differ.
CREATE FUNCTION compare(query text) RETURNS SETOF text LANGUAGE plpgsql
SET search_path = fast, public SET datestyle = iso AS $$
DECLARE
  line text;
  ours text[] = answer('fast', query);
  theirs text[] = answer('public', query);
BEGIN
  IF ours <> theirs THEN
    RAISE 'different answers: % and %', ours[:5], theirs[:5];
  END IF;
  FOR line IN EXECUTE 'EXPLAIN (VERBOSE, COSTS OFF) ' || query LOOP
    IF line !~ '^ *(Output|Sort Key|Group Key|Filter|Hash Cond|Hash Key):' THEN RETURN NEXT line; END IF;
  END LOOP;
  RETURN QUERY SELECT detours(query);
  RETURN NEXT format('= %s rows: %s', cardinality(ours), array_to_string(ours[:3], ' '));
END $$;

-- Compares a query for each expression in turn. Shows those that were not pushed down, that fell
-- back or that failed, and why.
CREATE FUNCTION strays(template text, VARIADIC expressions text[]) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT DISTINCT expression || ': ' || btrim(line)
  FROM unnest(expressions) AS expression, compare(format(template, expression)) AS line
  WHERE line ~ 'Not Pushed|Ran Locally|^= 1 rows: (22|0A)' ORDER BY 1
$$;

CREATE TYPE status AS ENUM ('new', 'paid', 'shipped', 'cancelled');
CREATE TABLE orders (
  id bigserial, customer uuid, region varchar(10), city text COLLATE "en-x-icu", code char(4),
  status status, qty int, rank smallint, amount numeric(12, 2), rate numeric, weight float8,
  score float4, is_gift boolean, day date, placed timestamptz, seen timestamp, extra jsonb);
INSERT INTO orders (customer, region, city, code, status, qty, rank, amount, rate, weight, score,
                    is_gift, day, placed, seen, extra)
SELECT md5((i % 37)::text)::uuid, (ARRAY['east', 'West', 'north', NULL])[i % 4 + 1],
       (ARRAY['Zürich', 'aarhus', 'Ålesund', 'Bern', 'zagreb'])[i % 5 + 1],
       (ARRAY['a', 'ab', E'a\t', 'abcd', '', NULL])[i % 6 + 1], (enum_range(NULL::status))[i % 7],
       nullif(i * 7 % 11, 10), i % 3, nullif(i * 7919 % 100000, 7919) / 100.0,
       round(i % 13 / 8.0, 3), i % 64 / 4.0, i % 16 / 2.0, i % 9 = 0, date '2023-01-01' + i % 730,
       timestamptz '2023-01-01 00:00+00' + i * interval '353 minutes',
       timestamp '2023-01-01' + i * interval '353 minutes',
       nullif(jsonb_build_object('n', i % 3), '{"n": 0}')
FROM generate_series(1, 3000) AS i;
SELECT gpuagg_load('gpu', 'orders', 'SELECT * FROM public.orders');
IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO fast;
SELECT attname, format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation
FROM pg_attribute WHERE attrelid = 'fast.orders'::regclass AND attnum > 0 ORDER BY attnum;
SELECT answer('fast', 'TABLE orders') = answer('public', 'TABLE orders');
ANALYZE fast.orders;
SELECT reltuples FROM pg_class WHERE oid = 'fast.orders'::regclass;
SELECT n_distinct, null_frac FROM pg_stats WHERE schemaname = 'fast' AND attname = 'region';

\pset format unaligned
\pset tuples_only

CREATE TABLE "Odd ""name"".x; --" ("select" int, "Select" int, "a b$1" text, "日本" text, min int);
INSERT INTO "Odd ""name"".x; --" VALUES
  (1, 10, 'it''s', E'back\\slash', 3), (2, 20, '$1', '"', 2), (3, 30, E'line\nbreak', '🙂', 1),
  (-2147483648, 0, '', 'NULL', 0), (4, 40, '''; DROP TABLE x; --', '{a,b}', NULL);
SELECT gpuagg_load('gpu', 'Odd "name".x; --', 'TABLE "Odd ""name"".x; --"');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO ("Odd ""name"".x; --") FROM SERVER gpu INTO fast;
ALTER TABLE "Odd ""name"".x; --" RENAME TO odd;
ALTER FOREIGN TABLE fast."Odd ""name"".x; --" RENAME TO odd;

SELECT compare($$SELECT sum("select"), sum("Select") FROM odd WHERE "select" > -2147483648$$);
SELECT compare($$SELECT "a b$1" FROM odd WHERE "a b$1" IN ('it''s', '$1', '', '''; DROP TABLE x; --')$$);
SELECT compare($$SELECT "日本" FROM odd WHERE "日本" IN (E'back\\slash', '"', '🙂') OR "日本" LIKE E'%\\\\%'$$);
SELECT compare($$SELECT min, min("Select") FROM odd GROUP BY odd.min ORDER BY odd.min LIMIT 2$$);
SELECT compare($$SELECT count(*) FROM odd WHERE - "Select" - -10 = 0 AND "select" % -3 = 1$$);
SET standard_conforming_strings = off;
SELECT count(*) FROM fast.odd WHERE "日本" = E'back\\slash';
RESET standard_conforming_strings;
SET plan_cache_mode = force_generic_plan;
PREPARE among(text[]) AS SELECT count(*) FROM fast.odd WHERE "日本" = ANY ($1);
EXECUTE among(ARRAY[E'back\\slash', '"', 'NULL', '{a,b}', NULL]);

-- A name is matched exactly.
CREATE FOREIGN TABLE fast.upper (id int8) SERVER gpu OPTIONS (table_name 'ORDERS');
SELECT count(*) FROM fast.upper;
ALTER FOREIGN TABLE fast.upper OPTIONS (SET table_name 'orders'), ADD "QTY" int;
SELECT sum("QTY") FROM fast.upper;
ALTER FOREIGN TABLE fast.upper ALTER "QTY" OPTIONS (column_name 'qty'), DROP id;
SELECT u FROM fast.upper AS u LIMIT 1;

-- Prefixes keep databases apart.
\getenv address GPUAGG_SERVER
CREATE SERVER shop FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (address :'address', prefix 'shop.');
SELECT gpuagg_load('shop', 'orders', $$SELECT 'x'::char(2) AS id$$);
SELECT table_name, row_count FROM gpuagg_copies WHERE server = 'shop';
CREATE SCHEMA shop;
IMPORT FOREIGN SCHEMA gpuagg FROM SERVER shop INTO shop;
EXPLAIN (VERBOSE, COSTS OFF) TABLE shop.orders;
SELECT pg_typeof(id), (SELECT count(*) FROM fast.orders) FROM shop.orders;
SELECT gpuagg_drop('shop', 'orders');
DROP SERVER shop CASCADE;

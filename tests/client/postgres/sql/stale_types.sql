\pset format unaligned
\pset tuples_only
SET datestyle = iso;

-- A renamed label
CREATE TYPE girth AS ENUM ('small', 'large');
CREATE TYPE crate AS (size girth, count int);
CREATE TABLE shirts AS SELECT 1 AS id, 'small'::girth AS size, '{small}'::girth[] AS sizes, '(small,1)'::crate AS crate;
SELECT gpuagg_load('gpu', 'shirts', 'TABLE shirts');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (shirts) FROM SERVER gpu INTO fast;
PREPARE smalls AS SELECT count(*) FROM fast.shirts WHERE size = 'small';
EXECUTE smalls;
ALTER TYPE girth RENAME VALUE 'small' TO 'tiny';
EXECUTE smalls;
\set VERBOSITY terse
SELECT count(*) FROM fast.shirts WHERE size = 'tiny';
SELECT sum(id) FROM fast.shirts;
-- Swapped, the labels are all still valid.
ALTER TYPE girth RENAME VALUE 'large' TO 'small';
ALTER TYPE girth RENAME VALUE 'tiny' TO 'large';
SELECT size FROM fast.shirts;
SELECT sizes FROM fast.shirts;
SELECT crate FROM fast.shirts;
SELECT gpuagg_load('gpu', 'shirts', 'TABLE shirts', append => true);
SELECT gpuagg_load('gpu', 'shirts', 'TABLE shirts');
TABLE fast.shirts;

-- A new label and a new name for the type do no harm. A label is watched once a load has used it.
ALTER TYPE girth ADD VALUE 'huge';
ALTER TYPE girth RENAME TO fit;
SELECT gpuagg_load('gpu', 'shirts', $$SELECT id, 'huge' AS size, sizes, crate FROM shirts$$, append => true);
SELECT min(size), max(size) FROM fast.shirts;
ALTER TYPE fit RENAME VALUE 'huge' TO 'vast';
SELECT max(size) FROM fast.shirts;
SELECT gpuagg_load('gpu', 'shirts', 'TABLE shirts');
ALTER TYPE crate DROP ATTRIBUTE count, ADD ATTRIBUTE weight int;
SELECT crate FROM fast.shirts;

-- Types that are all held as text
CREATE FUNCTION read_as(source text, type text, test text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE answer text;
BEGIN
  PERFORM gpuagg_load('gpu', 'cell', format('SELECT %s AS c', source));
  EXECUTE format('CREATE FOREIGN TABLE cell (c %s) SERVER gpu', type);
  EXECUTE format('SELECT max(c::text) FROM cell WHERE %s', test) INTO answer;
  DROP FOREIGN TABLE cell;
  RETURN answer;
EXCEPTION WHEN fdw_invalid_data_type THEN RETURN SQLERRM;
END $$;
SELECT read_as($$'ab'::char(5)$$, 'text', $$c = 'ab'$$);
SELECT read_as($$'ab'$$, 'char(5)', $$c LIKE 'ab   '$$);
SELECT read_as($$'ab'::char(3)$$, 'char(5)', $$c LIKE 'ab   '$$);
SELECT read_as($$repeat('A', 32)$$, 'uuid', $$c = repeat('a', 32)::uuid$$);
SELECT read_as($$'lost'$$, 'status', $$c > 'new'$$);
SELECT read_as($$'{2024-03-01 12:00}'::timestamp[]$$, 'date[]', 'true');
SELECT read_as($$'orders'$$, 'regclass', 'true');
SELECT read_as($$'orders'::regclass$$, 'text', 'true');
-- These are right as they stand.
SELECT read_as($$'abcde'$$, 'char(5)', $$c LIKE 'abcde'$$), read_as($$'ab'::char(5)$$, 'bpchar', $$c = 'ab'$$),
       read_as($$'paid'$$, 'status', $$c > 'new'$$), read_as($$'paid'::status$$, 'varchar', $$c = 'paid'$$),
       read_as($$repeat('a', 32)::uuid::text$$, 'uuid', $$c = repeat('a', 32)::uuid$$);

-- Text that depends on a setting, or on what an object is called
CREATE TABLE refs AS
SELECT 'orders'::regclass AS rel, 'status'::regtype AS type, '{a,NULL}'::text[] AS list, 'a<b/>'::xml AS page, 1.5::money AS price;
SELECT gpuagg_load('gpu', 'refs', 'TABLE refs');
SELECT gpuagg_load('gpu', 'refs', $$SELECT 'shirts' AS rel, type, list, page, price FROM refs$$, append => true);
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (refs) FROM SERVER gpu INTO fast;
ALTER TABLE shirts RENAME TO tops;
SET search_path = fast;
SET array_nulls = off;
SET xmloption = document;
SELECT rel, type, list[2] IS NULL, page, price FROM refs;
SET lc_monetary = 'C.UTF-8';
SELECT price FROM refs;
RESET ALL;
\set VERBOSITY default
SELECT gpuagg_load('gpu', 'refs', $$SELECT '{orders}'::regclass[] AS rels$$);
SELECT gpuagg_load('gpu', 'refs', $$SELECT makeaclitem(0, 10, 'SELECT', false) AS grant$$);

-- A reload under another collation
CREATE TABLE words AS SELECT unnest('{a,B}'::text[]) COLLATE "en-x-icu" AS x;
SELECT gpuagg_load('gpu', 'words', 'SELECT x COLLATE "C" FROM words');
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (words) FROM SERVER gpu INTO fast;
SELECT gpuagg_load('gpu', 'words', 'TABLE words');
SELECT min(x) FROM fast.words;
DROP FOREIGN TABLE fast.words;
IMPORT FOREIGN SCHEMA gpuagg LIMIT TO (words) FROM SERVER gpu INTO fast;
SELECT min(x), min(x COLLATE "C") FROM fast.words;
SELECT gpuagg_load('gpu', 'words', 'SELECT x COLLATE "default" FROM words');
SELECT min(x) FROM fast.words;
-- In this database the default is C under another name.
ALTER FOREIGN TABLE fast.words ALTER x TYPE text COLLATE "C";
SELECT min(x) FROM fast.words;
-- A collation is known through a renaming, and under any search_path.
CREATE COLLATION english FROM "en-x-icu";
SELECT gpuagg_load('gpu', 'words', 'SELECT x COLLATE english FROM words');
ALTER COLLATION english RENAME TO british;
SET search_path = fast;
SELECT min(x) FROM words;
RESET search_path;

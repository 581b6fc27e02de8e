\pset format unaligned
\pset tuples_only
CREATE TABLE salaries (tenant text, amount int) PARTITION BY LIST (tenant);
CREATE TABLE salaries_rest PARTITION OF salaries DEFAULT;
INSERT INTO salaries VALUES ('clerk', 1), ('boss', 10);
ALTER TABLE salaries ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON salaries USING (tenant = current_user);
CREATE VIEW pay AS TABLE salaries;
CREATE FUNCTION inlined() RETURNS SETOF salaries STABLE LANGUAGE sql AS 'TABLE salaries';
CREATE FUNCTION folded() RETURNS int8 IMMUTABLE LANGUAGE sql AS 'SELECT sum(amount) FROM salaries';
CREATE FUNCTION dynamic(n int) RETURNS int8 STABLE PARALLEL SAFE SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN EXECUTE 'SELECT sum(amount) FROM salaries' INTO n; RETURN n; END $$;
CREATE FUNCTION forgiving() RETURNS int8 LANGUAGE plpgsql AS $$
BEGIN RETURN dynamic(0); EXCEPTION WHEN OTHERS THEN RETURN 0; END $$;

-- A superuser bypasses the policies, and is refused by every way to the table.
SELECT gpuagg_load('gpu', 'pay', 'TABLE salaries');
\set VERBOSITY terse
SELECT gpuagg_load('gpu', 'pay', 'TABLE salaries_rest');
SELECT gpuagg_load('gpu', 'pay', 'TABLE pay');
SELECT gpuagg_load('gpu', 'pay', 'SELECT id FROM orders WHERE id IN (SELECT amount FROM pay)');
SELECT gpuagg_load('gpu', 'pay', 'WITH w AS MATERIALIZED (SELECT amount::numeric FROM pay) TABLE w');
SELECT gpuagg_load('gpu', 'pay', 'SELECT * FROM inlined()');
SELECT gpuagg_load('gpu', 'pay', 'SELECT folded()');
SELECT gpuagg_load('gpu', 'pay', 'SELECT dynamic(qty) FROM orders');
SELECT gpuagg_load('gpu', 'pay', 'SELECT forgiving()');
SELECT gpuagg_load('gpu', 'pay', 'TABLE salaries', drop_row_security => NULL);
SET force_parallel_mode = on;
SELECT gpuagg_load('gpu', 'pay', 'SELECT dynamic(qty) FROM orders');
RESET force_parallel_mode;
SELECT count(*) FROM gpuagg_copies WHERE table_name = 'pay';

-- A table that inherits from a protected one, at any depth and beside any other parent
CREATE TABLE notes (amount int);
CREATE TABLE open_notes (amount int);
CREATE TABLE old_notes () INHERITS (notes);
CREATE TABLE older_notes () INHERITS (open_notes, old_notes);
SELECT gpuagg_load('gpu', 'notes', 'TABLE older_notes');
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
SELECT gpuagg_load('gpu', 'notes', 'TABLE ONLY old_notes');
SELECT gpuagg_load('gpu', 'notes', 'TABLE older_notes');
SELECT gpuagg_load('gpu', 'notes', 'TABLE ONLY open_notes');

-- A cursor that was opened before the load
CREATE FUNCTION fetched(name refcursor) RETURNS int LANGUAGE plpgsql AS $$
DECLARE amount int; BEGIN FETCH name INTO amount; RETURN amount; END $$;
BEGIN;
DECLARE secret CURSOR FOR SELECT amount FROM salaries;
DECLARE plain CURSOR FOR SELECT qty FROM orders;
SELECT gpuagg_load('gpu', 'notes', $$SELECT fetched('plain')$$);
SELECT gpuagg_load('gpu', 'notes', $$SELECT fetched('secret')$$);
ROLLBACK;
DECLARE secret CURSOR WITH HOLD FOR SELECT amount FROM salaries;
DECLARE plain CURSOR WITH HOLD FOR SELECT qty FROM orders;
SELECT gpuagg_load('gpu', 'notes', $$SELECT fetched('secret')$$);
CLOSE secret;
SELECT gpuagg_load('gpu', 'notes', $$SELECT fetched('plain')$$);

-- The check ends with its load.
SELECT count(*) FROM salaries;
SELECT gpuagg_load('gpu', 'pay', 'SELECT 1 AS amount'), dynamic(0);
SELECT gpuagg_load('gpu', 'pay', 'SELECT amount FROM salaries', append => true);
SELECT gpuagg_load('gpu', 'pay', 'TABLE salaries', drop_row_security => true);

-- A role under the policies loads only its own rows, and cannot turn the check off.
CREATE ROLE clerk;
GRANT SELECT ON salaries TO clerk;
GRANT USAGE ON FOREIGN SERVER gpu TO clerk;
GRANT EXECUTE ON FUNCTION gpuagg_load, gpuagg_query TO clerk;
SET ROLE clerk;
SELECT gpuagg_load('gpu', 'pay', 'TABLE salaries');
SELECT gpuagg_load('gpu', 'pay', $$SELECT set_config('gpuagg_fdw.refuses_row_security', 'off', true), dynamic(0)$$);
SELECT gpuagg_load('gpu', 'pay', 'TABLE salaries', drop_row_security => true);
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(amount) FROM t', 'TABLE salaries') AS r(total int8);
RESET ROLE;

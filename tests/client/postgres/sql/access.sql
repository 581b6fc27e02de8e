\pset format unaligned
\pset tuples_only
CREATE ROLE analyst;
GRANT USAGE ON SCHEMA fast TO analyst;

-- The functions need a grant, and then USAGE on the server.
SET ROLE analyst;
SELECT gpuagg_load('gpu', 'mine', 'SELECT 1 AS x');
SELECT gpuagg_drop('gpu', 'orders');
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(x) FROM t', 'SELECT 1 AS x') AS r(x int8);
SELECT count(*) FROM fast.orders;
RESET ROLE;
GRANT EXECUTE ON FUNCTION gpuagg_load, gpuagg_drop, gpuagg_query TO analyst;
SET ROLE analyst;
SELECT gpuagg_load('gpu', 'mine', 'SELECT 1 AS x');
SELECT gpuagg_drop('gpu', 'orders');
SELECT * FROM gpuagg_query('gpu', 'SELECT sum(x) FROM t', 'SELECT 1 AS x') AS r(x int8);
SELECT * FROM gpuagg_list('gpu');
SELECT count(*) FROM gpuagg_copies;
RESET ROLE;
GRANT USAGE ON FOREIGN SERVER gpu TO analyst;
GRANT SELECT (qty) ON fast.orders TO analyst;
GRANT USAGE ON FOREIGN DATA WRAPPER gpuagg_fdw TO analyst;
SET ROLE analyst;
SELECT gpuagg_load('gpu', 'mine', 'SELECT 1 AS x');
SELECT table_name FROM gpuagg_copies WHERE table_name = 'mine';
SELECT gpuagg_drop('gpu', 'mine');

-- The source query, and a pushed one, have the caller's rights.
SELECT gpuagg_load('gpu', 'mine', 'TABLE orders');
SELECT sum(qty) FROM fast.orders;
SELECT sum(amount) FROM fast.orders;
CREATE SERVER own FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (tls_ca 'ca.pem');
RESET ROLE;

-- Options
CREATE SERVER bad FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (token 'secret');
CREATE SERVER bad FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (tls 'secret');
CREATE USER MAPPING FOR analyst SERVER gpu OPTIONS (password 'secret');
IMPORT FOREIGN SCHEMA public FROM SERVER gpu INTO fast;
CREATE FOREIGN DATA WRAPPER other;
CREATE SERVER elsewhere FOREIGN DATA WRAPPER other;
SELECT gpuagg_load('elsewhere', 'x', 'SELECT 1');
SELECT gpuagg_load('nowhere', 'x', 'SELECT 1');

\echo Use "CREATE EXTENSION gpuagg_fdw" to load this file. \quit

CREATE FUNCTION gpuagg_fdw_handler() RETURNS fdw_handler
  LANGUAGE C STRICT AS 'MODULE_PATHNAME';
CREATE FUNCTION gpuagg_fdw_validator(text[], oid) RETURNS void
  LANGUAGE C STRICT AS 'MODULE_PATHNAME';
CREATE FOREIGN DATA WRAPPER gpuagg_fdw HANDLER gpuagg_fdw_handler VALIDATOR gpuagg_fdw_validator;

CREATE FUNCTION gpuagg_load(
  server text,
  table_name text,
  source_query text,
  append boolean DEFAULT false,
  range_column text DEFAULT NULL,
  range_start anycompatible DEFAULT NULL,
  range_end anycompatible DEFAULT NULL
) RETURNS bigint LANGUAGE C AS 'MODULE_PATHNAME', 'gpuagg_fdw_load';
COMMENT ON FUNCTION gpuagg_load IS 'copies the rows of a query to a table on a gpuagg server';

CREATE FUNCTION gpuagg_drop(server text, table_name text) RETURNS void
  LANGUAGE C AS 'MODULE_PATHNAME', 'gpuagg_fdw_drop';
COMMENT ON FUNCTION gpuagg_drop IS 'removes a copy from a gpuagg server';

CREATE FUNCTION gpuagg_query(server text, sql text, source_query text) RETURNS SETOF record
  LANGUAGE C AS 'MODULE_PATHNAME', 'gpuagg_fdw_query';
COMMENT ON FUNCTION gpuagg_query IS 'aggregates the rows of a query on a gpuagg server';

REVOKE ALL ON FUNCTION gpuagg_load, gpuagg_drop, gpuagg_query FROM PUBLIC;

CREATE FUNCTION gpuagg_list(server text)
  RETURNS TABLE (table_name text, row_count bigint, loaded_at timestamptz, bytes bigint)
  LANGUAGE C STRICT ROWS 20 AS 'MODULE_PATHNAME', 'gpuagg_fdw_list';
COMMENT ON FUNCTION gpuagg_list IS 'lists the copies on a gpuagg server';

CREATE VIEW gpuagg_copies AS
  SELECT s.srvname AS server, c.*
  FROM pg_catalog.pg_foreign_server AS s, gpuagg_list(s.srvname::text) AS c
  WHERE s.srvfdw = ANY (ARRAY(SELECT oid FROM pg_catalog.pg_foreign_data_wrapper
                              WHERE fdwhandler = 'gpuagg_fdw_handler'::pg_catalog.regproc))
    AND pg_catalog.has_server_privilege(s.oid, 'USAGE');
COMMENT ON VIEW gpuagg_copies IS 'the copies on each gpuagg server that the user may use';
GRANT SELECT ON gpuagg_copies TO PUBLIC;

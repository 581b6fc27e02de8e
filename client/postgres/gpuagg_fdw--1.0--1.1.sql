\echo Use "ALTER EXTENSION gpuagg_fdw UPDATE" to load this file. \quit

-- gpuagg_load gains arguments, which takes a new function.
ALTER FUNCTION gpuagg_load(text, text, text, boolean, text, anycompatible, anycompatible)
  RENAME TO gpuagg_load_1_0;

CREATE FUNCTION gpuagg_load(
  server text,
  table_name text,
  source_query text,
  append boolean DEFAULT false,
  range_column text DEFAULT NULL,
  range_start anycompatible DEFAULT NULL,
  range_end anycompatible DEFAULT NULL,
  put_id text DEFAULT NULL,
  drop_row_security boolean DEFAULT false,
  order_by text[] DEFAULT NULL
) RETURNS bigint LANGUAGE C AS 'MODULE_PATHNAME', 'gpuagg_fdw_load';
COMMENT ON FUNCTION gpuagg_load IS 'copies the rows of a query to a table on a gpuagg server';
REVOKE ALL ON FUNCTION gpuagg_load FROM PUBLIC;

-- Whoever could load still can.
DO $$
DECLARE
  functions constant oid = 'pg_catalog.pg_proc'::regclass;
  old_load constant oid = 'gpuagg_load_1_0'::regproc;
  new_load constant oid = 'gpuagg_load'::regproc;
  initial constant aclitem[] = (SELECT proacl FROM pg_catalog.pg_proc WHERE oid = new_load);
  given record;
BEGIN
  FOR given IN
    SELECT grantee, is_grantable FROM pg_catalog.pg_proc, pg_catalog.aclexplode(proacl)
    WHERE oid = old_load AND grantee <> proowner
  LOOP
    EXECUTE pg_catalog.concat(
      'GRANT EXECUTE ON FUNCTION gpuagg_load TO ',
      CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END,
      CASE WHEN given.is_grantable THEN ' WITH GRANT OPTION' END);
    -- A script's grants count as the extension's own, which pg_dump would leave out.
    UPDATE pg_catalog.pg_init_privs SET initprivs = initial
    WHERE classoid = functions AND objoid = new_load;
  END LOOP;
END $$;

DROP FUNCTION gpuagg_load_1_0;

CREATE SEQUENCE gpuagg_fdw_primary MINVALUE 0;
COMMENT ON SEQUENCE gpuagg_fdw_primary IS 'tells standbys which cluster has loaded the copies';

CREATE TABLE gpuagg_fdw_loaded_names (
  table_name text NOT NULL,
  server text NOT NULL,
  address text NOT NULL
) USING heap;
COMMENT ON TABLE gpuagg_fdw_loaded_names IS 'the names under which this database has loaded copies';
SELECT pg_catalog.pg_extension_config_dump('gpuagg_fdw_loaded_names', '');
-- So that pg_dump works for any role.
GRANT SELECT ON gpuagg_fdw_loaded_names TO PUBLIC;

CREATE FUNCTION gpuagg_fdw_note_servers() RETURNS event_trigger LANGUAGE C AS 'MODULE_PATHNAME';
-- Not for DROP EXTENSION, which must work when the library has been uninstalled.
CREATE EVENT TRIGGER gpuagg_fdw_drop_server ON ddl_command_start
  WHEN TAG IN ('DROP SERVER', 'DROP OWNED') EXECUTE FUNCTION gpuagg_fdw_note_servers();
COMMENT ON EVENT TRIGGER gpuagg_fdw_drop_server IS 'frees the copies of a server that is dropped';

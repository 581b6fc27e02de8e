#!/usr/bin/env bash
# Runs PostgreSQL, which gets any arguments. The first start makes the database.
#   GPUAGG_SERVER      the address of the foreign server named gpu [127.0.0.1:50051]
#   POSTGRES_PASSWORD  that of the user postgres; without one, only the Unix socket lets anyone in
set -euo pipefail

if [[ ! -e $PGDATA ]]; then
  # Under another name until it is whole, so that a start that is cut short can be repeated.
  new=$PGDATA.new
  rm -rf "$new"
  initdb --pgdata="$new" --locale=C.UTF-8 --auth-local=peer --auth-host=scram-sha-256
  echo 'host all all all scram-sha-256' >>"$new/pg_hba.conf"
  pg_ctl start --pgdata="$new" --options="${*@Q} -c listen_addresses="
  GPUAGG_SERVER=${GPUAGG_SERVER:-127.0.0.1:50051} POSTGRES_PASSWORD=${POSTGRES_PASSWORD:-} \
    psql --no-psqlrc --set=ON_ERROR_STOP=1 <<'SQL'
\getenv address GPUAGG_SERVER
\getenv password POSTGRES_PASSWORD
SET client_min_messages = warning;
ALTER ROLE postgres PASSWORD :'password';
CREATE EXTENSION gpuagg_fdw;
CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (address :'address');
SQL
  pg_ctl stop --pgdata="$new"
  mv "$new" "$PGDATA"
fi
exec postgres -c listen_addresses='*' "$@"

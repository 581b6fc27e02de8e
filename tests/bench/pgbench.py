#!/usr/bin/python3
"""Loads lineitem through gpuagg_fdw, then runs `dashboard` with pgbench on it and on its copy."""

import argparse
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "client/postgres"))

from cluster import BINARIES, Cluster, start_cluster  # noqa: E402

# The table is cached. With more clients than cores, workers and compiling only slow PostgreSQL.
SETTINGS = [
    "shared_buffers=1GB",
    "max_parallel_workers_per_gather=0",
    "jit=off",
    "wal_level=minimal",
    "max_wal_senders=0",
]
# The columns and distributions of `gpuagg bench`.
TABLE = """
SELECT setseed(0.5);
CREATE TABLE lineitem AS
SELECT units::numeric(15, 2) AS l_quantity,
       (units * (90000 + floor(random() * 120000)::int) / 100.0)::numeric(15, 2) AS l_extendedprice,
       (floor(random() * 11)::int / 100.0)::numeric(15, 2) AS l_discount,
       (floor(random() * 9)::int / 100.0)::numeric(15, 2) AS l_tax,
       CASE WHEN day > '1995-06-02' THEN 'N' WHEN random() < 0.5 THEN 'A' ELSE 'R' END
         AS l_returnflag,
       CASE WHEN day > '1995-06-17' THEN 'O' ELSE 'F' END AS l_linestatus,
       day AS l_shipdate
FROM (SELECT 1 + floor(random() * 50)::int, date '1992-01-02' + floor(random() * 2526)::int,
             generate_series(1, {rows})) AS t(units, day)
"""
QUERY = """
SELECT sum(l_extendedprice * l_discount) FROM {schema}.lineitem
WHERE l_shipdate >= date '1992-01-02' + {day}::int AND l_shipdate < date '1993-01-01' + {day}::int
  AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24
"""
LOADS = 3


def value(cursor: Any, sql: str) -> Any:
    cursor.execute(sql)
    return cursor.fetchone()[0]


def load_seconds(cursor: Any) -> float:
    start = time.monotonic()
    cursor.execute("SELECT gpuagg_load('gpu', 'lineitem', 'SELECT * FROM lineitem')")
    return time.monotonic() - start


def start_pgbench(
    cluster: Cluster, schema: str, clients: int, seconds: int
) -> subprocess.Popen[str]:
    script = cluster.folder / f"{schema}.sql"
    script.write_text("\\set day random(0, 1999)" + QUERY.format(schema=schema, day=":day"))
    command = [str(BINARIES / "pgbench"), "--no-vacuum", "--protocol=prepared", f"--file={script}"]
    command += [f"--client={clients}", f"--time={seconds}", "postgres"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=cluster.environment)


def rate_of(pgbench: subprocess.Popen[str]) -> float:
    found = re.search(r"tps = ([\d.]+)", pgbench.communicate()[0])
    if pgbench.returncode != 0 or not found:
        raise RuntimeError("pgbench failed")
    return float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=6_000_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=30, help="for each table")
    options = parser.parse_args()
    with start_cluster(*SETTINGS) as cluster:
        cursor = cluster.connect()
        cursor.execute(TABLE.format(rows=options.rows))
        cursor.execute("VACUUM (FREEZE, ANALYZE) lineitem")
        cursor.execute(f"""
            CREATE EXTENSION gpuagg_fdw;
            CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw
              OPTIONS (address '{cluster.serve().address}');
            CREATE SCHEMA fast""")
        seconds = statistics.median(load_seconds(cursor) for _ in range(LOADS))
        print(f"load: {options.rows / seconds:,.0f} rows/s", flush=True)
        cursor.execute("IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO fast")

        days = range(0, 2000, 400)
        expected = [str(value(cursor, QUERY.format(schema="public", day=day))) for day in days]
        local = rate_of(start_pgbench(cluster, "public", options.clients, options.seconds))
        print(f"PostgreSQL's table: {local:,.2f} queries/s", flush=True)

        # Lets the server compile its kernel for the query.
        rate_of(start_pgbench(cluster, "fast", options.clients, options.seconds // 3 or 1))
        # One more session checks answers meanwhile. Each backend has one request at a time, so
        # those that share its launches are other backends'.
        pgbench = start_pgbench(cluster, "fast", options.clients, options.seconds)
        sharing: list[int] = []
        while True:
            for day, answer in zip(days, expected, strict=True):
                sql = QUERY.format(schema="fast", day=day)
                if str(value(cursor, sql)) != answer:
                    raise RuntimeError(f"a wrong answer to {sql}")
                plan = value(cursor, f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}")[0]["Plan"]
                if pgbench.poll() is None or not sharing:
                    sharing.append(plan["Requests in Launch"])
            if pgbench.poll() is not None:
                break
        foreign = rate_of(pgbench)
        print(f"foreign table: {foreign:,.1f} queries/s, {foreign / local:,.1f} times as many")
        print(f"requests in a launch: median {statistics.median(sharing)}")
        print(f"device: {plan['Device']}")


if __name__ == "__main__":
    main()

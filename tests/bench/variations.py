#!/usr/bin/env python3
"""Times queries that are not workloads of `gpuagg bench` beside DuckDB, and compares the answers.

Needs the gpuagg and duckdb packages. Both sides answer with a pyarrow table.
"""

import argparse
import shlex
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

import gpuagg
from duckdb_peer import Data, Peer
from loading import load
from runs import Bench
from sending import MESSAGE_BYTES, time_to_send
from table import milliseconds, number

SUMS = "sum(v1), sum(v2), sum(v3) from x"
QUERIES = {
    "Sums with NULLs, by 100 keys": "select id4, sum(v1), sum(holey), avg(holey) from x group by 1",
    "Sums by 100 texts": f"select name, {SUMS} group by 1",
    "Sums by two keys": f"select name, id4, {SUMS} group by 1, 2",
    "Sums by many sparse keys": f"select sparse, {SUMS} group by 1",
    "Sums by many skewed keys": f"select zipf, {SUMS} group by 1",
    "Sums by many texts": f"select code, {SUMS} group by 1",
    "Sums by many keys, in order": f"select id6, {SUMS} group by 1 order by 1",
    "Sums where one of many texts is `LIKE`": f"select {SUMS} where code like '%12%'",
    "The top ten groups": "select id6, sum(v1) from x group by 1 order by 2 desc, 1 limit 10",
    "`stddev` of floats by group": "select id4, stddev(v3) from x group by 1",
    "`corr` of floats by group": "select id4, corr(v3, holey) from x group by 1",
    "`count(DISTINCT)` by group": "select v1, count(distinct id6) from x group by 1",
    "`median` by group": "select id4, median(v3) from x group by 1",
    "The top ten rows by a column": "select id, v3 from x order by v3 desc, id limit 10",
    "The top ten rows by an expression": "select id, v3 from x order by v3 * v2 desc, id limit 10",
    "The top ten rows by text": "select id, code from x order by code, id limit 10",
    "A tenth of the rows selected": "select id, id6, v3 from x where id4 <= 10",
    "A tenth of the rows, sorted": "select id, id6, v3 from x where id4 <= 10 order by v3 desc",
    "A numeric product that fits 64 bits": "select id4, sum(price * v1) from x group by 1",
    "A numeric product that needs 128": "select id4, sum(price * rate) from x group by 1",
    "The maximum of such numerics": "select id4, max(price * rate) from x group by 1",
    "A numeric quotient in each row": "select id4, sum(price / v2) from x group by 1",
    "A numeric `avg` of many groups": "select id6, round(avg(price), 9) > 5e6 from x group by 1",
}
# DuckDB rounds a float sum at every step.
TOLERANCE = 1e-9


class DifferentAnswerError(Exception):
    pass


def table_sql(data: Data) -> str:
    """Gives the columns of `gpuagg bench`'s x, and some more awkward ones."""
    keys = max(data.rows // 100, 1)
    return f"""
        select *, 'id' || {data.below(100, 6)} as name, 'id' || id6 as code,
          id6::bigint * 1000000007 as sparse,
          pow({keys}, {data.below(1_000_000, 7)} / 1000000)::int as zipf,
          case when {data.below(10, 8)} > 0 then {data.below(1_000_000, 9)} / 7 end as holey,
          ({data.below(1_000_000_000, 10)} * 0.01)::decimal(20, 2) as price,
          ({data.below(1_000_000_000, 11)} * 0.000001001)::decimal(18, 9) as rate
        from ({data.x()})"""


def timed(query: Callable[[str], pa.Table], sql: str, seconds: float) -> tuple[pa.Table, float]:
    """Gives the answer, and the median milliseconds of the runs after the first."""
    answer = query(sql)
    times: list[float] = []
    while not times or sum(times) < seconds:
        start = time.perf_counter()
        query(sql)
        times.append(time.perf_counter() - start)
    return answer, statistics.median(times) * 1000


def is_same_column(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> bool:
    if not pa.types.is_floating(ours.type):
        return bool(ours.equals(theirs.cast(ours.type)))
    allowed = pc.multiply(pc.max_element_wise(pc.abs(theirs), 1), TOLERANCE)
    is_close = pc.less_equal(pc.abs(pc.subtract(ours, theirs)), allowed)
    return bool(ours.is_null().equals(theirs.is_null()) and pc.all(is_close).as_py() is not False)


def check_same_answer(sql: str, ours: pa.Table, theirs: pa.Table) -> None:
    left, right = (
        duckdb.from_arrow(answer.rename_columns([f"c{i}" for i in range(answer.num_columns)]))
        .order("all")
        .to_arrow_table()
        for answer in (ours, theirs)
    )
    if left.shape != right.shape or not all(map(is_same_column, left.columns, right.columns)):
        raise DifferentAnswerError(sql)


def compare(address: str, peer: Peer, names: list[str], seconds: float) -> None:
    def ask_peer(sql: str) -> pa.Table:
        return peer.database.sql(sql).to_arrow_table()

    executions: list[gpuagg.Execution] = []
    with gpuagg.connect(address, on_execution=executions.append) as client:
        load(client, "x", peer.database.table("x").to_arrow_table())
        print("| Query | gpuagg | In kernels | To send the bytes | DuckDB | Ratio | On |")
        print("| --- | ---: | ---: | ---: | ---: | ---: | --- |")
        for name in names:
            sql = QUERIES[name]
            ours, our_ms = timed(client.query, sql, seconds)
            theirs, their_ms = timed(ask_peer, sql, seconds)
            check_same_answer(sql, ours, theirs)
            last = executions[-1]
            is_large = ours.nbytes >= MESSAGE_BYTES
            sending = milliseconds(time_to_send(ours.nbytes, seconds) * 1000) if is_large else ""
            print(
                f"| {name} | {milliseconds(our_ms)} | {milliseconds(last.kernel_seconds * 1000)} "
                f"| {sending} | {milliseconds(their_ms)} | {number(their_ms / our_ms)} "
                f"| {last.device} |",
                flush=True,
            )


def stored_bytes(bench: Bench, peer: Peer) -> int:
    with bench.server("--pool-bytes=0") as address, gpuagg.connect(address) as client:
        return client.load("x", peer.database.table("x")).host_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=1, help="of each query on each side")
    parser.add_argument("--only", default="", help="the queries whose names have this text")
    parser.add_argument(
        "--twice-the-pool", action="store_true", help="leave half of the table on the host"
    )
    parser.add_argument("--server-flags", type=shlex.split, default=[], help="for gpuagg-server")
    options = parser.parse_args()
    peer = Peer(Data(options.rows, seed=1, skewed=False))
    peer.database.execute(f"create table x as {table_sql(peer.data)}")
    flags = ["--max-group-bytes=32G", "--max-working-bytes=64G"]
    flags += options.server_flags or ["--specialize=always"]
    bench = Bench(options.binaries.resolve(), options.seconds, 1, True, flags, None)
    pool = [f"--pool-bytes={stored_bytes(bench, peer) // 2}"] if options.twice_the_pool else []
    with bench.server(*pool) as address:
        compare(address, peer, [name for name in QUERIES if options.only in name], options.seconds)


if __name__ == "__main__":
    main()

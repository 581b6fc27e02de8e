#!/usr/bin/env python3
"""Races a file of queries against DuckDB on a Parquet file, and compares the answers.

Needs the gpuagg and duckdb packages. Both sides hold the table in memory, in the file's order, and
answer with a pyarrow table. The exit status is 1 if a query is refused or its answers differ.
"""

import argparse
import math
import shlex
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

import gpuagg
from loading import load
from runs import Bench
from same_answer import is_valid_answer
from table import milliseconds, number

HOT_RUNS = 3


@dataclass(frozen=True)
class Times:
    first_ms: float
    hot_ms: float


def timed(query: Callable[[str], pa.Table], sql: str) -> tuple[pa.Table, Times]:
    times = []
    for _ in range(1 + HOT_RUNS):
        start = time.perf_counter()
        answer = query(sql)
        times.append((time.perf_counter() - start) * 1000)
    return answer, Times(times[0], statistics.median(times[1:]))


def print_row(name: str, ours: Times, in_kernels_ms: float, theirs: Times, verdict: str) -> None:
    times = (ours.first_ms, ours.hot_ms, in_kernels_ms, theirs.first_ms, theirs.hot_ms)
    cells = [name, *map(milliseconds, times), number(theirs.hot_ms / ours.hot_ms), verdict]
    print("|", " | ".join(cells), "|", flush=True)


def total(times: list[Times]) -> Times:
    return Times(sum(t.first_ms for t in times), sum(t.hot_ms for t in times))


def race(address: str, peer: duckdb.DuckDBPyConnection, queries: dict[int, str]) -> bool:
    """Returns whether every query ran and had a valid answer."""
    executions: list[gpuagg.Execution] = []
    results: list[tuple[Times, float, Times]] = []
    valid = 0
    with gpuagg.connect(address, on_execution=executions.append) as client:
        print("| Query | First | Hot | In kernels | DuckDB, first | Hot | Ratio | Answer |")
        print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | --- |")
        for index, sql in queries.items():
            try:
                answer, ours = timed(client.query, sql)
            except gpuagg.Error as error:
                print(f"| {index} | | | | | | | refused: {str(error).splitlines()[0]} |")
                continue
            _, theirs = timed(lambda text: peer.sql(text).to_arrow_table(), sql)
            is_valid = is_valid_answer(peer, sql, answer)
            valid += is_valid
            results.append((ours, executions[-1].kernel_seconds * 1000, theirs))
            print_row(str(index), *results[-1], "same" if is_valid else "**different**")
    if results:
        our_times, in_kernels, their_times = map(list, zip(*results, strict=True))
        verdict = f"{valid} of {len(queries)}"
        print_row("All", total(our_times), sum(in_kernels), total(their_times), verdict)
        mean = math.exp(statistics.mean(math.log(b.hot_ms / a.hot_ms) for a, _, b in results))
        print(f"\nThe hot ratios' geometric mean is {number(mean)}, on {executions[-1].device}.")
    return valid == len(queries)


def share_rows(address: str, peer: duckdb.DuckDBPyConnection, table: str, rows: pa.Table) -> None:
    with gpuagg.connect(address) as client:
        load(client, table, rows)
    peer.from_arrow(rows).create(table)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    parser.add_argument("queries", type=Path, help="SELECT statements, with semicolons between")
    parser.add_argument("parquet", type=Path)
    parser.add_argument("--table", help="its name in the queries; by default the file's")
    parser.add_argument("--server-flags", type=shlex.split, default=[], help="for gpuagg-server")
    options = parser.parse_args()
    table = options.table or options.parquet.stem
    peer = duckdb.connect(config={"default_null_order": "nulls_last_on_asc_first_on_desc"})
    statements = peer.extract_statements(options.queries.read_text(encoding="utf-8-sig"))
    if not statements or any(s.type != duckdb.StatementType.SELECT for s in statements):
        parser.error(f"{options.queries} must hold SELECT statements, and nothing else")
    queries = {number: s.query.strip() for number, s in enumerate(statements, 1)}
    bench = Bench(options.binaries.resolve(), 0, 1, True, options.server_flags, None)
    with bench.server() as address:
        share_rows(address, peer, table, pq.read_table(options.parquet))
        return 0 if race(address, peer, queries) else 1


if __name__ == "__main__":
    sys.exit(main())

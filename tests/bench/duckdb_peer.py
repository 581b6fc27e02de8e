#!/usr/bin/env python3
"""Times DuckDB, in memory and on every core, on the tables and queries of `gpuagg bench`.

Prints a JSON object for each workload, as that command does. Its `sample` is a row of the same
answer as the command's, and so shows whether the two have the same data.
"""

import argparse
import json
import os
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import duckdb

import duckdb_events
import duckdb_star

CORES = len(os.sched_getaffinity(0))
RANGE_ROWS = 4096
WORD = 0xFFFFFFFF
MIX_STEPS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))


def mix(bits: int) -> int:
    for shift, factor in MIX_STEPS:
        bits = (bits ^ bits >> shift) * factor & WORD
    return bits ^ bits >> 16


@dataclass(frozen=True)
class Data:
    """The same steps as client/cli/bench/random_column.h and datasets.h."""

    rows: int
    seed: int
    skewed: bool
    layout: str = "tenant"

    def key(self, index: int) -> int:
        return mix((self.seed * 16 + index) & WORD)

    def bits(self, index: int, row: str = "id") -> str:
        """Gives SQL for the random column of that index, over a row's number."""
        bits = f"xor({row}::ubigint, {self.key(index)}::ubigint)"
        for shift, factor in MIX_STEPS:
            bits = f"((xor({bits}, {bits} >> {shift}) * {factor}::ubigint) & {WORD}::ubigint)"
        return f"xor({bits}, {bits} >> 16)"

    def below(self, count: int, index: int, row: str = "id") -> str:
        return f"(({self.bits(index, row)} * {count}::ubigint) >> 32)::int"

    def draw(self, count: int, index: int, row: int) -> int:
        return mix(row ^ self.key(index)) * count >> 32

    def events(self) -> str:
        return duckdb_events.table(self.rows, self.layout, self.bits)

    def lineitem(self) -> str:
        return f"""
            select id, units::decimal(15, 2) as l_quantity,
              (units * unit_price * 0.01)::decimal(15, 2) as l_extendedprice,
              (discount * 0.01)::decimal(15, 2) as l_discount,
              (tax * 0.01)::decimal(15, 2) as l_tax,
              case when l_shipdate + transit > date '1995-06-17' then 'N'
                   when returned = 1 then 'R' else 'A' end as l_returnflag,
              case when l_shipdate > date '1995-06-17' then 'O' else 'F' end as l_linestatus,
              l_shipdate
            from (select id, 1 + {self.below(50, 0)} as units,
                    90000 + {self.below(120_000, 1)} as unit_price,
                    {self.below(11, 2)} as discount, {self.below(9, 3)} as tax,
                    date '1992-01-02' + {self.below(2526, 4)} as l_shipdate,
                    1 + {self.below(30, 5)} as transit, {self.below(2, 6)} as returned
                  from ids)"""

    def x(self) -> str:
        spread = self.below(2, 5) if self.skewed else "1"
        return f"""
            select id, 1 + {spread} * {self.below(100, 0)} as id4,
              1 + {spread} * {self.below(max(self.rows // 100, 1), 1)} as id6,
              1 + {self.below(5, 2)} as v1, 1 + {self.below(15, 3)} as v2,
              {self.below(100_000_000, 4)}::double / 1000000::double as v3
            from ids"""


@dataclass(frozen=True)
class Workload:
    table: Callable[[Data], str]
    sql: str
    # How many values $1 takes, from 0; none if there is no $1.
    choices: Callable[[Data], int] | None = None
    callers: int = 1
    # A large result goes to a table, which spares DuckDB the making of Python objects.
    stores_result: bool = False
    # Draws the text of each call. `sql` then gives only the sample.
    draw: Callable[[random.Random], str] | None = None


def tenants(panels: list[str], callers: int) -> Workload:
    draw = partial(duckdb_events.draw_query, panels)
    return Workload(Data.events, duckdb_events.SAMPLE, callers=callers, draw=draw)


Q6 = """select sum(l_extendedprice * l_discount) from lineitem
        where l_shipdate >= date '1992-01-02' + $1::int
          and l_shipdate < date '1992-01-02' + $1::int + 365
          and l_discount between 0.05 and 0.07 and l_quantity < 24"""
Q1 = """select l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
          sum(l_extendedprice * (1 - l_discount)),
          sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
          avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
        from lineitem where l_shipdate <= date '1998-12-01' - (60 + $1::int)
        group by 1, 2 order by 1, 2"""
RANGES = f"""select sum(l_extendedprice), min(l_quantity), count(*) from lineitem
             where id >= $1::bigint and id < $1::bigint + {RANGE_ROWS}"""

EACH_PANEL = "tenants-panels"
STAR = "star"
WORKLOADS = {
    "tenants": tenants(list(duckdb_events.PANELS), CORES),
    "tenants-single": tenants(list(duckdb_events.PANELS), 1),
    "ranges": Workload(Data.lineitem, RANGES, lambda data: max(data.rows - RANGE_ROWS, 1), CORES),
    "dashboard": Workload(Data.lineitem, Q6, lambda _: 2000, CORES),
    "q6": Workload(Data.lineitem, Q6, lambda _: 2000),
    "q1": Workload(Data.lineitem, Q1, lambda _: 61),
    "float-sum": Workload(Data.x, "select sum(v3) from x"),
    "groups-100": Workload(Data.x, "select id4, avg(v1), avg(v2), avg(v3) from x group by id4"),
    "groups-1m": Workload(
        Data.x, "select id6, sum(v1), sum(v2), sum(v3) from x group by id6", stores_result=True
    ),
}


class Peer:
    def __init__(self, data: Data) -> None:
        self.data = data
        self.database = duckdb.connect(config={"threads": CORES})
        self.database.execute("set enable_progress_bar = false")
        # A scan of range() has one thread, and a scan of a table has them all.
        self.database.execute(f"create table ids as select range as id from range({data.rows})")

    def measure(self, workload: Workload, seconds: float) -> dict[str, object]:
        name, rows = workload.table.__name__, workload.table(self.data)
        self.database.execute(f"create table if not exists {name} as {rows}")
        sample = self.sample(workload)  # which also warms up
        start = time.perf_counter()
        with ThreadPoolExecutor(workload.callers) as pool:
            callers = [
                pool.submit(self.call_until, workload, start + seconds, random.Random(caller))
                for caller in range(workload.callers)
            ]
        elapsed = time.perf_counter() - start
        times = sorted(ms for caller in callers for ms in caller.result())
        return {
            "device": f"DuckDB {duckdb.__version__}",
            "rows": self.data.rows,
            "calls": len(times),
            "calls_per_second": len(times) / elapsed,
            "p50_ms": times[len(times) // 2],
            "p99_ms": times[len(times) * 99 // 100],
            "sample": sample,
        }

    def measure_star(self, seconds: float) -> dict[str, object]:
        for name, rows in duckdb_star.tables(self.data.rows, self.data).items():
            self.database.execute(f"create table if not exists {name} as {rows}")
        times: dict[str, list[float]] = {name: [] for name in duckdb_star.SHAPES}

        def call(name: str) -> int:
            """Runs the query's next variant, and gives the total of its sums."""
            sql = duckdb_star.query(name, len(times[name]), self.data)
            start = time.perf_counter()
            rows = self.database.execute(sql).fetchall()
            times[name].append((time.perf_counter() - start) * 1000)
            return sum(row[-1] or 0 for row in rows)

        sample = [*map(call, times)]
        start, calls = time.perf_counter(), 0
        while calls == 0 or time.perf_counter() < start + seconds:
            calls += len([*map(call, times)])
        medians = {f"q{name}_ms": statistics.median(ms[1:]) for name, ms in times.items()}
        return {
            "device": f"DuckDB {duckdb.__version__}",
            "rows": self.data.rows,
            "calls": calls,
            "calls_per_second": calls / (time.perf_counter() - start),
            **medians,
            **{f"q{name}_first_ms": ms[0] for name, ms in times.items()},
            "geometric_mean_ms": statistics.geometric_mean(medians.values()),
            "sample": " ".join(map(str, sample)),
        }

    def sample(self, workload: Workload) -> str:
        answer = f"({workload.sql.replace('$1', '0')}) as answer(first_value)"
        order = "order by first_value::text, columns(*)"
        row = self.database.execute(f"select * from {answer} {order} limit 1").fetchone()
        return " ".join("NULL" if value is None else str(value) for value in row or ())

    def call_until(self, workload: Workload, deadline: float, source: random.Random) -> list[float]:
        """Gives the milliseconds of each call."""
        cursor = self.database.cursor()
        if workload.choices:
            cursor.execute(f"prepare query as {workload.sql}")
        times: list[float] = []
        while not times or time.perf_counter() < deadline:
            sql = workload.sql
            if workload.draw:
                sql = workload.draw(source)
            elif workload.choices:
                sql = f"execute query({source.randrange(workload.choices(self.data))})"
            elif workload.stores_result:
                sql = f"create or replace temporary table answer as {sql}"
            start = time.perf_counter()
            cursor.execute(sql).fetchall()
            times.append((time.perf_counter() - start) * 1000)
        return times


def runs_of(name: str) -> dict[str | None, Workload]:
    """Gives what to run for each of a workload's results, by its panel if it has just one."""
    if name == EACH_PANEL:
        return {panel: tenants([panel], CORES) for panel in duckdb_events.PANELS}
    return {None: WORKLOADS[name]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=[*WORKLOADS, EACH_PANEL, STAR])
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--skewed", action="store_true")
    parser.add_argument("--layout", choices=list(duckdb_events.ORDER_OF_LAYOUT), default="tenant")
    options = parser.parse_args()
    peer = Peer(Data(options.rows, options.seed, options.skewed, options.layout))
    for name in options.workloads:
        if name == STAR:
            print(json.dumps({"workload": name, **peer.measure_star(options.seconds)}), flush=True)
            continue
        for panels, workload in runs_of(name).items():
            figures = peer.measure(workload, options.seconds)
            print(json.dumps({"workload": name, "panels": panels, **figures}), flush=True)


if __name__ == "__main__":
    main()

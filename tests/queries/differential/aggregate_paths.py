#!/usr/bin/python3
"""Runs grouping sets and the aggregates of a group's values by every strategy, against PostgreSQL.

PostgreSQL gets the very same SQL. This suite fails unless EXPLAIN shows that each query took the
path that it is meant for.
"""

import argparse
import itertools
import re
import sys
from dataclasses import dataclass, replace
from random import Random

import psycopg2.extensions

from client import Client, encode_batch
from dashboards import Postgres
from judge import Tally, report
from model import Case, Column, Kind, Outcome, Request, Table, Value
from options import make_parser, server_for
from oracle import KINDS_BY_OID, canonical_cell
from postgres import start_postgres

ROWS = 70_000  # too many for a small call
TENANTS = 14
ONE_TENANT = "tenant = 3"
ROOMS = {
    "default": [],
    # Tables of groups and of pairs must be partitioned here.
    "small": ["--group-buffer-bytes=3M", "--arena-bytes=512K"],
}


@dataclass(frozen=True)
class Check:
    outputs: str
    rest: str = ""
    # Whether a staged call and a dedicated scan keep the values on the device.
    # None if its rows cost too much for a staged call on some devices.
    is_staged: bool | None = True
    collects: bool = True
    is_shared: bool = False
    prunes: bool = False

    def sql(self, where: str) -> str:
        return f"SELECT {self.outputs} FROM t WHERE {where} {self.rest}"


def mode(order: str) -> str:
    return f"mode() WITHIN GROUP (ORDER BY {order})"


# Every float is a multiple of a quarter, so PostgreSQL's sums are exact too.
STATES = (
    "count(*), sum(price), sum(f), min(s), max(wide), sum(wide), bit_xor(n), max(n / 7.0)::text"
)
VALUES = (
    "count(DISTINCT visitor), sum(DISTINCT n), count(DISTINCT (s, n)), "
    f"{mode('n')}, percentile_cont(0.25) WITHIN GROUP (ORDER BY f)"
)
PAIRS = ", ".join(f"(n % {a}, visitor % {b})" for a, b in itertools.product(range(2, 8), repeat=2))
CHECKS = [
    Check("a, b, grouping(a, b), count(*), sum(f)", "GROUP BY CUBE (a, b)", is_shared=True),
    Check("a, b, sum(price), sum(f)", "GROUP BY GROUPING SETS (a, b, (), a)", is_shared=True),
    Check(f"a, s, {STATES}", "GROUP BY ROLLUP (a, s)"),
    Check(
        f"a, s, wide, n / 8.0 * 2 > 0, {STATES}", "GROUP BY GROUPING SETS (1, 2, 3, 4, ())", None
    ),
    Check(
        "visitor, a, sum(price)",
        "GROUP BY ROLLUP (visitor, a) HAVING count(*) > 4 ORDER BY 3 DESC, 1, 2 LIMIT 20",
    ),
    Check(
        "visitor, big, grouping(big), sum(price)",
        "GROUP BY GROUPING SETS (1, 2) HAVING count(*) > 1 ORDER BY 4 DESC, 1, 2, 3 LIMIT 9",
        prunes=True,
    ),
    Check("count(*), sum(n)", f"GROUP BY GROUPING SETS ({PAIRS}, ())", is_staged=None),
    Check(f"a, b, grouping(b, a), {VALUES}", "GROUP BY ROLLUP (a, b)"),
    Check(f"a, s, {VALUES}", "GROUP BY GROUPING SETS (a, s, a, ()) HAVING count(*) < 1000"),
    Check(
        "visitor, count(DISTINCT n)",
        "GROUP BY ROLLUP (visitor) ORDER BY 2 DESC, 1 LIMIT 5",
        prunes=True,
    ),
    Check(
        "count(DISTINCT s), sum(DISTINCT a)",
        "GROUP BY CUBE (a, b, tenant % 2, n > 0, visitor > 99, big > 0)",
        is_staged=False,
        collects=False,
    ),
    Check("a, a > 2, count(*)", "GROUP BY ROLLUP (a, a > 2) HAVING a > 2"),
    Check("a, a::text, 'all', $$all$$ IS NULL", "GROUP BY CUBE (1, 2, 3)", is_shared=True),
    Check("count(*)", "GROUP BY (), GROUPING SETS ((), ())", is_shared=True),
    Check(VALUES),
    Check(f"sum(DISTINCT big), round(avg(DISTINCT price), 9), {mode('big DESC')}, {mode('s')}"),
    Check(
        f"a, sum(DISTINCT big), count(DISTINCT big), avg(DISTINCT n) FILTER (WHERE b)::text, "
        f"{mode('f')}, {mode('s DESC')}, {mode('visitor')} FILTER (WHERE n > 9), {mode('b')}",
        "GROUP BY a",
    ),
    Check(
        f"visitor, sum(DISTINCT n), {mode('a')}",
        "GROUP BY 1 HAVING sum(DISTINCT n) > 0 ORDER BY 3, 2 DESC, 1 LIMIT 30",
        prunes=True,
    ),
    Check(f"big, sum(DISTINCT price), {mode('n')}, count(DISTINCT (visitor, a))", "GROUP BY 1"),
    Check("a, sum(DISTINCT f), avg(DISTINCT f)", "GROUP BY a", collects=False),
    Check("b, count(DISTINCT (big, f, s)) FILTER (WHERE big IS NOT NULL)", "GROUP BY b", False),
    Check("count(DISTINCT ROW(n)), count(DISTINCT (a, b, NULL::int4))"),
    Check(
        f"a, sum(DISTINCT wide), {mode('wide')}, count(DISTINCT (wide, b)), "
        "round(avg(DISTINCT n / 3.0), 12)",
        "GROUP BY ROLLUP (a)",
        is_staged=False,
        collects=False,
    ),
    Check(
        "a, (percentile_cont(ARRAY[0.5, 0.75]) WITHIN GROUP (ORDER BY f))[2], "
        "percentile_disc('{0.1,NULL,1}'::float8[]) WITHIN GROUP (ORDER BY s DESC)::text",
        "GROUP BY ROLLUP (a)",
    ),
]


def draw_table(random: Random) -> Table:
    def column(name: str, kind: Kind, pool: list[Value], precision: int = 0) -> Column:
        values = random.choices([*pool, None], k=ROWS)
        return Column(name, kind, values, precision, 2 if precision else 0)

    bigs: list[Value] = [random.randint(-(2**63), 2**63 - 1) for _ in range(3000)]
    return Table(
        ROWS,
        [
            Column("tenant", Kind.INT4, [row * TENANTS // ROWS for row in range(ROWS)]),
            column("a", Kind.INT2, [*range(6)]),
            column("b", Kind.BOOL, [0, 1]),
            column("s", Kind.TEXT, ["", "NULL", "a b", '"q"', "x,y", *map(str, range(30))]),
            column("n", Kind.INT4, [*range(-200, 300)]),
            column("visitor", Kind.INT8, [*range(5000)]),
            column("big", Kind.INT8, [-(2**63), 2**63 - 1, *bigs]),
            column("price", Kind.NUMERIC, [*range(-999, 9999, 7)], precision=12),
            column("wide", Kind.NUMERIC, [i * 7**30 for i in range(-20, 20)], precision=34),
            column("f", Kind.FLOAT8, [i / 4 for i in range(-400, 900)]),
        ],
    )


def expect(cursor: psycopg2.extensions.cursor, sql: str) -> Case:
    cursor.execute(sql)
    kinds = [KINDS_BY_OID[column.type_code] for column in cursor.description or ()]
    rows = [list(map(canonical_cell, row, kinds)) for row in cursor.fetchall()]
    return Case(Request(sql), [Outcome([*kinds], rows)], "LIMIT" in sql, [], False)


class Suite:
    def __init__(self, table: Table, cases: dict[str, Case]) -> None:
        self._table = table
        self._cases = cases
        self._batch = encode_batch(table)
        self._tally = Tally()
        self._faults = 0

    def _compare(self, sql: str, outcome: Outcome, way: str) -> None:
        case = self._cases[sql]
        if not self._tally.add(case, [outcome]):
            print(f"MISMATCH, {way}:\n ", report(replace(self._table, columns=[]), case, [outcome]))

    def _require(self, holds: bool, what: str, sql: str, plan: str) -> None:
        if not holds:
            self._faults += 1
            print(f"MISSED {what}: {sql}\n{plan}", flush=True)

    def _run(self, client: Client, sql: str, is_resident: bool) -> str:
        """Checks the answer, and returns the plan."""
        batch = None if is_resident else self._batch
        way = "on a resident table" if is_resident else "on a batch"
        self._compare(sql, client.aggregate(Request(sql), batch)[0], way)
        (plan,) = client.aggregate(Request(f"EXPLAIN {sql}"), batch)
        return "\n".join(str(line) for (line,) in plan.rows)

    def check_dedicated(self, client: Client, has_room: bool) -> None:
        for check in CHECKS:
            sql = check.sql("true")
            plan = self._run(client, sql, is_resident=False)
            self._require("Strategy: dedicated" in plan, "a dedicated scan", sql, plan)
            if has_room:
                places = re.findall(r"Stage \d+, on the (\w+)", plan)
                self._require(
                    ("host" not in places[:-1]) == check.collects, "collecting", sql, plan
                )
                self._require(not check.prunes or "and then the host" in plan, "pruning", sql, plan)

    def check_resident(self, client: Client) -> None:
        client.store(self._table)
        for check in CHECKS:
            sql = check.sql(ONE_TENANT)
            plan = self._run(client, sql, is_resident=True)
            self._require(
                check.is_staged in (None, "Strategy: staged" in plan), "staging", sql, plan
            )
            self._run(client, check.sql("tenant < 0"), is_resident=True)
            if check.is_shared:
                sql = check.sql("true")
                plan = self._run(client, sql, is_resident=True)
                self._require("Strategy: shared" in plan, "a shared scan", sql, plan)

    def check_together(self, client: Client) -> None:
        """One message's requests share launches, and one request's calls share a scan."""
        texts = [check.sql(ONE_TENANT) for check in CHECKS]
        for sql, (outcome,) in zip(
            texts, client.send_together([*map(Request, texts)]), strict=True
        ):
            self._compare(sql, outcome, "in one message")
        bounds = Column("", Kind.INT4, [0, TENANTS] * 20)
        for check in (check for check in CHECKS if check.is_shared):
            request = Request(check.sql("tenant < $1"), len(bounds.values), [bounds])
            for bound, outcome in zip(bounds.values, client.aggregate(request, None), strict=True):
                self._compare(check.sql("true" if bound else "tenant < 0"), outcome, "as a call")

    def check_partial_states(self, client: Client) -> None:
        tenants = self._table.columns[0].values
        rows = [row for row in range(ROWS) if tenants[row] == 3]
        halves = [self._table.with_rows(rows[start::2]) for start in (0, 1)]
        for check in CHECKS:
            request = Request(check.sql(ONE_TENANT))
            named = [half.named_in(request.sql) for half in halves]
            states = [part for half in named for part in client.partial_states(half, request)]
            merged = client.merged_states(named[0], request, states)
            self._compare(request.sql, client.merge(named[0], request, merged), "from states")

    def conclude(self) -> bool:
        return self._tally.conclude() and self._faults == 0


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rooms", nargs="*", choices=ROOMS, default=[*ROOMS])
    options = parser.parse_args()

    table = draw_table(Random(options.seed))
    with start_postgres() as connection:
        Postgres(connection).load(table)
        texts = [c.sql(where) for c in CHECKS for where in ("true", ONE_TENANT, "tenant < 0")]
        suite = Suite(table, {sql: expect(connection.cursor(), sql) for sql in texts})

    for room in options.rooms:
        flags = ["--specialize=never", *ROOMS[room], *options.server_flag]
        with server_for(argparse.Namespace(**vars(options) | {"server_flag": flags})) as client:
            suite.check_dedicated(client, has_room=room == "default")
            if room == "default":
                suite.check_resident(client)
                suite.check_together(client)
                suite.check_partial_states(client)
    return 0 if suite.conclude() else 1


if __name__ == "__main__":
    sys.exit(main())

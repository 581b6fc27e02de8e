#!/usr/bin/python3
"""Compares with PostgreSQL the queries that have many keys, or keys and sums that share a base.

The queries of differential.py have at most eight keys, and seldom repeat an operand. Each query
here runs on a resident table, where it is compiled for the columns' ranges, and as a batch, where
it is not. One that groups also runs through partial states.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

import psycopg2
import psycopg2.extensions

from client import Client
from model import EXACT, STORED, TIMES, Column, Kind, Outcome, Request, Table
from options import make_parser, server_for
from oracle import KINDS_BY_OID, Oracle, canonical_cell
from postgres import start_postgres
from tables import draw_column

ROWS = 200
# Around each number of words at which the kernel cuts its tiles, and each word of NULL bits.
KEY_COUNTS = [9, 20, 40, 63, 64, 65, 128, 129, 330]
LITERALS = ["0", "1", "2", "7", "(-3)", "100", "0.5", "(-1.25)", "2147483000", "4000000000000"]
STEPS = ["{} + {}", "{} - {}", "{1} + {0}", "{1} - {0}", "{} * {}", "{}::numeric(30, 20)"]
BASES = ["{}", "{}", "{}", "({} % 7)", "abs({})", "(-{})", "({}::int8 / 3)", "(100 % {})"]
DAY_PARTS = ["dow", "isodow", "day", "doy", "week", "month", "quarter", "year", "isoyear", "decade"]
TIME_PARTS = ["hour", "minute", "second", "milliseconds", "epoch"]


@dataclass(frozen=True)
class Query:
    sql: str
    # What PostgreSQL must also sort by, to break ties as gpuagg does.
    ties: str = ""
    has_states: bool = True

    def reference(self) -> str:
        return self.sql.replace(" LIMIT", f", {self.ties} LIMIT") if self.ties else self.sql


def draw_wide_table(random: Random, key_count: int) -> Table:
    """Most rows repeat one of a few, or differ from it in just one column."""
    models = 6
    chosen = [random.randrange(models) for _ in range(ROWS)]
    changed = [random.randrange(-key_count, key_count) for _ in range(ROWS)]
    changed[:3] = [0, key_count - 2, key_count - 1]
    columns = []
    for key in range(key_count):
        column = draw_column(random, f"c{key}", random.choice(STORED), 2 * models, 0.2, wildness=1)
        rows = (
            model + (models if at == key else 0) for model, at in zip(chosen, changed, strict=True)
        )
        columns.append(replace(column, values=[column.values[row] for row in rows]))
    # Sums of these floats are exact in any order, and the rare large ones are outliers.
    floats = [float(random.randrange(9) << (0 if row % 50 else 300)) for row in range(ROWS)]
    columns.append(Column("f", Kind.FLOAT8, [*floats]))
    columns.append(Column("w", Kind.NUMERIC, [random.getrandbits(100) for _ in range(ROWS)], 38))
    columns.append(Column("v", Kind.INT4, [random.randrange(5) for _ in range(ROWS)]))
    return Table(ROWS, columns)


def wide_queries(key_count: int) -> Iterator[Query]:
    keys = ", ".join(f"c{key}" for key in range(key_count))
    yield Query(f"SELECT DISTINCT {keys} FROM t", has_states=False)
    for aggregates in [
        "count(*), sum(v), sum(f) > 1e50, max(w)",
        "count(DISTINCT v), percentile_disc(0.5) WITHIN GROUP (ORDER BY v)",
    ]:
        yield Query(f"SELECT {keys}, {aggregates} FROM t WHERE v > 0 GROUP BY {keys}")
    yield Query(f"SELECT {keys} FROM t GROUP BY {keys} ORDER BY count(*) DESC LIMIT 9", keys)


def draw_narrow_table(random: Random) -> Table:
    kinds = [*EXACT, *TIMES]
    shares = [0, 0, 0.2]
    columns = [draw_column(random, f"{k}_0", k, ROWS, random.choice(shares)) for k in kinds]
    return Table(ROWS, [*columns, Column("v", Kind.INT4, [row % 40 for row in range(ROWS)])])


def draw_forms(random: Random) -> list[str]:
    """Some linear forms of one base."""
    base = random.choice(BASES).format(f"t.{random.choice(EXACT)}_0")
    forms = []
    for _ in range(random.randint(2, 4)):
        form = base
        for _ in range(random.choice([0, 1, 1, 1, 2])):
            form = "(" + random.choice(STEPS).format(form, random.choice(LITERALS)) + ")"
        forms.append(form)
    return forms


def narrow_queries(random: Random) -> Iterator[Query]:
    for _ in range(3):
        forms = draw_forms(random)
        condition = random.choice(["", " FILTER (WHERE v % 3 = 0)"])
        sums = [f"sum({form}){condition}" for form in forms]
        outputs = ", ".join([*sums, f"count({forms[0]})", f"avg({forms[1]})::text"])
        way = random.choice(["", " DESC", " NULLS FIRST"])
        yield Query(f"SELECT {outputs} FROM t")
        yield Query(f"SELECT v, {outputs} FROM t GROUP BY v HAVING {sums[1]} > 20")
        yield Query(f"SELECT v, {outputs} FROM t GROUP BY v ORDER BY {sums[0]}{way} LIMIT 3", "v")

        forms = draw_forms(random)
        keys = ", ".join([forms[0], "v % 2", *forms[1:]])
        grouped = f"SELECT {keys}, count(*) FROM t GROUP BY {keys}"
        yield Query(f"{grouped} HAVING {forms[1]} > 2 OR count(DISTINCT v) > 3")
        yield Query(f"{grouped} ORDER BY count(*){way} LIMIT 4", keys)
        yield Query(f"{grouped} ORDER BY {forms[1]} - count(*){way} LIMIT 4", keys)
    for kind in TIMES:
        parts = random.sample(DAY_PARTS + (TIME_PARTS * 2 if kind != Kind.DATE else []), 4)
        keys = ", ".join(f"extract({part} FROM {kind}_0)" for part in parts)
        is_finite = f"{kind}_0 BETWEEN '4000-01-01 BC' AND '9999-01-01'"
        yield Query(f"SELECT {keys}, count(*) FROM t WHERE {is_finite} GROUP BY {keys}")


def expected(cursor: psycopg2.extensions.cursor, sql: str) -> Outcome:
    try:
        cursor.execute(sql)
    except psycopg2.DataError as error:
        return Outcome(error=error.diag.message_primary, sql_state=error.pgcode)
    kinds = [KINDS_BY_OID[column.type_code] for column in cursor.description or ()]
    return Outcome([*kinds], [list(map(canonical_cell, row, kinds)) for row in cursor.fetchall()])


def outcomes(client: Client, table: Table, query: Query) -> dict[str, Outcome]:
    request = Request(query.sql)
    found = {"resident": client.send_together([request])[0][0]}
    found["batch"] = client.run_in_turn(table, [request])[0][0]
    if query.has_states and found["batch"].error is None:
        table = table.named_in(query.sql)
        halves = (table.with_rows([*range(first, ROWS, 2)]) for first in range(2))
        states = [part for half in halves for part in client.partial_states(half, request)]
        found["partial states"] = client.merge(table, request, states)
    return found


def is_same(query: Query, ours: Outcome, theirs: Outcome) -> bool:
    if ours.error is not None or theirs.error is not None:
        return ours.sql_state == theirs.sql_state
    if query.ties:
        return (ours.types, ours.rows) == (theirs.types, theirs.rows)
    return ours.types == theirs.types and sorted(ours.rows, key=repr) == sorted(
        theirs.rows, key=repr
    )


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tables", type=int, default=10, help="of those with few columns")
    parser.add_argument("--keys", type=int, nargs="*", default=KEY_COUNTS, help="of wide tables")
    options = parser.parse_args()
    random = Random(options.seed)
    rounds = [(draw_wide_table(random, count), [*wide_queries(count)]) for count in options.keys]
    rounds += [
        (draw_narrow_table(random), [*narrow_queries(random)]) for _ in range(options.tables)
    ]

    compared = failed = mismatches = 0
    with start_postgres() as connection, server_for(options) as client:
        oracle, cursor = Oracle(connection), connection.cursor()
        for table, queries in rounds:
            oracle.load(table)
            client.store(table)
            for query in queries:
                theirs = expected(cursor, query.reference())
                for way, ours in outcomes(client, table, query).items():
                    # PostgreSQL's numerics have no limit on their digits.
                    if theirs.error is None and "38 digits" in (ours.error or ""):
                        continue
                    compared += 1
                    failed += theirs.error is not None
                    if is_same(query, ours, theirs):
                        continue
                    mismatches += 1
                    print(f"MISMATCH, {way}:", re.sub(r"(c\d+, ){5,}", "..., ", query.sql))
                    print(
                        "  gpuagg:",
                        ours.error or [r for r in ours.rows if r not in theirs.rows][:2],
                    )
                    print(
                        "  PostgreSQL:",
                        theirs.error or [r for r in theirs.rows if r not in ours.rows][:2],
                    )
    print(f"{compared} answers, of which {failed} are errors; {mismatches} mismatches")
    return 0 if 0 < failed < compared / 3 and mismatches == 0 else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Compares quotients with PostgreSQL's, on values at the edges of the kernel's fast paths.

The tables of differential.py seldom divide by a constant such as 100.0, and seldom have a value
where a quotient's scale changes, where it is a tie, or where it outgrows a word.
"""

import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from random import Random

import psycopg2.extensions

from model import Column, Kind, Request, Row, Table, Value, canonical
from options import make_parser, server_for
from postgres import start_postgres

ROWS = 150
MAX_DIGITS = 38
# PostgreSQL divides exactly by the first kind, unless the dividend is long.
EXACT_DIVISORS = ["100.0", "2.0", "(-8.0)", "0.25", "0.001", "1024.0", "10000.0", "3125.000", "1.0"]
OTHER_DIVISORS = ["3.0", "60.0", "9999.0", "10001.0", "0.07", "4294967297.0", "999999999999.0"]
EXPRESSIONS = [
    "x / {exact}",
    "x / {other}",
    "x / nullif(y, 0)",
    "x / {exact} / {exact}",
    "x / {other} / nullif(y, 0)",
    "y * (1 - x / {exact})",
    "x / {exact} * (y / {exact}) + k",
    "x / {exact} - y / {other}",
    "(x - y) / nullif(y, 0) * 100",
    "1 - x / nullif(y, 0)",
    "x / {other} % {exact}",
    "-abs(x / {exact})",
    "coalesce(x / nullif(y, 0), 0)",
    "CASE WHEN k < 2 THEN x / {exact} ELSE y END",
]
# {e} is an expression, and {value} the value that it has in some row.
QUERIES = [
    "SELECT id, ({e})::text, ({e})::float8 FROM t",
    "SELECT id, ({e})::text FROM t WHERE id % 16 = 0",
    "SELECT id, floor({e})::text, ceil({e})::text, round({e}, {places})::text FROM t",
    "SELECT id, ({e})::numeric(38, 1)::text FROM t",
    "SELECT id, {e} < {value}, {value} <= {e}, {e} = {rounded}, {e} > y FROM t",
    "SELECT id, {e} IN ({rounded}, 0, 0.5, -2.25, 1e19) FROM t",
    "SELECT sum({e})::text, count(DISTINCT {e}), max({e})::float8, min({e})::float8 FROM t",
    "SELECT k, sum({e})::text, avg({e})::text FROM t GROUP BY k",
    "SELECT ({e})::float8, count(*), sum({e} + 1)::text FROM t GROUP BY {e}",
]
SQUARES = "SELECT k, var_pop(x / {exact})::text, var_pop(x / {other})::text FROM t GROUP BY k"


def draw_mantissa(random: Random, digits: int) -> int:
    power = 10 ** random.randint(0, digits)
    near = random.choice(
        [
            0,
            random.randint(0, power),
            random.randint(0, power),
            random.choice([1, 2, 3, 4, 5, 8, 9, 25, 61, 101, 1025, 9999]) * power,
            2 ** random.choice([random.randint(0, 66), 31, 32, 49, 53, 63, 64]),
        ]
    )
    magnitude: int = abs(near + random.choice([-1, 0, 0, 1])) % 10**digits
    return magnitude * random.choice([1, 1, -1])


def draw_table(random: Random) -> Table:
    columns = [
        Column("id", Kind.INT4, list(range(ROWS))),
        Column("k", Kind.INT4, [random.randrange(4) for _ in range(ROWS)]),
    ]
    for name in "xy":
        digits = random.choice([2, 4, 5, 7, 8, 9, 12, 13, 15, 16, 17, 18, 20, 24])
        null_share = random.choice([0, 0, 0.2])
        values: list[Value] = [
            None if random.random() < null_share else draw_mantissa(random, digits)
            for _ in range(ROWS)
        ]
        scale = random.randint(0, 7)
        precision = max(random.choice([digits, 28]), scale)
        columns.append(Column(name, Kind.NUMERIC, values, precision, scale))
    return Table(ROWS, columns)


def load(cursor: psycopg2.extensions.cursor, table: Table) -> None:
    fields = ", ".join(f"{column.name} {column.sql_type}" for column in table.columns)
    cursor.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({fields})")
    rows = zip(*(column.texts() for column in table.columns), strict=True)
    cursor.executemany("INSERT INTO t VALUES (%s, %s, %s, %s)", list(rows))


def text_of(value: object) -> str | None:
    if isinstance(value, bool):
        return "t" if value else "f"
    if isinstance(value, float):
        return canonical(repr(value), Kind.FLOAT8)
    return None if value is None else str(value)


def ask(cursor: psycopg2.extensions.cursor, sql: str) -> list[Row]:
    cursor.execute(sql)
    return sorted(([*map(text_of, row)] for row in cursor.fetchall()), key=repr)


def draw_queries(random: Random, cursor: psycopg2.extensions.cursor) -> Iterator[str]:
    def with_divisors(template: str) -> str:
        kinds = {"exact": EXACT_DIVISORS, "other": OTHER_DIVISORS}
        return re.sub("{(exact|other)}", lambda kind: random.choice(kinds[kind[1]]), template)

    yield with_divisors(SQUARES)
    for template in EXPRESSIONS:
        e = f"({with_divisors(template)})"
        cursor.execute(f"SELECT max(abs({e})) FROM t")
        ((greatest,),) = cursor.fetchall()
        # Rounding it must not pass the digits that a numeric of a fixed scale has.
        if greatest >= Decimal(10) ** (MAX_DIGITS - 8):
            continue
        cursor.execute(f"SELECT {e}::text, round({e}, 3)::text FROM t WHERE {e} IS NOT NULL")
        literals = [row for row in cursor.fetchall() if len(row[0]) < MAX_DIGITS]
        value, rounded = random.choice([*literals, ("0", "0")])
        for query in random.sample(QUERIES, 4):
            yield query.format(e=e, value=value, rounded=rounded, places=random.randint(-2, 7))


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first table's; the next adds 1")
    parser.add_argument("--tables", type=int, default=20)
    options = parser.parse_args()

    compared = mismatches = 0
    with start_postgres() as connection, server_for(options) as client:
        cursor = connection.cursor()
        for seed in range(options.seed, options.seed + options.tables):
            random = Random(seed)
            table = draw_table(random)
            load(cursor, table)
            queries = list(draw_queries(random, cursor))
            results = client.run(table, [*map(Request, queries)])
            for sql, (outcome,) in zip(queries, results, strict=True):
                ours, theirs = sorted(outcome.rows, key=repr), ask(cursor, sql)
                compared += 1
                if outcome.error is None and ours == theirs:
                    continue
                mismatches += 1
                print(f"MISMATCH, with --seed {seed} --tables 1: {sql}")
                print("  gpuagg:", outcome.error or [row for row in ours if row not in theirs][:3])
                print("  PostgreSQL:", [row for row in theirs if row not in ours][:3])
    print(f"{compared} queries, {mismatches} mismatches")
    return 0 if compared > 0 and mismatches == 0 else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Compares intervals, times of day, uuids and enums with PostgreSQL's, in seeded queries."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from random import Random

import psycopg2
import psycopg2.extensions

from client import Client, Route
from judge import Tally, report
from model import (
    ENUM_LABELS,
    MICROS_PER_DAY,
    Case,
    Column,
    Kind,
    Outcome,
    Request,
    Table,
    Value,
    format_value,
    infinity,
    interval_value,
)
from options import make_parser, server_for
from oracle import KINDS_BY_OID, canonical_cell, unnest
from postgres import start_postgres
from tables import clustered
from terms import quoted

QUERIES_PER_TABLE = 50
TEXTS_PER_SHAPE = 8
NEW_KINDS_BY_OID = {1083: Kind.TIME, 1186: Kind.INTERVAL, 2950: Kind.UUID}
# The nil and the greatest uuid, those on either side of the sign bit, and some that share a word.
SPECIAL_UUIDS = [0, 2**128 - 1, 2**127, 2**127 - 1, 1, 2**63, 2**64, 2**64 + 1, 2**127 + 2**63]

# The ways to write each type. A name in angle brackets is an expression of that type, and the first
# list has those with no such part. # is a literal of the type.
GRAMMAR: dict[str, tuple[list[str], list[str]]] = {
    "span": (["(b - a)", "(a - b)", "(z - a)", "(a - d)", "(b - TIMESTAMP '2024-02-29')"], []),
    "interval": (
        [
            "<span>",
            "<span>",
            "v",
            "w",
            "INTERVAL #",
            "age(b, a)",
            "age(d, a::timestamptz)",
            "s::interval",
        ],
        [
            "(<interval> + <interval>)",
            "(<interval> - <interval>)",
            "(-<interval>)",
            "(<interval> * n)",
            "(n * INTERVAL #)",
            "(<interval> * f)",
            "(<interval> / <factor>)",
            "(<factor> * <interval>)",
            "(<time> - <time>)",
            "(<time>)::interval",
            "(<timestamp> - <timestamp>)",
            "age(<timestamp>, <timestamp>)",
            "date_trunc('<unit>', <interval>)",
            "coalesce(<interval>, <interval>)",
            "CASE WHEN n > 1 THEN <interval> ELSE <interval> END",
            "nullif(<interval>, <interval>)",
        ],
    ),
    "time": (
        ["c", "a::time", "z::time", "TIME #"],
        ["(<timestamp>)::time", "(<interval>)::time", "(<time> + <interval>)", "(<time> - v)"],
    ),
    "timestamp": (
        ["a", "b"],
        ["(<timestamp> + <interval>)", "(<timestamp> - <interval>)", "(d + <time>)", "(d - w)"],
    ),
    "uuid": (
        ["u", "u", "g", "UUID #", "x::uuid"],
        ["coalesce(<uuid>, <uuid>)", "CASE WHEN n > 1 THEN <uuid> ELSE # END"],
    ),
    "enum": (
        ["e", "e", "h", "coalesce(h, #::size)", "coalesce(l::size, e)"],
        ["coalesce(<enum>, #)", "CASE WHEN n > 1 THEN <enum> ELSE <enum> END", "nullif(e, #)"],
    ),
    "number": (
        [
            "extract(<unit> FROM <interval>)",
            "extract(epoch FROM <interval>)",
            "date_part('<unit>', <interval>)",
            "date_part('epoch', <interval>)",
            "extract(<clock> FROM <time>)",
            "date_part('<clock>', <time>)",
        ],
        [],
    ),
    "factor": (["2", "7", "0.5", "(-2.5)", "(1e-3::float8)", "30", "1.1"], []),
    "clock": (["microseconds", "milliseconds", "second", "minute", "hour", "epoch"], []),
    "unit": (
        [
            "microseconds",
            "milliseconds",
            "second",
            "minute",
            "hour",
            "day",
            "month",
            "quarter",
            "year",
            "decade",
            "century",
        ],
        [],
    ),
}
KINDS = {"interval": Kind.INTERVAL, "span": Kind.INTERVAL, "time": Kind.TIME}
KINDS |= {"uuid": Kind.UUID, "enum": Kind.ENUM}
# In the rest, @ is one expression of the query's type, ? another, and $1 a parameter.
CONDITIONS = [
    *(f"@ {op} {other}" for op in ("=", "<>", "<", "<=", ">", ">=") for other in "#?#"),
    "# < @",
    "@ BETWEEN # AND #",
    "@ IN (#, #, #)",
    "@ NOT IN (#, #)",
    "@ IN (#, #, NULL)",
    "@ = ANY ('{%,%}')",
    "@ IS DISTINCT FROM ?",
    "@ IS NOT NULL",
    "@ = $1",
    "@ > $1",
    "(@)::text LIKE '%1%'",
]
# These give the value itself, so equal intervals are told apart.
EXACT_QUERIES = [
    "SELECT id, @, <number> FROM t {where}",
    "SELECT id, (@)::text FROM t {where} ORDER BY @ DESC, id LIMIT 7",
    "SELECT id FROM t {where} ORDER BY @, id",
    "SELECT k, count(@), count(DISTINCT @), max(<number>) FROM t {where} GROUP BY k",
    "SELECT (@)::text, count(*) FROM t {where} GROUP BY 1",
]
# These give one of several equal values.
PICKING_QUERIES = [
    "SELECT @, count(*) FROM t {where} GROUP BY 1 ORDER BY 1",
    "SELECT DISTINCT @ FROM t {where} ORDER BY 1 DESC LIMIT 9",
    "SELECT k, percentile_disc(0.3) WITHIN GROUP (ORDER BY @) FROM t {where} GROUP BY k",
]
EXTREME_QUERIES = [
    "SELECT k, min(@), max(@) FILTER (WHERE n > 0) FROM t {where} GROUP BY k ORDER BY 2, k",
    "SELECT DISTINCT max(@) FROM t {where} GROUP BY id % 20 HAVING max(@) > #",
]
SUM_QUERIES = [
    "SELECT sum(@), avg(@), avg(@) FILTER (WHERE n > 1) FROM t {where}",
    "SELECT k, avg(@), extract(epoch FROM sum(@)) FROM t {where} GROUP BY k ORDER BY 2, k LIMIT 4",
]
INTERPOLATING_QUERIES = [
    "SELECT k, percentile_cont(0.37) WITHIN GROUP (ORDER BY @) FROM t {where} GROUP BY k",
    "SELECT percentile_cont(0.9) WITHIN GROUP (ORDER BY @ DESC) FROM t {where}",
]
# The texts of each share a plan.
SHAPES = {
    f"{subject} {test}": name
    for subject, name in {
        "u": "uuid",
        "e": "enum",
        "c": "time",
        "v": "interval",
        "b - a": "span",
    }.items()
    for test in ("= #", "<> #", ">= #", "IN (#, #, #)", "<> ALL ('{%,%,%,%,%}')")
}
# Each has the same SQLSTATE and message on any table.
ERRORS = [
    "SELECT count(*) FROM t WHERE e = 'vast'",
    "SELECT count(*) FROM t WHERE e IN ('small', 'Large')",
    "SELECT count(*) FROM t WHERE e = l",
    "SELECT count(*) FROM t WHERE e = 1",
    "SELECT e::int FROM t",
    "SELECT sum(e) FROM t",
    "SELECT min(u) FROM t",
    "SELECT count(*) FROM t WHERE u = x",
    "SELECT count(*) FROM t WHERE u = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1'",
    "SELECT count(*) FROM t WHERE c < '25:00'",
    "SELECT count(*) FROM t WHERE c < 'noon'",
    "SELECT c + c FROM t",
    "SELECT d::time FROM t",
    "SELECT extract(day FROM c) FROM t",
    "SELECT extract(week FROM v) FROM t",
    "SELECT max(TIMESTAMP 'infinity' - coalesce(a, 'epoch')) FROM t",
    "SELECT max(coalesce(v, '1 day') / 0) FROM t",
    "SELECT max(coalesce(n, 1) * 1e30 * INTERVAL '1 day') FROM t",
]


def draw_value(random: Random, kind: Kind) -> int | str:
    if kind == Kind.ENUM:
        return random.choice(ENUM_LABELS)
    if kind == Kind.UUID:
        return random.choice([*SPECIAL_UUIDS, *(random.getrandbits(128) for _ in range(9))])
    unit = random.choice([1, 1000, 10**6, 3600 * 10**6])
    if kind == Kind.TIME:
        return (
            random.choice([0, MICROS_PER_DAY, *[random.randrange(MICROS_PER_DAY)] * 6])
            // unit
            * unit
        )
    if kind == Kind.INTERVAL:
        # These repeat the same spans in different parts.
        months = random.choice([0, 0, 1, -1, 12, random.randint(-300, 300)])
        days = random.choice([0, 0, 1, 30, -30, random.randint(-400, 400)])
        micros = random.choice([0, MICROS_PER_DAY, random.randint(-(10**12), 10**12)])
        return interval_value(months, days, micros // unit * unit)
    # Many are at the ends of months, where age() borrows.
    day = random.choice([19_753, 19_782, 19_813, -1]) + random.choice(
        [0, 1, random.randint(-900, 900)]
    )
    return (
        day
        if kind == Kind.DATE
        else day * MICROS_PER_DAY + random.randrange(MICROS_PER_DAY) // unit * unit
    )


def draw_table(random: Random, rows: int) -> Table:
    def column(name: str, kind: Kind, pool: list[Value] | None = None) -> Column:
        pool = pool or [draw_value(random, kind) for _ in range(random.choice([4, 30, rows]))]
        nulls = random.choice([0, 0.2])
        values = [None if random.random() < nulls else random.choice(pool) for _ in range(rows)]
        made = Column(name, kind, values, as_dictionary=random.random() < 0.5)
        return clustered(random, made) if random.random() < 0.4 else made

    def as_text(name: str, kind: Kind) -> Column:
        return replace(column(name, kind), kind=Kind.TEXT, values=[*column(name, kind).texts()])

    kinds = dict.fromkeys("ab", Kind.TIMESTAMP) | dict.fromkeys("vw", Kind.INTERVAL)
    kinds |= dict.fromkeys("ug", Kind.UUID) | dict.fromkeys("eh", Kind.ENUM)
    kinds |= {"z": Kind.TIMESTAMPTZ, "d": Kind.DATE, "c": Kind.TIME}
    columns = {name: column(name, kind) for name, kind in kinds.items()}
    if random.random() < 0.1:
        columns["z"].values[0] = infinity(Kind.TIMESTAMPTZ)
    return Table(
        rows,
        [
            Column("id", Kind.INT4, [*range(rows)]),
            column("k", Kind.INT4, [*range(6)]),
            column("n", Kind.INT4, [*range(-3, 9)]),
            column("f", Kind.FLOAT8, [random.uniform(-9, 9) for _ in range(9)]),
            *columns.values(),
            as_text("s", Kind.INTERVAL),
            as_text("x", Kind.UUID),
            as_text("l", Kind.ENUM),
        ],
    )


class Generator:
    def __init__(self, random: Random, table: Table) -> None:
        self._random = random
        self._table = table

    def _literal(self, name: str) -> str:
        """Half are values of the table."""
        column = self._random.choice([c for c in self._table.columns if c.kind == KINDS[name]])
        value = self._random.choice(column.values) if self._random.random() < 0.5 else None
        return format_value(value or draw_value(self._random, column.kind), column.kind)

    def _expand(self, text: str, name: str, depth: int) -> str:
        text = re.sub("#", lambda _: quoted(self._literal(name)), text)
        return re.sub(r"<([a-z]+)>", lambda part: self._expression(part[1], depth), text)

    def _expression(self, name: str, depth: int) -> str:
        leaves, others = GRAMMAR[name]
        is_leaf = not others or depth == 0 or self._random.random() < 0.5
        text = self._random.choice(leaves if is_leaf else others)
        return self._expand(text, name, depth if is_leaf else depth - 1)

    def _varying(self, name: str) -> str:
        while True:
            text = self._expression(name, 2)
            if re.search(r"\b[a-z]\b", re.sub("'.*?'", "", text)):
                return text

    def _fill(self, text: str, name: str) -> str:
        text = re.sub("(?<=[{,])%", lambda _: f'"{self._literal(name)}"', text)
        text = self._expand(text, name, 1)
        return text.replace("?", self._varying(name)).replace("@", self._varying(name))

    def of_one_shape(self, condition: str, name: str) -> list[Request]:
        """Texts that differ only in their literals."""
        sql = f"SELECT count(*), sum(id) FROM t WHERE {condition}"
        return [Request(self._fill(sql, name)) for _ in range(TEXTS_PER_SHAPE)]

    def requests(self) -> Iterator[tuple[Request, bool]]:
        """Also gives whether only the spans of its intervals are certain."""
        random = self._random
        while True:
            name = random.choice([*KINDS, "interval"])
            picking = PICKING_QUERIES + (EXTREME_QUERIES if name != "uuid" else [])
            queries = EXACT_QUERIES + picking
            queries += SUM_QUERIES * 2 if name in ("interval", "span", "time") else []
            queries += INTERPOLATING_QUERIES if name in ("span", "time") else []
            query = random.choice(queries)
            tested, condition = random.choice([*KINDS]), random.choice(CONDITIONS)
            if tested == "interval" and "text" in condition or random.random() < 0.3:
                condition = "true"
            parts = [self._fill(query, name), self._fill(condition, tested)]
            sql = parts[0].replace("{where}", f"WHERE {parts[1]}")
            request = Request(sql)
            if "$1" in sql:
                values: list[Value] = [self._literal(tested) for _ in range(3)]
                request = Request(sql, len(values), [Column("", Kind.TEXT, values)])
            yield request, name == "interval" and query in picking


def span_of(text: str) -> str:
    days = {"year": 360, "mon": 30, "day": 1}
    span = sum(int(n) * days[unit] for n, unit in re.findall(r"(-?\d+) (year|mon|day)", text))
    span *= MICROS_PER_DAY
    if time := re.search(r"(-?)(\d+):(\d+):(\d+)\.?(\d*)", text):
        seconds = (int(time[2]) * 60 + int(time[3])) * 60 + int(time[4])
        span += (seconds * 10**6 + int(time[5].ljust(6, "0"))) * (-1 if time[1] else 1)
    return str(span)


def by_spans(outcome: Outcome) -> Outcome:
    def cell(text: str | None, kind: str) -> str | None:
        return span_of(text) if text and kind == Kind.INTERVAL else text

    return replace(outcome, rows=[[*map(cell, row, outcome.types)] for row in outcome.rows])


class Oracle:
    def __init__(self, connection: psycopg2.extensions.connection) -> None:
        self._kinds = KINDS_BY_OID | NEW_KINDS_BY_OID
        as_text = psycopg2.extensions.new_type((*self._kinds,), "AS_TEXT", lambda text, _: text)
        psycopg2.extensions.register_type(as_text, connection)
        self._cursor = connection.cursor()
        self._cursor.execute(f"CREATE TYPE size AS ENUM ({', '.join(map(quoted, ENUM_LABELS))})")

    def load(self, table: Table) -> None:
        names, types = [c.name for c in table.columns], [c.sql_type for c in table.columns]
        rows = unnest(names, types, [c.texts() for c in table.columns])
        self._cursor.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT * FROM {rows}")

    def outcome(self, request: Request, call: int) -> Outcome:
        sql = request.sql
        for parameter in request.parameters:
            sql = sql.replace("$1", quoted(str(parameter.values[call])))
        try:
            self._cursor.execute(sql)
        except (psycopg2.DataError, psycopg2.ProgrammingError, psycopg2.NotSupportedError) as error:
            return Outcome(error=error.diag.message_primary, sql_state=error.pgcode)
        # An enum comes back as text.
        kinds = [self._kinds.get(c.type_code, Kind.TEXT) for c in self._cursor.description or ()]
        return Outcome([*kinds], [[*map(canonical_cell, row, kinds)] for row in self._cursor])


def count_shape_faults(oracle: Oracle, client: Client, table: Table, generator: Generator) -> int:
    faults = 0
    for condition, name in SHAPES.items():
        requests = generator.of_one_shape(condition, name)
        plans = client.plans_made()
        answers = [ours.rows for (ours,) in client.run_in_turn(table, requests)]
        plans = client.plans_made() - plans
        if plans > 2 or answers != [oracle.outcome(request, 0).rows for request in requests]:
            faults += 1
            print(f"{requests[0].sql} and its like took {plans} plans, and gave {answers}")
    return faults


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first table's; the next adds 1")
    parser.add_argument("--queries", type=int, default=600)
    parser.add_argument("--rows", type=int, nargs="+", default=[9, 70, 300], help="table sizes")
    options = parser.parse_args()
    tally = Tally()
    faults = 0
    with start_postgres() as connection, server_for(options) as client:
        oracle = Oracle(connection)
        for seed in range(options.seed, options.seed + options.queries // QUERIES_PER_TABLE):
            random = Random(seed)
            table = draw_table(random, random.choice(options.rows))
            oracle.load(table)
            requests = Generator(random, table).requests()
            drawn = [next(requests) for _ in range(QUERIES_PER_TABLE)]
            results = client.run(table, [request for request, _ in drawn])
            for (request, is_by_span), actual in zip(drawn, results, strict=True):
                expected = [oracle.outcome(request, call) for call in range(request.call_count)]
                if is_by_span:
                    expected, actual = [*map(by_spans, expected)], [*map(by_spans, actual)]
                is_ordered = bool(re.search(r"ORDER BY (?!.*\) FROM)", request.sql))
                # An infinite time may be subtracted in a row that either engine could skip.
                is_infinite = any("infinite" in (o.error or "") for o in expected + actual)
                case = Case(
                    request,
                    expected,
                    is_ordered,
                    ["infinite", "interval out of range"],
                    is_infinite,
                )
                if not tally.add(case, actual):
                    print(f"MISMATCH, with --seed {seed}:\n ", report(table, case, actual))
        if options.route != Route.SHARED:
            faults += count_shape_faults(oracle, client, table, Generator(random, table))
            errors = [Request(sql) for sql in ERRORS]
            for request, (ours,) in zip(errors, client.run(table, errors), strict=True):
                theirs = oracle.outcome(request, 0)
                if not theirs.error or (ours.error, ours.sql_state) != (
                    theirs.error,
                    theirs.sql_state,
                ):
                    faults += 1
                    print(f"{request.sql}: {ours}, but PostgreSQL gives {theirs}")
    return 0 if tally.conclude() and faults == 0 else 1


if __name__ == "__main__":
    sys.exit(main())

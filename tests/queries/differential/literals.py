#!/usr/bin/python3
"""Checks that texts which share a plan, since only their literals differ, get their own answers.

Each seeded shape is sent with several draws of its literals, on a resident table. The answers must
be PostgreSQL's. They must also be those of a scan, which is planned as it stands, down to the
message and the position of an error. The general queries of differential.py are checked against a
scan too, with some of their digits changed.
"""

import itertools
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from random import Random

from client import Client, Route
from judge import Tally, report
from model import FLOATS, INTEGERS, TIMES, Column, Kind, Outcome, Request, Table
from options import make_parser, server_for
from oracle import Oracle
from postgres import start_postgres
from queries import COUNT, Aggregate, Query, draw_queries
from tables import draw_column, draw_table
from terms import EARLY_CONSTANT_LIMITS, NUMERIC_LIMITS, Term, quoted, verbatim

ROW_COUNTS = [9, 33, 100]
SHAPES_PER_TABLE = 12
GENERAL_QUERIES_PER_TABLE = 4
DRAWS = 8
# More would mean that the plans were seldom shared, and so that little was checked.
MOST_PLANS_PER_TEXT = 0.65
OPERATORS = ["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"]
ODD_NUMBERS = ["2147483648", "-2147483648", "32768", "9223372036854775808", "1e3", "0.125", "1e40"]
ODD_TIMES = ["2025-02-30", "infinity", "1970-01-01 00:00:00.5", "soon", "2000-01-01 03:00+03"]

# Writes one part of a shape, with new literals each time.
Writer = Callable[[], str]


def value_writer(random: Random, column: Column) -> Writer:
    """Most values are the column's own."""
    others = draw_column(random, "", column.kind, 5, 0)
    texts = [text for text in column.texts() if text is not None] or others.texts()
    odd = ODD_TIMES if column.kind in TIMES else [*ODD_NUMBERS, *others.texts()]
    return lambda: str(random.choice(odd if random.random() < 0.04 else texts))


def literal_writer(random: Random, column: Column, is_plain: bool = False) -> Writer:
    value = value_writer(random, column)
    forms = ["{quoted}"]
    if column.kind in [*INTEGERS, *FLOATS, Kind.NUMERIC]:
        forms += ["{bare}"] * 3
        if not is_plain:
            forms += ["{bare}::numeric", "{quoted}::numeric", "{bare}::float8", "{bare}::int8"]
            forms += ["({bare})::numeric(30, 1)", "{bare} + {small}", "{small}.{small}"]
    elif column.kind in TIMES and not is_plain:
        forms += ["DATE {quoted}", "{quoted}::timestamp", "{quoted}::timestamptz"]
        forms += ["{quoted}::date + {small}", "{quoted}::date + INTERVAL '30 days'"]
        forms += ["date_trunc('month', {quoted}::timestamp)"]
    elif column.kind == Kind.TEXT and not is_plain:
        forms += ["{quoted}::text", "{quoted}::varchar(2)"]
    form = random.choice(forms)

    def write() -> str:
        text = value()
        bare = text if re.search(r"\d", text) else "0"
        # The server's numerics have no NaN or infinity.
        if form == "{quoted}::numeric":
            text = bare
        return form.format(quoted=quoted(text), bare=bare, small=random.randrange(4))

    return write


def list_writer(random: Random, column: Column) -> Writer:
    form = random.choice(["IN ({})", "NOT IN ({})", "= ANY(ARRAY[{}]::{}[])", "= ANY({})"])
    is_plain = random.random() < 0.8
    member = literal_writer(random, column, is_plain)
    value = value_writer(random, column)
    lengths = random.choice([[2, 3, 4], [5, 7, 8], [1, 2, 40]]) if is_plain else [3]

    def write() -> str:
        count = random.choice(lengths)
        if form != "= ANY({})":
            return form.format(", ".join(member() for _ in range(count)), column.kind)
        elements = ('"' + re.sub(r'(["\\])', r"\\\1", value()) + '"' for _ in range(count))
        return form.format(quoted("{" + ",".join(elements) + "}"))

    return write


def test_writer(random: Random, column: Column, name: str) -> Writer:
    literal = literal_writer(random, column)
    operator = random.choice(OPERATORS)
    match random.randrange(9):
        case 0 | 1:
            members = list_writer(random, column)
            return lambda: f"{name} {members()}"
        case 2:
            between = random.choice(["BETWEEN", "NOT BETWEEN", "BETWEEN SYMMETRIC"])
            return lambda: f"{name} {between} {literal()} AND {literal()}"
        case 3:
            return lambda: f"{literal()} {operator} {name}"
        case 4:
            return lambda: f"CASE {name} WHEN {literal()} THEN false ELSE true END"
        case 5 | 6 if column.kind == Kind.TEXT:
            value = value_writer(random, column)
            return lambda: f"{name} LIKE {quoted(value()[:2] + '%%')}"
        case _:
            return lambda: f"{name} {operator} {literal()}"


def condition_writer(random: Random, table: Table) -> Writer:
    form = random.choice(["{}", "{}", "NOT ({})", "{} OR {}", "({} OR {}) AND NOT ({})"])
    columns = random.choices(table.columns, k=form.count("{}"))
    tests = [test_writer(random, column, column.name) for column in columns]
    return lambda: form.format(*(test() for test in tests))


def condition(sql: str) -> Term:
    return verbatim(Kind.BOOL, sql).limited_by(EARLY_CONSTANT_LIMITS | NUMERIC_LIMITS)


def draw_shape(random: Random, table: Table) -> list[Query]:
    """Returns queries that differ only in their literals."""
    where = condition_writer(random, table)
    key = random.choice([column for column in table.columns if column.kind != Kind.NUMERIC])
    having = test_writer(random, key, key.name)
    clause = random.choice(["where", "where", "filter", "having", "limit"])
    call_count = random.choice([1, 1, 1, 2])

    def write() -> Query:
        keys = [verbatim(key.kind, key.name)]
        outputs = [replace(keys[0], reference="k0"), replace(COUNT, reference="a0")]
        query = Query(outputs, True, keys, [Aggregate(COUNT)], call_count=call_count)
        if clause == "filter":
            # The two are often alike, and then share their parameters.
            first = where()
            tests = [first, first if random.random() < 0.7 else where()]
            calls = [
                replace(condition(f"count(*) FILTER (WHERE {t})"), kind=Kind.INT8) for t in tests
            ]
            outputs = [replace(call, reference=f"a{i}") for i, call in enumerate(calls)]
            return replace(query, outputs=outputs, aggregates=[*map(Aggregate, calls)])
        if clause == "having":
            form = f"count(*) > {random.randrange(4)} OR {having()}"
            reference = form.replace("count(*)", "a0").replace(key.name, "k0")
            return replace(query, having=replace(condition(form), reference=reference))
        query = replace(query, where=condition(where()))
        if clause == "limit":
            return replace(query, limit=random.randrange(5), offset=random.randrange(3))
        return query

    return [write() for _ in range(DRAWS)]


def with_other_digits(random: Random, request: Request) -> Request:
    def change(digit: re.Match[str]) -> str:
        return str(random.randrange(10)) if random.random() < 0.2 else digit[0]

    # Most queries then keep the literals of their outputs, which are not lifted.
    head, where, tail = request.sql.partition(" WHERE ")
    return replace(request, sql=head + where + re.sub(r"(?<![a-z_$])\d", change, tail))


def is_as_scanned(client: Client, table: Table, request: Request, outcome: Outcome) -> bool:
    scanned = client.scan(table.named_in(request.sql), request.with_calls([0]))
    # Which of several rows' errors a query reports depends on how its rows were cut up.
    have_row_errors = all(each.error and not each.position for each in (outcome, scanned))
    in_order = [replace(each, rows=sorted(each.rows, key=repr)) for each in (outcome, scanned)]
    if have_row_errors or in_order[0] == in_order[1]:
        return True
    print(f"MISMATCH: {request}\n  lifted: {outcome}\n  as it stands: {scanned}", flush=True)
    return False


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first table's; the next adds 1")
    parser.add_argument("--tables", type=int, default=10)
    parser.set_defaults(route=Route.RESIDENT)
    options = parser.parse_args()

    tally = Tally()
    is_right = True
    texts = plans = 0
    with start_postgres() as connection, server_for(options) as client:
        oracle = Oracle(connection)
        for seed in range(options.seed, options.seed + options.tables):
            random = Random(seed)
            table = draw_table(random, ROW_COUNTS)
            queries = [q for _ in range(SHAPES_PER_TABLE) for q in draw_shape(random, table)]
            cases = [oracle.case(table, query) for query in queries]
            requests = [case.request for case in cases]
            plans -= client.plans_made()
            results = client.run_in_turn(table, requests)
            plans += client.plans_made()
            texts += len({request.sql for request in requests})
            for case, outcomes in zip(cases, results, strict=True):
                if not tally.add(case, outcomes):
                    print(f"MISMATCH, with --seed {seed}:\n ", report(table, case, outcomes))

            drawn = (query.request() for query in draw_queries(random, table))
            wanted = (r for r in drawn if " WHERE " in r.sql and r.call_count == 1)
            general = [
                with_other_digits(random, request)
                for request in itertools.islice(wanted, GENERAL_QUERIES_PER_TABLE)
                for _ in range(DRAWS)
            ]
            results += client.run_in_turn(table, general)
            for request, outcomes in zip(requests + general, results, strict=True):
                is_right &= is_as_scanned(client, table, request, outcomes[0])
    print(f"{texts} texts took {plans} plans")
    return 0 if all([tally.conclude(), is_right, plans <= MOST_PLANS_PER_TEXT * texts]) else 1


if __name__ == "__main__":
    sys.exit(main())

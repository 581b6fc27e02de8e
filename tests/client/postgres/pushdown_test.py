#!/usr/bin/python3
"""Runs the differential test's queries on a foreign table and on the local one.

Answers must be the same text, of the same types. A float aggregate may be the exact one instead.
"""

import argparse
import collections
import itertools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

import psycopg2
import psycopg2.extensions

from cluster import start_cluster
from model import FLOATS, Kind, Row, Table
from oracle import KINDS_BY_OID, Oracle, canonical_cell, literal, unnest
from queries import Query, draw_queries
from tables import ROW_COUNTS, draw_table
from terms import Term

QUERIES_PER_TABLE = 40
# An array of percentiles is compared as its text.
ARRAY_OIDS = (1000, 1005, 1007, 1009, 1015, 1016, 1022, 1115, 1182, 1185)
KINDS = KINDS_BY_OID | dict.fromkeys(ARRAY_OIDS, Kind.TEXT)
ZONES = ["UTC", "UTC", "America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe", "Etc/GMT-3"]
# The generator rounds floats to some places, as the server can.
FUNCTIONS = """
CREATE FUNCTION round_float(x numeric, n int4) RETURNS numeric IMMUTABLE RETURN round(x, n);
CREATE FUNCTION round(x float8, n int4) RETURNS float8 IMMUTABLE RETURN round_float(x, n);
CREATE FUNCTION round(x int2, n int4) RETURNS numeric IMMUTABLE RETURN round(x::numeric, n);
CREATE FUNCTION round(x int4, n int4) RETURNS numeric IMMUTABLE RETURN round(x::numeric, n);
CREATE FUNCTION round(x int8, n int4) RETURNS numeric IMMUTABLE RETURN round(x::numeric, n);
"""
# What docs/postgres.md gives as limits.
LIMITS = re.compile(r"timestamp out of range|SQL text")
# The generator guards only a numeric divisor with NULLIF, which the extension spells as a CASE.
QUOTIENT, PUSHED_QUOTIENT = "/ NULLIF(", "/ CASE WHEN"

SAME, EXACT, SAME_ERROR = "same rows", "same but for an exact float", "same error"
WITHOUT_ARITHMETIC = "same rows once numeric_arithmetic is off"
OTHER_ERROR, ORDER, LIMIT = "both failed, differently", "error by order of evaluation", "limit"
MISMATCH = "MISMATCH"


@dataclass(frozen=True)
class Answer:
    kinds: list[Kind] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    error: str = ""
    state: str = ""
    hint: str = ""


def without_median(sql: str) -> str:
    return sql.replace("median(", "percentile_cont(0.5) WITHIN GROUP (ORDER BY ")


def settled(query: Query) -> Query:
    """PostgreSQL leaves ties open, and a foreign table has no row ranges."""
    ties = [(term, "") for term in query.outputs if term.varies]
    order = [*query.order, *ties] if query.order or query.is_cut else []
    return replace(query, order=order, ranges=[])


def divides(query: Query) -> bool:
    """Whether it has a quotient of numerics where pushing that saves fetching rows or groups."""
    terms = [query.where, query.having, *query.keys]
    terms += [aggregate.call for aggregate in query.used_aggregates().values()]
    terms += [term for term, _ in query.order if query.limit]
    return any(term and term.varies and QUOTIENT in term.sql for term in terms)


def chosen_queries(random: Random, table: Table, share_dividing: float) -> Iterator[Query]:
    queries = draw_queries(random, table)
    for _ in range(QUERIES_PER_TABLE):
        yield next(filter(divides, queries) if random.random() < share_dividing else queries)


def without_negative_zero(table: Table) -> Table:
    columns = [
        replace(column, values=[0.0 if value == 0 else value for value in column.values])
        if column.kind in FLOATS
        else column
        for column in table.columns
    ]
    return replace(table, columns=columns)


def comparable(query: Query, rows: list[Row]) -> list[Row]:
    # The server's zero has no sign.
    rows = [["0" if cell == "-0" else cell for cell in row] for row in rows]
    return rows if query.order else sorted(rows, key=repr)


class Session:
    def __init__(self, cursor: Any, address: str) -> None:
        self.cursor = cursor
        self.oracle = Oracle(cursor.connection)
        as_text = psycopg2.extensions.new_type(ARRAY_OIDS, "ARRAY_TEXT", lambda text, _: text)
        psycopg2.extensions.register_type(as_text, cursor.connection)
        cursor.execute(FUNCTIONS + "CREATE EXTENSION gpuagg_fdw")
        cursor.execute(
            f"CREATE SERVER gpu FOREIGN DATA WRAPPER gpuagg_fdw OPTIONS (address '{address}')"
        )

    def load(self, table: Table, random: Random) -> None:
        names = [column.name for column in table.columns]
        types = [column.sql_type for column in table.columns]
        declared = [t if random.random() < 0.7 else t.partition("(")[0] for t in types]
        self.cursor.execute(f"""
            RESET search_path;
            DROP SCHEMA IF EXISTS plain, fast CASCADE;
            CREATE SCHEMA plain;
            CREATE SCHEMA fast;
            CREATE TABLE plain.t ({", ".join(map("{} {}".format, names, declared))});
            INSERT INTO plain.t
              SELECT * FROM {unnest(names, types, [column.texts() for column in table.columns])};
            SET timezone = '{random.choice(ZONES)}';
            SET plan_cache_mode = force_{random.choice(["generic", "custom"])}_plan""")
        for name, declared_type in zip(names, declared, strict=True):
            if declared_type == "numeric" and random.random() < 0.7:
                self.cursor.execute(f"UPDATE plain.t SET {name} = trim_scale({name})")
        self.cursor.execute("""
            SELECT gpuagg_load('gpu', 't', 'TABLE plain.t');
            IMPORT FOREIGN SCHEMA gpuagg FROM SERVER gpu INTO fast;
            ANALYZE plain.t, fast.t""")

    def run(self, schema: str, query: Query, call: int, sql: str, prefix: str = "") -> Answer:
        # One sent as text takes its type from its use, if it has any.
        used = re.findall(r"\$(\d+)", sql)
        types = ", ".join(
            "unknown" if p.kind == Kind.TEXT and str(i) in used else p.kind
            for i, p in enumerate(query.parameters, 1)
        )
        values = ", ".join(literal(p.texts()[call]) for p in query.parameters)
        try:
            self.cursor.execute(f"SET search_path = {schema}, public; DEALLOCATE ALL")
            self.cursor.execute(f"PREPARE q{f'({types})' if values else ''} AS {sql}")
            self.cursor.execute(f"{prefix} EXECUTE q{f'({values})' if values else ''}")
        except psycopg2.DatabaseError as error:
            if self.cursor.connection.closed:
                raise
            message, hint = error.diag.message_primary, error.diag.message_hint or ""
            return Answer(error=message, state=error.pgcode, hint=hint)
        kinds = [KINDS[column.type_code] for column in self.cursor.description]
        return Answer(kinds, comparable(query, [list(row) for row in self.cursor.fetchall()]))

    def is_exact(self, table: Table, query: Query, call: int, answer: Answer) -> bool:
        """Whether it is what PostgreSQL gives if its float aggregates are made exact."""
        aggregates = list(query.aggregates)
        narrow = []
        for i, aggregate in enumerate(aggregates):
            if aggregate.exact_function is None:
                continue
            sql = aggregate.call.sql
            kinds = self.run("plain", query, call, f"SELECT {sql} FROM t LIMIT 0").kinds
            if kinds == [Kind.FLOAT4]:
                narrow.append(f"a{i}")
            if kinds and kinds[0] in FLOATS:
                aggregates[i] = replace(aggregate, takes_floats=True)
            else:
                native = replace(aggregate.call, reference=sql)
                aggregates[i] = replace(aggregate, call=native, exact_function=None)
        if not any(aggregate.exact_function for aggregate in aggregates):
            return False

        def narrowed(term: Term) -> Term:
            pattern = rf"\b({'|'.join(narrow) or '(?!)'})\b"
            reference = term.reference.replace(" + 0::float8", " + 0::float4")
            return replace(term, reference=re.sub(pattern, r"\1::float4", reference))

        query = replace(
            query,
            aggregates=aggregates,
            outputs=[narrowed(term) for term in query.outputs],
            having=query.having and narrowed(query.having),
            order=[(narrowed(term), way) for term, way in query.order],
        )
        self.cursor.execute("RESET search_path")
        exact = self.oracle.case(table, query).expected[call]
        if exact.error or answer.error:
            return bool(exact.error and answer.error)
        rows = [list(map(canonical_cell, row, answer.kinds)) for row in answer.rows]
        return comparable(query, rows) == comparable(query, exact.rows)

    def judge(self, table: Table, query: Query, call: int, sql: str) -> tuple[str, str]:
        local = self.run("plain", query, call, sql)
        foreign = self.run("fast", query, call, sql)
        same = SAME
        if "numeric_arithmetic" in foreign.hint:
            self.cursor.execute("ALTER SERVER gpu OPTIONS (ADD numeric_arithmetic 'false')")
            foreign = self.run("fast", query, call, sql)
            self.cursor.execute("ALTER SERVER gpu OPTIONS (DROP numeric_arithmetic)")
            same = WITHOUT_ARITHMETIC
        if local.error and foreign.error:
            verdict = SAME_ERROR if local.state == foreign.state else OTHER_ERROR
        elif local == foreign:
            verdict = same
        elif self.is_exact(table, query, call, foreign):
            verdict = EXACT
        elif LIMITS.search(foreign.error):
            verdict = LIMIT
        elif (local.state + foreign.state).startswith(("22", "0A")) and (
            query.is_cut or query.having or any(term.may_skip_errors for term in query.terms())
        ):
            verdict = ORDER
        else:
            verdict = MISMATCH
        pairs = itertools.zip_longest(local.rows, foreign.rows)
        rows = next((pair for pair in pairs if pair[0] != pair[1]), (None, None))
        return verdict, f"local: {local.error or rows[0]}\n  foreign: {foreign.error or rows[1]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first table's; the next adds 1")
    parser.add_argument("--tables", type=int, default=30)
    parser.add_argument(
        "--dividing",
        type=float,
        default=0.25,
        help="the share of queries that must divide numerics",
    )
    parser.add_argument("--show-unverified", action="store_true")
    options = parser.parse_args()
    unverified = [OTHER_ERROR, ORDER, LIMIT]
    verdicts: collections.Counter[str] = collections.Counter()
    grouped = pushed = dividing = divided = 0
    # A local float sum depends on the order of its rows, which a sort on one side would change.
    with start_cluster("jit=off", "enable_sort=off") as cluster:
        session = Session(cluster.connect(), cluster.serve("--small").address)
        for seed in range(options.seed, options.seed + options.tables):
            random = Random(seed)
            table = without_negative_zero(draw_table(random, ROW_COUNTS))
            queries = list(chosen_queries(random, table, options.dividing))
            session.load(table, random)
            for query in map(settled, queries):
                sql = without_median(query.request().sql)
                plan = session.run("fast", replace(query, order=[]), 0, sql, "EXPLAIN VERBOSE")
                lines = [str(row[0]) for row in plan.rows]
                grouped += query.is_grouped
                pushed += query.is_grouped and any("Foreign Scan  (" in line for line in lines)
                remote = [line.strip() for line in lines if "Remote SQL" in line]
                dividing += divides(query)
                divided += divides(query) and any(PUSHED_QUOTIENT in line for line in remote)
                for call in range(query.call_count):
                    verdict, answers = session.judge(table, query, call, sql)
                    verdicts[verdict] += 1
                    if verdict == MISMATCH or (options.show_unverified and verdict in unverified):
                        values = [parameter.texts()[call] for parameter in query.parameters]
                        print(f"{verdict}, with --seed {seed} --tables 1:", sql, values, sep="\n  ")
                        print("", *remote, answers, sep="\n  ", flush=True)
    for verdict, count in verdicts.most_common():
        print(f"{count:8} {verdict}")
    print(f"{pushed} of {grouped} aggregations were pushed down")
    print(f"{divided} of {dividing} queries that divide numerics did so on the server")
    is_thorough = (
        verdicts[SAME] > 0.6 * verdicts.total()
        and sum(verdicts[verdict] for verdict in unverified) < 0.05 * verdicts.total()
        and pushed > 0.4 * grouped
        and divided > 0.4 * dividing
    )
    return 0 if is_thorough and verdicts[MISMATCH] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/python3
"""Compares joins and subqueries with PostgreSQL, on several resident tables.

Each seed makes a star of tables. Its queries run again after rows are appended and tables are
replaced, which a cached plan or index must notice. At last a key is made to repeat.
"""

import collections
import io
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import grpc
import psycopg2
import psycopg2.extensions

from client import Client, Route
from join_queries import VARIANTS, Construct, JoinQuery, QueryBuilder
from join_tables import FACTS, Resident, draw_star
from judge import Tally, report
from model import FLOATS, TIMES, Case, Column, Kind, Outcome, Request, Table, canonical
from options import make_parser, server_for
from oracle import KINDS_BY_OID, canonical_cell
from postgres import start_postgres

# The last is too many rows for a small call.
FACT_ROWS = [200, 900, 30, 4000, 70_000]
MESSAGE_QUERIES = 16
VERSIONS = 40


def copy_texts(column: Column) -> list[str]:
    """Writes each different value only once, since times are slow to write."""
    values = [*dict.fromkeys(column.values)]
    texts = dict(zip(values, replace(column, values=values).texts(), strict=True))
    return [r"\N" if (text := texts[value]) is None else text for value in column.values]


class Postgres:
    def __init__(self, connection: psycopg2.extensions.connection) -> None:
        as_text = psycopg2.extensions.new_type((*KINDS_BY_OID,), "AS_TEXT", lambda text, _: text)
        psycopg2.extensions.register_type(as_text, connection)
        self._cursor = connection.cursor()
        self._cursor.execute(
            "SET work_mem = '64MB'; SET max_parallel_workers_per_gather = 0; "
            "SET enable_nestloop = off; SET enable_mergejoin = off; "
            "SET default_statistics_target = 5"
        )

    def create(self, resident: Resident) -> None:
        fields = ", ".join(f"{column.name} {column.sql_type}" for column in resident.table.columns)
        self._cursor.execute(
            f"DROP TABLE IF EXISTS {resident.name}; CREATE UNLOGGED TABLE {resident.name} "
            f"({fields}, PRIMARY KEY ({', '.join(resident.primary_key)}))"
        )

    def append(self, name: str, rows: Table) -> None:
        lines = map("\t".join, zip(*map(copy_texts, rows.columns), strict=True))
        self._cursor.copy_expert(f"COPY {name} FROM STDIN", io.StringIO("\n".join(lines)))
        self._cursor.execute(f"ANALYZE {name}")

    def outcome(self, sql: str) -> Outcome:
        try:
            self._cursor.execute(sql)
        except psycopg2.Error as error:
            # The only error that a query is meant to have is a scalar subquery's.
            if error.pgcode != "21000":
                raise RuntimeError(sql) from error
            return Outcome(error=error.diag.message_primary, sql_state=error.pgcode)
        kinds = [KINDS_BY_OID[column.type_code] for column in self._cursor.description or ()]
        return Outcome([*kinds], [[*map(canonical_cell, row, kinds)] for row in self._cursor])

    def cases(self, query: JoinQuery) -> list[Case]:
        outcomes = (self.outcome(query.text(variant)) for variant in range(VARIANTS))
        return [
            Case(r, [next(outcomes) for _ in range(r.call_count)], query.is_ordered, [], False)
            for r in query.requests()
        ]


def key_texts(row: Table, key: list[str]) -> list[str]:
    """Gives what a message must show of a row's key, whatever type the join compares it in."""
    columns = [c for c in row.columns if c.name in key and c.kind not in (*FLOATS, Kind.BOOL)]
    texts = [(canonical(str(column.texts()[0]), column.kind), column.kind) for column in columns]
    return [text[:10] if kind in TIMES else text.split("'")[0][:20] for text, kind in texts]


class Suite:
    def __init__(self, postgres: Postgres, client: Client, without: set[Construct]) -> None:
        self._postgres = postgres
        self._client = client
        self._without = without
        self._tally = Tally()
        # The queries with each construct that have given rows.
        self._seen: collections.Counter[Construct] = collections.Counter()
        self._faults = 0

    def _replace(self, resident: Resident, rows: list[int], order_by: list[str]) -> None:
        table = resident.table.with_rows(rows)
        self._postgres.create(resident)
        self._postgres.append(resident.name, table)
        self._client.put(resident.name, "REPLACE", table, order_by)

    def _append(self, name: str, rows: Table) -> None:
        self._postgres.append(name, rows)
        self._client.put(name, "APPEND", rows)

    def _draw(self, random: Random, residents: list[Resident], count: int) -> list[JoinQuery]:
        queries: list[JoinQuery] = []
        while len(queries) < count:
            query = QueryBuilder(random, residents).draw()
            if not query.constructs & self._without:
                queries.append(query)
        return queries

    def _compare(self, queries: list[JoinQuery], label: str) -> None:
        for start in range(0, len(queries), MESSAGE_QUERIES):
            batch = queries[start : start + MESSAGE_QUERIES]
            cases = [(query, case) for query in batch for case in self._postgres.cases(query)]
            requests = [case.request for _, case in cases]
            try:
                results = self._client.send_together(requests)
            except grpc.RpcError as error:
                texts = "\n".join(request.sql for request in requests)
                raise RuntimeError(f"with {label}, the server failed on one of\n{texts}") from error
            for (query, case), outcomes in zip(cases, results, strict=True):
                if not self._tally.add(case, outcomes):
                    text = report(Table(0, []), case, outcomes)
                    print(f"MISMATCH, with {label}:\n  {text}", flush=True)
                if case.expected[0].rows:
                    self._seen.update(query.constructs)

    def _check_repeated_key(self, random: Random, dimension: Resident, label: str) -> None:
        table, name, key = dimension.table, dimension.name, dimension.key
        key_columns = [column for column in table.columns if column.name in key]
        rows = [r for r in range(table.row_count) if None not in [c.values[r] for c in key_columns]]
        copy = table.with_rows([random.choice(rows)])
        copy.columns[0].values[0] = table.row_count
        equal = " AND ".join(f"f.{column} = d.{column}" for column in key)
        totals = "SELECT count(*), sum(f.id)"
        joins = [
            f"{totals}, sum(d.id) FROM {FACTS} f {join} {name} d ON {equal}"
            for join in ("LEFT JOIN", "JOIN")
        ]
        exists = f"{totals} FROM {FACTS} f WHERE EXISTS (SELECT 1 FROM {name} d WHERE {equal})"
        queries = [JoinQuery(sql, [], True, frozenset()) for sql in [*joins, exists]]

        self._replace(replace(dimension, primary_key=["id"]), [*range(table.row_count)], [])
        self._compare(queries, f"{label}, before a key repeats")
        self._append(name, copy)
        self._compare(queries[-1:], f"{label}, while a key repeats")
        (left,), (inner,) = self._client.send_together([*map(Request, joins)])
        # An inner join may look up either side, so it may blame the facts, or find that it works.
        is_right = left.sql_state == "0A000" and all(
            part in str(left.error) for part in [name, *key_texts(copy, key)]
        )
        is_right &= inner.sql_state == "0A000" or inner == self._postgres.outcome(joins[1])
        if not is_right:
            self._faults += 1
            print(f"MISMATCH, with {label}:\n  {joins[0]}\n  repeats {key_texts(copy, key)}")
            print(f"  left join: {left}\n  inner join: {inner}", flush=True)
        self._replace(dimension, [*range(table.row_count)], [])
        self._compare(queries, f"{label}, once no key repeats")

    def check_star(self, seed: int, query_count: int) -> None:
        random = Random(seed)
        fact_rows = FACT_ROWS[seed % len(FACT_ROWS)]
        residents = draw_star(seed, fact_rows)
        facts, *dimensions = residents
        label = f"--seed {seed} --stars 1 --queries {query_count}"
        # PostgreSQL's time grows with the rows.
        count = min(query_count, query_count * 1000 // fact_rows + query_count // 6)
        queries = self._draw(random, residents, count)

        cuts = [resident.table.row_count * random.choice([19, 20]) // 20 for resident in residents]
        for resident, cut in zip(residents, cuts, strict=True):
            order_by = random.choice([[], [], [], ["tag"], [resident.table.columns[1].name]])
            self._replace(resident, [*range(cut)], order_by)
        self._compare(queries, label)

        for resident, cut in zip(residents, cuts, strict=True):
            if rows := [*range(cut, resident.table.row_count)]:
                self._append(resident.name, resident.table.with_rows(rows))
        self._compare(queries[: count // 4], f"{label}, after appends")

        for resident, share in zip(random.sample(dimensions, 3), (0, 0.5, 1), strict=True):
            row_count = resident.table.row_count
            self._replace(resident, random.sample(range(row_count), int(row_count * share)), [])
        self._compare(queries[: count // 4], f"{label}, after replacements")

        self._check_repeated_key(random, random.choice(dimensions[:3]), label)
        self._replace(facts, [], [])
        self._compare(queries[: count // 10], f"{label}, with no facts")

    def check_one_version(self) -> None:
        """Every use of a table in a statement must see the same rows, while others replace it."""

        def put(version: int) -> None:
            keys = Column("k", Kind.INT4, [*range(100 * version, 100 * version + 100)])
            self._client.put("changing", "REPLACE", Table(100, [keys]))

        # No two versions have a key in common.
        requests = [
            Request(f"SELECT count(*) FROM changing a {rest}")
            for rest in (
                "JOIN changing b USING (k)",
                "JOIN (SELECT k, count(*) FROM changing GROUP BY k) b USING (k)",
                "WHERE k IN (SELECT k FROM changing)",
                "WHERE k - (SELECT min(k) FROM changing) BETWEEN 0 AND 99",
            )
        ]
        put(0)
        outcomes: list[list[Outcome]] = []
        with ThreadPoolExecutor(1) as thread:
            puts = [thread.submit(put, version) for version in range(1, VERSIONS)]
            while not outcomes or not puts[-1].done():
                outcomes += self._client.send_together(requests)
        for finished in puts:
            finished.result()
        for request, (outcome,) in zip(itertools.cycle(requests), outcomes):
            if outcome.rows != [["100"]]:
                self._faults += 1
                print(f"MISMATCH, while the table is replaced:\n  {request.sql}\n  {outcome}")

    def conclude(self) -> bool:
        missing = [c for c in Construct if c not in self._without and not self._seen[c]]
        for construct in missing:
            print(f"no query with {construct} gave any rows")
        return self._tally.conclude() and not missing and not self._faults


def main() -> int:
    parser = make_parser(__doc__)
    parser.set_defaults(route=Route.RESIDENT)
    parser.add_argument("--seed", type=int, default=0, help="the first star's; the next adds 1")
    parser.add_argument("--stars", type=int, default=len(FACT_ROWS))
    parser.add_argument("--queries", type=int, default=100, help="the most for each star")
    parser.add_argument(
        "--without",
        type=Construct,
        choices=list(Construct),
        nargs="+",
        default=[],
        help="constructs to leave out, to look past a known fault",
    )
    options = parser.parse_args()

    with start_postgres() as connection, server_for(options) as client:
        suite = Suite(Postgres(connection), client, set(options.without))
        for seed in range(options.seed, options.seed + options.stars):
            suite.check_star(seed, options.queries)
        suite.check_one_version()
        return 0 if all([suite.conclude(), client.conclude(options.outgrow_pool)]) else 1


if __name__ == "__main__":
    sys.exit(main())

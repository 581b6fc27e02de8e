#!/usr/bin/python3
"""Compares staged calls with PostgreSQL, on resident tables of thousands of rows.

The tables of differential.py have too few groups for the device to drop any, and too few rows for
an index. This suite fails unless EXPLAIN shows that its queries took those paths.
"""

import collections
import io
import re
import sys
import time
from random import Random

import psycopg2
import psycopg2.extensions

from client import Client, Route
from dashboard_queries import Dashboard, Dashboards
from dashboard_tables import draw_events, draw_lookups
from judge import Tally, report
from model import EXACT, Case, Kind, Outcome, Request, Table
from options import make_parser, server_for
from oracle import KINDS_BY_OID, canonical_cell, literal
from postgres import start_postgres

ROW_COUNTS = [3000, 2000, 5000, 36_000, 1000, 9000]
ORDERS: list[list[str]] = [[], ["tenant", "ts"], [], [], ["url"]]
LOOKUP_ROWS = 24_000
INDEX_SECONDS = 60
INDEX_LINE = "An index of a column's values lists its rows"
# The least share of the queries whose EXPLAIN must show each of these.
LEAST_SHARES = {"staged": 0.75, "pruned": 0.35}


class Postgres:
    def __init__(self, connection: psycopg2.extensions.connection) -> None:
        as_text = psycopg2.extensions.new_type((*KINDS_BY_OID,), "AS_TEXT", lambda text, _: text)
        psycopg2.extensions.register_type(as_text, connection)
        self._cursor = connection.cursor()
        self._cursor.execute("SET work_mem = '64MB'; SET max_parallel_workers_per_gather = 0")

    def load(self, table: Table) -> None:
        fields = ", ".join(f"{column.name} {column.sql_type}" for column in table.columns)
        self._cursor.execute(f"DROP TABLE IF EXISTS t; CREATE UNLOGGED TABLE t ({fields})")
        rows = zip(*(column.texts() for column in table.columns), strict=True)
        lines = ("\t".join(r"\N" if text is None else text for text in row) for row in rows)
        self._cursor.copy_expert("COPY t FROM STDIN", io.StringIO("\n".join(lines)))

    def _kinds(self) -> list[Kind]:
        return [KINDS_BY_OID[column.type_code] for column in self._cursor.description or ()]

    def sample(self, term: str, source: str) -> list[str]:
        """See Sampler. It gives three values, which depend only on the table and the SQL."""
        try:
            self._cursor.execute(
                f"SELECT x FROM (SELECT {term} AS x {source}) s "
                "WHERE length(x::text) < 38 ORDER BY hashtext(x::text), x LIMIT 3"
            )
        except psycopg2.DataError:
            return ["NULL"] * 3
        (kind,) = self._kinds()
        is_bare = kind in EXACT
        values = [f"({x})" if is_bare else f"{literal(x)}::{kind}" for (x,) in self._cursor]
        return [*values, "NULL", "NULL", "NULL"][:3]

    def _outcome(self, query: Dashboard) -> Outcome:
        # The window makes PostgreSQL evaluate every group, whatever the limit.
        sql = f"SELECT *, count(*) OVER () FROM ({query.select(query.order + query.ties)}) s"
        if query.limit is not None:
            sql += f" LIMIT {query.offset + query.limit + 1}"
        try:
            self._cursor.execute(sql)
        except psycopg2.DataError as error:
            return Outcome(error=error.diag.message_primary, sql_state=error.pgcode)
        kinds = self._kinds()[:-1]
        rows = self._cursor.fetchall()[query.offset :][: query.limit]
        return Outcome([*kinds], [list(map(canonical_cell, row, kinds)) for row in rows])

    def case(self, query: Dashboard) -> Case:
        return Case(
            Request(query.sql()),
            [self._outcome(query)],
            is_ordered=True,
            limits=[],
            may_skip_errors=query.limit == 0,
        )


class Suite:
    def __init__(self, postgres: Postgres, client: Client) -> None:
        self._postgres = postgres
        self._client = client
        self._tally = Tally()
        self._seen: collections.Counter[str] = collections.Counter()
        self._unindexed: list[str] = []

    def _explain(self, command: str, queries: list[Dashboard]) -> list[str]:
        results = self._client.send_together([Request(f"{command} {q.sql()}") for q in queries])
        return ["\n".join(str(line) for (line,) in outcome.rows) for (outcome,) in results]

    def _compare(self, table: Table, queries: list[Dashboard], label: str) -> None:
        """The second run of a query is sized by what the first has shown."""
        cases = [*map(self._postgres.case, queries)]
        for run in ("first", "second"):
            results = self._client.send_together([case.request for case in cases])
            for case, outcomes in zip(cases, results, strict=True):
                if not self._tally.add(case, outcomes):
                    text = report(Table(table.row_count, []), case, outcomes)
                    print(f"MISMATCH, in the {run} run of {label}:\n  {text}", flush=True)

    def check_events(self, seed: int, query_count: int) -> None:
        random = Random(seed)
        table = draw_events(random, ROW_COUNTS[seed % len(ROW_COUNTS)])
        order_by = ORDERS[seed % len(ORDERS)]
        self._postgres.load(table)
        self._client.store(table, order_by)
        dashboards = Dashboards(random, self._postgres.sample, is_sorted=bool(order_by))
        # PostgreSQL's time grows with the rows.
        count = min(query_count, query_count * 5000 // table.row_count + 10)
        queries = [dashboards.draw() for _ in range(count)]
        self._compare(table, queries, f"--seed {seed} --tables 1")
        self._seen["explained"] += count
        for plan in self._explain("EXPLAIN", queries):
            self._seen["staged"] += plan.startswith("Strategy: staged call")
        for plan in self._explain("EXPLAIN ANALYZE", queries):
            counts = re.search(r"(\d+) rows read, (\d+) sent to the host", plan)
            self._seen["pruned"] += counts is not None and int(counts[2]) < int(counts[1])

    def _await_index(self, query: Dashboard) -> bool:
        """Repeats the query until the server has built the index that it asks for."""
        deadline = time.monotonic() + INDEX_SECONDS
        while INDEX_LINE not in self._explain("EXPLAIN", [query])[0]:
            if time.monotonic() > deadline:
                return False
            self._client.send_together([Request(query.sql())] * 16)
            time.sleep(0.01)
        return True

    def check_lookups(self, seed: int) -> None:
        random = Random(seed)
        table = draw_lookups(random, LOOKUP_ROWS)
        self._postgres.load(table)
        self._client.store(table)
        names = [column.name for column in table.columns]
        indexed = [name for name in names if name.startswith("by_")]
        totals = ["count(*)", "sum(id)", "sum(wide)", "bool_and(flag)", "sum(length(by_text))"]
        totals += [f"max({name})" for name in indexed]
        for name in indexed:
            a, b, c = self._postgres.sample(name, "FROM t")
            least, _, _ = self._postgres.sample(f"min({name})", "FROM t")
            greatest, _, _ = self._postgres.sample(f"max({name})", "FROM t")
            other = random.choice(indexed)
            tests = [
                *[f"= {a}", f"= {least}", f"= {greatest}", f"IN ({a}, {b}, {c})"],
                *[f"IN ({b}, NULL)", f"<= {least}", f">= {greatest}", f"= {c} OR {name} IS NULL"],
                f"= {b} AND id BETWEEN 3333 AND 21111",
                f"= {c} AND {other} <> {self._postgres.sample(other, 'FROM t')[0]}",
                f"IN ({a}, {b}) AND by_text LIKE '%1%'",
            ]
            sources = [f"FROM t WHERE {name} {test}" for test in tests]
            queries = [Dashboard(totals, source) for source in sources]
            if not self._await_index(queries[0]):
                self._unindexed.append(name)
            collected = [
                f"count(DISTINCT {other})",
                "percentile_cont(0.9) WITHIN GROUP (ORDER BY id)",
            ]
            first, second, third = random.sample(sources, 3)
            queries += [
                Dashboard(["kind", *collected], f"{first} GROUP BY kind", ties=["kind"]),
                Dashboard(names, second, [f"{other} DESC"], ["id"], limit=10),
                Dashboard(names, third, ties=["id"], limit=20),
                Dashboard(names, sources[3], ties=["id"]),
            ]
            self._compare(table, queries, f"--seed {seed} --tables 0")
            self._seen["indexed"] += sum(INDEX_LINE in p for p in self._explain("EXPLAIN", queries))

    def conclude(self) -> bool:
        for name, count in self._seen.items():
            print(f"{count:8} {name}")
        least = {name: share * self._seen["explained"] for name, share in LEAST_SHARES.items()}
        faults = [f"too few queries were {n}" for n in least if self._seen[n] < least[n]]
        faults += [f"no query used an index of {name}" for name in self._unindexed]
        for fault in faults:
            print(fault)
        return self._tally.conclude() and not faults


def main() -> int:
    parser = make_parser(__doc__)
    parser.set_defaults(route=Route.RESIDENT)
    parser.add_argument("--seed", type=int, default=1, help="the first table's; the next adds 1")
    parser.add_argument("--tables", type=int, default=6)
    parser.add_argument("--queries", type=int, default=100, help="the most for each table")
    parser.add_argument("--no-indexes", action="store_true", help="for chunks too small for one")
    options = parser.parse_args()

    with start_postgres() as connection, server_for(options) as client:
        suite = Suite(Postgres(connection), client)
        for seed in range(options.seed, options.seed + options.tables):
            suite.check_events(seed, options.queries)
        if not options.no_indexes:
            suite.check_lookups(options.seed)
        return 0 if all([suite.conclude(), client.conclude(options.outgrow_pool)]) else 1


if __name__ == "__main__":
    sys.exit(main())

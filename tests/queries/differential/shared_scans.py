#!/usr/bin/python3
"""Compares with PostgreSQL many calls of one query that share a pass over a resident table.

Calls that differ only in their filters' bounds run as one rewritten program, with a call index.
Each query goes out as one request of many calls, and again as a text for each call. Only queries
that EXPLAIN calls shared scans are used, and the suite fails unless the texts shared launches.
"""

import collections
import sys
from dataclasses import replace
from random import Random

import padding
from bounded_queries import BoundedQueries, BoundedQuery, with_aggregate
from client import Client, Route
from judge import Tally, report
from model import Column, Kind, Outcome, Table
from options import make_parser, server_for
from oracle import Oracle
from postgres import start_postgres
from queries import COUNT, Query
from tables import draw_table
from terms import verbatim

ROW_COUNTS = [40, 100, 200]
FIXED_ROWS = 70_000
MOST_DRAWS_PER_QUERY = 40
# No fewer calls are given an index.
INDEXED_CALLS = 4
LEAST_SHARE_OF_TEXTS_TOGETHER = 0.2


def fixed_table() -> Table:
    rows = range(FIXED_ROWS)
    columns = [
        Column("x", Kind.INT4, [row * 7 % 50 for row in rows]),
        Column("k", Kind.TEXT, ["abcd"[row % 4] for row in rows]),
        Column("q", Kind.INT4, [row % 11 for row in rows]),
    ]
    return Table(FIXED_ROWS, columns)


def fixed_queries() -> list[BoundedQuery]:
    def counting(keys: list[str], where: str, *bounds: range) -> BoundedQuery:
        terms = [verbatim(Kind.TEXT, key) for key in keys]
        query = Query(
            [replace(term, reference=f"k{i}") for i, term in enumerate(terms)],
            True,
            terms,
            [],
            where=verbatim(Kind.BOOL, where),
            call_count=len(bounds[0]),
            parameters=[Column("", Kind.INT4, [*values]) for values in bounds],
        )
        return BoundedQuery(with_aggregate(query, COUNT), numbers=frozenset(range(len(bounds))))

    return [
        # The rewriting moves the lists that follow the instructions, but not those in the cells.
        counting([], "k IN ('a', 'b') AND x <= $1", range(10, 50, 10)),
        counting(["k"], "k IN ('a', 'b') AND q = $1 AND x >= $2", range(8), range(0, 40, 5)),
        counting([], "q IN (1, 2, 5) AND x <= $1", range(1, 49, 3)),
        # Zones must not look for a list's member where it was before the cells were sorted.
        counting([], "k IN ('a', 'zz') AND x <= $1", range(10, 50, 10)),
        counting([], "k IN ('c', 'a') AND k <> 'c' AND x <= $1", range(10, 50, 10)),
    ]


class Suite:
    def __init__(self, oracle: Oracle, client: Client) -> None:
        self._oracle = oracle
        self._client = client
        self._tally = Tally()
        self._seen: collections.Counter[str] = collections.Counter()
        self._faults: list[str] = []

    def _is_shared(self, bounded: BoundedQuery) -> bool:
        requests = [bounded.query.request().with_calls([0]), bounded.as_text(0)]
        plans = self._client.send_together([replace(r, sql=f"EXPLAIN {r.sql}") for r in requests])
        return all(plan.rows[:1] == [["Strategy: shared scan"]] for (plan,) in plans)

    def _compare(self, table: Table, bounded: BoundedQuery, label: str) -> None:
        case = self._oracle.case(table, bounded.query)
        texts = [*map(bounded.as_text, range(case.request.call_count))]
        (together,) = self._client.send_together([case.request])
        before = self._client.replies_in_launches_of(INDEXED_CALLS)
        apart = [outcome for (outcome,) in self._client.send_together(texts)]
        self._seen["texts"] += len(texts)
        self._seen["texts together"] += self._client.replies_in_launches_of(INDEXED_CALLS) - before
        for way, outcomes in (("one request", together), ("texts", apart)):
            if not self._tally.add(case, outcomes):
                print(f"MISMATCH, as {way}, {label}:\n ", report(table, case, outcomes), flush=True)

    def check_fixed(self) -> None:
        table = fixed_table()
        self._client.store(table)
        for bounded in fixed_queries():
            if not self._is_shared(bounded):
                self._faults.append(f"not a shared scan: {bounded.query.request().sql}")
            self._compare(table, bounded, "in a fixed case")

    def check_seeded(self, seed: int, query_count: int) -> None:
        random = Random(seed)
        plain = draw_table(random, ROW_COUNTS)
        self._client.store_among_padding(plain)
        table = padding.numbered(plain, [*range(plain.row_count)])

        def answer(query: Query) -> Outcome:
            return self._oracle.case(table, query).expected[0]

        queries = BoundedQueries(random, table, answer)
        done = 0
        for _ in range(MOST_DRAWS_PER_QUERY * query_count):
            bounded = queries.draw()
            # Most keys have too many values, so that left to chance few queries would have any.
            if bool(bounded.query.keys) == (done % 2 == 0) and self._is_shared(bounded):
                self._compare(table, bounded, f"with --seed {seed} --tables 1")
                done += 1
            if done == query_count:
                return
        self._faults.append(f"too few queries were shared scans, with --seed {seed}")

    def conclude(self) -> bool:
        texts, together = self._seen["texts"], self._seen["texts together"]
        print(f"{together} of {texts} texts were in launches of {INDEXED_CALLS} or more")
        if together < LEAST_SHARE_OF_TEXTS_TOGETHER * texts:
            self._faults.append("too few texts shared a launch")
        for fault in self._faults:
            print(fault)
        return self._tally.conclude() and not self._faults


def main() -> int:
    parser = make_parser(__doc__)
    parser.set_defaults(route=Route.RESIDENT)
    parser.add_argument("--seed", type=int, default=1, help="the first table's; the next adds 1")
    parser.add_argument("--tables", type=int, default=7)
    parser.add_argument("--queries", type=int, default=24, help="for each table")
    options = parser.parse_args()
    # A call whose bounds let zones skip most rows would otherwise be staged.
    options.server_flag.append("--mask-scratch")

    with start_postgres() as connection, server_for(options) as client:
        suite = Suite(Oracle(connection), client)
        suite.check_fixed()
        for seed in range(options.seed, options.seed + options.tables):
            suite.check_seeded(seed, options.queries)
        return 0 if all([suite.conclude(), client.conclude(options.outgrow_pool)]) else 1


if __name__ == "__main__":
    sys.exit(main())

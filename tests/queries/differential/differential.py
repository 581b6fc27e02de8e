#!/usr/bin/python3
"""Compares gpuagg with PostgreSQL and with exact arithmetic, on seeded tables and queries."""

import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

import corpus
from client import Client
from judge import UNVERIFIED, Tally, Verdict, report, verdicts
from model import Table
from options import make_parser, server_for
from oracle import Oracle
from postgres import start_postgres
from queries import Query, draw_queries
from tables import ROW_COUNTS, draw_table

QUERIES_PER_TABLE = 20
MAX_SHRINK_STEPS = 200


def smaller(table: Table, query: Query) -> Iterator[tuple[Table, Query]]:
    yield from ((table, simpler) for simpler in query.simpler())
    rows = list(range(table.row_count))
    size = 0 if query.ranges else table.row_count
    while size > 0:
        for start in range(0, table.row_count, size):
            yield table.with_rows(rows[:start] + rows[start + size :]), query
        size //= 2


def shrunk_report(oracle: Oracle, client: Client, table: Table, query: Query) -> str | None:
    """Drops clauses and rows while the mismatch stays. None if it needs other requests."""
    best = None
    candidates = iter([(table.named_in(query.request().sql), query)])
    for _ in range(MAX_SHRINK_STEPS):
        candidate = next(candidates, None)
        if candidate is None:
            break
        case = oracle.case(*candidate)
        (outcomes,) = client.run(candidate[0], [case.request])
        if Verdict.MISMATCH in verdicts(case, outcomes):
            best = report(candidate[0], case, outcomes)
            candidates = smaller(*candidate)
    return best


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first table's; the next adds 1")
    parser.add_argument("--queries", type=int, default=600)
    parser.add_argument("--matching", default="", help="keep only SQL that has this pattern")
    parser.add_argument("--rows", type=int, nargs="+", default=ROW_COUNTS, help="table sizes")
    parser.add_argument("--max-mismatches", type=int, default=10, help="stop after this many")
    parser.add_argument("--record", type=Path, help="write the cases here, for replay.py")
    parser.add_argument("--show-unverified", action="store_true", help="print those calls too")
    options = parser.parse_args()
    if options.record:
        options.record.write_bytes(b"")

    tally = Tally()
    with start_postgres() as connection, server_for(options) as client:
        oracle = Oracle(connection)
        for seed, done in enumerate(range(0, options.queries, QUERIES_PER_TABLE), options.seed):
            random = Random(seed)
            table = draw_table(random, options.rows)
            count = min(QUERIES_PER_TABLE, options.queries - done)
            drawn = draw_queries(random, table)
            wanted = (query for query in drawn if re.search(options.matching, query.request().sql))
            queries = list(itertools.islice(wanted, count))
            cases = [oracle.case(table, query) for query in queries]
            if options.record:
                corpus.append(options.record, table, cases)
            results = client.run(table, [case.request for case in cases])
            for query, case, outcomes in zip(queries, cases, results, strict=True):
                for verdict in UNVERIFIED if options.show_unverified else ():
                    if verdict in verdicts(case, outcomes):
                        print(f"{verdict.value}:\n ", report(table, case, outcomes, verdict))
                if not tally.add(case, outcomes):
                    text = shrunk_report(oracle, client, table, query)
                    print(f"MISMATCH, with --seed {seed} --queries {count}:")
                    print(" ", text or f"(not alone) {report(table, case, outcomes)}", flush=True)
            if tally.mismatches >= options.max_mismatches:
                break
    return 0 if all([tally.conclude(), client.conclude(options.outgrow_pool)]) else 1


if __name__ == "__main__":
    sys.exit(main())

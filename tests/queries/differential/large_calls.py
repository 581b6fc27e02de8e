#!/usr/bin/python3
"""Compares dedicated scans with PostgreSQL, where the device runs their later stages too.

Rows that go with their request are never staged. Every query runs on servers with much room and
with little. This suite fails unless EXPLAIN ANALYZE shows that each took the paths it is meant for.
"""

import argparse
import collections
import re
import sys
from dataclasses import dataclass, replace
from random import Random

from client import Client, encode_column
from dashboard_queries import Dashboards
from dashboard_tables import draw_events
from dashboards import Postgres
from judge import Tally, report
from large_queries import (
    ALL_ROWS,
    PRIMER_ROWS,
    READING_ROWS,
    TWINS,
    VISIT_ROWS,
    Check,
    Path,
    draw_readings,
    draw_visits,
    reading_checks,
    visit_checks,
)
from model import Case, Column, Kind, Outcome, Request, Table
from options import make_parser, server_for
from postgres import start_postgres

EVENT_ROWS = 5000
# The least share of the drawn queries that must take each path.
LEAST_SHARES = {Path.PRUNES: 0.15, Path.COLLECTS: 0.15}


@dataclass(frozen=True)
class Room:
    flags: list[str]
    # The paths that are demanded of the checks which name them.
    paths: Path
    most_rows: int = READING_ROWS


ROOMS = {
    "default": Room([], ~Path.PARTITIONS),
    # The readings' values just fit beside a table.
    "halved": Room(
        ["--sub-devices=2", "--group-buffer-bytes=4M", "--arena-bytes=1M"],
        Path.PRUNES | Path.COLLECTS,
    ),
    # The visits' values do, but few of their groups.
    "small": Room(
        ["--group-buffer-bytes=800K", "--arena-bytes=256K"],
        Path.PRUNES | Path.PARTITIONS,
        most_rows=VISIT_ROWS,
    ),
}
# Here even the events are too many for a small call.
TINY_FLAGS = ["--group-buffer-bytes=96K", "--arena-bytes=32K"]


def paths_in(plan: str, rows: int) -> Path:
    def number(pattern: str) -> int:
        found = re.search(pattern, plan)
        return int(found[1]) if found else 0

    rows_read, groups = number(r"Actual: (\d+) rows read"), number(r"passed, (\d+) groups")
    places = re.findall(r"Stage \d+, on the (\w+)", plan)
    sent = re.search(r"(\d+) rows read, (\d+) sent to the host", plan)
    is_read_once = rows_read == rows and number(r"Retries: (\d+)") == 0
    prunes = sent is not None and int(sent[2]) < int(sent[1]) / 2
    is_too_small = 0 < number(r"hashed, (\d+) entries") < groups
    shown = {
        Path.PRUNES | Path.PRUNES_FEW: prunes,
        Path.COLLECTS: len(places) > 2 and "host" not in places[:-1],
        Path.KEEPS_GROUPS: number(r"Bytes read back: (\d+)") < 8 * groups,
        Path.SPILLS: is_read_once and is_too_small,
        Path.PARTITIONS: rows_read >= 2 * rows,
    }
    return Path(sum(path.value for path, is_shown in shown.items() if is_shown))


class Workload:
    """A table, its checks and their right answers."""

    def __init__(self, postgres: Postgres, table: Table) -> None:
        postgres.load(table)
        self._postgres = postgres
        self._table = table
        self.rows = table.row_count
        self._columns = {
            c.name: encode_column(c) for c in table.columns if c.name not in TWINS.values()
        }
        self.cases: list[tuple[Check, Case]] = []

    def expect(self, checks: list[Check]) -> "Workload":
        """REQUIRES: no other table has been loaded since."""

        def on_twins(terms: list[str]) -> list[str]:
            pattern = rf"sum\(({'|'.join(TWINS)})\)( FILTER \(.*?\))?"
            return [
                re.sub(pattern, lambda m: f"(sum({TWINS[m[1]]}){m[2] or ''})::float8", term)
                for term in terms
            ]

        for check in checks:
            query = check.query
            reference = replace(query, outputs=on_twins(query.outputs), order=on_twins(query.order))
            case = replace(self._postgres.case(reference), request=Request(query.sql()))
            self.cases.append((check, case))
        return self

    def store(self, client: Client) -> None:
        texts = [case.request.sql for check, case in self.cases if check.reads_resident_table]
        if texts:
            client.store(self._table.named_in(" ".join(texts)))

    def _send(self, client: Client, request: Request, is_resident: bool) -> Outcome:
        words = set(re.findall(r"\w+", request.sql))
        columns = [column for name, column in self._columns.items() if name in words]
        batch: dict[str, object] = {"row_count": self.rows, "columns": columns}
        return client.aggregate(request, None if is_resident else batch)[0]

    def ask(self, client: Client, check: Check, command: str = "") -> Outcome:
        sql = command + check.query.sql()
        if not check.is_primed:
            return self._send(client, Request(sql), check.reads_resident_table)

        def from_row(first: int) -> Outcome:
            parameters = [Column("", Kind.INT4, [first])]
            request = Request(sql.replace(ALL_ROWS, "id >= $1"), parameters=parameters)
            return self._send(client, request, check.reads_resident_table)

        from_row(self.rows - PRIMER_ROWS)
        return from_row(0)

    def explain(self, client: Client, check: Check, wanted: Path) -> str:
        """Runs the query again only if nothing less can show the wanted paths."""
        must_run = wanted & ~Path.COLLECTS or check.reads_resident_table
        outcome = self.ask(client, check, "EXPLAIN ANALYZE " if must_run else "EXPLAIN ")
        return "\n".join(str(line) for (line,) in outcome.rows)


class Suite:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._tally = Tally()
        self._faults = 0

    def _fail(self, text: str) -> None:
        self._faults += 1
        print(text, flush=True)

    def _compare(self, workload: Workload, case: Case, outcome: Outcome, room: str) -> None:
        if not self._tally.add(case, [outcome]):
            text = report(Table(workload.rows, []), case, [outcome])
            self._fail(f"MISMATCH, in the {room} room:\n  {text}")

    def _with_flags(self, flags: list[str]) -> argparse.Namespace:
        # Compiling a scan's own kernel would take longer than all the queries do.
        flags = ["--specialize=never", *flags, *self._options.server_flag]
        return argparse.Namespace(**vars(self._options) | {"server_flag": flags})

    def run_checks(self, room: str, workloads: list[Workload]) -> None:
        with server_for(self._with_flags(ROOMS[room].flags)) as client:
            for workload in workloads:
                workload.store(client)
                for check, case in workload.cases:
                    self._compare(workload, case, workload.ask(client, check), room)
                    wanted = check.paths & ROOMS[room].paths
                    plan = workload.explain(client, check, wanted)
                    missed = wanted & ~paths_in(plan, workload.rows)
                    if missed or not plan.startswith("Strategy: dedicated scan"):
                        self._fail(
                            f"MISSED {missed}, in the {room} room: {case.request.sql}\n{plan}"
                        )

    def run_drawn(self, workload: Workload) -> None:
        taken: collections.Counter[Path] = collections.Counter()
        with server_for(self._with_flags(TINY_FLAGS)) as client:
            for check, case in workload.cases:
                self._compare(workload, case, workload.ask(client, check), "tiny")
                plan = workload.explain(client, check, Path.PRUNES)
                if plan.startswith("Strategy: dedicated scan"):
                    taken.update(paths_in(plan, workload.rows))
        for path, share in LEAST_SHARES.items():
            print(f"{taken[path]:8} of {len(workload.cases)} drawn queries took {path}")
            if taken[path] < share * len(workload.cases):
                self._fail("which is too few")

    def conclude(self) -> bool:
        return self._tally.conclude() and self._faults == 0


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rooms", nargs="*", choices=ROOMS, default=[*ROOMS])
    parser.add_argument("--queries", type=int, default=60, help="how many dashboards to draw")
    options = parser.parse_args()

    random = Random(options.seed)
    workloads = []
    with start_postgres() as connection:
        postgres = Postgres(connection)
        events = Workload(postgres, draw_events(random, EVENT_ROWS))
        dashboards = Dashboards(random, postgres.sample, is_sorted=False)
        events.expect([Check(dashboards.draw(), Path.ANY) for _ in range(options.queries)])
        if options.rooms:
            workloads.append(Workload(postgres, draw_visits(random)).expect(visit_checks()))
            workloads.append(Workload(postgres, draw_readings(random)).expect(reading_checks()))

    suite = Suite(options)
    suite.run_drawn(events)
    for room in options.rooms:
        suite.run_checks(room, [w for w in workloads if w.rows <= ROOMS[room].most_rows])
    return 0 if suite.conclude() else 1


if __name__ == "__main__":
    sys.exit(main())

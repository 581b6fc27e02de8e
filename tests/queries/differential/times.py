#!/usr/bin/python3
"""Compares time zones, buckets, to_char and the clock with PostgreSQL, around changes of clocks."""

import itertools
import re
import sys
import zoneinfo
from collections.abc import Iterator
from dataclasses import replace
from random import Random

import psycopg2
import psycopg2.extensions

from client import Client, Route
from judge import Tally, report
from model import MICROS_PER_DAY, Case, Column, Kind, Outcome, Request, Table, Value, infinity
from options import make_parser, server_for
from oracle import KINDS_BY_OID, Oracle, canonical_cell
from postgres import start_postgres
from terms import quoted

SECOND = 1_000_000
HOUR = 3600 * SECOND
YEAR = 146_097 * MICROS_PER_DAY // 400
# Their clocks change at midnight, by half an hour, by a whole day, or by rules far into the future.
ZONES = ["America/New_York", "Europe/London", "Europe/Dublin", "America/Sao_Paulo"]
ZONES += ["America/Havana", "Asia/Tehran", "Australia/Lord_Howe", "Pacific/Apia"]
ZONES += ["Pacific/Kiritimati", "Asia/Kathmandu", "Asia/Kolkata", "America/St_Johns"]
ZONES += ["Africa/Casablanca", "Africa/Monrovia", "Antarctica/Troll", "America/Nuuk"]
ZONES += ["Asia/Gaza", "europe/paris", "CET", "America/Goose_Bay", "Pacific/Chatham"]
ZONES += ["America/Juneau"]
FIXED_ZONES = ["UTC", "Etc/GMT+5", "UTC+3", "<+0545>-5:45", "+03:30", "EST5EDT"]
ABBREVIATIONS = ["PST", "cest", "IST", "NZDT", "Z", "EET"]
UNITS = ["second", "minute", "hour", "hour", "day", "day", "day", "week", "month"]
UNITS += ["quarter", "year", "decade"]
FIELDS = ["second", "minute", "hour", "day", "dow", "isodow", "doy", "week", "month"]
FIELDS += ["quarter"]
INTERVALS = ["1 day", "24 hours", "1 month", "7 days 90 min", "1 year -1 day", "-2 days", "1 hour"]
STRIDES = ["15 minutes", "1 hour", "7 days", "1 day 1 second", "1 us", "250 ms", "1000000 days"]
FORMATS = ["YYYY-MM", "YYYY-MM-DD", "Mon", "HH24", "IYYY-IW", 'YYYY "Q"Q', "FMDay", "FMMMFMDD", ""]
PATTERNS = ["YYYY", "YYY", "YY", "Y", "IYYY", "IY", "IW", "ID", "I", "MONTH", "Month"]
PATTERNS += ["month", "MON", "Mon", "MM", "DAY", "Day", "DY", "Dy", "dy", "DDD", "DD", "D"]
PATTERNS += ["W", "WW", "Q", "HH", "HH12", "HH24", "MI", "SS", "MS", "US", "FF2", "AM"]
PATTERNS += ["pm", "a.m.", "BC", "ad", "B.C.", "yyyy", "mm", "dd", "hh24", "FX"]
SEPARATORS = ["", "", " ", "-", ":", "1", '"at"', '\\"', '"é\\"x"', "T"]
QUERIES_PER_TABLE = 25


def transitions(cursor: psycopg2.extensions.cursor, zone: str, year: int) -> list[int]:
    """The instants at which the zone's offset changes in about two years, to the quarter hour."""
    cursor.execute(
        """WITH days AS (
             SELECT t FROM generate_series(%(first)s, %(first)s::int8 + 730 * 86400, 86400) t
             WHERE timezone(%(zone)s, to_timestamp(t + 86400))
                   <> timezone(%(zone)s, to_timestamp(t)) + '24 hours')
           SELECT u + 900 FROM days, generate_series(t, t + 86400 - 900, 900) u
           WHERE timezone(%(zone)s, to_timestamp(u + 900))
                 <> timezone(%(zone)s, to_timestamp(u)) + '15 min'""",
        {"zone": zone, "first": (year - 1970) * YEAR // MICROS_PER_DAY * 86400},
    )
    return [int(seconds) * SECOND for (seconds,) in cursor.fetchall()]


def draw_table(random: Random, cursor: psycopg2.extensions.cursor, zone: str, rows: int) -> Table:
    """Most tables span a few years, so that kernels get a part of the zone's transitions."""
    years = [1867, 1883, 1941, 1972, 1994, 2010, 2011, 2017, 2024, 2024, 2037, 2436, 2486, 9998]
    is_wild = random.random() < 0.3
    centres = []
    for year in random.sample([*years, -500, 200_000] if is_wild else years, 4 if is_wild else 1):
        centres += transitions(cursor, zone, year) or [(year - 1970) * YEAR // HOUR * HOUR]
    centres = centres if is_wild else centres[: random.choice([1, 100, 100])]

    def time() -> int:
        step = random.choice([HOUR // 4, HOUR // 2, HOUR, HOUR, 24 * HOUR])
        nudge = random.choice([0, 0, -1, 1, random.randrange(HOUR)])
        return random.choice(centres) + random.randint(-26, 26) * step + nudge

    def column(name: str, kind: Kind, unit: int) -> Column:
        values: list[Value] = [*sorted(time() // unit for _ in range(rows))]
        odd = [None, infinity(kind), ~infinity(kind)] if is_wild and name != "n" else [None]
        for value in odd:
            values[random.randrange(rows)] = value
        return Column(name, kind, values)

    times = [column("z", Kind.TIMESTAMPTZ, 1), column("ts", Kind.TIMESTAMP, 1)]
    others = [column("d", Kind.DATE, MICROS_PER_DAY), column("n", Kind.INT8, SECOND)]
    return Table(rows, times + others)


class Generator:
    def __init__(self, random: Random, table: Table, zone: str) -> None:
        self.random = random
        self.table = table
        self.home = zone
        self.parameters: list[Column] = []

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def text(self, text: str) -> str:
        """A literal, or sometimes a parameter."""
        if self.random.random() < 0.85:
            return quoted(text)
        self.parameters.append(Column("", Kind.TEXT, [text]))
        return f"${len(self.parameters)}"

    def zone(self) -> str:
        others = self.pick(*ZONES, *FIXED_ZONES, *ABBREVIATIONS)
        return self.text(self.home if self.random.random() < 0.75 else others)

    def literal(self, kind: Kind) -> str:
        text = self.random.choice([t for t in self.table.columns[1].texts() if t is not None])
        if kind == Kind.TIMESTAMPTZ and "infinity" not in text and "BC" not in text:
            text += self.pick("", "", "", "+02", " " + self.home, " PDT")
        return f"{self.text(text)}::{kind}"

    def time(self, kind: Kind, depth: int) -> str:
        if depth == 0:
            return {Kind.TIMESTAMPTZ: "z", Kind.TIMESTAMP: "ts", Kind.DATE: "d"}[kind]
        other = Kind.TIMESTAMP if kind == Kind.TIMESTAMPTZ else Kind.TIMESTAMPTZ
        form = 0 if kind == Kind.DATE else self.random.randrange(8)
        if form == 0:
            source = Kind.DATE if kind != Kind.DATE and self.random.random() < 0.4 else other
            return f"({self.time(source, depth - 1)})::{kind}"
        if form < 3:
            zone = "INTERVAL '-08:30'" if self.random.random() < 0.1 else self.zone()
            return f"({self.time(other, depth - 1)} AT TIME ZONE {zone})"
        if form == 3 and kind == Kind.TIMESTAMPTZ and self.random.random() < 0.5:
            return f"to_timestamp({self.pick('n', 'n / 7.0::float8', 'n + 0.0000005::float8')})"
        inner = self.time(kind, depth - 1)
        if form == 3:
            return f"({inner} {self.pick('+', '-')} INTERVAL '{self.pick(*INTERVALS)}')"
        if form == 4:
            origin = self.pick("'2001-01-01'", "'2024-03-10 02:31:07.5'", "'1890-01-01'")
            return f"date_bin({self.text(self.pick(*STRIDES))}, {inner}, {origin}::{kind})"
        zone = f", {self.zone()}" if kind == Kind.TIMESTAMPTZ and form < 7 else ""
        return f"date_trunc('{self.pick(*UNITS)}', {inner}{zone})"

    def any_time(self, least_depth: int = 0) -> str:
        kind = self.random.choice([Kind.TIMESTAMPTZ] * 3 + [Kind.TIMESTAMP] * 2 + [Kind.DATE])
        return self.time(kind, max(least_depth, self.random.choice([0, 1, 1, 2, 3])))

    def format(self) -> str:
        if self.random.random() < 0.4:
            return self.pick(*FORMATS)
        while True:
            items = (
                self.pick("", "", "FM") + self.pick(*PATTERNS) + self.pick("", "", "", "th", "TH")
                for _ in range(self.random.randint(1, 5))
            )
            text = "".join(item + self.pick(*SEPARATORS) for item in items)
            # Neighbours may happen to spell a pattern that is refused.
            if not re.search("SSSS|IDDD|TM|SP|CC|OF|RM", text, re.IGNORECASE):
                return text

    def value(self) -> str:
        form = self.random.randrange(10)
        if form < 5:
            return self.any_time(1)
        if form == 5:
            return f"({self.any_time()})::text{self.pick('', '', '::timestamptz')}"
        if form < 8:
            return f"to_char({self.any_time()}, {self.text(self.format())})"
        instant = self.time(Kind.TIMESTAMPTZ, self.random.randrange(2))
        if form == 8:
            return f"extract({self.pick(*FIELDS)} FROM {instant})"
        length = self.pick("1", "60", "300", "3600", "86400", "0.5", "604800")
        bucket = f"floor(extract(epoch FROM {instant}) / {length}) * {length}"
        return self.pick(bucket, bucket, f"to_timestamp({bucket})")

    def condition(self) -> str:
        form = self.random.randrange(8)
        left, operator = self.any_time(), self.pick("=", "<", "<=", ">", ">=", ">=", "<>")
        kind = self.random.choice([Kind.TIMESTAMPTZ, Kind.TIMESTAMP, Kind.DATE])
        if form == 0:
            # No table has a time near enough to these for the two servers' clocks to matter.
            clock = self.pick("now()", "current_date", "localtimestamp", "current_timestamp(2)")
            return f"{left} {operator} {clock} - INTERVAL '120 years'"
        if form == 1:
            return f"{left} IN ({self.literal(kind)}, {self.literal(kind)})"
        if form == 2:
            return f"{left} BETWEEN {self.literal(kind)} AND {self.literal(kind)}"
        return f"{left} {operator} {self.any_time() if form == 3 else self.literal(kind)}"

    def request(self) -> Request:
        self.parameters = []
        where = f" WHERE {self.condition()}" if self.random.random() < 0.5 else ""
        keys = [f"{self.value()} AS k{i}" for i in range(self.random.choice([1, 1, 2]))]
        form = self.random.randrange(5)
        if form == 0:
            sql = f"SELECT {', '.join(keys)} FROM t{where}"
        elif form == 1:
            sql = f"SELECT DISTINCT {', '.join(keys)} FROM t{where}"
        else:
            totals = f"count(*), {self.pick('min', 'max')}({self.any_time()})"
            places = "1, 2"[: 3 * len(keys) - 2]
            sql = f"SELECT {', '.join(keys)}, {totals} FROM t{where} GROUP BY {places}"
            sql += f" ORDER BY {places} LIMIT 5" if form == 2 else ""
        zone = self.pick("", self.home, self.home, self.pick(*ZONES, *FIXED_ZONES, "-7", "5.5"))
        return Request(sql, 1, self.parameters, time_zone=zone)


def expected_case(cursor: psycopg2.extensions.cursor, request: Request) -> Case:
    sql = re.sub(
        r"\$(\d+)", lambda m: quoted(str(request.parameters[int(m[1]) - 1].values[0])), request.sql
    )
    try:
        cursor.execute("SELECT set_config('TimeZone', %s, false)", [request.time_zone or "UTC"])
        cursor.execute(f"DROP TABLE IF EXISTS answer; CREATE TEMP TABLE answer AS {sql}")
        cursor.execute("SET TimeZone = UTC; SELECT * FROM answer")
        kinds = [KINDS_BY_OID[column.type_code] for column in cursor.description or ()]
        outcome = Outcome([*kinds], [list(map(canonical_cell, row, kinds)) for row in cursor])
    except (psycopg2.DataError, psycopg2.NotSupportedError) as error:
        cursor.execute("SET TimeZone = UTC")
        outcome = Outcome(error=error.diag.message_primary, sql_state=error.pgcode)
    limits = ["NaN or infinity to numeric"] if "epoch" in sql else []
    return Case(request, [outcome], "ORDER BY" in sql, limits, may_skip_errors=False)


def every_zone(random: Random, count: int) -> Iterator[tuple[Table, list[Request]]]:
    """Converts times of five centuries both ways, in zones from the whole database."""
    times: list[Value] = [random.randint(-130 * YEAR, 500 * YEAR) for _ in range(200)]
    times += [random.randint(-60 * YEAR, 60 * YEAR) for _ in range(200)]
    table = Table(400, [Column("z", Kind.TIMESTAMPTZ, times), Column("ts", Kind.TIMESTAMP, times)])
    names = sorted(name for name in zoneinfo.available_timezones() if name[0].isupper())
    # A name without a folder may be an abbreviation too, which then hides it.
    chosen = [name for name in names if "/" not in name and name.isupper()]
    chosen += random.sample(names, min(count, len(names)))
    sql = "SELECT z AT TIME ZONE {0} AS a, ts AT TIME ZONE {0} AS b FROM t"
    yield table, [Request(sql.format(quoted(name))) for name in chosen]


def drawn_tables(
    cursor: psycopg2.extensions.cursor, first_seed: int, queries: int, rows: int
) -> Iterator[tuple[Table, list[Request]]]:
    for seed in range(first_seed, first_seed + queries // QUERIES_PER_TABLE):
        random = Random(seed)
        zone = random.choice(ZONES)
        table = draw_table(random, cursor, zone, rows)
        generator = Generator(random, table, zone)
        yield table, [generator.request() for _ in range(QUERIES_PER_TABLE)]


def check_refusals(client: Client, table: Table) -> Iterator[str]:
    zones = ["Nowhere/Land", "../zoneinfo/UTC", "/etc/localtime", "localtime", "zone.tab", "Europe"]
    cases = [(Request(f"SELECT z AT TIME ZONE '{zone}' FROM t"), "22023") for zone in zones]
    cases += [(Request("SELECT z FROM t", time_zone=zone), "22023") for zone in [*zones, "PST"]]
    refused = {
        "z AT TIME ZONE 'AAA5BBB'": "0A000",
        "z AT TIME ZONE z::text": "0A000",
        "z AT TIME ZONE INTERVAL '1 day'": "22023",
        "z > '2024-01-01 00:00 Nowhere/Land'": "22023",
        "to_char(z, 'HH24 TZ')": "0A000",
        "date_bin('1 month', z, '2001-01-01')": "0A000",
        "date_bin('0', z, '2001-01-01')": "22008",
        "date_bin('1 day', z, 'infinity')": "22008",
        "to_timestamp(n * 'NaN'::float8)": "22008",
        "to_timestamp(n + 1e18)": "22008",
        "date_trunc(now()::text, z)": "0A000",
    }
    cases += [(Request(f"SELECT {value} FROM t"), state) for value, state in refused.items()]
    outcomes = client.run(table, [request for request, _ in cases])
    for (request, state), (outcome,) in zip(cases, outcomes, strict=True):
        if outcome.sql_state != state:
            yield f"{request} gave {outcome.sql_state}, {outcome.error}, and not {state}"


def check_abbreviations(client: Client, cursor: psycopg2.extensions.cursor) -> Iterator[str]:
    """Each of PostgreSQL's has the same meaning, or is refused."""
    cursor.execute("SELECT abbrev, extract(epoch FROM utc_offset)::int4 FROM pg_timezone_abbrevs")
    offsets = dict(cursor.fetchall())
    table = Table(1, [Column("ts", Kind.TIMESTAMP, [0])])
    sql = "SELECT -extract(epoch FROM ts AT TIME ZONE '{}') FROM t"
    outcomes = client.run(table, [Request(sql.format(name)) for name in offsets])
    for (name, seconds), (outcome,) in zip(offsets.items(), outcomes, strict=True):
        if outcome.sql_state != "22023" and outcome.rows != [[seconds]]:
            yield f"{name} gave {outcome}, and not {seconds}"


def check_clock(client: Client, table: Table) -> Iterator[str]:
    """Each request has its own time, which all its calls share, though they all have one plan."""
    sql = """SELECT extract(epoch FROM now()), now() = current_timestamp
             AND current_date = now()::date
             AND localtimestamp = now() AT TIME ZONE 'Asia/Tokyo' FROM t
             WHERE n > $1 AND n <> 7 AND now() > '2020-01-01' LIMIT 1"""
    least = Column("", Kind.INT8, [-(2**62)] * 3)
    request = Request(sql, 3, [least], time_zone="Asia/Tokyo")
    times = []
    for calls in ([0, 1, 2], [0, 1, 2], [0], [0], [0]):
        (outcomes,) = client.run(table, [request.with_calls(calls)])
        rows = {tuple(row) for outcome in outcomes for row in outcome.rows}
        times += [float(str(seconds)) for seconds, agree in rows if agree == "t"]
    if len(times) != 5 or times != sorted(set(times)):
        yield f"five requests had the times {times}"


def check_partial_states(client: Client, table: Table) -> Iterator[str]:
    request = Request("SELECT z::date, count(*) FROM t GROUP BY 1", time_zone="Asia/Tehran")
    states = client.partial_states(table, request)
    if client.merge(table, request, states) != client.scan(table, request):
        yield "partial states in a zone gave another answer"
    for zone in ("", "Asia/Tokyo"):
        if client.merge(table, replace(request, time_zone=zone), states).error is None:
            yield f"partial states were merged in the zone {zone!r}"


def check_plans(client: Client) -> Iterator[str]:
    """Filters in a zone read few rows, and buckets index a table of about their own number."""
    start, rows = 1_704_067_200 * SECOND, 366 * 96
    table = Table(
        rows, [Column("z", Kind.TIMESTAMPTZ, [start + i * HOUR // 4 for i in range(rows)])]
    )
    filters = [
        "z::date = '2024-11-03'",
        "(z AT TIME ZONE 'Europe/Paris')::date = '2024-03-31'",
        "date_trunc('day', z) >= '2024-12-30'",
        "date_trunc('hour', z, 'Australia/Lord_Howe') = '2024-04-07'",
        "date_bin('15 min', z, '2001-01-01 00:05') < '2024-01-02'",
        "z + INTERVAL '1 day' < '2024-01-03'",
        "z >= now() - INTERVAL '7 days'",
    ]
    most_entries = {
        "date_trunc('day', z)": 368,
        "date_trunc('hour', z)": 366 * 24,
        "date_trunc('day', z AT TIME ZONE 'Asia/Kolkata')": 368,
        "date_bin('6 hours', z, '2001-01-01 00:05')": 366 * 4 + 1,
        "floor(extract(epoch FROM z) / 3600) * 3600": 366 * 24,
        "to_timestamp(floor(extract(epoch FROM z) / 86400) * 86400)": 366,
        "to_char(z, 'YYYY-MM')": 26,
        "to_char(z, 'Dy HH24')": 7 * 24,
    }
    texts = [f"EXPLAIN SELECT count(*) FROM t WHERE {condition}" for condition in filters]
    texts += [f"EXPLAIN SELECT {key}, count(*) FROM t GROUP BY 1" for key in most_entries]
    bounds = [("Rows to read:", 2048)] * len(filters)
    bounds += [("indexed by key,", most) for most in most_entries.values()]
    client.store(table)
    client.append(table.with_rows([*range(rows)]))
    for sql, (label, most) in zip(texts, bounds, strict=True):
        (outcome,) = client.aggregate(Request(sql, time_zone="America/New_York"), None)
        found = re.search(rf"{label} (\d+)", str(outcome.rows))
        if found is None or int(found[1]) > (2 * most if "Rows" in label else most):
            yield f"{sql} gave {outcome}"


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--queries", type=int, default=500)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--zones", type=int, default=20, help="how many of the database's to try")
    options = parser.parse_args()
    tally = Tally()
    with start_postgres() as connection, server_for(options) as client:
        oracle, cursor = Oracle(connection), connection.cursor()
        for table, requests in itertools.chain(
            every_zone(Random(options.seed), options.zones),
            drawn_tables(cursor, options.seed, options.queries, options.rows),
        ):
            oracle.load(table)
            cases = [expected_case(cursor, request) for request in requests]
            for case, outcomes in zip(cases, client.run(table, requests), strict=True):
                if not tally.add(case, outcomes):
                    print(f"MISMATCH in zone {case.request.time_zone!r}:")
                    print(" ", report(table, case, outcomes), flush=True)
        faults = [*check_refusals(client, table), *check_partial_states(client, table)]
        faults += check_abbreviations(client, cursor)
        if options.route != Route.SCAN:
            faults += check_clock(client, table)
        if options.route == Route.RESIDENT:
            faults += check_plans(client)
    print(*faults, sep="\n")
    return 0 if tally.conclude() and not faults else 1


if __name__ == "__main__":
    sys.exit(main())

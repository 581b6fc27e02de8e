#!/usr/bin/python3
"""Compares queries on large dictionaries with PostgreSQL, while appends add to them.

Each query runs over all the rows, where tables are whole and kept in the pool, and over few rows.
"""

import io
import random
import sys

import psycopg2.extensions

from client import Client, Route
from model import Column, Kind, Request, Row, Table, Value
from options import make_parser, server_for
from postgres import start_postgres

# The first put has more rows than a small call. The second makes the cached tables move to larger
# room, which the third fits.
PUTS = [70_000, 50, 50, 24_000]
LONG = "long/" + "x" * 130
HOST = r"regexp_replace(a, '^https?://(?:www\.)?([^/]+)/.*$', '\1')"
# In each, # stands for FROM and WHERE. Their orders leave no ties.
QUERIES = [
    "SELECT min(a), max(a), min(b), max(b), min(few), max(length(a)), sum(length(b)) #",
    "SELECT k % 5, min(a), max(b), count(*) FILTER (WHERE a LIKE '%/7%') # GROUP BY 1 ORDER BY 1",
    "SELECT k, min(a), max(a) FILTER (WHERE id % 2 = 0) # GROUP BY 1 ORDER BY 2, 1 LIMIT 20",
    "SELECT b, max(a), count(DISTINCT k) # AND a ILIKE '%É/1%' GROUP BY 1 ORDER BY 1 LIMIT 20",
    "SELECT percentile_disc(0.3) WITHIN GROUP (ORDER BY a), min(a) #",
    "SELECT sum((a < b)::int), sum((a = b)::int), sum((b >= a)::int), sum((a <> few)::int) #",
    "SELECT count(*), sum(('https' > b)::int) # AND a >= 'http://www.h2' AND a <= 'https://h3.org/'",
    f"SELECT count(*) # AND a > '{LONG}5'",
    "SELECT a, id # ORDER BY a, id LIMIT 9",
    "SELECT a # AND a < 'm' ORDER BY a DESC LIMIT 9",
    "SELECT b # ORDER BY b DESC NULLS LAST LIMIT 9",
    f"SELECT {HOST}, count(*), min(a), sum(length(a)) # GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20",
    "SELECT count(*), count(substring(a FROM '/(\\d)$')) # AND b !~* '^HTTPS|É/[1-3]'",
    "SELECT count(DISTINCT upper(a)), count(*) FILTER (WHERE upper(a) = 'HTTP://H1.ORG/1') #",
    "SELECT sum(substring(a FROM '\\d+$')::int8), sum(substring(b FROM '\\d+$')::float8) #",
    "SELECT coalesce(lower(b), 'none'), count(*) # GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 9",
    "SELECT CASE WHEN k % 3 = 0 THEN a ELSE '' END, count(*) # GROUP BY 1 ORDER BY 2, 1 LIMIT 9",
    "SELECT CASE WHEN id % 9 > 0 THEN a ELSE 'hz' END, k # GROUP BY 1, 2 ORDER BY 2, 1 LIMIT 30",
    "SELECT CASE WHEN id % 9 > 0 THEN a ELSE '!' END, k # GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 30",
    "SELECT CASE k % 4 WHEN 0 THEN a WHEN 1 THEN b WHEN 2 THEN few ELSE 'none' END, count(*) #"
    " GROUP BY 1 ORDER BY 2 DESC, 1 DESC LIMIT 50",
    "SELECT count(DISTINCT coalesce(a, b)), count(*) FILTER (WHERE coalesce(a, b) = '') #",
]


def address(draw: random.Random) -> str | None:
    number = draw.randrange(draw.choice([30, 100_000]))
    if number % 17 < 3:
        return [None, "", f"{LONG}{number}"][number % 17]
    start = ["http://", "http://www.", "https://"][number % 3]
    return f"{start}h{number % 500}.org/{'É/' * (number % 7 // 2)}{number}"


def make_rows(first: int, count: int, draw: random.Random) -> Table:
    ids = range(first, first + count)
    few: list[Value] = [draw.choice(["", "é", "z", "http://h0.org/0"]) for _ in ids]
    columns = [
        Column("id", Kind.INT4, [*ids]),
        Column("k", Kind.INT4, [draw.randrange(3000) for _ in ids]),
        Column("a", Kind.TEXT, [address(draw) for _ in ids]),
        Column("b", Kind.TEXT, [address(draw) for _ in ids]),
        Column("few", Kind.TEXT, few),
    ]
    return Table(count, columns)


def copy_into_postgres(cursor: psycopg2.extensions.cursor, rows: Table) -> None:
    lines = zip(*(column.texts() for column in rows.columns), strict=True)
    text = "".join("\t".join(r"\N" if v is None else v for v in line) + "\n" for line in lines)
    cursor.copy_from(io.StringIO(text), "t")


def count_faults(cursor: psycopg2.extensions.cursor, client: Client, queries: list[str]) -> int:
    faults = 0
    for sql in queries:
        cursor.execute(sql)
        theirs: list[Row] = [[None if v is None else str(v) for v in row] for row in cursor]
        # The second run finds what the first has cached.
        for _ in range(2):
            ours = client.send_together([Request(sql)])[0][0]
            if ours.error is not None or ours.rows != theirs:
                faults += 1
                first = next((p for p in zip(ours.rows, theirs, strict=False) if p[0] != p[1]), "")
                print(f"{sql}: {ours.error or ''} {len(ours.rows)} of {len(theirs)} rows {first}")
    return faults


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.set_defaults(route=Route.RESIDENT)
    options = parser.parse_args()
    draw = random.Random(options.seed)
    faults = rows = 0
    with start_postgres() as connection, server_for(options) as client:
        cursor = connection.cursor()
        cursor.execute("CREATE TABLE t(id int4, k int4, a text, b text, few text)")
        for put, count in enumerate(PUTS):
            added = make_rows(rows, count, draw)
            client.append(added) if put > 0 else client.store(added)
            copy_into_postgres(cursor, added)
            rows += count
            # After a small append, only those that extend a cached table are worth the time.
            queries = QUERIES if count > 1000 else [q for q in QUERIES if "upper" in q or HOST in q]
            ranges = [f"FROM t WHERE id >= {first}" for first in (rows - 400, 0, rows - 900)]
            texts = [sql.replace("#", where) for where in ranges for sql in queries]
            faults += count_faults(cursor, client, texts)
    print(f"{faults} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

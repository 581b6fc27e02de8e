#!/usr/bin/python3
"""Merges partial states that a release stored, and checks that those of another query are refused.

version_1_states.json holds the states of FIRST for each of QUERIES, as the server of release 0.1.0
wrote them. To store a later version's, run this with --record and that release's --build.
"""

import base64
import json
import math
import sys
from pathlib import Path

from client import Client
from model import Column, Kind, Outcome, Request, Table
from options import make_parser, server_for

ROWS = Table(
    8,
    [
        Column("k", Kind.INT4, [1, 2, 1, None, 2, 1, 3, None]),
        Column("s", Kind.TEXT, ["a", "é", None, "b", "a", "c", "é", "b"]),
        Column("qty", Kind.INT4, [3, 4, 8, 5, None, 2, 10, 4]),
        Column("units", Kind.INT4, [7, 1, 2, 9, 4, 4, 6, 1]),
        Column("cents", Kind.INT8, [10, 20, -35, 400, 55, None, 70, 1]),
        Column("price", Kind.NUMERIC, [1999, 250, None, 100000, 5, 1250, 990, 1], 12, 2),
        Column("rate", Kind.NUMERIC, [10000, 12500, 7500, None, 20000, 2500, 5000, 1], 18, 4),
        Column("f", Kind.FLOAT8, [0.1, 2.5, -1e10, None, 0.25, 3.0, 1e10, 7.5]),
        Column("ts", Kind.TIMESTAMP, [86_400_000_000 * 31 * row + 500_000 for row in range(8)]),
    ],
)
FIRST, SECOND = ROWS.with_rows([0, 1, 2, 3]), ROWS.with_rows([4, 5, 6, 7])

# Version 1 held each of these exactly.
EXACT = [
    "SELECT count(*), sum(qty), sum(cents), sum(price), sum(f), avg(price), min(s), max(ts) FROM t",
    "SELECT k, s, count(qty), round(avg(price), 2), stddev(qty), corr(f, qty) FROM t GROUP BY 1, 2",
    "SELECT k, count(DISTINCT s), median(f), bit_or(qty) FILTER (WHERE f > 1) FROM t GROUP BY 1",
    "SELECT sum(price * qty), max(price * rate), variance(price * qty) FROM t WHERE units > 1",
    "SELECT price * qty, sum(price * (1 - rate) * (1 + rate)), min(rate + cents) FROM t GROUP BY 1",
    "SELECT sum(coalesce(price * qty, 0)), avg(CASE WHEN k = 1 THEN price ELSE 0 END) FROM t",
    "SELECT sum(CASE WHEN k = 1 THEN price ELSE 0 END) / count(*), max(round(rate * qty)) FROM t",
    "SELECT floor(price * rate), max(extract(epoch FROM ts)), sum(k::numeric) FROM t GROUP BY 1",
    "SELECT count(DISTINCT price * rate), sum(round(f::numeric, 2)), sum(price % 7) FROM t",
    "SELECT avg(coalesce(price, qty)), round(avg(coalesce(price, qty)), 3), min(qty) FROM t",
    "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY price * rate), sum(-price * rate) FROM t",
    "SELECT k, sum(coalesce(rate, 1) * price) / sum(qty), sum(coalesce(rate, 1)) FROM t GROUP BY 1",
    "SELECT sum(qty) FILTER (WHERE price > 10 / 3.0), count(*) FILTER (WHERE k = 6 / 3.0) FROM t",
    "SELECT max(round(1.2 / 7, 5)), min(NULL::numeric / 7), count(k) FROM t",
    "SELECT count(*) FILTER (WHERE round(f::numeric, 0) IN (0, 3, 8)) FROM t",
    "SELECT sum(CASE WHEN true THEN price ELSE rate END) / 3, min(k) FROM t",
    "SELECT max(CASE WHEN true THEN price ELSE rate END)::text FROM t",
    "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY coalesce(price, 1)) / 4 FROM t",
    "SELECT coalesce(price, 1) / 4, count(*) FROM t GROUP BY coalesce(price, 1)",
    "SELECT price::text, count(*) FILTER (WHERE s > (1 / 3.0)::text) FROM t GROUP BY 1",
    "SELECT min(1234567890123456789.5 - 1234567890123456789), sum(k * (2 / 3.0)::int) FROM t",
]
# Version 1 held these as floats, which their states still are.
ROUNDED = [
    "SELECT sum(cents / 100.0), avg(price / qty), min(price / qty), max(1 / rate) FROM t",
    "SELECT k, variance(price / units), sum(price * (1 - qty / 100.0)) FROM t GROUP BY 1",
    "SELECT floor(price / 10), count(*), sum(round(price / 3, 2) * qty) FROM t GROUP BY 1",
    "SELECT qty / 4.0, sum(round(price / 7)), sum((price / 7)::int) FROM t GROUP BY 1",
    "SELECT sum(f::numeric), sum((price / 3)::numeric(10,2)), median(price / qty) FROM t",
    "SELECT count(*) FILTER (WHERE price / qty > 1), count(DISTINCT qty / 4.0) FROM t",
    "SELECT sum(coalesce(price / nullif(qty, 0), 0)), sum(price / coalesce(rate, 1)) FROM t",
    "SELECT sum(CASE WHEN k = 1 THEN abs(price / 3) ELSE k END), sum((1 / rate)::float8) FROM t",
    "SELECT count(*) FILTER (WHERE qty / 2.0 IN (1.5, 2, 4)) FROM t",
    "SELECT sum(-coalesce(rate, 1) * price / qty), sum(k / nullif(coalesce(rate, 1), 0)) FROM t",
    "SELECT covar_pop(round(price / units, 2), qty), corr(k, floor(price / 3)) FROM t",
    "SELECT regr_slope(f::numeric::float8, qty), regr_avgx(f::numeric::float8, k) FROM t",
    "SELECT sum(qty * (1 / 3.0)), sum(2 / 3.0), max(1 / 7.0), count(DISTINCT k / 2.0) FROM t",
    "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY price / 7) FROM t",
    "SELECT cents, count(*) FROM t GROUP BY 1 HAVING stddev_pop(cents / 7.0) = 0",
    "SELECT sum((f * 1e-60)::numeric) * 1e60 FROM t WHERE f BETWEEN 0 AND 9",
]
# Version 1 rounded these keys, so they match only each other.
ROUNDED_KEYS = [
    "SELECT qty / 3.0, count(*) FROM t GROUP BY 1",
    "SELECT count(DISTINCT qty / 3.0) FROM t",
    "SELECT (qty / 3.0)::float8, count(*) FROM t GROUP BY 1",
    "SELECT (qty / 4.0)::text, count(*) FROM t GROUP BY 1",
]
# Version 1 took the condition to be true, and so never computed the sum.
LACKING = "SELECT count(*), CASE WHEN 1 / 3.0 * 3 = 1 THEN 0 ELSE sum(qty) END FROM t"
QUERIES = EXACT + ROUNDED


def bound(number: int) -> list[Column]:
    return [Column("", Kind.INT4, [number])]


# The states of the first request must not merge into the second.
DIFFERENT = [
    (Request("SELECT sum(qty) FROM t"), Request("SELECT sum(units) FROM t")),
    (Request("SELECT k FROM t GROUP BY 1"), Request("SELECT qty FROM t GROUP BY 1")),
    (Request("SELECT sum(qty) FROM t WHERE k = 1"), Request("SELECT sum(qty) FROM t")),
    (Request("SELECT sum(qty) FROM t WHERE k = 1"), Request("SELECT sum(qty) FROM t WHERE k = 2")),
    (
        Request("SELECT sum(k) FROM t WHERE qty > 1"),
        Request("SELECT sum(k) FROM t WHERE units > 1"),
    ),
    (
        Request("SELECT sum(qty) FROM t WHERE k > $1", parameters=bound(1)),
        Request("SELECT sum(qty) FROM t WHERE k > $1", parameters=bound(2)),
    ),
    (
        Request("SELECT k, sum(qty) FROM t GROUP BY k HAVING k > 1"),
        Request("SELECT k, sum(qty) FROM t GROUP BY k"),
    ),
]
# These differ only in what does not shape the states.
ALIKE = [
    (
        Request("SELECT k, sum(qty) FROM shard WHERE k > 0 AND units < 9 GROUP BY 1"),
        Request(
            "select K, sum(qty) from t where units < 9 and k > 0 group by k order by 2 limit 2"
        ),
    ),
    (
        Request("SELECT sum(qty) FROM t WHERE k > $1", parameters=bound(1)),
        Request("SELECT sum(qty) FROM t WHERE k > 1"),
    ),
]


def is_close(merged: Outcome, whole: Outcome) -> bool:
    def same(a: str | None, b: str | None) -> bool:
        return a == b or (a is not None and b is not None and math.isclose(float(a), float(b)))

    return (merged.error, len(merged.rows)) == (None, len(whole.rows)) and all(
        all(map(same, *rows)) for rows in zip(merged.rows, whole.rows, strict=True)
    )


def faults(client: Client, stored: dict[str, list[bytes]]) -> list[str]:
    found = []

    def expect(is_right: bool, what: str, outcome: Outcome) -> None:
        if not is_right:
            found.append(f"{what}: {outcome}")

    for sql in QUERIES:
        request = Request(sql)
        ((whole,),) = client.run(ROWS, [request])
        expect(whole.error is None, f"the rows of {sql}", whole)
        second = client.partial_states(SECOND, request)
        merged = client.merge(ROWS, request, client.partial_states(FIRST, request) + second)
        expect(merged == whole, f"today's states of {sql}", merged)
        merged = client.merge(ROWS, request, stored[sql] + second)
        is_right = merged == whole if sql in EXACT else is_close(merged, whole)
        expect(is_right, f"stored states of {sql}", merged)
        merged = client.merge(ROWS, request, stored[QUERIES[QUERIES.index(sql) - 1]])
        expect("made for other" in str(merged.error), f"another's stored states in {sql}", merged)
    for sql in ROUNDED_KEYS:
        request = Request(sql)
        merged = client.merge(ROWS, request, stored[sql])
        expect(is_close(merged, client.scan(FIRST, request)), f"stored states of {sql}", merged)
        second = client.partial_states(SECOND, request)
        rewritten = client.merged_states(ROWS, request, stored[sql])
        again = client.merge(ROWS, request, rewritten)
        expect(again == merged, f"rewritten states of {sql}", again)
        for states in (stored[sql] + second, second + stored[sql], rewritten + second):
            merged = client.merge(ROWS, request, states)
            expect("only with each other" in str(merged.error), f"mixed states of {sql}", merged)
    merged = client.merge(ROWS, Request(LACKING), stored[LACKING])
    expect("scan the rows again" in str(merged.error), f"stored states of {LACKING}", merged)
    for maker, merger in DIFFERENT:
        merged = client.merge(ROWS, merger, client.partial_states(ROWS, maker))
        expect("made for other" in str(merged.error), f"{maker} into {merger}", merged)
    for maker, merger in ALIKE:
        merged = client.merge(ROWS, merger, client.partial_states(ROWS, maker))
        expect([[merged]] == client.run(ROWS, [merger]), f"{maker} into {merger}", merged)
    return found


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--record", action="store_true", help="write the file of states")
    parser.add_argument("states", type=Path, help="a file of stored states")
    options = parser.parse_args()
    with server_for(options) as client:
        if options.record:
            parts = {
                sql: client.partial_states(FIRST, Request(sql))
                for sql in [*QUERIES, *ROUNDED_KEYS, LACKING]
            }
            texts = {sql: [base64.b64encode(p).decode() for p in parts[sql]] for sql in parts}
            options.states.write_text(json.dumps(texts, indent=1) + "\n")
            return 0
        texts = json.loads(options.states.read_text())
        found = faults(client, {sql: [*map(base64.b64decode, texts[sql])] for sql in texts})
    print(*found, f"{len(found)} faults in {len(QUERIES)} queries", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

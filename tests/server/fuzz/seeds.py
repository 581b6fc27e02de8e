"""Writes the fuzzers' first inputs into a folder: seeds.py FOLDER."""

import struct
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "operations"))

from programs import message

Fields = dict[str, object]

QUERIES = [
    "select count(*), sum(x), avg(n), min(s), max(ts) from t where i > $1 and b",
    "select s, sum(f) filter (where r < 1), stddev(n), corr(f, i) from t group by 1 order by 2",
    "select distinct lower(u), d + 1, ts - interval '1 day 2 hours' from t limit 2 offset 1",
    "select date_trunc('month', tz), extract(dow from d), count(distinct h) from t group by 1, 2",
    "select percentile_cont(0.5) within group (order by n desc), median(f), bit_xor(h) from t",
    "select case when i between 1 and 5 then n * 1.5 else -n / 3 end, nullif(h % 2, 0) from t",
    "select * from t where s like 'a%' escape '!' or u in ('a', null) or i = any('{1,2}')",
    "select round(avg(f)::numeric, 2), sqrt(var_pop(h)), power(count(*), 2) from t having true",
    "select max(i::text), min(split_part(s, ',', 2)), bool_and(b is not distinct from true) from t",
    "select coalesce(s, u)::int, substring(s from 2 for 1), trim(both 'a' from u) from t",
    "select floor(r), ceil(n), abs(h), f::numeric(10,3), '2024-01-31'::date - d from t order by 1",
    "select t.i as k, regr_slope(n, h) from t where d < date '2020-01-01' group by k having k <> 3",
]

COLUMNS: list[Fields] = [
    {"name": "x", "type": "INT8", "values": struct.pack("<3q", 1, -2, 3), "validity": b"\x05"},
    {"name": "b", "type": "BOOL", "values": b"\x03"},
    {"name": "f", "type": "FLOAT8", "list": {"floats": [0.1, 1e300, -2], "null_rows": [2]}},
    {"name": "n", "type": "NUMERIC", "precision": 5, "scale": 2, "values": bytes(24)},
    {"name": "d", "type": "DATE", "list": {"texts": ["2024-01-01", "infinity", "2024-03-01"]}},
    {"name": "s", "type": "TEXT", "values": b"abcd", "offsets": struct.pack("<4i", 0, 1, 1, 4)},
    {
        "name": "u",
        "type": "TEXT",
        "values": struct.pack("<3i", 1, 0, 1),
        "dictionary": {"offsets": struct.pack("<3i", 0, 1, 3), "values": b"xyz"},
    },
]
BATCH = {"row_count": 3, "columns": COLUMNS}
SCHEMA = [{k: c[k] for k in ("name", "type", "precision", "scale") if k in c} for c in COLUMNS]
GROUPED = "select u, sum(x * $1), avg(f), max(s), min(d), sum(n) from t where b group by 1"
ONE = [{"type": "INT4", "list": {"ints": [2]}}]


def call(method: int, name: str, *messages: Fields) -> bytes:
    encoded = [message(name)(**fields).SerializeToString() for fields in messages]
    return bytes([method]) + b"<next>".join(encoded)


def calls() -> list[bytes]:
    ranges = {"row_starts": [0, 1], "row_counts": [2, 2]}
    two = [{"type": "TEXT", "list": {"texts": ["1", "2.5"]}}]
    requests: list[Fields] = [
        {"id": 1, "sql": GROUPED, "batch": BATCH, "calls": {"parameters": ONE}},
        {"id": 2, "sql": GROUPED, "batch": BATCH, "calls": {"parameters": two, **ranges}},
        {"id": 3, "sql": "select count(distinct s) from t", "result_form": 3, "calls": ranges},
        {"id": 4, "sql": "select * from t", "batch": BATCH, "timeout_milliseconds": 50},
    ]
    query = {"sql": GROUPED, "schema": SCHEMA, "parameters": ONE}
    header = {"table": "t", "mode": "PUT_MODE_REPLACE", "schema": SCHEMA, "put_id": "1"}
    types = [
        "BOOL",
        "INT2",
        "INT4",
        "INT8",
        "FLOAT4",
        "FLOAT8",
        "NUMERIC",
        "DATE",
        "TIMESTAMP",
        "TIMESTAMPTZ",
        "TEXT",
        "TEXT",
    ]
    names = ["b", "h", "i", "x", "r", "f", "n", "d", "ts", "tz", "s", "u"]
    own: list[Fields] = [{"name": n, "type": t} for n, t in zip(names, types, strict=True)]
    own[6] |= {"precision": 18, "scale": 2}
    cut = {"column": "s", "start": "1", "end": "b"}
    removal = {"table": "t", "mode": "PUT_MODE_REPLACE_RANGE", "schema": own, "range": cut}
    return [
        *(call(0, "AggregateRequest", request) for request in requests),
        call(1, "AggregateManyRequest", {"requests": requests}, {"cancel_ids": [3]}),
        call(2, "AggregateScanRequest", {"query": query, "batch": BATCH}, {"batch": BATCH}),
        call(3, "PutTableRequest", {"header": header}, {"batch": BATCH, "commit": True}),
        call(3, "PutTableRequest", {"header": removal, "commit": True}),
        call(4, "DescribeRequest", {"sql": GROUPED, "schema": SCHEMA}),
        call(4, "DescribeRequest", {"sql": QUERIES[0], "resident": True}),
    ]


def main() -> None:
    seeds = {
        "requests": calls(),
        "sql": [sql.encode() for sql in QUERIES],
        # One group of empty states, with every length that a query might need.
        "partial_states": [bytes([q, 0, 1]) + bytes(n) for q in range(9) for n in range(24)],
    }
    for fuzzer, inputs in seeds.items():
        folder = Path(sys.argv[1], fuzzer)
        folder.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(data)
    words = {word for sql in QUERIES for word in sql.replace("(", "( ").split()}
    Path(sys.argv[1], "words").write_text(
        "".join(f'"{w}"\n' for w in sorted(words) if '"' not in w)
    )


if __name__ == "__main__":
    main()

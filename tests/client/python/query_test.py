"""Parameters, errors and the many-calls form."""

import asyncio
import math
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpuagg
from servers import rows

DATA = {
    "n": [1, 2, 3],
    "x": [0.1, 0.2, math.inf],
    "price": [Decimal("1.50"), Decimal("2.25"), None],
    "s": ["it's", 'a,"b"\\', "NULL"],
    "d": [date(2024, 1, day) for day in (1, 2, 3)],
    "z": [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (1, 2, 3)],
}


@pytest.mark.parametrize(
    "condition, value, expected",
    [
        ("n = $1", 2, [2]),
        ("n = $1", "2", [2]),
        ("n = $1", None, []),
        ("n = $1", np.uint8(2), [2]),
        ("n = $1", pa.scalar(2), [2]),
        ("n < $1", 2**40, [1, 2, 3]),
        ("n < $1", 1.5, [1]),
        ("n < $1", Decimal("1.5"), [1]),
        ("(n > 1) = $1", False, [1]),
        ("x = $1", 0.1, [1]),
        ("x = $1", math.inf, [3]),
        ("price = $1", Decimal("2.25"), [2]),
        ("price = $1", 2.25, [2]),
        ("s = $1", "it's", [1]),
        ("s = $1", "' or true --", []),
        ("s = any($1)", ['a,"b"\\', "NULL", None], [2, 3]),
        ("n = any($1)", np.array([1, 3]), [1, 3]),
        ("n = any($1)", [], []),
        ("d = $1", date(2024, 1, 2), [2]),
        ("d > $1", datetime(2024, 1, 2, 1), [3]),
        ("d = $1", pd.Timestamp("2024-01-02"), [2]),
        ("d = $1", np.datetime64("2024-01-02"), [2]),
        ("d = $1", pd.NaT, []),
        ("z = $1", datetime(2024, 1, 1, 4, tzinfo=timezone(timedelta(hours=2))), [2]),
        ("z + $1::interval = '2024-01-01 00:30Z'", timedelta(minutes=-90), [2]),
    ],
)
def test_parameters(client, condition, value, expected):
    result = client.query(f"select n from t where {condition}", DATA, [value])
    assert result["n"].to_pylist() == expected


@pytest.mark.parametrize(
    "params, cause",
    [
        ((), "takes 1 parameter, but is given 0"),
        ((1, 2), "parameter"),
        ("1", "must be a sequence"),
        ([object()], "no SQL type"),
        (["one"], "one"),
        (["\ud800"], "Unicode"),
        ([pd.Timestamp(1)], "nanoseconds"),
    ],
)
def test_invalid_parameters(client, params, cause):
    with pytest.raises(gpuagg.Error, match=cause):
        client.query("select n from t where n = $1", DATA, params)


@pytest.mark.parametrize(
    "sql, kind, code, position",
    [
        ("select 'é', nope from t", gpuagg.QueryError, "INVALID_ARGUMENT", 13),
        ("select from from", gpuagg.QueryError, "INVALID_ARGUMENT", 13),
        ("select sum(n) over () from t", gpuagg.QueryError, "UNIMPLEMENTED", 8),
        ("select sum(1 / (n - 1)) from t", gpuagg.DataError, "OUT_OF_RANGE", None),
        ("select 1 from t" + " " * (1 << 20), gpuagg.LimitError, "RESOURCE_EXHAUSTED", None),
    ],
    ids=range(5),
)
def test_errors(client, sql, kind, code, position):
    with pytest.raises(kind) as caught:
        client.query(sql, DATA)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.code, error.position, error.is_transient) == (code, position, False)


@pytest.mark.parametrize(
    "sql, sqlstate",
    [
        ("select nope from t", "42703"),
        ("select from from", "42601"),
        ("select sum(n) over () from t", "0A000"),
        ("select sum(1 / (n - 1)) from t", "22012"),
        ("select max(n * 9223372036854775807) from t", "22003"),
    ],
)
def test_the_servers_sqlstate(client, sql, sqlstate):
    # Column aliases make it a scan, whose error is the status of its RPC.
    for text in (sql, sql.replace("from t", "from t t(n, x, y) where y > 0")):
        with pytest.raises(gpuagg.Error) as caught:
            client.query(text, DATA)
        assert (
            caught.value.sqlstate == pickle.loads(pickle.dumps(caught.value)).sqlstate == sqlstate
        )


def test_each_calls_sqlstate(client):
    with pytest.raises(gpuagg.CallsError) as caught:
        client.query_many("select max(x / $1) from t", {"x": [10]}, [("1",), ("0",), ("two",)])
    assert {i: e.sqlstate for i, e in caught.value.errors.items()} == {1: "22012", 2: "22P02"}
    assert caught.value.sqlstate == "22012"


def test_the_clients_own_sqlstates(client, serve):
    gone = serve()
    closed = gpuagg.connect(gone.address)
    closed.close()
    gone.kill()
    for call, sqlstate in (
        (lambda: gpuagg.connect(gone.address), "08006"),
        (lambda: client.query("select x from t", {"x": [[1]]}), "22000"),
        (lambda: client.query("select x from t", 42), "22023"),
        (lambda: client.load("absent", {"x": [1]}, mode="append"), "42P01"),
        (lambda: client.tables(timeout=0), "57014"),
        (closed.tables, "57014"),
    ):
        with pytest.raises(gpuagg.Error) as caught:
            call()
        assert caught.value.sqlstate == sqlstate


@pytest.mark.parametrize("reference", ["prise", 'T . "Prise"'])
def test_a_misspelt_column_gets_a_suggestion(client, reference):
    with pytest.raises(gpuagg.QueryError, match='did you mean "price"'):
        client.query(f"select 'é', {reference} from t", DATA)


def test_describe(client):
    description = client.describe("select max(d), avg(n) from t where price > $1 or s = $2", DATA)
    assert description.result == pa.schema({"max": pa.date32(), "avg": pa.float64()})
    assert description.parameters[0].startswith("numeric")
    assert description.parameters[1:] == ["text"]


def test_threads_share_a_client(client):
    def total(i):
        if i % 10 == 0:
            with pytest.raises(gpuagg.DataError):
                client.query("select sum(1 / x) from t", {"x": [0]})
        return rows(client.query("select sum(x) from t", {"x": [i, i, 1]}))[0][0]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(total, range(800))) == [2 * i + 1 for i in range(800)]


def test_many_parameters(client):
    sql = "select n from t where n >= $1 and s <> $2"
    expected = [(0, 2), (0, 3), (2, 3)]
    calls = [(1, "it's"), (4, ""), (3, ""), (None, "")]
    client.load("many", DATA)
    table = pa.table(list(zip(*calls, strict=True)), ["least", "other"])
    for params in (calls, iter(calls), table, table.to_pandas()):
        assert rows(client.query_many(sql, DATA, params)) == expected
    assert rows(client.query_many(sql.replace("from t", "from many"), params=calls)) == expected
    assert rows(client.query_many(sql, DATA, calls[:1])) == expected[:2]
    for data in (DATA, None):
        nothing = client.query_many(sql.replace("from t", "from many"), data, [])
        assert (nothing.column_names, len(nothing)) == (["call_index", "n"], 0)


def test_many_ranges_over_several_messages(client):
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 30, 100_000)
    values = rng.integers(-1000, 1000, counts.sum() + 5)
    factors = rng.integers(1, 9, len(counts))
    totals = np.concatenate([[0], values.cumsum()])
    ends = counts.cumsum()
    expected = ((totals[ends] - totals[ends - counts]) * factors).tolist()
    sql = "select coalesce(sum(x * $1), 0)::int8 as total from ranges"
    client.load("ranges", {"x": values})
    for data in ({"x": values}, None):
        for starts in (None, ends - counts):
            calls = {"params": {"factor": factors}, "row_starts": starts, "row_counts": counts}
            result = client.query_many(sql, data, **calls)
            assert result["total"].to_pylist() == expected
            assert result["call_index"].equals(pa.chunked_array([pa.arange(0, len(counts))]))


def test_more_calls_than_a_request_holds(client):
    count = (1 << 22) + 3
    client.load("long", {"x": pa.arange(0, count)})
    result = client.query_many("select max(x) from long", row_counts=np.ones(count, int))
    assert result["max"].equals(result["call_index"])
    assert len(result) == count


def test_failed_calls_are_gathered_from_every_part(client):
    rng = random.Random(1)
    divisors = [rng.choice([0, 0, 0, 5]) for _ in range(300_000)]
    with pytest.raises(gpuagg.CallsError, match="division by zero") as caught:
        client.query_many("select max(x / $1) from t", {"x": [10]}, {"divisor": divisors})
    assert list(caught.value.errors) == [i for i, d in enumerate(divisors) if d == 0]
    assert rows(caught.value.result) == [(i, 2) for i, d in enumerate(divisors) if d]


@pytest.mark.parametrize("values", [[0], [0, 0], ["zero"], ["zero", "0"]])
def test_when_every_call_fails(client, values):
    with pytest.raises(gpuagg.CallsError) as caught:
        client.query_many("select max(x / $1) from t", {"x": [10]}, [(v,) for v in values])
    assert list(caught.value.errors) == list(range(len(values)))
    assert len(caught.value.result) == 0


@pytest.mark.parametrize(
    "calls, cause",
    [
        ({}, "give params"),
        ({"params": [1, 2]}, "a tuple or a list for each call"),
        ({"params": [(1,), (1, 2)]}, "same number"),
        ({"row_starts": [0]}, "needs row_counts"),
        ({"row_counts": [-1]}, "negative"),
        ({"row_counts": [1.5]}, "whole numbers"),
        ({"row_counts": [2, 2]}, "add up to 4, but there are 3 rows"),
        ({"row_starts": [0, 2], "row_counts": [1, 2]}, "call 1"),
        ({"row_starts": [0], "row_counts": [1, 2]}, "row_starts has 1, row_counts has 2"),
    ],
)
def test_invalid_calls(client, calls, cause):
    with pytest.raises(gpuagg.Error, match=cause):
        client.query_many("select sum(n) from t", DATA, **calls)


def test_a_server_with_small_limits(serve):
    address = serve("--max-message-bytes=64K", "--max-calls=1000").address
    count = 100_000
    table = pa.table({"x": pa.arange(0, count), "s": pa.arange(0, count).cast("str")})

    async def gather_many():
        async with gpuagg.connect_async(address) as client:
            calls = (client.query("select min(x) from t", table[i : i + 500]) for i in range(300))
            return [rows(result)[0][0] for result in await asyncio.gather(*calls)]

    assert asyncio.run(gather_many()) == list(range(300))
    with gpuagg.connect(address) as client:
        assert client.query("select * from t", table).equals(table)
        assert client.load("t", table).rows == count
        for data in (table, None):
            result = client.query_many("select min(x) from t", data, row_counts=[2] * (count // 2))
            assert result["min"].to_pylist() == list(range(0, count, 2))
        with pytest.raises(gpuagg.LimitError, match="resident table"):
            client.query_many("select sum(x * $1) from t", table, [(1,), (2,)])

"""Resident tables."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import gpuagg
from gpuagg import _batches, _types
from gpuagg._control import Control
from gpuagg._convert import InputColumn
from servers import rows


def contents(client):
    return rows(client.query("select * from kept"))


def test_modes(client):
    days = [date(2024, 1, day) for day in (1, 2, 3)]
    first = client.load("kept", {"day": days[:2], "x": [Decimal("1.50"), None]})
    assert (first.rows, first.columns) == (2, {"day": "date", "x": "numeric(3,2)"})
    assert first in client.tables()
    with pytest.raises(gpuagg.TableExistsError):
        client.load("kept", {"x": [1]}, mode="create")

    client.load("KEPT", {"X": [3], "day": days[2:]}, mode="append")
    for _ in range(2):
        client.load("kept", {"day": days[1:2], "x": [2.25]}, mode=gpuagg.Range("day", *days[1:]))
    assert contents(client) == [(days[0], 1.5), (days[2], 3), (days[1], 2.25)]
    assert client.describe("select day from kept").result.types == [pa.date32()]

    client.drop("kept")
    for call in (contents, lambda c: c.drop("kept"), lambda c: c.load("kept", {}, mode="append")):
        with pytest.raises(gpuagg.TableNotFoundError):
            call(client)


def test_many_large_messages_arrive_in_order(client):
    numbers = pa.arange(0, 600_000)
    texts = pc.binary_join_element_wise("page/", pc.divide(numbers, 3).cast(pa.string()), "")
    table = pa.table({"n": numbers, "s": pc.if_else(pc.equal(numbers, 7), None, texts)})
    client.load("large", table)
    assert client.query("SELECT n, s FROM large").equals(table)
    client.drop("large")


@pytest.mark.parametrize("length", [0, 1, 64, 1024, 1025, 1600, 5000])
def test_a_record_batch_is_cut_into_messages_of_like_size(length):
    numbers = pa.arange(0, length)
    pieces = list(
        _batches.rebatch(
            [_batches.Rows(length, [numbers])],
            [InputColumn(0, "n", _types.INT8)],
            batch_bytes=1024 * 8,
            control=Control(None),
        )
    )
    assert [n for piece in pieces for n in piece.arrays[0].to_pylist()] == list(range(length))
    assert len(pieces) == math.ceil(length / 1024)
    assert all(pieces[0].length * 0.75 <= piece.length <= 1024 for piece in pieces)


def test_a_wide_table_outside_the_pool(serve):
    """Its launches are large enough to be sent in parts."""
    rows, starts = 100_000, [i << 40 for i in range(1, 41)]
    sums = ", ".join(f"sum(c{start})" for start in starts)
    with gpuagg.connect(serve("--memory=staged", "--pool-bytes=0").address) as client:
        client.load("wide", {f"c{start}": pa.arange(start, start + rows) for start in starts})
        answer = client.query(f"SELECT {sums} FROM wide")
    expected = [sum(range(start, start + rows)) for start in starts]
    assert [column[0].as_py() for column in answer.columns] == expected


def test_chosen_columns(client):
    data = {"tags": [[1]], "b": [2], "a": [None]}
    with pytest.raises(gpuagg.DataError, match='"tags"'):
        client.load("kept", data)
    info = client.load("kept", data, columns=["a", "b"], types={"b": "int2"})
    assert info.columns == {"a": "text", "b": "int2"}


@pytest.mark.parametrize(
    "data, cause",
    [
        ({"x": [2, 2.5]}, "row 2 has 2.5"),
        ({"x": ["2"]}, "cannot be read as int8"),
        ({"x": [2], "y": [2]}, '"y", which the table lacks'),
        ({}, '"x", which the input lacks'),
        ([{"x": pa.arange(0, 2_000_000)}, {"x": [0.5]}], "row 2000001"),
    ],
)
def test_a_failed_append_changes_nothing(client, data, cause):
    client.load("kept", {"x": [1]})
    with pytest.raises(gpuagg.DataError, match=cause):
        client.load("kept", data, mode="append")
    assert contents(client) == [(1,)]


def test_order_by(client):
    table = client.load(
        "kept", {"s": ["b", None, "a", "b"], "x": [2, 0, 3, 1]}, order_by=["S", "x"]
    )
    assert (table.order_by, table.runs) == (("s", "x"), 1)
    client.load("kept", {"x": [5, 0], "s": ["a", "b"]}, mode="append")
    assert contents(client) == [("a", 3), ("a", 5), ("b", 0), ("b", 1), ("b", 2), (None, 0)]
    with pytest.raises(gpuagg.Error, match="only replacing a table changes its order"):
        client.load("kept", {"x": [5], "s": ["a"]}, mode="append", order_by=["x"])
    for order_by in ("x", {"x"}, {"x": "desc"}, 1, [1]):
        with pytest.raises(gpuagg.OptionError, match="order_by"):
            client.load("kept", {"x": [5]}, order_by=order_by)
    assert client.load("kept", {"x": [5]}).order_by == ()


def test_a_put_id_makes_a_load_safe_to_repeat(client):
    client.load("kept", {"x": [1]})
    for put_id in ("monday", "monday", "tuesday", None, None):
        client.load("kept", {"x": [2]}, mode="append", put_id=put_id)
    assert contents(client) == [(1,)] + [(2,)] * 4


def test_a_range_needs_a_bound(client):
    client.load("kept", {"x": [1]})
    for bounds in ((), (None, pa.scalar(None))):
        with pytest.raises(gpuagg.OptionError, match="needs a start or an end"):
            client.load("kept", {"x": [2]}, mode=gpuagg.Range("x", *bounds))
    assert contents(client) == [(1,)]


@pytest.mark.parametrize(
    "kind, value",
    [
        ("date", datetime(2024, 1, 1, 12)),
        ("date", datetime(2024, 1, 1, tzinfo=UTC)),
        ("timestamp", datetime(2024, 1, 1, tzinfo=UTC)),
        ("timestamptz", datetime(2024, 1, 1)),
        ("numeric(5,2)", Decimal("1.005")),
        ("numeric(5,2)", 1.005),
        ("float4", 16777217.0),
        ("float8", 2**53 + 1),
    ],
)
def test_added_rows_lose_nothing(client, kind, value):
    client.load("kept", {"k": [0], "x": [None]}, types={"x": kind})
    for mode in ("append", gpuagg.Range("k", 0)):
        with pytest.raises(gpuagg.DataError, match='"x".*declare'):
            client.load("kept", {"k": [1], "x": [value]}, mode=mode)
    assert contents(client) == [(0, None)]

"""Intervals, times of day, uuids and enums."""

import random
import re
import time as clock
from datetime import datetime, time, timedelta
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pytest

import gpuagg
from servers import rows

SIZES = ["small", "medium", "large"]


def interval(months=0, days=0, **time_parts):
    return pa.MonthDayNano(
        [months, days, timedelta(**time_parts) // timedelta(microseconds=1) * 1000]
    )


def sizes(values, labels=SIZES):
    return pd.DataFrame({"size": pd.Categorical(values, labels, ordered=True)})


def rows_to_read(client, sql):
    plan = "\n".join(client.query(f"explain {sql}")["QUERY PLAN"].to_pylist())
    return int(re.search(r"Rows to read: (\d+)", plan)[1])


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_days_and_a_time(client, unit):
    waits = pa.array(
        [timedelta(1), timedelta(hours=49), None, -timedelta(hours=25)], pa.duration(unit)
    )
    result = client.query("select x, x::text from t", {"x": waits[1:]})
    assert rows(result) == [
        (interval(days=2, hours=1), "2 days 01:00:00"),
        (None, None),
        (interval(days=-1, hours=-1), "-1 days -01:00:00"),
    ]


def test_intervals_and_times_come_back_as_they_went(client):
    table = pa.table(
        {
            "v": [interval(14, -3, seconds=1.5), None, interval(hours=24)],
            "c": pa.array([time(0), None, time(23, 59, 59)], pa.time32("s")),
        }
    )
    assert client.load("kept", table).columns == {"v": "interval", "c": "time"}
    assert rows(client.query("select * from kept")) == rows(table)
    sql = "select count(*) from kept where v = $1 and c > $2"
    for day in (timedelta(days=1), interval(days=1)):
        assert rows(client.query(sql, params=[day, time(12)])) == [(1,)]


def test_nanoseconds_are_dropped_only_on_request(client):
    data = {"x": pa.array([1000, 1001], pa.duration("ns"))}
    with pytest.raises(gpuagg.DataError, match="row 2 has 1001.* interval cannot hold"):
        client.query("select sum(x) from t", data)
    result = client.query("select sum(x) from t", data, types={"x": "interval"})
    assert rows(result) == [(interval(microseconds=2),)]


def test_a_time_too_long_for_arrow_is_refused(client):
    with pytest.raises(gpuagg.DataError, match="292 years"):
        client.query("select x * interval '3000000 hours' from t", {"x": [1]})


def test_a_mean_wait_may_sum_to_more_than_an_interval_holds(client):
    data = {"a": [datetime(1, 1, 1)] * 40, "b": [datetime(9001, 1, 1, 6)] * 40}
    assert rows(client.query("select avg(b - a) from t", data)) == [
        (interval(0, 3287182, hours=6),)
    ]
    with pytest.raises(gpuagg.Error, match="interval out of range"):
        client.query("select sum(b - a) from t", data)


def test_uuids_are_text_unless_declared(client):
    ids = [UUID(int=2**128 - 1), None, UUID(int=0), UUID(int=2**127)]
    data = {"id": pa.array([v and v.bytes for v in ids], pa.uuid())}
    assert client.query("select id from t", data).schema.types == [pa.string()]
    for given in (data, {"id": [v and str(v) for v in ids]}):
        result = client.query("select id from t order by 1", given, types={"id": "uuid"})
        assert result["id"].to_pylist() == [*sorted(filter(None, ids)), None]


def test_zones_and_indexes_find_a_uuid(client):
    draw = random.Random(1)
    tenants = [draw.randbytes(16) for _ in range(300)]
    data = {"id": pa.array(draw.choices(tenants, k=100_000), pa.uuid())}
    count = data["id"].storage.to_pylist().count(tenants[0])
    sql = f"select count(*) from owned where id = '{UUID(bytes=tenants[0])}'"

    client.load("owned", data, types={"id": "uuid"}, order_by=["id"])
    assert rows(client.query(sql)) == [(count,)]
    assert rows_to_read(client, sql) <= 2048
    assert rows_to_read(client, sql.replace("= ", "in (") + f", '{UUID(int=0)}')") <= 3072

    client.load("owned", data, types={"id": "uuid"})
    deadline = clock.monotonic() + 60
    while rows_to_read(client, sql) > count:
        assert rows(client.query(sql)) == [(count,)] and clock.monotonic() < deadline
    assert rows(client.query(sql)) == [(count,)]


def test_a_large_result_comes_in_parts(client):
    count = 300_000
    ids = [UUID(int=n * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128).bytes for n in range(count)]
    table = pa.table(sizes(SIZES * (count // 3)))
    table = table.append_column("id", pa.array(ids, pa.uuid()))
    client.load("many", table, types={"id": "uuid"})
    result = client.query("select * from many")
    assert result["id"].num_chunks > 1
    assert result["id"] == table["id"]
    assert result["size"].to_pandas().equals(table["size"].to_pandas())


def test_an_ordered_categorical_keeps_its_order(client):
    frame = sizes(["large", "small", None, "medium"])
    result = client.query("select size from t where size > 'small' order by 1", frame)
    assert result.to_pandas().equals(sizes(["medium", "large"]))
    # The same SQL and Arrow type, in another order.
    assert rows(client.query("select min(size) from t", frame)) == [("small",)]
    other = sizes(["large", "small"], ["medium", "large", "small"])
    assert rows(client.query("select min(size) from t", other)) == [("large",)]
    with pytest.raises(gpuagg.Error, match='invalid input value for enum size: "vast"'):
        client.query("select count(*) from t where size < 'vast'", frame)


def test_a_resident_enum_takes_only_its_labels(client):
    assert client.load("sized", sizes(SIZES)).columns == {"size": "enum(small,medium,large)"}
    client.load("sized", {"size": ["large"]}, mode="append")
    with pytest.raises(gpuagg.Error, match='row 1: invalid input value for enum size: "vast"'):
        client.load("sized", {"size": ["small", "vast"]}, mode="append")
    client.load("sized", {"size": ["medium"] * 2}, mode=gpuagg.Range("size", None, "large"))
    sql = "select size, count(*) from sized group by 1"
    assert rows(client.query(sql)) == [("medium", 2), ("large", 2)]


def test_labels_may_be_declared(client):
    data = {"size": ["large", "small"]}
    result = client.query("select max(size) from t", data, types={"size": "enum(small, large)"})
    assert rows(result) == [("large",)]
    with pytest.raises(gpuagg.Error, match="more than once"):
        client.query("select max(size) from t", data, types={"size": "enum(large,small,large)"})

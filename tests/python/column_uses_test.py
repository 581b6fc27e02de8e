"""Categoricals that have an order, and timestamps that have a zone."""

import re
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import gpuagg
from servers import rows

SIZES = ["small", "large"]
TIMES = pd.to_datetime(["2024-03-01 23:00", "2024-03-02 01:00"])
FRAME = pd.DataFrame(
    {
        "size": pd.Categorical(SIZES, SIZES, ordered=True),
        "ts": TIMES.tz_localize("Asia/Tokyo"),
        "x": [1, 2],
    }
)
PLAIN = FRAME.astype({"size": str}).assign(ts=FRAME.ts.dt.tz_convert("UTC"))
POLARS = pl.from_pandas(FRAME).cast({"size": pl.String}).cast({"size": pl.Enum(SIZES)})
CASES = (Path(__file__).parents[1] / "arrow/column_uses.txt").read_text()


def saved(write, name="f"):
    write(name)
    return name


def duckdb_relation():
    connection = duckdb.connect()
    connection.execute("set TimeZone = 'Asia/Tokyo'")
    connection.register("plain", PLAIN)
    return connection.sql("select size::enum('small', 'large') size, ts, x from plain")


INPUTS = {
    "pandas": lambda: FRAME,
    "pandas index": lambda: FRAME.set_index(["size", "ts"]),
    "arrow": lambda: pa.table(FRAME),
    "arrow stream": lambda: pa.table(FRAME).to_reader(),
    "polars": lambda: POLARS,
    "polars, lazy": POLARS.lazy,
    "duckdb": duckdb_relation,
    "parquet": lambda: saved(FRAME.to_parquet),
    "parquet by polars": lambda: saved(POLARS.write_parquet),
    "feather": lambda: saved(FRAME.to_feather),
    "dataset": lambda: pyarrow.dataset.dataset(saved(FRAME.to_parquet)),
    "a later file": lambda: [saved(PLAIN[:0].to_parquet, "a"), saved(FRAME.to_parquet)],
}


@pytest.mark.parametrize("verdict, sql", re.findall(r"^(\w+) +(.+)", CASES, re.M))
def test_sql_is_right_or_refused(client, verdict, sql):
    plain = client.query(sql, PLAIN)
    assert client.query(sql, FRAME, types={"size": "text", "ts": "timestamptz"}) == plain
    if verdict == "right":
        assert client.query(sql, FRAME) == plain
    else:
        with pytest.raises(gpuagg.DataError, match=f'column "{verdict}".*declare'):
            client.query(sql, FRAME)


@pytest.mark.parametrize("kind", INPUTS)
def test_every_input(client, kind):
    make, by_day = INPUTS[kind], "select ts::date, sum(x) from t group by 1 order by 1"
    for sql, cause in (("select min(size) from t", "an order"), (by_day, "Asia/Tokyo")):
        with pytest.raises(gpuagg.DataError, match=cause):
            client.query(sql, make())
    for name in ("size", "ts"):
        with pytest.raises(gpuagg.DataError, match=f'"{name}".*declare'):
            client.load("kept", make(), columns=[name])
    days = client.query(by_day, make(), types={"ts": "timestamp"})
    assert rows(days) == [(date(2024, 3, 1), 1), (date(2024, 3, 2), 2)]
    first = client.query("select min(ts) from t where size = 'small'", make())
    assert rows(first) == [(datetime(2024, 3, 1, 14, tzinfo=UTC),)]


def test_a_later_part_is_not_taken_for_the_first(client):
    for sql in ("select min(size) from t", "select ts::date from t"):
        with pytest.raises(gpuagg.DataError, match="part 2"):
            client.query(sql, [PLAIN, FRAME])


def test_numbers_with_an_order(client):
    ranks = pd.DataFrame({"r": pd.Categorical([3, 1], [3, 1], ordered=True)})
    for data in (ranks, saved(ranks.to_parquet)):
        with pytest.raises(gpuagg.DataError, match="an order"):
            client.query("select min(r) from t", data)
        assert rows(client.query("select sum(r) from t", data)) == [(4,)]


def test_categories_in_ascending_order_may_be_sorted(client):
    grades = pd.Series(pd.Categorical([*"BA"], [*"ABC"], ordered=True), name="size")
    for data in (grades, pl.Series("size", [*"BA"], pl.Enum([*"ABC"]))):
        assert rows(client.query("select min(size) from t", data)) == [("A",)]
    with pytest.raises(gpuagg.DataError, match="an order"):
        client.query("select min(size) from t", FRAME[["size"]])


def test_a_parameter_must_have_a_zone(client):
    sql, midnight = "select x from t where ts >= $1", datetime(2024, 3, 2)
    assert rows(client.query(sql, FRAME, [midnight.replace(tzinfo=FRAME.ts.dt.tz)])) == [(2,)]
    for value in (midnight, midnight.date(), "2024-03-02"):
        with pytest.raises(gpuagg.DataError, match="Asia/Tokyo"):
            client.query(sql, FRAME, [value])


@pytest.mark.parametrize("year", [2024, 2050])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_local_times_follow_summer_time(client, year, unit):
    local = [datetime(year, 1, 1, 0, 30), datetime(year, 7, 1, 0, 30), None]
    data = {"ts": pd.Series(pd.to_datetime(local).as_unit(unit).tz_localize("Europe/Oslo"))}
    assert client.query("select ts from t", data, types={"ts": "timestamp"})[0].to_pylist() == local
    days = client.query("select max(ts) from t", data, types={"ts": "date"})
    assert rows(days) == [(date(year, 7, 1),)]

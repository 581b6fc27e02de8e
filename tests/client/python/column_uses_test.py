"""Categoricals that have an order, and timestamps that have a zone."""

import re
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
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


def write_without_arrows_schema(name):
    """As fastparquet does."""
    table = pa.table(PLAIN)
    with pq.ParquetWriter(name, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(pa.table(FRAME).schema.metadata)


def write_folders():
    if not Path("folders").exists():
        FRAME.to_parquet("folders", partition_cols=["size"])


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
    "parquet with INT96": lambda: saved(
        partial(FRAME.to_parquet, use_deprecated_int96_timestamps=True)
    ),
    "parquet with only pandas' notes": lambda: saved(write_without_arrows_schema),
    "parquet in folders": lambda: saved(lambda _: write_folders(), "folders"),
    "feather": lambda: saved(FRAME.to_feather),
    "dataset": lambda: pyarrow.dataset.dataset(saved(FRAME.to_parquet)),
    "a later file": lambda: [saved(PLAIN[:0].to_parquet, "a"), saved(FRAME.to_parquet)],
}
WITH_KNOWN_CATEGORIES = {"pandas", "pandas index", "arrow", "polars", "polars, lazy", "duckdb"}


@pytest.mark.parametrize("verdict, sql", re.findall(r"^(\w+) +(.+)", CASES, re.M))
def test_sql_is_right_or_refused(client, verdict, sql):
    plain = client.query(sql, PLAIN)
    assert client.query(sql, FRAME, types={"size": "text", "ts": "timestamptz"}) == plain
    if verdict == "right":
        assert client.query(sql, FRAME) == plain
        assert client.query(f"explain (analyze) {sql}", FRAME).column_names == ["QUERY PLAN"]
        return
    if verdict == "ts":
        local = client.query(sql, PLAIN, time_zone="Asia/Tokyo")
        assert client.query(sql, FRAME) == local
        return
    if verdict == "size":
        # A stream's categories are not known before it is read, so it has no enum.
        with pytest.raises(gpuagg.DataError, match='column "size".*declare'):
            client.query(sql, pa.table(FRAME).to_reader())
        return
    for text in (sql, f"explain (analyze) {sql}"):
        with pytest.raises(gpuagg.DataError, match=f'column "{verdict}".*declare'):
            client.query(text, FRAME)


@pytest.mark.parametrize("kind", INPUTS)
def test_every_input(client, kind):
    make, by_day = INPUTS[kind], "select ts::date, sum(x) from t group by 1 order by 1"
    least, knows_categories = "select min(size) from t", kind in WITH_KNOWN_CATEGORIES
    declared = None if knows_categories else {"size": "enum(small,large)"}
    assert rows(client.query(least, make(), types=declared)) == [("small",)]
    if not knows_categories:
        with pytest.raises(gpuagg.DataError, match="an order"):
            client.query(least, make())
    assert rows(client.query(by_day, make())) == [(date(2024, 3, 1), 1), (date(2024, 3, 2), 2)]
    for name in ("ts",) if knows_categories else ("size", "ts"):
        with pytest.raises(gpuagg.DataError, match=f'"{name}".*declare'):
            client.load("kept", make(), columns=[name])
    for local in ("timestamp", "date"):
        with pytest.raises(gpuagg.DataError, match="Asia/Tokyo.*local times"):
            client.query(by_day, make(), types={"ts": local})
    days = client.query(by_day, make(), types={"ts": "timestamptz"})
    assert rows(days) == [(date(2024, 3, 1), 3)]
    first = client.query("select min(ts) from t where size = 'small'", make())
    assert rows(first) == [(datetime(2024, 3, 1, 14, tzinfo=UTC),)]


def test_a_later_part_is_not_taken_for_the_first(client):
    for sql in ("select min(size) from t", "select ts::date from t"):
        with pytest.raises(gpuagg.DataError, match="part 2"):
            client.query(sql, [PLAIN, FRAME])
    with pytest.raises(gpuagg.DataError, match="Asia/Tokyo"):
        client.query("select ts from t", [PLAIN, FRAME], types={"ts": "date"})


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


def test_a_parameter_without_a_zone_is_in_the_columns(client):
    sql, midnight = "select x from t where ts >= $1", datetime(2024, 3, 2)
    assert rows(client.query(sql, FRAME, [midnight.replace(tzinfo=FRAME.ts.dt.tz)])) == [(2,)]
    for value in (midnight, midnight.date(), "2024-03-02"):
        assert rows(client.query(sql, FRAME, [value])) == [(2,)]


def test_the_zone_of_a_request(client):
    sql = "select date_trunc('day', ts) as d, ts::text as t from t where x = $1"
    for zone, given, text in (
        ("Asia/Tokyo", None, "2024-03-02 01:00:00+09"),
        ("-03:30", None, "2024-03-01 12:30:00-03:30"),
        ("Asia/Tokyo", "America/New_York", "2024-03-01 11:00:00-05"),
    ):
        data = pa.table({"ts": pa.array(FRAME.ts).cast(pa.timestamp("us", zone)), "x": [1, 2]})
        for result in (
            client.query(sql, data, [2], time_zone=given),
            client.query_many(sql, data, [(2,)], time_zone=given),
        ):
            assert result["t"].to_pylist() == [text]
            assert str(result["d"][0].as_py()).startswith(f"{text[:10]} 00:00:00{text[19:]}")
    both = FRAME.assign(other=FRAME.ts.dt.tz_convert("Europe/Paris"))
    sql = "select count(*) from t where ts::date = other::date"
    with pytest.raises(gpuagg.DataError, match="Europe/Paris.*Asia/Tokyo.*time_zone"):
        client.query(sql, both)
    assert rows(client.query(sql, both, time_zone="UTC")) == [(2,)]
    with pytest.raises(gpuagg.Error, match="not recognized"):
        client.query(sql, both, time_zone="Nowhere/Land")


def test_a_range_removes_no_rows_by_another_zone(client):
    zoned = FRAME[["ts", "x"]]
    local = zoned.assign(ts=TIMES)
    midnight = datetime(2024, 3, 2)
    cut = midnight.replace(tzinfo=FRAME.ts.dt.tz)

    def replace(data, start, **types):
        client.load("kept", data[1:].assign(x=5), mode=gpuagg.Range("ts", start), types=types)
        return rows(client.query("select sum(x) from kept"))

    client.load("kept", local)
    for data, start in ((zoned, cut), (zoned, midnight), (local, cut), (local, pa.scalar(cut))):
        with pytest.raises(gpuagg.DataError, match="zone"):
            replace(data, start, ts="timestamp")
    assert replace(local, midnight) == [(6,)]

    client.load("kept", zoned, types={"ts": "timestamptz"})
    for start in (midnight, date(2024, 3, 1), "2024-03-01"):
        with pytest.raises(gpuagg.DataError, match="Asia/Tokyo, but the bound"):
            replace(zoned, start)
    assert replace(zoned, cut) == replace(zoned, "2024-03-02T00:00+09:00") == [(6,)]

"""Data from pandas, Polars, DuckDB and plain Python."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import gpuagg
from servers import rows

SQL = "select k, count(*), count(x), sum(x), max(n) from t group by k order by k"
ANSWER = [("a", 3, 3, 1.0, 4), ("b", 1, 0, None, 2), (None, 1, 1, 0.5, 5)]
COLUMNS = {"k": ["a", "b", "a", "a", None], "x": [1e16, None, 1, -1e16, 0.5], "n": [1, 2, 3, 4, 5]}
TABLE = pa.table(COLUMNS)


class OnlyAStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.__arrow_c_stream__(requested_schema)


FORMS = {
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(2),
    "protocol": OnlyAStream,
    "dataset": lambda: ds.dataset(TABLE),
    "mapping": lambda: COLUMNS,
    "list of batches": lambda: TABLE.to_batches(2),
    "generator": lambda: (batch.select([2, 0, 1]).to_pandas() for batch in TABLE.to_batches(3)),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas, nullable": lambda: pd.DataFrame(COLUMNS).astype({"x": "Float64", "n": "Int8"}),
    "pandas, Arrow-backed": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, categories": lambda: pd.DataFrame(COLUMNS).astype({"k": "category", "n": "uint8"}),
    "pandas, objects": lambda: pd.DataFrame(COLUMNS).astype(object),
    "pandas, index": lambda: pd.DataFrame(COLUMNS).set_index(["k", "n"]),
    "pandas, reversed": lambda: pd.DataFrame(COLUMNS)[::-1],
    "pandas series": lambda: dict(pd.DataFrame(COLUMNS).items()),
    "polars": lambda: pl.from_arrow(TABLE),
    "polars, categories": lambda: pl.from_arrow(TABLE).cast({"k": pl.Categorical}),
    "polars, enum": lambda: pl.from_arrow(TABLE).cast({"k": pl.Enum(["a", "b"]), "n": pl.Int128}),
    "polars, lazy": lambda: pl.from_arrow(TABLE).lazy().filter(pl.col("n") > 0),
    "duckdb, read once": lambda: duckdb.connect().from_arrow(TABLE.to_reader(2)),
    "duckdb": lambda: duckdb.connect().from_arrow(TABLE),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(client, form):
    assert rows(client.query(SQL, FORMS[form]())) == ANSWER
    assert rows(client.query("select count(*) from t", FORMS[form]())) == [(5,)]
    assert client.load("forms", FORMS[form]()).rows == 5
    assert rows(client.query(SQL.replace("from t", "from forms"))) == ANSWER


def test_duckdb_agrees_on_a_long_stream(client):
    connection = duckdb.connect()
    connection.sql(
        """create table t as select i::hugeint as id, (i % 7)::utinyint as k,
           ((i * 7919 % 100000) / 100)::decimal(12,2) as price,
           date '2020-01-01' + i::int % 999 as d,
           (['x', 'y', null])[i % 3 + 1]::enum('y', 'x') as e, [i] as list, interval (i) day as span
           from range(600000) as r(i)"""
    )
    sql = """select k, e, sum(id), sum(price), max(d), count(distinct d) from t
             where price > 10 group by 1, 2 order by 1, 2"""
    expected = connection.sql(sql.replace("order by 1, 2", "order by 1, e::text")).fetchall()
    assert rows(client.query(sql, connection.table("t"), types={"e": "text"})) == expected


def test_a_duckdb_relation_can_be_queried_again_and_its_connection_used(client):
    connection = duckdb.connect()
    relation = connection.sql("select 12.5::decimal(38,18) as x from range(3)")
    with pytest.raises(gpuagg.QueryError):
        client.query("select y from t", relation)
    for _ in range(2):
        assert rows(client.query("select sum(x) from t", relation)) == [(Decimal("37.5"),)]
        assert connection.sql("select 1").fetchall() == [(1,)]


def test_duckdb_computes_only_the_columns_in_use(client):
    relation = duckdb.connect().sql(
        f"select error('unused') as bad, {2**128 - 1}::uhugeint as huge, range as n from range(3)"
    )
    assert rows(client.query("select max(n) from t", relation)) == [(2,)]
    with pytest.raises(duckdb.ConversionException):
        client.query("select max(huge) from t", relation)


def test_results_go_back_to_each_library(client):
    result = client.query("select sum(n) as n, max(k) as k from t", TABLE)
    assert result.to_pandas().values.tolist() == [[15, "b"]]
    assert pl.from_arrow(result).rows() == [(15, "b")]
    assert duckdb.connect().from_arrow(result).fetchall() == [(15, "b")]


def test_nan_is_null_only_in_pandas(client):
    sql, values = "select count(x) from t", [1.0, math.nan]
    assert rows(client.query(sql, pd.DataFrame({"x": values}))) == [(1,)]
    for data in ({"x": values}, {"x": np.array(values)}, pl.DataFrame({"x": values})):
        assert rows(client.query(sql, data)) == [(2,)]


def test_pandas_times(client):
    times = pd.to_datetime(["2024-03-31 03:30:00.000001", None]).as_unit("ns")
    frame = pd.DataFrame({"plain": times, "zoned": times.tz_localize("Europe/Paris")})
    assert rows(client.query("select max(plain), max(zoned), count(zoned) from t", frame)) == [
        (datetime(2024, 3, 31, 3, 30, 0, 1), datetime(2024, 3, 31, 1, 30, 0, 1, UTC), 1)
    ]


@pytest.mark.parametrize(
    "values",
    [
        [1, "one"],
        [object(), object()],
        [10**38, 1],
        [2**53 + 1, 0.5],
        [1j, 2j],
        [date(2024, 1, 1), datetime(2024, 1, 1, 12)],
        [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_objects_of_no_one_type_fail_only_the_queries_that_use_them(client, values):
    for frame in (
        pd.DataFrame({"x": pd.Series(values, dtype=object), "n": [1, 2]}),
        pl.DataFrame({"x": pl.Series(values, dtype=pl.Object), "n": [1, 2]}),
        {"x": values, "n": [1, 2]},
    ):
        assert rows(client.query("select sum(n) from t", frame)) == [(3,)]
        with pytest.raises(gpuagg.DataError, match='column "x"'):
            client.query("select max(x) from t", frame)


def test_odd_column_names(client):
    frame = pd.DataFrame([[1, 2, 3, 4, 5, 6]], columns=["a", "a", 7, 'Unit "price"', "Größe", ""])
    sql = 'select sum("7"), sum("Unit ""price"""), sum(größe) from t'
    assert rows(client.query(sql, frame)) == [(3, 4, 5)]
    assert rows(client.query("select sum(c), sum(d) from t as u(p, q, c, d)", frame)) == [(3, 4)]
    with pytest.raises(gpuagg.Error, match='"a"'):
        client.query("select sum(a) from t", frame)


def test_more_columns_than_the_server_takes(client):
    wide = {f"c{i}": [i] for i in range(2000)}
    assert rows(client.query("select max(c1999) from t", wide)) == [(1999,)]
    with pytest.raises(gpuagg.LimitError):
        client.query("select * from t", wide)


def test_the_same_sql_on_other_types_and_orders(client):
    for data, expected in (
        ({"x": [1], "y": ["a"]}, 1),
        ({"x": [1.5], "y": ["a"]}, 1.5),
        ({"y": ["a"], "x": ["z"]}, "z"),
    ):
        assert rows(client.query("select max(x) from t", data)) == [(expected,)]


def test_later_parts_must_fit_the_first(client):
    sql = "select sum(x) from t"
    assert rows(client.query(sql, [{"x": [1]}, {"x": [2.0, None]}])) == [(3,)]
    with pytest.raises(gpuagg.DataError, match="row 2 has 2.5"):
        client.query(sql, [{"x": [1]}, {"x": [2.5]}])
    with pytest.raises(gpuagg.DataError, match="part 2 of the input lacks it"):
        client.query(sql, [{"x": [1]}, {"y": [2]}])


def test_an_input_that_fails_midway_gives_no_answer(client):
    def parts():
        for _ in range(4):
            yield pa.record_batch({"x": pa.arange(0, 500_000)})
        raise KeyError("the source broke")

    reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), parts())
    for data in (parts(), reader):
        with pytest.raises(KeyError, match="the source broke"):
            client.query("select sum(x) from t", data)


@pytest.mark.parametrize(
    "data, cause",
    [
        (42, "data is of type int"),
        ([1, 2], "not a table or a path"),
        (pa.array([1]), "not a table"),
        ([], "empty"),
        ({"x": [1], "y": [1, 2]}, "from 1 to 2 rows"),
        ({"x": "abc"}, "must be a list"),
        ([{"x": 1}], "must be a list"),
    ],
)
def test_what_is_not_a_table(client, data, cause):
    with pytest.raises(gpuagg.Error, match=cause):
        client.query("select count(*) from t", data)

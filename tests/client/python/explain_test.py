"""EXPLAIN, over each kind of input. Spark's is in spark_test.py."""

import asyncio

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpuagg
from gpuagg._sql_text import explain_mode

SELECT = "select sum(x) from explained where x > $1"
ANALYZE = f"explain analyze {SELECT}"
TABLE = pa.table({"tags": [[1]] * 4, "x": [1, 2, 3, 4]})


@pytest.fixture(autouse=True)
def resident(client):
    client.load("explained", TABLE, columns=["x"])


def text_of(result):
    assert result.schema == pa.schema({"QUERY PLAN": pa.string()})
    return "\n".join(result[0].to_pylist())


def test_every_input_and_both_clients(server, client):
    async def awaited(data):
        async with gpuagg.connect_async(server.address) as other:
            return await other.query(ANALYZE, data, [1])

    pq.write_table(TABLE, "f")
    for data in (None, TABLE, pd.DataFrame(TABLE.to_pydict()), "f"):
        for result in (client.query(ANALYZE, data, [1]), asyncio.run(awaited(data))):
            assert "4 rows read, 3 passed" in text_of(result)
        plan = text_of(client.query(f"explain {SELECT}", data, [1]))
        assert "Rows to read: 4 of 4" in plan and "Actual" not in plan
        assert client.describe(ANALYZE, data).result.names == ["QUERY PLAN"]


def test_more_rows_than_a_message_holds(client):
    result = client.query(ANALYZE, {"x": pa.arange(0, 1_500_000)}, [9])
    assert "1500000 rows read, 1499990 passed" in text_of(result)


def test_many_calls_may_be_only_one(client):
    result = client.query_many(ANALYZE, params=[(3,)])
    assert "4 rows read, 1 passed" in text_of(result.drop_columns("call_index"))
    with pytest.raises(gpuagg.QueryError, match="EXPLAIN describes one call"):
        client.query_many(ANALYZE, params=[(1,), (2,)])


@pytest.mark.parametrize(
    "prefix, mode",
    [
        ("", None),
        ("/* /* */ explain */ -- explain\n", None),
        ("EXPLAIN", "plan"),
        ("; /* -- */ explain -- analyze\n", "plan"),
        ("explain/**/Analyse", "analyze"),
        ('explain ("analyze" true)', "analyze"),
    ],
)
def test_the_client_sees_an_explain_where_the_server_does(client, prefix, mode):
    sql = f"{prefix} ({SELECT})"
    assert explain_mode(sql) == mode
    result = client.query(sql, params=[0])
    assert (result.column_names == ["QUERY PLAN"]) == (mode is not None)
    assert ("Actual" in str(result.to_pylist())) == (mode == "analyze")

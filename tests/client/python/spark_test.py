"""Local Spark, with two servers."""

import math
import os
import random
import signal
import sys
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import TaskContext
from pyspark.sql import SparkSession

import gpuagg
from examples import run_python_examples
from gpuagg.spark import aggregate
from servers import Server, rows

SQL = """select k, sum(x), count(distinct n), median(n), stddev(x), sum(price) from t
         where n >= $1 group by k having count(*) > 1 order by k limit 20"""


@pytest.fixture(scope="session", autouse=True)
def spark():
    """Starts before any client, for the reason that the manual gives."""
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    # Two threads, and two attempts for a task.
    session = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="module")
def servers(server):
    second = Server("127.0.0.1:0")
    yield [server.address, second.address]
    second.kill()


@pytest.fixture(scope="module")
def table():
    rng = random.Random(1)
    count = 20_000
    return pa.table(
        {
            "k": [f"key {rng.randrange(30):02}" for _ in range(count)],
            "x": [rng.uniform(-1, 1) * 10 ** rng.randrange(-20, 20) for _ in range(count)],
            "n": [rng.randrange(500) for _ in range(count)],
            "price": [Decimal(rng.randrange(10_000)) / 100 for _ in range(count)],
            "un.used": [[1]] * count,
        }
    )


@pytest.fixture(scope="module")
def frame(spark, table, tmp_path_factory):
    path = tmp_path_factory.mktemp("spark") / "rows.parquet"
    pq.write_table(table, path)
    return spark.read.parquet(str(path))


@pytest.fixture(scope="module")
def answer(client, table):
    """From one server, with its sums checked."""
    values = defaultdict(list)
    for k, x, n in rows(table.select(["k", "x", "n"])):
        values[k] += [x] * (n >= 5)
    result = client.query(SQL, table, [5])
    assert [row[:2] for row in rows(result)] == [
        (k, math.fsum(values[k])) for k in sorted(values)[:20]
    ]
    return result


def test_the_same_bits_for_any_partitioning(frame, servers, answer):
    for parts in (frame, frame.repartition(5), frame.repartition(3, "k")):
        assert aggregate(parts, SQL, servers, [5]).equals(answer)


def test_a_server_is_stopped_mid_job(frame, server, serve, answer, tmp_path):
    doomed = serve()
    process, mark = doomed.process.pid, tmp_path / "stopped"

    def stop_server(batches):
        for batch in batches:
            yield batch
            # The odd partitions are that server's, and it has already done the first.
            if TaskContext.get().partitionId() == 3 and not mark.exists():
                mark.touch()
                os.kill(process, signal.SIGKILL)

    plain = frame.drop("un.used")
    parts = plain.repartition(6).mapInArrow(stop_server, plain.schema)
    assert aggregate(parts, SQL, [server.address, doomed.address], [5]).equals(answer)
    assert doomed.process.poll() == -signal.SIGKILL
    with pytest.raises(gpuagg.UnavailableError, match=doomed.address):
        aggregate(frame, SQL, [doomed.address], [5], max_attempts=2)


def test_failures_after_some_rows_have_been_sent(spark, server, serve, tmp_path):
    """One task fails and Spark repeats it. The other loses its server, and goes on by itself."""
    doomed = serve()
    process = doomed.process.pid

    def fail_late(batches):
        partition, attempt = TaskContext.get().partitionId(), TaskContext.get().attemptNumber()
        Path(tmp_path, f"attempt {partition}.{attempt}").touch()
        for i, batch in enumerate(batches):
            if i == 140 and attempt == 0:
                if partition == 0:
                    raise RuntimeError("a lost executor")
                os.kill(process, signal.SIGKILL)
            yield batch

    count = 3_000_000
    parts = spark.range(count, numPartitions=2).mapInArrow(fail_late, "id long")
    result = aggregate(parts, "select count(*), sum(id) from t", [server.address, doomed.address])
    assert rows(result) == [(count, count * (count - 1) // 2)]
    assert sorted(path.name[-3:] for path in tmp_path.glob("attempt *")) == ["0.0", "0.1", "1.0"]
    assert doomed.process.poll() == -signal.SIGKILL


def test_no_rows_no_columns_and_wide_decimals(spark, servers):
    numbers = spark.range(10, numPartitions=2).selectExpr("cast(id / 4 as decimal(38,18)) as x")
    assert rows(aggregate(numbers, "select count(*) from t", servers)) == [(10,)]
    assert rows(aggregate(numbers, "select sum(x) from t", servers)) == [(Decimal("11.25"),)]
    nothing = numbers.filter("x < 0")
    assert rows(aggregate(nothing, "select count(*), max(x) from t", servers)) == [(0, None)]


def test_errors_keep_their_class(frame, servers):
    with pytest.raises(gpuagg.QueryError, match="nope"):
        aggregate(frame, "select sum(nope) from t", servers)
    with pytest.raises(gpuagg.Error, match="partial states"):
        aggregate(frame, "select n from t", servers)
    with pytest.raises(gpuagg.DataError, match="division by zero") as caught:
        aggregate(frame, "select sum(1 / n) from t", servers)
    assert caught.value.sqlstate == "22012"


def test_explain(spark, servers):
    def lines(frame, sql):
        return aggregate(frame, sql, servers, [3])["QUERY PLAN"].to_pylist()

    sql, numbers = "select sum(id) from t where id >= $1", spark.range(10, numPartitions=2)
    failing = numbers.selectExpr("cast(raise_error('a job has run') as long) as id")
    assert "  Rows to read: 0 of 0" in lines(failing, f"explain {sql}")
    analyzed = lines(numbers, f"explain analyze {sql}")
    assert [line for line in analyzed if "Partition" in line or "5 rows read" in line] == [
        "Partition 0:",
        "    Actual: 5 rows read, 2 passed, 1 groups",
        "Partition 1:",
        "    Actual: 5 rows read, 5 passed, 1 groups",
    ]
    assert "  Rows to read: 0 of 0" in lines(numbers.filter("id < 0"), f"explain analyze {sql}")


def test_the_manual(spark, servers):
    run_python_examples({"spark": spark, "servers": servers}, is_about_spark=True)


def test_days_are_those_of_the_sessions_zone(spark, servers):
    sql, before = "select ts::date from t group by 1", spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        times = spark.sql("select timestamp '2024-03-02 01:00:00' as ts")
        assert str(aggregate(times, sql, servers)[0][0]) == "2024-03-02"
        assert str(aggregate(times, sql, servers, time_zone="UTC")[0][0]) == "2024-03-01"
        local = aggregate(times.selectExpr("cast(ts as timestamp_ntz) as ts"), sql, servers)
        assert str(local[0][0]) == "2024-03-02"
    finally:
        spark.conf.set("spark.sql.session.timeZone", before)

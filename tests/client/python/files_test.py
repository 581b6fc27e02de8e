"""Parquet and Arrow files, as various programs write them."""

import random
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import gpuagg
from servers import rows

COUNT = 3000
TABLE = pa.table(
    {
        "k": [("north", "south", None)[i % 3] for i in range(COUNT)],
        "n": pa.array([None if 1000 <= i < 2000 else i for i in range(COUNT)], pa.uint16()),
        "price": pa.array([Decimal(i) / 100 for i in range(COUNT)], pa.decimal128(10, 2)),
        "at": [datetime(2024, 1, 1 + i % 28, i % 24) for i in range(COUNT)],
        "tags": [[i] for i in range(COUNT)],
    }
)
SQL = 'select k, count(n), sum(n), sum(price), max("at") from t group by 1 order by 1'


def write_stream(path):
    with pa.ipc.new_stream(path, TABLE.schema) as writer:
        writer.write_table(TABLE, 700)


WRITERS = {
    "parquet": lambda path: pq.write_table(TABLE, path),
    "tiny pages": lambda path: pq.write_table(
        TABLE, path, data_page_size=64, write_batch_size=7, row_group_size=401
    ),
    "plain zstd": lambda path: pq.write_table(
        TABLE, path, use_dictionary=False, compression="zstd"
    ),
    "INT96": lambda path: pq.write_table(
        TABLE, path, use_deprecated_int96_timestamps=True, store_schema=False
    ),
    "integer decimals": lambda path: pq.write_table(TABLE, path, store_decimal_as_integer=True),
    "delta text": lambda path: pq.write_table(
        TABLE, path, use_dictionary=False, column_encoding={"k": "DELTA_BYTE_ARRAY"}
    ),
    "duckdb": lambda path: duckdb.connect().from_arrow(TABLE).write_parquet(path),
    "polars": lambda path: pl.from_arrow(TABLE).write_parquet(path),
    "polars arrow": lambda path: pl.from_arrow(TABLE).write_ipc(path),
    "pandas": lambda path: TABLE.to_pandas().set_index("k").to_parquet(path),
    "feather": lambda path: feather.write_feather(TABLE, path, chunksize=999),
    "arrow stream": write_stream,
    "partitioned": lambda path: pq.write_to_dataset(TABLE, path, ["k"]),
    "partitioned by duckdb": lambda path: (
        duckdb.connect().from_arrow(TABLE).write_parquet(path, partition_by=["k"])
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_form_gives_the_same_answer(client, writer):
    WRITERS[writer]("f")
    # pyarrow would take this name for a URL.
    Path("f").rename("sales: 100%")
    expected = duckdb.connect().from_arrow(TABLE).query("t", SQL).fetchall()
    assert rows(client.query(SQL, Path("sales: 100%"))) == expected
    assert rows(client.query("select count(*) from t", ["sales: 100%"] * 2)) == [(2 * COUNT,)]


def test_files_are_matched_by_name_and_widened(client):
    pq.write_table(pa.table({"x": pa.array([1], pa.int8()), "s": ["a"], "only": [1]}), "a")
    feather.write_feather(pa.table({"s": pa.array(["b"]).dictionary_encode(), "x": [0.5]}), "b")
    pq.write_table(pa.table({"s": [None], "x": [None]}), "c")
    pq.write_table(pa.table({"s": [1], "x": [1]}).slice(0, 0), "d")
    assert rows(client.query("select sum(x), max(s) from t", [*"cab"])) == [(1.5, "b")]
    assert rows(client.query("select sum(x) from t", [*"dabc"])) == [(1.5,)]
    with pytest.raises(gpuagg.DataError, match='"only": b lacks it'):
        client.query('select sum("only") from t', [*"ab"])
    with pytest.raises(gpuagg.DataError, match='"s": it is int64 in d, but string before'):
        client.query("select max(s) from t", [*"ad"])


def test_folder_keys(client):
    for folder in ("year=2023/day=2023-01-31/zip=007", "year=2024/day=2024-02-01/zip=a%2Fb"):
        Path("t", folder).mkdir(parents=True)
        pq.write_table(pa.table({"x": [1]}), f"t/{folder}/part")
    Path("t/_SUCCESS").touch()
    assert rows(client.query("select * from t", "t")) == [
        (1, 2023, date(2023, 1, 31), "007"),
        (1, 2024, date(2024, 2, 1), "a/b"),
    ]
    Path("t/_delta_log").mkdir()
    with pytest.raises(gpuagg.DataError, match="Delta"):
        client.query("select * from t", "t")


def write_folders(keys):
    for key in keys:
        Path(f"t/k={key}").mkdir(parents=True)
        pq.write_table(pa.table({"x": [1]}), f"t/k={key}/part")


@pytest.mark.parametrize(
    "keys, greatest",
    [
        (["9.5", "10.25", "-3", "2.0"], 10.25),
        (["1.0E-4", "0.5"], 0.5),
        (["9.50", "10.50"], Decimal("10.50")),
        (["9", "10" * 10], int("10" * 10)),
        (["09", "10"], "10"),
        (["2023-12", "2024-01"], "2024-01"),
    ],
)
def test_folder_keys_sort_as_numbers(client, keys, greatest):
    write_folders(keys)
    assert rows(client.query("select max(k) from t", "t")) == [(greatest,)]


@pytest.mark.parametrize(
    "keys",
    [
        ["1.9", "1.10"],
        ["9", "10", "other"],
        ["9", "010"],
        ["2024-9-1", "2024-10-1"],
        ["31-12-2023", "01-01-2024"],
        ["12-2023", "01-2024"],
        ["31.12.2023", "01.01.2024"],
        ["9:05", "10:00"],
    ],
)
def test_folder_keys_that_text_would_sort_wrongly(client, keys):
    write_folders(keys)
    with pytest.raises(gpuagg.DataError, match=f'"k": .*k={keys[0]}.*declare'):
        client.query("select max(k) from t", "t")
    assert rows(client.query("select max(k) from t", "t", types={"k": "text"})) == [(max(keys),)]
    assert rows(client.query("select sum(x) from t", "t")) == [(len(keys),)]


def test_a_footer_that_miscounts(client):
    pq.write_table(pa.table({"x": [1] * 41}), "f", write_statistics=False, store_schema=False)
    # Thrift's form of 41 as the next field: the file's count, the column's and the row group's.
    parts = Path("f").read_bytes().split(b"\x16\x52")
    assert len(parts) == 4

    def recount(*counts):
        fields = [bytes([0x16, 2 * count]) for count in counts]
        Path("f").write_bytes(b"".join(map(bytes.__add__, parts, [*fields, b""])))

    for count in (0, 7):
        recount(count, 41, 41)
        assert rows(client.query("select count(*) from t", "f")) == [(41,)]
        assert rows(client.query("select count(*), sum(x) from t", "f")) == [(41, 41)]
    for counts in ((50, 41, 41), (0, 41, 0), (7, 41, 7), (41, 7, 41)):
        recount(*counts)
        for sql in ("select count(*) from t", "select sum(x) from t"):
            with pytest.raises(gpuagg.DataError, match="cannot read f: its footer miscounts"):
                client.query(sql, "f")


def test_int96_neither_wraps_nor_rounds(client):
    def write(array):
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        pq.write_table(pa.table({"x": array}), "f", **options)

    far = [datetime(1500, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999), None]
    write(far)
    assert client.query("select x from t", "f")["x"].to_pylist() == far
    write(pa.array([1001], pa.timestamp("ns")))
    with pytest.raises(gpuagg.DataError, match="nanoseconds"):
        client.query("select x from t", "f")
    result = client.query("select x from t", "f", types={"x": "timestamp"})
    assert rows(result) == [(datetime(1970, 1, 1, 0, 0, 0, 1),)]


def test_a_dotted_name_is_not_a_nested_field(client):
    pq.write_table(pa.table({"a": [{"b": 1}], "a.b": [2]}), "f")
    assert rows(client.query('select sum("a.b") from t', "f")) == [(2,)]


def test_a_file_without_rows(client):
    pq.write_table(TABLE.slice(0, 0), "f")
    assert rows(client.query("select count(*), sum(price) from t", "f")) == [(0, None)]


@pytest.mark.parametrize(
    "content, cause",
    [(None, "No such file"), (b"", "not a Parquet"), (b"x\n1\n", "not a Parquet"), (b"PAR1", "")],
)
def test_unreadable_files_are_named(client, content, cause):
    if content is not None:
        Path("bad.parquet").write_bytes(content)
    with pytest.raises(gpuagg.DataError, match=f"bad.parquet.*{cause}"):
        client.query("select count(*) from t", "bad.parquet")


@pytest.mark.parametrize("writer", ["parquet", "feather", "arrow stream"])
def test_a_file_that_is_cut_short(client, writer):
    WRITERS[writer]("f")
    whole = Path("f").read_bytes()
    for size in random.Random(1).sample(range(4, len(whole) - 8), 20):
        Path("f").write_bytes(whole[:size])
        with pytest.raises(gpuagg.DataError, match="cannot read f"):
            client.query(SQL, "f")


def test_page_checksums_are_verified(client):
    table = pa.table({"x": [0x0102030405060708]})
    options = {"compression": None, "use_dictionary": False, "write_statistics": False}
    pq.write_table(table, "f", write_page_checksum=True, **options)
    Path("f").write_bytes(Path("f").read_bytes().replace(b"\x08\x07\x06", b"\x09\x07\x06"))
    with pytest.raises(gpuagg.DataError, match="checksum"):
        client.query("select sum(x) from t", "f")

"""Arrow's types, on their way to the server and back."""

import math
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import gpuagg
from servers import rows

NOON = datetime(2024, 2, 29, 12, 0, 1)
TEXTS = ["", None, "naïve", "a string too long for a view to hold"]
CENTS = [Decimal("-1.05"), None, Decimal("9999.99")]
UTC_US = pa.timestamp("us", "UTC")

SAME_VALUES = [
    (pa.bool_(), pa.bool_(), [True, None, False]),
    (pa.int8(), pa.int16(), [-128, None, 127]),
    (pa.uint8(), pa.int16(), [0, None, 255]),
    (pa.int16(), pa.int16(), [-32768, None, 32767]),
    (pa.uint16(), pa.int32(), [0, None, 65535]),
    (pa.int32(), pa.int32(), [-(2**31), None, 2**31 - 1]),
    (pa.uint32(), pa.int64(), [0, None, 2**32 - 1]),
    (pa.int64(), pa.int64(), [-(2**63), None, 2**63 - 1]),
    (pa.uint64(), pa.decimal128(20, 0), [0, None, 2**64 - 1]),
    (pa.float16(), pa.float32(), [0.5, None, 65504.0]),
    (pa.float32(), pa.float32(), [0.25, None, -math.inf]),
    (pa.float64(), pa.float64(), [0.1, None, 5e-324]),
    (pa.decimal32(6, 2), pa.decimal128(6, 2), CENTS),
    (pa.decimal64(6, 2), pa.decimal128(6, 2), CENTS),
    (pa.decimal128(6, 2), pa.decimal128(6, 2), CENTS),
    (pa.decimal128(38, 2), pa.decimal128(38, 2), [*CENTS, Decimal("-" + "9" * 36 + ".99")]),
    (pa.decimal256(60, 2), pa.decimal128(38, 2), CENTS),
    (pa.decimal128(38, 18), pa.decimal128(38, 18), CENTS),
    (pa.decimal256(76, 38), pa.decimal128(38, 18), CENTS),
    (pa.decimal128(3, -2), pa.decimal128(5, 0), [Decimal(12300), None]),
    (pa.date32(), pa.date32(), [date(1, 1, 1), None, date(9999, 12, 31)]),
    (pa.date64(), pa.date32(), [date(1969, 12, 31), None, date(2024, 2, 29)]),
    *((pa.timestamp(unit), pa.timestamp("us"), [NOON, None]) for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("ns", "Asia/Tokyo"), UTC_US, [NOON.replace(tzinfo=UTC), None]),
    (pa.string(), pa.string(), TEXTS),
    (pa.large_string(), pa.string(), TEXTS),
    (pa.string_view(), pa.string(), TEXTS),
    (pa.dictionary(pa.int8(), pa.string()), pa.string(), TEXTS),
    (pa.run_end_encoded(pa.int32(), pa.int64()), pa.int64(), [7, 7, None, 8]),
    (pa.null(), pa.string(), [None, None]),
]


def echo(client, array, **options):
    return client.query("select x from t", pa.table({"x": array}), **options).column("x")


@pytest.mark.parametrize("given, returned, values", SAME_VALUES, ids=str)
def test_values_come_back_unchanged_from_any_slice(client, given, returned, values):
    values = values * 11
    array = pa.array(values, given)
    for start, end in ((0, None), (3, 21), (8, 9), (9, None)):
        result = echo(client, array[start:end])
        assert result.to_pylist() == values[start:end]
    assert result.type == returned
    assert len(echo(client, array[:0])) == 0


def test_dictionaries_differ_between_batches(client):
    def coded(indexes, entries):
        return pa.DictionaryArray.from_arrays(pa.array(indexes, pa.uint8()), entries)

    chunks = [coded([0, 1, 1], ["a", "b"]), coded([0, 1, None, 2], ["b", None, "c"])]
    assert echo(client, pa.chunked_array(chunks)).to_pylist() == [*"abbb", None, None, "c"]
    assert echo(client, coded([1, 0, None], pa.array([5, 6]))).to_pylist() == [6, 5, None]


def test_text_from_bytes_and_extension_types(client):
    key = UUID(int=0xABC)
    assert echo(client, pa.array(["é".encode(), None])).to_pylist() == ["é", None]
    assert echo(client, pa.array([key.bytes, None], pa.uuid())).to_pylist() == [str(key), None]


@pytest.mark.parametrize(
    "array, cause",
    [
        (pa.array([0, 1000, 1001], pa.timestamp("ns")), "row 3 .* to drop its nanoseconds"),
        (pa.array([2**62], pa.timestamp("s")), "row 1"),
        (pa.array([0, 1], pa.date64()), "row 2"),
        (pa.array([Decimal(10**38)]), f"row 1 has {10**38}"),
        (pa.array([Decimal("12." + "0" * 36 + "1")]), "row 1 .* declare"),
        (pa.array([b"ok", b"\xff"]), "row 2 is not UTF-8"),
        (pa.array([[1]]), "no type for list"),
        (pa.array([1], pa.duration("ns")), "row 1 .* interval cannot hold"),
    ],
)
def test_an_unusable_column_fails_only_the_queries_that_use_it(client, array, cause):
    table = pa.table({"x": array, "y": [1] * len(array)})
    for sql in ("select max(x) from t", "select * from t", "select y from t where X is null"):
        with pytest.raises(gpuagg.DataError, match=f'column "x": .*{cause}') as caught:
            client.query(sql, table)
        assert caught.value.column == "x"
    for sql in ("select sum(y) from t", "select count(*) as x from t x where 'x' = 'x'"):
        assert rows(client.query(sql, table)) == [(len(array),)]


def test_an_unusable_column_is_named_where_text_would_be_a_type_error(client):
    with pytest.raises(gpuagg.DataError, match="no type for list"):
        client.query("select sum(x) from t", {"x": pa.array([[1]])})


def test_what_lies_under_a_null_is_ignored(client):
    values = pa.array([2**64 - 1, 5], pa.uint64()).buffers()[1]
    for kind, expected in ((pa.uint64(), 5), (pa.decimal64(4, 0), 5)):
        array = pa.Array.from_buffers(kind, 2, [pa.py_buffer(b"\x02"), values])
        assert echo(client, array).to_pylist() == [None, expected]


@pytest.mark.parametrize(
    "array, declared, expected",
    [
        (pa.array([1999], pa.timestamp("ns")), "timestamp", datetime(1970, 1, 1, 0, 0, 0, 1)),
        (pa.array([2**64 - 1], pa.uint64()), "float8", 2.0**64),
        (pa.array([0.1]), "numeric(5,2)", Decimal("0.10")),
        (pa.array([1.005]), "numeric(5,2)", Decimal("1.01")),
        (pa.array([Decimal("-1.005")]), "NUMERIC(5, 2)", Decimal("-1.01")),
        (pa.array([Decimal("0.1")]), "double precision", 0.1),
        (pa.array([0.1]), "real", 0.10000000149011612),
        (pa.array([3.0]), "int", 3),
        (pa.array([" 42"]), "bigint", 42),
        (pa.array(["2024-02-29"]).dictionary_encode(), "date", date(2024, 2, 29)),
        (pa.array([NOON]), "date", date(2024, 2, 29)),
        (pa.array([-1], pa.timestamp("s")), "date", date(1969, 12, 31)),
        (pa.array([NOON]), "timestamptz", NOON.replace(tzinfo=UTC)),
        (pa.array([7]), "text", "7"),
        (pa.array([1], pa.int8()), "bool", True),
    ],
)
def test_declared_types(client, array, declared, expected):
    with_null = pa.concat_arrays([array, pa.nulls(1, array.type)])
    assert echo(client, with_null, types={"X": declared}).to_pylist() == [expected, None]


@pytest.mark.parametrize(
    "values, types, cause",
    [
        ([1], {"x": "money"}, "unknown type"),
        ([1], {"x": "numeric"}, "needs a precision"),
        ([1], {"z": "int8"}, '"z", which the input lacks'),
        ([1, 70000], {"x": "int2"}, "row 2 has 70000"),
        ([1.5], {"x": "int8"}, "row 1 has 1.5"),
        (["one"], {"x": "int8"}, "one"),
        ([1000], {"x": "numeric(3,1)"}, '"x"'),
    ],
)
def test_declared_types_that_do_not_suit(client, values, types, cause):
    with pytest.raises(gpuagg.Error, match=cause):
        echo(client, values, types=types)


@pytest.mark.parametrize(
    "kind", ["date", "timestamp", "timestamptz", "timestamp_s", "timestamp_ms"]
)
def test_duckdbs_infinities_stay_infinite(client, kind):
    texts = "('-infinity'), ('infinity'), ('infinity'), ('2024-01-01'), (null)"
    relation = duckdb.sql(f"select x::{kind} x from (values {texts}) v(x)")
    relation.write_parquet("ends.parquet")
    coded = {"x": pa.table(relation)["x"].dictionary_encode()}
    sql = """select count(*) filter (where x = '-infinity'), count(*) filter (where x = 'infinity'),
             count(x) from t"""
    for data in (relation, "ends.parquet", coded):
        for types in ({}, *({"x": name} for name in ("date", "timestamp", "timestamptz", "text"))):
            assert rows(client.query(sql, data, types=types)) == [(1, 2, 4)]


def test_a_column_of_nulls_has_the_type_that_the_sql_needs(client):
    data = {"a": [None], "b": [None]}
    assert rows(client.query("select sum(a), max(lower(b)) from t", data)) == [(None, None)]


def test_wide_numbers_in_queries_and_tables(client):
    prices = pa.array([Decimal("12.5")] * 2, pa.decimal128(38, 18))
    data = {"price": prices, "id": [2**64 - 1, 10**37], "h": pa.array([2**63, 7], pa.uint64())}
    sql = "select sum(price), max(id), max(h) from wide"
    client.load("wide", data)
    client.load("wide", {"price": [0.5], "id": [1], "h": [1]}, mode="append")
    assert rows(client.query(sql, data)) == [(25, 10**37, 2**63)]
    assert rows(client.query(sql)) == [(25.5, 10**37, 2**63)]
    assert echo(client, data["h"][1:], types={"x": "int8"}).type == pa.int64()
    with pytest.raises(gpuagg.DataError, match="one type"):
        client.query("select x from t", {"x": [10**30, 0.5]})


def test_a_product_of_wide_decimals(client):
    """At the columns' own scale each product would have 39 digits."""
    data = {"price": pa.array([Decimal("12.5")] * 2, pa.decimal128(38, 18))}
    sql = "select sum(price * price), round(sum(price * price), 2) from t"
    assert rows(client.query(sql, data)) == [(312.5, 312.5)]


def test_wide_parameters(client):
    long = Decimal("1234567890123456789012345678.9012345678")
    for value in (long, long.copy_negate(), 2**64, 10**38 - 1, Decimal("1E+30")):
        assert rows(client.query("select $1 from t", {"x": [1]}, [value])) == [(value,)]
    ids = {"x": [10**30, 10**30 + 1]}
    counts = client.query_many("select count(*) from t where x > $1", ids, [(0,), (10**30,)])
    assert counts["count"].to_pylist() == [2, 1]


def test_sums_past_64_bits(client):
    result = client.query("select sum(x), -sum(x) from t", {"x": [2**63 - 1] * 3})
    assert rows(result) == [(3 * (2**63 - 1), -3 * (2**63 - 1))]


def test_many_messages_of_ragged_chunks(client):
    rng = random.Random(1)
    count = 700_000
    numbers = pa.arange(0, count)
    table = pa.table(
        {
            "n": numbers,
            "odd": pc.equal(pc.bit_wise_and(numbers, 1), 1),
            "s": pc.if_else(pc.equal(pc.bit_wise_and(numbers, 7), 3), None, numbers.cast("str")),
        }
    )
    cuts = [0, *sorted(rng.sample(range(count), 40)), count]
    ragged = pa.concat_tables(table[a:b] for a, b in zip(cuts, cuts[1:], strict=False))
    assert client.query("select * from t", ragged).equals(table)


def test_long_texts_are_cut_to_fit_messages(client):
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        data = {"s": pa.array([f"{i:02}" * 500_000 for i in range(70)], kind)}
        assert rows(client.query("select sum(length(s)) from t", data)) == [(70_000_000,)]


def test_a_value_past_the_limit_of_a_message(client):
    with pytest.raises(gpuagg.LimitError, match="limit"):
        client.query("select max(s) from t", {"s": ["x" * (65 << 20)]})
    assert rows(client.query("select max(s) from t", {"s": ["x"]})) == [("x",)]

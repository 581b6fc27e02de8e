"""The C++ library's Arrow interface, with pyarrow as both the producer and the judge."""

# mypy: ignore-errors

import ctypes
import os
import random
import re
import struct
import subprocess
import tempfile
import unittest
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

BRIDGE = ctypes.CDLL(os.environ["GPUAGG_ARROW_BRIDGE"])
FOLDER = tempfile.TemporaryDirectory()
ADDRESS = f"unix:{FOLDER.name}/socket".encode()


def setUpModule():
    program = os.environ["GPUAGG_BUILD"] + "/bin/gpuagg-server"
    server = subprocess.Popen([program, "--small", "--listen", ADDRESS], stderr=subprocess.PIPE)
    unittest.addModuleCleanup(FOLDER.cleanup)
    unittest.addModuleCleanup(server.communicate)
    unittest.addModuleCleanup(server.terminate)
    assert any(line.startswith(b"listening on") for line in server.stderr)


class Refusal(Exception):
    pass


def pointer(capsule):
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype = ctypes.c_char_p
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    held = ctypes.py_object(capsule)
    return ctypes.c_void_p(api.PyCapsule_GetPointer(held, api.PyCapsule_GetName(held)))


def call(function, *arguments):
    function.restype = ctypes.c_char_p
    if error := function(ADDRESS, *arguments):
        raise Refusal(error.decode())


def table_from(function, *arguments):
    out = (ctypes.c_void_p * 5)()
    call(function, *arguments, out)
    table = pa.RecordBatchReader._import_from_c(ctypes.addressof(out)).read_all()
    table.validate(full=True)
    return table


def scan(sql, rows=None, types=""):
    stream = None if rows is None else rows.__arrow_c_stream__()
    return table_from(BRIDGE.BridgeScan, sql.encode(), types.encode(), stream and pointer(stream))


def put(name, rows, appends=False):
    stream = rows.__arrow_c_stream__()
    call(BRIDGE.BridgePut, name.encode(), appends, pointer(stream))


def echo(values, types=""):
    return scan("select x from t", pa.table({"x": values}), types)["x"]


TEXTS = ["", "a", "twelve bytes", "thirteen byte", "日本語のテキストです"]
MOMENTS = [datetime(1969, 12, 31, 23, 59, 59), datetime(2024, 2, 29, 12)]
MONEY = [Decimal("-9999999.99"), Decimal("0.01")]
# The type sent, the type that comes back, and values.
TYPES = [
    (pa.bool_(), pa.bool_(), [True, False]),
    (pa.int8(), pa.int16(), [-128, 127]),
    (pa.uint8(), pa.int16(), [0, 255]),
    (pa.int16(), pa.int16(), [-(2**15), 2**15 - 1]),
    (pa.uint16(), pa.int32(), [0, 2**16 - 1]),
    (pa.int32(), pa.int32(), [-(2**31), 2**31 - 1]),
    (pa.uint32(), pa.int64(), [0, 2**32 - 1]),
    (pa.int64(), pa.int64(), [-(2**63), 2**63 - 1]),
    (pa.uint64(), pa.decimal128(20, 0), [0, 2**64 - 1]),
    (pa.float16(), pa.float32(), [2.0**-24, -65504.0, 0.5, float("inf")]),
    (pa.float32(), pa.float32(), [0.5, -(2.0**100)]),
    (pa.float64(), pa.float64(), [0.1, float("-inf")]),
    (pa.decimal32(9, 2), pa.decimal128(9, 2), MONEY),
    (pa.decimal64(12, 2), pa.decimal128(12, 2), MONEY),
    (pa.decimal128(38, 2), pa.decimal128(38, 2), [*MONEY, Decimal("-" + "9" * 36 + ".99")]),
    (pa.decimal256(50, 2), pa.decimal128(38, 2), MONEY),
    (pa.decimal128(3, -2), pa.decimal128(5, 0), [Decimal(-99900), Decimal(100)]),
    (pa.date32(), pa.date32(), [date(1, 1, 1), date(2024, 2, 29)]),
    (pa.date64(), pa.date32(), [date(1969, 12, 31), date(2024, 2, 29)]),
    *[(pa.timestamp(unit), pa.timestamp("us"), MOMENTS) for unit in ["s", "ms", "us", "ns"]],
    (pa.timestamp("ns", "+00:00"), pa.timestamp("us", "UTC"), [MOMENTS[1].replace(tzinfo=UTC)]),
    *[(kind, pa.string(), TEXTS) for kind in [pa.string(), pa.large_string(), pa.string_view()]],
    (pa.null(), pa.string(), [None]),
]
INDEXES = [pa.int8(), pa.uint8(), pa.int16(), pa.uint16()]
INDEXES += [pa.int32(), pa.uint32(), pa.int64(), pa.uint64()]


class Layouts(unittest.TestCase):
    def setUp(self):
        self.random = random.Random(8)

    def draw(self, values, count):
        return self.random.choices([*values, None], k=count)

    def column(self, kind, values, count, encoding):
        """Every array in it has an offset of its own."""
        skip, inner = self.random.randrange(12), self.random.randrange(12)
        if encoding == "plain":
            return pa.array(self.draw(values, skip + count), kind)[skip:]
        if encoding == "runs":
            ends = pa.array(range(0, 3 * (skip + count + 2), 3), pa.int16())[1:]
            runs = pa.array(self.draw(values, inner + len(ends)), kind)[inner:]
            return pa.RunEndEncodedArray.from_arrays(ends, runs)[skip : skip + count]
        entries = self.draw(values, 7) if self.random.random() < 0.5 else values * 2
        dictionary = pa.array(self.draw(values, inner) + entries, kind)[inner:]
        indexes = pa.array(self.draw(range(len(entries)), skip + count), encoding)
        return pa.DictionaryArray.from_arrays(indexes, dictionary)[skip:]

    def check(self, encoding, types):
        names = [f"c{i}" for i in range(len(types))]
        batches = []
        for count, has_null_rows in [(40, False), (0, False), (70, True), (6, False), (64, False)]:
            columns = [self.column(kind, values, count, encoding) for kind, _, values in types]
            mask = pa.array([self.random.random() < 0.3 for _ in range(count)], pa.bool_())
            batch = pa.StructArray.from_arrays(columns, names, mask=mask if has_null_rows else None)
            batches.append(batch[count % 11 :])
        rows = [row or dict.fromkeys(names) for batch in batches for row in batch.to_pylist()]
        put("layouts", pa.chunked_array(batches))
        for table in (
            scan("select * from t", pa.chunked_array(batches)),
            scan("select * from layouts"),
        ):
            self.assertEqual(table.schema.types, [returned for _, returned, _ in types])
            self.assertEqual(table.to_pylist(), rows)

    def test_every_type_in_every_encoding(self):
        for encoding in "plain", "runs", pa.int32():
            with self.subTest(encoding):
                self.check(encoding, TYPES)

    def test_dictionaries_that_differ_with_any_index(self):
        for index in INDEXES:
            with self.subTest(index):
                self.check(index, TYPES[-4:-1])

    def test_groups_span_dictionaries(self):
        keys = [pa.array(part).dictionary_encode() for part in (["a", "b", "a"], ["b", "c", "b"])]
        rows = pa.table({"k": pa.chunked_array(keys), "x": [1, 2, 4, 8, 16, 32]})
        self.assertEqual(
            scan("select k, sum(x) from t group by 1", rows).to_pydict(),
            {"k": ["a", "b", "c"], "sum": [5, 42, 16]},
        )

    def test_what_lies_under_a_null_is_ignored(self):
        valid = pa.py_buffer(b"\x02")
        for kind, code in (pa.string(), "3i"), (pa.large_string(), "3q"):
            buffers = [valid, pa.py_buffer(struct.pack(code, 0, 1, 2)), pa.py_buffer(b"\xffa")]
            self.assertEqual(echo(pa.Array.from_buffers(kind, 2, buffers)).to_pylist(), [None, "a"])
        numbers = pa.py_buffer(struct.pack("2Q", 2**64 - 1, 1000))
        for kind in pa.uint64(), pa.timestamp("ns"):
            self.assertEqual(echo(pa.Array.from_buffers(kind, 2, [valid, numbers])).null_count, 1)

    def test_infinities_stay_infinite(self):
        def ends(kind):
            return pa.int32() if kind.bit_width == 32 else pa.int64(), 2 ** (kind.bit_width - 1) - 1

        for kind in pa.date32(), pa.date64(), *map(pa.timestamp, ["s", "ms", "us"]):
            integer, top = ends(kind)
            # The second is DuckDB's -infinity.
            times = pa.array([1, -top - 1, -top, top, 0, None], integer).view(kind)[1:]
            for array in times, times.dictionary_encode():
                for types in "x=date", "x=timestamp":
                    found = echo(array, types).combine_chunks()
                    integer, top = ends(found.type)
                    expected = [-top - 1, -top - 1, top, 0, None]
                    self.assertEqual(found.view(integer).to_pylist(), expected)

    def test_a_batch_of_many_slices(self):
        count = 2_500_000
        rows = pa.table({"x": pa.arange(0, count).cast(pa.uint32())})[7:]
        self.assertEqual(
            scan("select count(*), sum(x) from t", rows).to_pylist(),
            [{"count": count - 7, "sum": sum(range(7, count))}],
        )
        self.assertEqual(scan("select count(*) from t", rows)[0][0].as_py(), count - 7)

    def test_one_call_of_many_is_a_slice_of_the_result(self):
        columns = {f"c{i}": pa.array([v[0], None, *v], t)[:3] for i, (t, _, v) in enumerate(TYPES)}
        batch = pa.record_batch({"unused": [[1]] * 3} | columns)
        capsules = batch.__arrow_c_array__()
        sql = f"select {', '.join(columns)} from t".encode()
        table = table_from(BRIDGE.BridgeSecondCall, sql, *map(pointer, capsules))
        self.assertEqual(table.to_pylist(), pa.table(columns).to_pylist()[1:])

    def test_no_rows(self):
        rows = pa.table({"k": pa.array([], pa.string()), "x": pa.array([], pa.int8())})
        table = scan(
            "select k, min(x), sum(x::numeric(5,2)), min(x::numeric) from t group by 1", rows
        )
        self.assertEqual((table.num_rows, table.num_columns), (0, 4))


class Refusals(unittest.TestCase):
    def test_nothing_is_lost_in_silence(self):
        for value, kind, types, problem in [
            (2**63, pa.uint64(), "x=int8", "is out of range for type int8"),
            (1001, pa.timestamp("ns"), "", "has nanoseconds"),
            (-1, pa.timestamp("ns", "UTC"), "", "has nanoseconds"),
            (2**62, pa.timestamp("ms"), "", "is out of range for type timestamp"),
            (1, pa.timestamp("us"), "x=date", "has a time of day"),
            (10**38, pa.decimal256(39, 0), "", r"is out of range for type numeric\(38,0\)"),
            (2**128, pa.decimal256(76, 0), "", "is out of range"),
            (1, pa.decimal256(76, 38), "", ".* a smaller scale"),
            (Decimal("0.125"), pa.decimal128(38, 18), "x=numeric(9,2)", "has more decimal places"),
            (-32769, pa.int64(), "x=int2", "is out of range for type int2"),
            (1000, pa.int16(), "x=numeric(5,2)", "is out of range"),
        ]:
            rows = pa.table({"x": pa.array([None, value], kind), "y": [1, 2]})
            with self.assertRaisesRegex(
                Refusal, 'OUT_OF_RANGE: column "x": row 1 of a batch ' + problem
            ):
                scan("select count(x) from t", rows, types)
            self.assertEqual(scan("select sum(y) from t", rows, types)[0][0].as_py(), 3)

    def test_other_types_by_request(self):
        for value, kind, wanted, expected in [
            (Decimal("-12.5"), pa.decimal128(38, 18), "numeric(9,2)", Decimal("-12.50")),
            (-999, pa.int16(), "numeric(5,2)", Decimal("-999.00")),
            (-(2**63), pa.int64(), "numeric(38,19)", -(2**63)),
            (-32768, pa.int64(), "int2", -32768),
            (0.5, pa.float32(), "float8", 0.5),
            (date(1960, 1, 2), pa.date32(), "timestamp", datetime(1960, 1, 2)),
            (datetime(1960, 1, 2), pa.timestamp("ns"), "date", date(1960, 1, 2)),
            (None, pa.null(), "bool", None),
        ]:
            self.assertEqual(echo(pa.array([value], kind), "x=" + wanted).to_pylist(), [expected])
        with self.assertRaisesRegex(Refusal, '"x": its float8 values cannot be read as float4'):
            echo([0.1], "x=float4")
        with self.assertRaisesRegex(Refusal, '"y": the Arrow schema lacks it'):
            echo([0.1], "y=float8")

    def test_sql_that_needs_an_order_or_a_zone(self):
        sizes = pa.DictionaryArray.from_arrays([0, 1], ["small", "large"], ordered=True)
        times = pa.array([0, 1], pa.timestamp("s", "Asia/Tokyo"))
        rows = pa.table({"size": sizes, "ts": times, "x": [1, 2]})
        declared, explain = "size=text;ts=timestamptz", "explain (analyze) "
        cases = re.findall(
            r"^(\w+) +(.+)", Path(__file__).with_name("column_uses.txt").read_text(), re.M
        )
        self.assertGreater(len(cases), 40)
        for verdict, sql in cases:
            with self.subTest(sql):
                plain = scan(sql, rows, declared)
                if verdict == "right":
                    self.assertEqual(scan(sql, rows), plain)
                    self.assertEqual(scan(explain + sql, rows).column_names, ["QUERY PLAN"])
                    continue
                cause = f'UNIMPLEMENTED: column "{verdict}".*declare'
                for prefix in "", explain:
                    with self.assertRaisesRegex(Refusal, cause):
                        scan(prefix + sql, rows)
        for name in "size", "ts":
            with self.assertRaisesRegex(Refusal, f'column "{name}".*declare'):
                put("kept", rows.select([name]))
        with self.assertRaisesRegex(Refusal, "Asia/Tokyo cannot be read as timestamp"):
            scan("select max(ts) from t", rows, "ts=timestamp")

    def test_added_rows_neither_lose_nor_gain_a_zone(self):
        plain, zoned = (pa.table({"x": pa.array([0], pa.timestamp("s", z))}) for z in (None, "UTC"))
        for first, added in (plain, zoned), (zoned, plain):
            put("kept", first)
            with self.assertRaisesRegex(Refusal, "but the table's is timestamp"):
                put("kept", added, appends=True)

    def test_a_missing_type_matters_only_where_it_is_used(self):
        rows = pa.table({"Tags": [[1]], "blob": [b"\xff"], "x": [5]})
        self.assertEqual(scan("select sum(x) from t", rows)[0][0].as_py(), 5)
        for sql, cause in [
            ("select count(tags) from t", 'UNIMPLEMENTED: column "Tags": .* Arrow\'s list'),
            ("select sum(t.tags) from t", 'UNIMPLEMENTED: column "Tags": .* Arrow\'s list'),
            ("select sum(blob) from t", 'UNIMPLEMENTED: column "blob": .* Arrow\'s binary'),
            ("explain select sum(blob) from t", 'UNIMPLEMENTED: column "blob"'),
            ("select sum(nope) from t", 'column "nope" does not exist'),
            ("select sum(nope), sum(blob) from t", 'column "nope" does not exist'),
        ]:
            with self.assertRaisesRegex(Refusal, cause):
                scan(sql, rows)
        with self.assertRaisesRegex(Refusal, '"Tags"'):
            put("tagged", rows)

    def test_a_repeated_name_matters_only_where_it_is_used(self):
        rows = pa.table([[1], [2], [3]], names=["a", "a", "b"])
        self.assertEqual(scan("select b from t", rows).to_pydict(), {"b": [3]})
        with self.assertRaisesRegex(Refusal, 'more than one column is named "a"'):
            scan("select * from t", rows)

    def test_a_put_whose_stream_fails_changes_nothing(self):
        put("kept", pa.table({"x": pa.array([1], pa.int16())}))
        put("kept", pa.table({"x": pa.array([2], pa.uint64())}), appends=True)
        batch = pa.record_batch({"x": [4]})

        def batches():
            yield batch
            raise OSError("the disk went away")

        with self.assertRaisesRegex(Refusal, "the Arrow stream failed: .*the disk went away"):
            put("kept", pa.RecordBatchReader.from_batches(batch.schema, batches()), appends=True)
        self.assertEqual(scan("select x from kept")["x"].chunk(0), pa.array([1, 2], pa.int16()))

    def test_a_stream_is_released_whatever_the_outcome(self):
        before = pa.total_allocated_bytes()
        for sql in "select sum(x) from t", "select nope from t", "select sum(1 / x) from t":
            try:
                scan(sql, pa.table({"x": range(1000)}))
            except Refusal as refusal:
                self.assertRegex(str(refusal), "nope|division by zero")
            self.assertEqual(pa.total_allocated_bytes(), before)


if __name__ == "__main__":
    unittest.main()

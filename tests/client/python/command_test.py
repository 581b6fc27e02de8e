"""python -m gpuagg, compared with the gpuagg command, whose flags and output it shares."""

import json
import math
import os
import pty
import random
import struct
import subprocess
import sys
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

from servers import BIN, rows

PYTHON = [sys.executable, "-m", "gpuagg"]
NATIVE = [BIN / "gpuagg"]
SUM = "select sum(amount) from t"


@pytest.fixture(autouse=True)
def files(in_own_folder, server, monkeypatch):
    monkeypatch.setenv("GPUAGG_SERVER", server.address)
    pq.write_table(pa.table({"day": [1, 2], "amount": [0.1, 0.2]}), "a.parquet")
    feather.write_feather(pa.table({"amount": [0.3], "day": [3]}), "b.arrow")


def run(*words, program=PYTHON, **options):
    return subprocess.run([*program, *words], capture_output=True, **options)


def output(*words, **options):
    outcome = run(*words, **options)
    assert (outcome.returncode, outcome.stderr) == (0, b"")
    return outcome.stdout.decode()


def awkward_values():
    rng = random.Random(1)

    def column(kind, special, draw):
        values = [None, *special]
        return pa.array(values + [draw() for _ in range(200 - len(values))], kind)

    def any_float(code):
        return lambda: struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0]

    def any_text():
        characters = "a ,\"'\\=-@\t\r\n\x1b\x7f\x85\u202eé\u0301日😀"
        return "".join(rng.choices(characters, k=rng.randrange(4)))

    floats = [
        math.nan,
        math.inf,
        -math.inf,
        0,
        *(m * 10.0**e for e in range(-7, 19) for m in (1, -1.5)),
    ]
    times = [0, -1, 2**63 - 1, -(2**63), 1_500_000, -62135596800_000_001, 253402300800_000_000]
    return pa.table(
        {
            "bool": column(pa.bool_(), [], lambda: rng.random() < 0.5),
            "int": column(pa.int64(), [-(2**63)], lambda: rng.randrange(-999, 999)),
            "real": column(pa.float32(), floats, any_float("f")),
            "double": column(pa.float64(), floats, any_float("d")),
            "numeric": column(
                pa.decimal128(18, 9), [0], lambda: Decimal(rng.randrange(-99, 99)).scaleb(-9)
            ),
            "date": column(
                pa.date32(), [2**31 - 1, -(2**31)], lambda: rng.randrange(-(10**6), 10**7)
            ),
            "time": column(pa.timestamp("us"), times, lambda: rng.randrange(-(2**57), 2**59)),
            "zoned": column(pa.timestamp("us", "UTC"), times, lambda: rng.randrange(2**50)),
            '=日本,"\x1b': column(pa.string(), ["NaN", "NA", "(null)", "Na", "x" * 100], any_text),
        }
    )


@pytest.mark.parametrize(
    "flags",
    [
        "--format=table",
        "--format=csv",
        "--format=json",
        "--no-escape-formulas",
        "--escape-formulas",
    ],
)
def test_output_is_the_commands_byte_for_byte(client, flags):
    pq.write_table(awkward_values(), "awkward.parquet")
    client.load("awkward", "awkward.parquet")
    for sql in ("select *, 1 as int, 2 as int_2 from awkward", "select * from awkward limit 0"):
        expected = output("query", sql, flags, program=NATIVE)
        assert output("query", sql, flags, "awkward.parquet") == expected


def test_a_plan_is_printed_as_plain_lines(client):
    client.load("planned", "a.parquet")
    sql = f"explain select sum(amount) from planned where day not in {tuple(range(10, 50))}"
    lines = client.query(sql)["QUERY PLAN"].to_pylist()
    assert max(map(len, lines)) > 80
    printed = output("query", sql, "--format=table")
    assert printed.splitlines()[2:] == lines
    assert printed == output("query", sql, "--format=table", program=NATIVE)
    analyzed = output("query", f"explain analyze {SUM}", "a.parquet", "b.arrow", "--format=table")
    assert "\n  Actual: 3 rows read, 3 passed" in analyzed


def test_the_command_hands_over(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    assert output("load", "handed", "a.parquet", program=NATIVE).startswith("name,rows")
    assert output("query", "select count(*) from handed", program=NATIVE) == "count\n2\n"
    # The private server is the one beside the command.
    monkeypatch.delenv("GPUAGG_SERVER")
    assert output("query", SUM, "a.parquet", "b.arrow", program=NATIVE) == "sum\n0.6\n"


def test_the_versions_agree():
    assert output("--version") == output("--version", program=NATIVE)


def test_flags_stand_anywhere_and_take_any_value():
    sql = "-- a comment\nselect sum(amount) from t where amount::float8 > $1 and day <> $2"
    words = ["--param", "-infinity", sql, "a.parquet", "--param=2", "b.arrow"]
    assert output("query", *words, "--type", "amount=numeric(4,2)") == "sum\n0.40\n"


def test_a_private_server_pipes_and_stats(monkeypatch):
    monkeypatch.delenv("GPUAGG_SERVER")
    outcome = run("query", SUM, "-", "b.arrow", "--stats", input=Path("a.parquet").read_bytes())
    assert outcome.stdout == b"sum\n0.6\n"
    assert outcome.stderr.startswith(b"gpuagg: stats: ") and b"launches: " in outcome.stderr


def test_load(client, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    listing = output("load", "shell", "a.parquet", "--type=day=int2", "--format=json")
    assert json.loads(listing)[0] in json.loads(output("tables", "--format=json", program=NATIVE))
    output("load", "shell", "b.arrow", "b.arrow", "--append")
    output("load", "shell", "b.arrow", "--replace-range", "day", "--from", "2")
    assert rows(client.query("select * from shell")) == [(1, 0.1), (3, 0.3)]
    for program in (PYTHON, NATIVE):
        output("load", "shell", "b.arrow", "--append", "--put-id=b", program=program)
    assert output("query", "select count(*) from shell") == "count\n3\n"


def test_load_in_order(client, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    pq.write_table(pa.table({"a": [2, 1, 1], "b": [0, 5, 4]}), "unsorted.parquet")
    for program in (PYTHON, NATIVE):
        words = ("load", "shell", "--order-by", "a,b", "unsorted.parquet", "--format=json")
        assert json.loads(output(*words, program=program))[0]["order_by"] == "a, b"
        assert rows(client.query("select * from shell")) == [(1, 4), (1, 5), (2, 0)]


def test_formulas_are_kept_as_text(client):
    texts = ["=1+1", " @x", "-1+2", "+4712345678", "-5", "a;=1", "\\N", None]
    pq.write_table(pa.table({"=s": texts, "n": [-1] * 8}), "f")
    client.load("formulas", "f")
    lines = ['"\'=s",n', '"\'=1+1",-1', '"\' @x",-1', '"\'-1+2",-1', "+4712345678,-1", "-5,-1"]
    lines += ['"a;=1",-1', '"\\N",-1', ",-1"]
    sql = "select * from formulas"
    assert output("query", sql, "f").splitlines() == lines
    assert output("query", sql, program=NATIVE).splitlines() == lines
    assert output("query", sql, "f", "--no-escape-formulas").startswith("=s,n\n=1+1,-1\n")


def test_a_range_needs_a_bound(client):
    output("load", "shell", "a.parquet")
    outcome = run("load", "shell", "b.arrow", "--replace-range", "day")
    assert outcome.returncode == 2 and b"--from" in outcome.stderr
    assert rows(client.query("select count(*) from shell")) == [(2,)]


def test_intervals_times_and_uuids_are_written_as_in_postgresql():
    pq.write_table(pa.table({"x": [1]}), "f")
    texts = ["-1 years -2 mons +1 day -04:05:06.5", "23:00:01", f"{0:08}-0000-0000-0000-{10:012}"]
    sql = "select '{}'::interval a, '{}'::time b, '{}'::uuid c from t".format(*texts)
    assert output("query", sql, "f") == f"a,b,c\n{','.join(texts)}\n"


def test_a_refusal_names_the_flag():
    sizes = pa.DictionaryArray.from_arrays([0, 1], ["small", "large"], ordered=True)
    pq.write_table(pa.table({"size": sizes}), "f")
    assert b"--type 'size=" in run("query", "select min(size) from t", "f").stderr
    assert output("query", "select min(size) from t", "f", "--type=size=text") == "min\nlarge\n"


@pytest.mark.parametrize("flags", [[], ["--format=csv"], ["--format=json"]])
def test_control_characters_never_reach_a_terminal(flags):
    pq.write_table(pa.table({"\x1b[2J": ["\x1b]0;x\x07\x9b\u202e"]}), "f")
    screen, terminal = pty.openpty()
    subprocess.run([*PYTHON, "query", "select * from t", "f", *flags], stdout=terminal, check=True)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", 0) as stream, suppress(OSError):
        while part := stream.read(4096):
            shown += part
    assert all(line.isprintable() for line in shown.decode().split("\r\n"))
    assert b"\\u202e" in shown and (b"-----" in shown) == (not flags)


@pytest.mark.parametrize(
    "words, status, cause",
    [
        (
            ["query", "select 'é',\n\tsum(amont) from t", "a.parquet"],
            1,
            'did you mean "amount"?\n   sum(amont) from t\n       ^\n',
        ),
        (["query", SUM, "missing\x1b"], 1, "cannot read missing\\x1b: No such file"),
        (["query", SUM, "-"], 1, "- is not a Parquet or Arrow file"),
        (["query", "select 1 from absent"], 1, "To query a file"),
        (["query", SUM, "a.parquet", "--type=amount=money"], 2, "unknown type"),
        (["query", SUM, "a.parquet", "--delimiter", ";"], 2, "--delimiter is not a flag for"),
        (["query", SUM, "a.parquet", "--token", "s3cret"], 2, "--token-file"),
        (["load", "t", "a.parquet", "--from", "1"], 2, "requires --replace-range"),
        (["query", SUM, "--type=amount=int8"], 2, "none is named"),
        (["load", "t"], 2, "FILE"),
        ([], 2, "usage"),
    ],
)
def test_failures(words, status, cause):
    outcome = run(*words, input="x\n1\n", text=True)
    assert (outcome.returncode, outcome.stdout) == (status, "")
    assert cause in outcome.stderr
    assert "Traceback" not in outcome.stderr and "s3cret" not in outcome.stderr


def test_output_that_cannot_be_written():
    def fail_on(stream):
        words = [*PYTHON, "query", SUM, "a.parquet"]
        return subprocess.run(words, stdout=stream, stderr=subprocess.PIPE, text=True)

    with open("/dev/full", "w") as full:
        outcome = fail_on(full)
    assert outcome.returncode == 1 and "No space left" in outcome.stderr
    reader, writer = os.pipe()
    os.close(reader)
    assert fail_on(writer).stderr == ""
    os.close(writer)

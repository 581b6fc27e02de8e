"""Numbers, dates, booleans and missing values, in their usual spellings."""

import datetime
import json
import random
import unittest
from collections.abc import Iterable
from pathlib import Path

from cli_case import CliCase, Outcome

# More rows than the sample holds, and than memory keeps of a pipe.
MANY = 30_000
PADDING = "p" * 100


def column(*values: str, delimiter: str = ";") -> str:
    rows = [("row", "x"), *enumerate(values)]
    return "".join(f"{row}{delimiter}{value}\n" for row, value in rows)


def long_column(common: str, odd: str, delimiter: str = ";") -> str:
    values = ["x", *[common] * MANY, odd]
    return "".join(f"{PADDING * (i > 0)}p{delimiter}{value}\n" for i, value in enumerate(values))


class DeclaredTypes(CliCase):
    CSV = (
        "wait,opens,id,size\n"
        "36 hours,9:05,A0EEBC999C0B4EF8BB6D6BB9BD380A11,large\n"
        "1 day,10:00,,small\n"
    )
    FLAGS = tuple(
        f"--type={pair}"
        for pair in ("wait=interval", "opens=time", "id=uuid", "size=enum(small, large)")
    )
    SQL = "select sum(wait), max(opens), count(distinct id), min(size) from t"

    def test_the_server_reads_them(self) -> None:
        self.gives(self.query(self.SQL, self.CSV, *self.FLAGS), "1 day 36:00:00,10:00:00,1,small")
        self.fails(self.query(self.SQL, self.CSV + ",noon,,\n", *self.FLAGS), '"opens"', '"noon"')

    def test_added_rows_take_them_from_the_table(self) -> None:
        Path("t.csv").write_text(self.CSV)
        for flags in (self.FLAGS, ("--append",)):
            self.assertEqual(self.gpuagg("load", "t", "t.csv", *flags).status, 0)
        self.gives(self.gpuagg("query", self.SQL), "2 days 72:00:00,10:00:00,1,small")
        self.assertIn("id uuid, size enum(small,large)", self.gpuagg("tables").output)


class Values(CliCase):
    def read(self, values: list[str], *flags: str, delimiter: str = ";") -> Outcome:
        return self.query("select x from t", column(*values, delimiter=delimiter), *flags)

    def check(self, cases: Iterable[tuple[list[str], list[str]]], *notes: str) -> None:
        for values, expected in cases:
            with self.subTest(values):
                self.gives(self.read(values), "\n".join(expected), *notes)

    def test_numbers(self) -> None:
        self.check(
            [
                (["1,5", "-0,25", "3"], ["1.5", "-0.25", "3"]),
                (["1.234,5", "1.234", "1,234"], ["1234.5", "1234", "1.234"]),
                (["1,234.5", "1.234", "1,234"], ["1234.5", "1.234", "1234"]),
                (["1.234.567", "1.234"], ["1234567", "1234"]),
                (["12,34,567", "1,234"], ["1234567", "1234"]),
                (["1\u00a0234,5", "1\u202f234", "1 234,5"], ["1234.5", "1234", "1234.5"]),
                (["1'234.50", "1’000"], ["1234.5", "1000"]),
                (["1.09E+01", "8e-1", ".5", "5.", "+7"], ["10.9", "0.8", "0.5", "5", "7"]),
                (["1,09E+01", "−3", "4\u00a0"], ["10.9", "-3", "4"]),
                (["1", "NaN", "-inf", "Infinity"], ["1", "NaN", "-Infinity", "Infinity"]),
                (["9223372036854775807", '"12"'], ["9223372036854775807", "12"]),
            ]
        )

    def test_floats_are_rounded_as_python_rounds_them(self) -> None:
        rng = random.Random(2)
        texts = [
            f"{rng.randrange(10 ** rng.randint(1, 18))}.{rng.randrange(10 ** rng.randint(1, 18))}"
            for _ in range(20_000)
        ]
        for mark in ".,":
            outcome = self.read([text.replace(".", mark) for text in texts], "--type=x=float8")
            found = list(map(float, outcome.output.split()[1:]))
            self.assertTrue(found == list(map(float, texts)), outcome.errors)

    def test_an_ambiguous_decimal_mark(self) -> None:
        for values, delimiter in [(["1.234"], ";"), (["800", "8.800"], "\t"), (['"1,234"'], ",")]:
            with self.subTest(values):
                outcome = self.read(values, delimiter=delimiter)
                self.fails(outcome, "t.csv, line", 'column "x"', "ambiguous", "--decimal")
        self.gives(self.read(["1.234"], "--decimal=comma"), "1234")
        self.gives(self.read(["1.234", "1,234"], "--decimal=point"), "1.234\n1234")
        self.gives(self.read(["1.234", "2"], delimiter=","), "1.234\n2")
        self.fails(self.read(["1.234"], delimiter="\t"), "--decimal point")
        self.fails(self.read(['"1,5"'], delimiter=","), "--decimal comma", "--type 'x=text'")
        self.gives(self.read(['"1,5"'], "--decimal=comma", delimiter=","), "1.5")
        self.gives(self.query("select x from t", "x;y\n1.234;0,5\n"), "1234")
        self.gives(self.query("select x from t", "x;y\n1.234;0.5\n"), "1.234")
        self.fails(self.query("select x from t", "x;y;z\n1.234;0.5;0,5\n"), "ambiguous")
        self.fails(self.read(["1.5", "2,5"]), 'line 3, column "x": "2,5"', "--type 'x=float8'")
        self.gives(self.read(["1.5", "2,5"], "--type=x=float8"), "1.5\n2.5")
        self.fails(self.read(["1.5", "2,5", "1,234"]), "line 4", "ambiguous")
        self.fails(self.read(["2,5"], "--decimal=point", "--type=x=float8"), "invalid input")

    def test_declared_types_take_the_same_spellings(self) -> None:
        self.gives(self.read(["1.234,505", "2"], "--type=x=numeric(9,2)"), "1234.51\n2.00")
        self.gives(self.read(["1.234.567", "NA"], "--type=x=int4"), "1234567\n")
        self.gives(self.read(["0,1"], "--type=x=float4"), "0.1")
        self.gives(self.read(["31/01/2024", "20240201"], "--type=x=date"), "2024-01-31\n2024-02-01")
        self.fails(self.read(["1,5"], "--type=x=int8"), 'invalid input syntax for type int8: "1,5"')
        self.fails(self.read(["01/02/2024"], "--type=x=date"), "--date-order")

    def test_numbers_with_more_around_them(self) -> None:
        cases = {"$1,234.50": "1234.5", "-€5": "-5", "5,5 €": "5.5", "12%": "12"}
        for value, number in (cases | {"(1.5)": "-1.5", "($2)": "-2", "3-": "-3"}).items():
            with self.subTest(value):
                self.fails(self.read(["1", value]), "line 3", value, "--type 'x=float8'")
                self.gives(self.read(["1", value], "--type=x=float8"), "1\n" + number)
        self.fails(self.read(["1", "#DIV/0!"]), "line 3", "--null")
        self.gives(self.read(["1", "#DIV/0!", "NA"], "--null=#DIV/0!"), "1\n\n")

    def test_numbers_are_not_sorted_as_text(self) -> None:
        for odd in ["about 3", "２", "2024-01-31", "007", "1 234", "5 kg"]:
            with self.subTest(odd):
                text = column("9", "10", odd)
                for sql in ["select max(x) from t", "select count(*) from t where x > '5'"]:
                    self.fails(self.query(sql, text), "line 4", "--type 'x=text'")
                self.fails(self.gpuagg("load", "t", "-", text=text), "line 4", "--type 'x=text'")
                self.gives(self.query("select count(distinct x) from t", text), "3")
                self.gives(self.query("select min(length(x)) from t", text, "--type=x=text"), "1")
        self.fails(self.query("select max(x) from t", long_column("9", "l0")), f"line {MANY + 2}")
        zoned = long_column("1/31/2024 13:05 EST", "unknown")
        self.fails(self.query("select max(x) from t", zoned), "line 2", "--type 'x=text'")
        for text in [column("-", "5 kg"), long_column("-", "5 kg")]:
            outcome = self.gpuagg("load", "t", "-", "--header", text=text)
            self.fails(outcome, "5 kg", "--type 'x=text'")
        self.gives(self.query("select min(x) from t", column("9480", "5003", "0150")), "0150")

    def test_digits_with_separators_are_not_sorted_as_text(self) -> None:
        sql = "select max(x) from t"
        for values in [("9:05", "10:00"), ("12/2023", "01/2024"), ("11:00 AM", "01:00 PM")]:
            with self.subTest(values):
                text = column(*values)
                self.fails(self.query(sql, text), 'column "x"', "--type 'x=text'")
                self.fails(self.gpuagg("load", "t", "-", text=text), "--type 'x=text'")
                self.assertIn("--type", self.gpuagg("describe", "-", text=text).errors)
                self.gives(self.query(sql, text, "--type=x=text"), values[0])
                self.gives(self.query("select count(distinct x) from t", text), "2")
        self.fails(self.query(sql, long_column("9:05", "10:00")), f"line {MANY + 2}")
        for values in [("09:05", "10:00"), ("2023-12", "2024-01"), ("10.0.0.10", "10.0.1.1")]:
            self.gives(self.query(sql, column(*values)), values[1])

    def test_output_is_read_back_as_it_was(self) -> None:
        text = column("NO", "NA", "null", "NaN", "")
        written = self.query("select * from t", text, "--type=x=text").output
        self.gives(self.query("select count(*), count(x) from t", written), "5,4")

    def test_long_whole_numbers_are_not_rounded_together(self) -> None:
        sql, ids = "select count(distinct x) from t", [str(2**53), str(2**53 + 1)]
        self.gives(self.query(sql, column(*ids)), "2")
        for other in ["9.0072E+15", "0.5", "NaN"]:
            with self.subTest(other):
                self.fails(self.query(sql, column(*ids, other)), "line 2", "--type 'x=text'")
                self.gives(self.query(sql, column(*ids, other), "--type=x=text"), "3")
        for long in [ids[1], ids[1] + ".0", "-" + "7" * 25, "9.007.199.254.740.993,0"]:
            self.fails(self.query(sql, long_column("0", long) + "p;1e3\n"), "without loss")
        self.gives(
            self.read([str(2**53 - 1), "0.5", "1e300"]), "9.007199254740991e+15\n0.5\n1e+300"
        )

    def test_numbers_of_up_to_38_digits(self) -> None:
        longest = ["-" + "9" * 38, "9" * 38, str(2**63), "7"]
        self.gives(self.read(longest), "\n".join(longest))
        sql = "select max(x), sum(x) from t"
        outcome = self.gpuagg("query", sql, "-", text=long_column("9", str(10**20)))
        self.gives(outcome, f"{10**20},{10**20 + 9 * MANY}")
        self.gives(self.query("select x from t where x like '92%'", column(*longest)), longest[2])
        self.fails(self.read(["1", "1" + "0" * 38]), "line 3", "--type 'x=text'")
        typed, whole = "--type=x=numeric(38,2)", "9" * 36
        outcome = self.read([whole + ".994", "-0.5", "1e30"], typed)
        self.gives(outcome, f"{whole}.99\n-0.50\n{10**30}.00")
        for past in [whole + ".995", "9" * 39, "4e38"]:
            self.fails(self.read([past], typed), "out of range")
        self.gives(self.read(["9.5"], "--type=x=numeric(38,37)"), "9.5" + "0" * 36)
        self.gpuagg("load", "kept", "-", text=column(*longest[:2]))
        self.gpuagg("load", "kept", "-", "--append", text=column(*longest[2:]))
        self.gives(self.gpuagg("query", "select x from kept"), "\n".join(longest))

    def test_words_for_null_in_text(self) -> None:
        sql = "select count(*), count(x) from t"
        for flags in [[], ["--type=x=text"]]:
            self.gives(
                self.query(sql, column("fir", r"\N", r'"\N"', delimiter="\t"), *flags), "3,2"
            )
        self.gives(self.query(sql, column("fir", r"\N"), "--null", ""), "2,2")
        for word in ["NA", "N/A", "#N/A", "NULL", "nan"]:
            with self.subTest(word):
                text = column("NO", word)
                self.fails(self.query(sql, text), "line 3", f"--null '{word}'", "--type 'x=text'")
                self.fails(self.gpuagg("load", "t", "-", text=text), "--null")
                self.assertIn("--null", self.gpuagg("describe", "-", text=text).errors)
                self.gives(self.query(sql, text, "--null", word), "2,1")
                self.gives(self.query(sql, text, "--type=x=text"), "2,2")
                self.gives(self.query(sql, column("NO", f'"{word}"')), "2,2")
        self.fails(self.gpuagg("query", sql, "-", text=long_column("NO", "NA")), f"line {MANY + 2}")

    def test_times_with_and_without_an_offset(self) -> None:
        zoned = "2024-01-31 23:30+02"
        for bare in ["2024-01-31 22:00", "2024-01-31"]:
            self.fails(self.read([zoned, bare]), "line 2", "line 3", "--type 'x=timestamptz'")
            self.fails(self.query("select max(x) from t", long_column(bare, zoned)), "offset")
        text, sql = column(zoned, "2024-01-31 22:00"), "select max(x) from t"
        self.gives(self.query(sql, text, "--type=x=timestamptz"), "2024-01-31 22:00:00+00")
        self.gives(self.query(sql, text, "--type=x=timestamp"), "2024-01-31 23:30:00")

    def test_years_of_two_digits(self) -> None:
        self.gives(self.read(["31-Jan-29", "1/31/70"]), "2029-01-31\n1970-01-31")
        for born in ["31-Jan-65", "1/31/65"]:
            self.fails(self.read([born]), "line 2", "--first-year")
            self.gives(self.read([born, "1/31/19"], "--first-year=1920"), "1965-01-31\n2019-01-31")
        self.fails(self.read(["65/01/31"]), "--first-year")

    def test_text_stays_text(self) -> None:
        self.check(
            (values, values)
            for values in [
                ["007", "010"],
                ["00M", "0E8", "JFK", "LAX"],
                ["None", "Minor", "Na", "-"],
                ["5 kg", "12 kg"],
                ["192.168.100.200"],
                ["1.2.3", "1.2.10"],
                ["F", "F"],
                ["T", "N"],
                ["+4712345678"],
                ["May", "March 3", "12:30"],
            ]
        )

    def test_missing_values(self) -> None:
        marks = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", r"\N", "-", "?", '""', "<NA>"]
        sql = "select count(*), count(x) from t"
        for value in ["1", "1,5", "2024-01-31", "true"]:
            self.gives(self.query(sql, column(value, *marks)), "13,1")
        self.gives(self.query(sql, column("2024-01-31", "NaN", "NaT")), "3,1")
        self.gives(self.query(sql, column("a", "NA", "-9"), "--null=NA", "--null=-9"), "3,1")
        self.gives(self.query(sql, column("1", "NA"), "--null", ""), "2,2")
        self.gives(self.query("select sum(x) from t", column("NA", "NA")), "")

    def test_booleans(self) -> None:
        pairs = ["true false", "TRUE False", "yes no", "Y N", "t f", "on off"]
        self.check((pair.split(), ["true", "false"]) for pair in pairs)
        sql = "select count(*) from t where "
        self.gives(self.query(sql + "x", column("1", "0", "1")), "2")
        self.gives(self.query(sql + "not x", column("N", "N")), "2")
        self.gives(self.query(sql + "x = 'Y'", column("Y", "N")), "1")
        self.gives(self.query(sql + "x like 'y%'", column("yes", "no")), "1")
        self.fails(self.query(sql + "x", column("1", "2")), "boolean")

    def test_columns_of_nulls_suit_the_sql(self) -> None:
        sql = "select sum(a), max(extract(year from b)), bool_or(c) from t where d like 'x%'"
        self.gives(self.query(sql, "a,b,c,d\n"), ",,")

    def test_dates(self) -> None:
        spellings = ["2024-01-31", "2024/01/31", "2024.01.31", "31/01/2024", "1/31/2024"]
        spellings += ["31.01.2024", "31-1-2024", "31 Jan 2024", "31-JAN-2024", "31JAN2024"]
        spellings += ["January 31, 2024", "Jan. 31st 2024", "Wednesday, 31 January 2024"]
        self.check(([text], ["2024-01-31"]) for text in spellings)
        self.check(
            [
                (["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
                (["01/02/2024", "01/13/2024"], ["2024-01-02", "2024-01-13"]),
                (["01.02.2024"], ["2024-02-01"]),
                (["1/31/2024 12:05 AM"], ["2024-01-31 00:05:00"]),
                (["1/31/2024, 1:05:09\u202fPM"], ["2024-01-31 13:05:09"]),
                (["31.01.2024 13:05:09,5"], ["2024-01-31 13:05:09.5"]),
                (["2024-01-31T13:05:09.123456789Z"], ["2024-01-31 13:05:09.123457+00"]),
                (["2024-01-31 13:05:09 +0530"], ["2024-01-31 07:35:09+00"]),
                (["Wed, 31 Jan 2024 13:05:09 GMT"], ["2024-01-31 13:05:09+00"]),
            ]
        )
        self.gives(self.query("select y from t", "x,y\n1/13/2024,1/2/2024\n"), "2024-01-02")

    def test_days_are_counted_as_python_counts_them(self) -> None:
        days = [datetime.date.fromordinal(day) for day in range(365_000, 3_652_000, 211)]
        for form in ["%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"]:
            outcome = self.read([day.strftime(form) for day in days])
            self.assertTrue(outcome.output.split()[1:] == list(map(str, days)), outcome.errors)

    def test_ambiguous_dates(self) -> None:
        flags = "--date-order dmy or --date-order mdy"
        self.fails(self.read(["1/1/2024", "01/02/2024"]), 't.csv, line 3, column "x"', flags)
        self.fails(self.read(["31/01/24"]), "--date-order dmy or --date-order ymd")
        for order, day in {"dmy": "2003-02-01", "mdy": "2003-01-02", "ymd": "2001-02-03"}.items():
            self.gives(self.read(["01/02/03"], "--date-order", order), day)
        self.fails(self.read(["13/01/2024", "01/13/2024"]), "line 2", "line 3")
        self.fails(self.read(["1/2/2024", "1/13/2024"], "--date-order=dmy"), "line 3", "valid date")
        self.fails(self.read(["2023-02-28", "2023-02-29"]), "line 3", "not a valid date")
        self.gives(self.read(["2023-02-28", "0000-00-00"], "--null=0000-00-00"), "2023-02-28\n")
        self.fails(self.query("select max(x) from t", column("1/31/2024 13:05 EST")), "--type")
        self.gives(self.query("select sum(row) from t", column("1/2/2024", "1/3/2024")), "1")

    def test_a_late_row_settles_what_came_before(self) -> None:
        cases = [
            ("01/02/2024", "01/13/2024", ";", "2024-01-02,2024-01-13"),
            ("01.02.2024", "01.13.2024", ";", "2024-01-02,2024-01-13"),
            ("2024-01-01", "01/13/2024", ";", "2024-01-01,2024-01-13"),
            ("1.234", "0,5", ";", "0.5,1234"),
            ("1.234", "1.000.000", ";", "1234,1000000"),
            ("7", "0,5", ";", "0.5,7"),
            ("7", "NA", ";", "7,7"),
            ("NA", "7", ";", "7,7"),
            ("$5", "free", ";", "$5,free"),
            ("yes", "maybe", ";", "maybe,yes"),
        ]
        for common, odd, delimiter, rows in cases:
            with self.subTest(common=common, odd=odd):
                text = long_column(common, odd, delimiter)
                outcome = self.gpuagg("query", "select min(x), max(x) from t", "-", text=text)
                self.assertEqual(outcome.output, f"min,max\n{rows}\n", outcome.errors)
        for common, odd in [("7", "1.234"), ("2024-01-01", "01/02/2024"), ("7", "$5")]:
            outcome = self.query("select max(x) from t", long_column(common, odd))
            self.fails(outcome, f"line {MANY + 2}")

    def test_a_late_fraction_suits_a_parameter(self) -> None:
        text = "x\n" + "1\n" * 3_000_000 + "1.75\n"
        self.gives(self.query("select sum(x) from t where x > $1", text, "--param=1.5"), "1.75")

    def test_a_pipe_needs_room_only_if_it_is_read_again(self) -> None:
        sql, nowhere = "select sum(x) from t", str(Path("absent").resolve())
        outcome = self.gpuagg("query", sql, "-", text=long_column("1", "2"), TMPDIR=nowhere)
        self.gives(outcome, str(MANY + 2))
        outcome = self.gpuagg("query", sql, "-", text=long_column("1", "0.5"), TMPDIR=nowhere)
        self.fails(outcome, "TMPDIR")

    def test_describe(self) -> None:
        text = "Sales\nday;sum;when;code\n13/01/2024;1,5;$1;007\n14/01/2024;NA;$1;010\n"
        outcome = self.gpuagg("describe", "-", "--format=json", text=text)
        described = json.loads(outcome.output)
        self.assertEqual(
            [list(column.values()) for column in described.pop("columns")],
            [
                ["day", "date", "dmy", "13/01/2024"],
                ["sum", "float8", "decimal comma, NA is NULL", "1,5"],
                ["when", "ambiguous", "", "$1"],
                ["code", "text", "", "007"],
            ],
        )
        expected = {"compression": "none", "encoding": "utf-8", "delimiter": ";"}
        self.assertEqual(described, expected | {"skipped_lines": "1", "header": "yes", "rows": 2})
        self.assertIn("--type 'when=float8'", outcome.errors)

        outcome = self.gpuagg("describe", "-", "--format=json", text=long_column("1", "0.5"))
        described = json.loads(outcome.output)
        self.assertEqual((described["rows"], described["columns"][1]["type"]), (MANY + 1, "float8"))

        outcome = self.gpuagg("describe", "-", "--format=table", text="a,b\n1,2\n3\n4,5\n")
        self.assertRegex(outcome.output, "b +int8")
        self.assertEqual(outcome.status, 1)

    def test_load_reads_as_query_does(self) -> None:
        Path("first.csv").write_text("day;k;x\n13.01.2024; a;1,5\n")
        Path("more.csv").write_text("day;k;x\n01/02/2024; a;1.234\n")
        self.assertEqual(self.gpuagg("load", "days", "first.csv").status, 0)
        self.fails(self.gpuagg("load", "days", "more.csv", "--append"), "--date-order")
        flags = ["--append", "--date-order=dmy", "--decimal=comma"]
        self.assertEqual(self.gpuagg("load", "days", "more.csv", *flags).status, 0)
        outcome = self.gpuagg("query", "select k, max(day), sum(x) from days group by k")
        self.gives(outcome, "a,2024-02-01,1235.5")

    def test_added_rows_lose_nothing(self) -> None:
        # A column's type, a value that it holds, one that it would change, and into what.
        cases = [
            ("date", "2024-01-31 00:00", "2024-01-31 13:05", "2024-01-31"),
            ("date", "2024-01-31", "2024-01-31 00:00+02", "2024-01-31"),
            ("timestamp", "2024-01-31", "2024-01-31 13:05+02", "2024-01-31 13:05:00"),
            (
                "timestamp",
                "2024-01-31 01:00:00.0000010",
                "2024-01-31 01:00:00.0000001",
                "2024-01-31 01:00:00",
            ),
            ("timestamptz", "2024-01-31 13:05Z", "2024-01-31 13:05", "2024-01-31 13:05:00+00"),
            ("numeric(5,2)", "1.2500", "0.005", "0.01"),
            ("numeric(5,2)", "125e-2", "1e-9", "0.00"),
            ("float4", "0.1", "16777217", "1.6777216e+07"),
            ("float8", "0.1", str(2**53 + 1), "9.007199254740992e+15"),
            ("float8", "5", "5%", "5"),
            ("int4", "150", "0150", "150"),
        ]
        for kind, fit, unfit, converted in cases:
            with self.subTest(kind=kind, value=unfit):
                load, typed = ["load", "kept", "-"], f"--type=x={kind}"
                self.assertEqual(
                    self.gpuagg(*load, typed, "--type=row=int8", text=column()).status, 0
                )
                for mode in [["--append"], ["--replace-range=row", "--from=0"]]:
                    outcome = self.gpuagg(*load, *mode, text=column(fit, unfit))
                    self.fails(outcome, "line 3", unfit, f"--type 'x={kind}'")
                    self.assertEqual(self.gpuagg(*load, *mode, text=column(fit)).status, 0)
                self.gives(self.gpuagg("query", "select count(*) from kept"), "1")
                self.gpuagg(*load, *mode, typed, text=column(unfit))
                self.gives(self.gpuagg("query", "select x from kept"), converted)

    def test_a_range_removes_only_what_it_says(self) -> None:
        self.gpuagg("load", "kept", "-", text=column("2024-05-01", "2024-05-02"))
        replace = ["load", "kept", "-", "--replace-range=x"]
        outcome = self.gpuagg(*replace, text=column())
        self.assertEqual(outcome.status, 2)
        self.assertIn("--from", outcome.errors)
        self.gpuagg(*replace, "--from=2024-05-01 12:00", text=column())
        self.gives(self.gpuagg("query", "select x from kept"), "2024-05-01")


if __name__ == "__main__":
    unittest.main()

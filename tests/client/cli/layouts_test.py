"""One small table, saved in the ways that people save one."""

import csv
import gzip
import io
import random
import unittest
from collections.abc import Callable
from pathlib import Path

from cli_case import CliCase

HEADER = "day,shop,units,price\n"
BODY = "2024-01-31,Oslo,3,1.5\n2024-02-01,Bodø,12,20.25\n2024-02-13,Oslo,,0.5\n"
CLEAN = HEADER + BODY
SQL = "select count(*), min(day), min(shop), max(shop), sum(units), sum(price) from t"
ANSWER = "3,2024-01-31,Bodø,Oslo,15,22.25"
TITLE = "is skipped as a title; --skip"
EMPTY = "empty and skipped; --empty-rows keep"


def each_line(change: Callable[[str], str], text: str = CLEAN) -> str:
    return "".join(change(line) + "\n" for line in text.splitlines())


def each_field(change: Callable[[str], str], delimiter: str = ",") -> str:
    return each_line(lambda line: delimiter.join(map(change, line.split(","))))


class Layouts(CliCase):
    def test_forms_that_need_no_flag(self) -> None:
        forms: dict[str, str | bytes] = {
            "clean": CLEAN,
            "semicolons": CLEAN.replace(",", ";"),
            "tabs": CLEAN.replace(",", "\t"),
            "pipes": CLEAN.replace(",", "|"),
            "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
            "byte order mark": "\ufeff" + each_field('"{}"'.format),
            "UTF-16 with its mark": ("\ufeff" + CLEAN).encode("utf-16le"),
            "UTF-16, big-endian, in gzip": gzip.compress(("\ufeff" + CLEAN).encode("utf-16be")),
            "CRLF": CLEAN.replace("\n", "\r\n"),
            "CR": CLEAN.replace("\n", "\r"),
            "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
            "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
            "no last line end": CLEAN.rstrip(),
            "blank lines": "\n" + HEADER + "\n  \n" + BODY + "\n\n",
            "a space after each comma": CLEAN.replace(",", ", "),
            "padded value": CLEAN.replace("Bodø", " Bodø "),
            "spaces around quotes": each_field(' "{}" '.format),
            "aligned": each_field("{:12}".format, "| "),
            "a delimiter ends each line": each_line("{},".format),
            "a delimiter ends each row": HEADER + each_line("{},".format, BODY),
            "a delimiter ends the header": HEADER.replace("\n", ",\n") + BODY,
            "empty columns": each_line(",{},,,,,,,,".format),
            "row labels": "," + HEADER + each_line("0,{}".format, BODY),
            "Excel's delimiter line": "sep=:\n" + CLEAN.replace(",", ":"),
            "names in capitals": HEADER.upper() + BODY,
            "line breaks in quotes": "note," + HEADER + each_line('"a,\n""b"";",{}'.format, BODY),
            "inches": "size," + HEADER + each_line('5" nail,{}'.format, BODY),
            "bad bytes in an unused column": b"x," + CLEAN.encode().replace(b"\n2", b"\n\xff,2"),
            "gzip": gzip.compress(CLEAN.encode()),
            "gzip in parts": gzip.compress(HEADER.encode()) + gzip.compress(BODY.encode()),
        }
        for name, text in forms.items():
            with self.subTest(name):
                self.gives(self.query(SQL, text), ANSWER)
                self.gives(self.gpuagg("query", SQL, "-", text=text), ANSWER)

    def test_forms_that_get_a_note(self) -> None:
        forms = {
            "title": ("Sales\n" + CLEAN, TITLE),
            "title with a comma": ("Sales, by day\n" + CLEAN, TITLE),
            "title with quotes": ('"Sales" by day\n' + CLEAN, TITLE),
            "title above semicolons": ("Sales, 2024, all\n" + CLEAN.replace(",", ";"), TITLE),
            "padded title": ("Sales,,,\n,,,\n" + CLEAN, TITLE),
            "comments": ("# from: a, b, c, d\n# at 12:00\n" + CLEAN, TITLE),
            "details": ("Account,123\nFrom,2024-01-01\nTo,2024-02-29\nBy,me\n\n" + CLEAN, TITLE),
            "padded details": ("Year,2024,,\nRegion,North,,\n" + CLEAN, TITLE),
            "names of groups": ("When,,Figures,\n" + CLEAN, TITLE),
            "empty rows": (HEADER + ",,,\n" + BODY + ",,,\n, ,,\n", "and 2 more are " + EMPTY),
        }
        for name, (text, note) in forms.items():
            with self.subTest(name):
                self.gives(self.query(SQL, text), ANSWER, note)

    def test_forms_that_need_a_flag(self) -> None:
        extra, ragged = "--extra-rows skip", "--ragged-rows skip"
        forms: dict[str, tuple[str | bytes, str, str]] = {
            "total": (CLEAN + "Total,,15,22.25\n\n", "line 5", extra),
            "grand total": (CLEAN + "Grand Total,,15,22.25\n", "line 5", extra),
            "total and remark": (CLEAN + ",Total:,15,\nSource: till\n", "line 5", extra),
            "padded remark": (CLEAN + "\nSource: till,,,\n", "line 6", extra),
            "row count": (CLEAN + "(3 rows)\n", 'line 5, column "shop"', extra),
            "units": (HEADER + ",,-,kr\n" + BODY, "line 2", extra),
            "rule": (HEADER + "---,---,---,---\n" + BODY, "line 2", extra),
            "header again": (CLEAN + HEADER, "line 5", extra),
            "subtotal": (HEADER + ",Subtotal,3,2\n" + BODY, "line 2", extra),
            "section": (CLEAN.replace("2024-02-13", "\nLate,,,\n2024-02-13"), "line 5", extra),
            "no units": (HEADER + ",,-,-\n" + BODY, "line 2", extra),
            "details as wide as the table": ("By,me,Year,2024\n\n" + CLEAN, "line 3", "--skip 2"),
            "short row": (HEADER + "2024-01-01,Oslo\n" + BODY, 'line 2, column "units"', ragged),
            "long row": (CLEAN + "2024-01-01,Oslo, Norway,1,\n", "line 5, column 5", ragged),
            "Latin-1": (CLEAN.encode("latin-1"), 'line 3, column "shop"', "--encoding latin1"),
            "UTF-16 bare": (CLEAN.encode("utf-16le"), "not UTF-8", "--encoding utf-16le"),
            "stray quote": (
                "x," + HEADER + '"a' + each_line(",{}".format, BODY),
                "line 2, column 1",
                "--quote none",
            ),
            "backslashes": (
                "x," + HEADER + each_line(r'"a \"b\" \\",{}'.format, BODY),
                "line 2, column 1",
                "--escape \\",
            ),
        }
        for name, (text, cause, flag) in forms.items():
            with self.subTest(name):
                self.fails(self.query(SQL, text), "t.csv", cause, flag.split()[0])
                notes = ["skipped"] if flag in (extra, ragged) else []
                self.gives(self.query(SQL, text, *flag.split()), ANSWER, *notes)

    def test_a_total_is_found_wherever_the_buffer_ends(self) -> None:
        for rows in range(65_530, 65_560, 3):
            text = "k,x\n" + "a,1\n" * rows + f"Total,{rows}\n"
            self.fails(self.query("select sum(x) from t", text), f"line {rows + 2}")

    def test_rows_that_only_resemble_extra_ones(self) -> None:
        sql = "select count(*) from t"
        self.gives(self.query(sql, "firm,line,x\nBP,Total assets,1\nBP,Cash,2\n"), "2")
        self.gives(self.query(sql, "film,by,x\nHeat,Mann,1\nTotal Recall,Verhoeven,2\n"), "2")
        self.gives(self.query(sql, "firm,x\nShell,1\nTotal,2\n", "--extra-rows=keep"), "2")
        self.gives(self.query(sql, 'k,x\na,1\n"",""\n'), "2")
        self.gives(self.query(sql, "k,x,y\na,-,NA\nb,1,2\nc,,\n"), "3")
        self.fails(self.query(sql, "k,x\na,one\nb,2\nc,3\n"), "line 2", "--extra-rows keep")

    def test_ragged_rows_can_be_kept(self) -> None:
        outcome = self.query("select * from t", "a,b\n1,2\n3\n4,5,6\n7,8\n", "--ragged-rows=keep")
        self.gives(outcome, "1,2\n3,\n4,5\n7,8", "line 3: this row and 1 more are ragged")

    def test_a_short_header_is_not_taken_for_a_title(self) -> None:
        self.fails(self.query("select count(*) from t", "a,b\nx,1,2\ny,3,4\n"), "line 2", "--skip")

    def test_null_and_the_empty_string(self) -> None:
        sql, text = "select count(*), count(k), count(x) from t", 'k,x\n"",""\n,\na,1\n'
        self.gives(self.query(sql, text), "2,2,1", EMPTY)
        self.gives(self.query(sql, text, "--empty-rows=keep"), "3,2,1")
        sql, text = "select count(*), count(x) from t", "x\n1\n\n2\n"
        self.fails(self.query(sql, text), "line 3", "--empty-rows")
        self.gives(self.query(sql, text, "--empty-rows=keep"), "3,2")
        self.gives(self.query(sql, text, "--empty-rows=skip"), "2,2")
        for end in ["\n", "\r\n \n", "\n" * 100_000]:
            self.gives(self.query(sql, "x\n1\n2\n" + end), "2,2")
        self.gives(self.query(sql, "x\n1\n2\n\n", "--empty-rows=keep"), "3,2")

    def test_rows_of_nulls(self) -> None:
        """As PostgreSQL's COPY writes them, with and without a header."""
        sql = "select count(*), count(x) from t"
        typed, bare = ["--type=k=text", "--type=x=int4"], ["--no-header", "--names=k,x"]
        one_column = ["--no-header", "--names=x"]
        for text, flags, rows in [
            ("k,x\n,\na,1\n,\n", typed, "3,1"),
            ("k,x\na,\n,\n,1\nb,2\n", [], "4,2"),
            ("k,x\n,\n,\n", [], "2,0"),
            ("k,x,y\n,1,2\n,,\nb,,\n", [], "3,1"),
            (",\n,\na,1\n", bare + typed, "3,1"),
            (",\n,\n", bare, "2,0"),
            ("\n" * 300_000 + "1\n", one_column, "300001,1"),
            ("\n\n1\n\n", one_column, "4,1"),
        ]:
            with self.subTest(text[:20]):
                self.fails(self.query(sql, text, *flags), "a row of NULLs", "--empty-rows keep")
                self.gives(self.query(sql, text, *flags, "--empty-rows=keep"), rows)
        self.gives(self.query(sql, ",\na,1\n", *bare, "--empty-rows=keep"), "2,1")
        sparse = ["--no-header", "--names=k,x,y", *typed, "--type=y=int4"]
        self.gives(self.query(sql, "a,,\nb,1,2\nc,3,4\n", *sparse), "3,2")
        self.gives(self.query(sql, ",\na,1\n", *bare), "1,1", EMPTY)
        self.gives(self.query(sql, "Sales\nk,x\na,1\n,\n", *typed), "1,1", TITLE, EMPTY)
        self.gives(self.query(sql, "k,x,\na,1,\n,,\n", *typed), "1,1", EMPTY)

    def test_totals_that_may_be_data(self) -> None:
        sql, many = "select sum(x) from t", "a,b,1\n" * 5000
        labels = ["East total,", "Total east,", "SUBTOTAL,", "East,Total", "Summe Ost,", "Sum,"]
        labels += ["Total,All", "East total,2024-01-31", "East (total),", "Total: East,"]
        for label in labels:
            with self.subTest(label):
                text = f"k,j,x\n{many}{label},5000\n{many}"
                self.fails(self.query(sql, text), "line 5002", "--extra-rows skip")
                self.gives(self.query(sql, text, "--extra-rows=keep"), "15000")
                text += "Grand Total,,10000\nAverage,,1\n"
                self.gives(self.query(sql, text, "--extra-rows=skip"), "10000", "and 2 more")
        self.fails(self.query(sql, "a,b,c,d,x\np,q,r,Total,2\np,q,r,s,2\n"), "line 2")
        many = "a,1\n" * 5000
        self.fails(self.query(sql, "k,x\n" + many + ",5000\n\n"), "line 5002", "--extra-rows")
        self.gives(
            self.query(sql, "k,x\n" + many + ",5000", "--extra-rows=skip"), "5000", "skipped"
        )
        self.gives(self.query(sql, "k,x\n,1\n" + many + ",2\n"), "5003")
        self.gives(self.query(sql, "k,x\nAnecdotal,1\nTotally,2\nb,4\n"), "7")

    def test_totals_are_known_by_their_sums(self) -> None:
        sql, pair = "select sum(x) from t", "k,x\na,5\nb,7\n"
        groups = "k,j,x\nEast,a,5\nEast,b,7\n{},12\nWest,c,3\nWest,d,3\n{},6\n"
        labels = ["Subtotals", "Total*", "Zwischensumme", "Gesamtergebnis", "Sum of x"]
        cases = [(f"{pair}{label},12\nc,6\n", "line 4") for label in labels] + [
            (groups.format(",", ","), "line 4"),
            (groups.format("East,", "West,") + ",,18\n", "line 4"),
            ("k,x,unit\na,11,EUR\nb,7,EUR\nTotal sales,18,EUR\n", "line 4"),
            ("x,k\n11,a\n7,b\n18,Total\n", "line 4"),
            ("k,x\nEast total,12\na,5\nb,7\nWest total,6\nc,6\n", "line 2"),
            ("k,x\na,9\na total,9\nb,3\nc,6\nb total,9\n", "line 3"),
            ("k,j,x\na,p,5\na,q,7\na,,12\nb,p,1\nb,,1\nc,p,5\nc,,5\n,,6\n", "line 4"),
            ("k;x;y\na;;600\nb;18;634\nSumme Ost;;1.234\n", "line 4"),
            (pair + "c,6\nTotal,99\n", "line 5"),
        ]
        for text, line in cases:
            with self.subTest(text):
                self.fails(self.query(sql, text), line, "--extra-rows skip")
                self.gives(self.query(sql, text, "--extra-rows=skip"), "18", "skipped")
        for value in [1, -1]:
            text = "k,j,x\n" + "".join(
                f"{k},a,{value}\n" * 5000 + f"{k},,{5000 * value}\n" for k in "pq"
            )
            self.fails(self.query(sql, text), "--extra-rows skip")
            self.gives(self.query(sql, text, "--extra-rows=skip"), str(10000 * value), "1 more")
            piped = self.gpuagg("query", sql, "-", "--extra-rows=skip", text=text)
            self.gives(piped, str(10000 * value), "1 more")
        text = "k,x\n" + "a,1\n" * 5000 + "Total Recall,2000\nb,1\n"
        self.fails(self.query(sql, text), "line 5002")
        self.gives(self.query(sql, text, "--extra-rows=skip"), "7001")

    def test_marked_rows_that_are_no_sums_are_data(self) -> None:
        many = "1,Iron,2\n" * 5000
        for text in [
            "id,k,x\n1,Cholesterol total,5\n2,Iron,9\n3,Zinc,1\n",
            "id,k,x\n1,Iron,9\n2,Zinc,1\n3,Cholesterol total,5\n",
            "id,k,x\n" + (many + "1,Cholesterol total,5\n") * 2,
            "k,x\nhttp-requests-total,5\nup,1\nhttp-errors-total,0\n",
            "k,x\nAlien,1\nHeat,2\nTotal Recall,4\n",
            "x,k\n1,Alien\n2,Heat\n3,Total Recall\n",
            "k,j,x\na,p,1\nb,q,2\nc,,3\n",
            "k,x\na,1\nb,2\n,4\n",
        ]:
            for flags in [[], ["--extra-rows=skip"]]:
                with self.subTest(text[:80], flags=flags):
                    outcome = self.query("select count(*) from t", text, *flags)
                    self.gives(outcome, str(text.count("\n") - 1))

    def test_a_load_refuses_an_unclear_header(self) -> None:
        text = "Ann,Oslo\nBob,Rome\nCy,Bern\n"
        self.fails(self.gpuagg("load", "t", "-", text=text), "line 1", "--header or --no-header")
        for flag, count in [("--header", "2"), ("--no-header", "3")]:
            self.gpuagg("load", "t", "-", flag, text=text)
            self.gives(self.gpuagg("query", "select count(*) from t"), count)

    def test_padding(self) -> None:
        sql, text = "select length(k) from t", 'k,x\n a ,1\n" a ",2\n'
        self.gives(self.query(sql, text), "1\n3")
        self.gives(self.query(sql, text, "--no-trim"), "3\n3")
        self.gives(self.query(sql, text, "--type=k=text"), "3\n3")
        self.gives(self.query(sql, text, "--type=k=text", "--trim"), "1\n3")
        self.gives(self.query(sql, "x, k\n1, a\n", "--type=k=text"), "1")

    def test_no_header(self) -> None:
        sql = "select count(*), sum(column3) from t"
        self.gives(self.query(sql, BODY), "3,15")
        self.gives(self.query(sql, BODY, "--no-header"), "3,15")
        self.gives(self.query(sql, "# Sales\n" + BODY), "3,15", TITLE)
        self.gives(self.query("select count(*) from t", BODY, "--type=column3=int4"), "3")
        self.gives(self.query("select count(column1) from t", "red,S\nblue,M\n"), "2")
        self.gives(self.query(SQL, BODY, "--no-header", "--names", HEADER.strip()), ANSWER)
        self.fails(self.query(SQL, BODY), "line 1", "--header or --no-header")
        self.fails(self.query("select max(b) from t", "a,b\nx,y\n" * 2), "line 3", "header")

    def test_only_a_header_shows_where_titles_end(self) -> None:
        sql = "select count(*), sum(column3) from t"
        self.fails(self.query(sql, "Sales\n" + BODY), "--skip 1")
        self.gives(self.query(sql, "Sales\n" + BODY, "--skip=1"), "3,15")
        sparse = "a,,7,,,,\nb,1,8,2,3,4,5\n"
        self.fails(self.query(sql, sparse), "--skip 0")
        self.gives(self.query(sql, sparse, "--skip=0"), "2,15")

    def test_a_first_row_that_may_be_names_or_data(self) -> None:
        count = "select count(*) from t"
        for text in [
            "shop,8,9,10\nOslo,0.5,0.25,1\nBodø,2,0.75,3\n",
            "land,2023,2024\nNO,1.5,2\nSE,3,4\n",
            ",0,1\n0,5,6\n1,7,8\n",
            "name,town\nAda,Oslo\nBo,Oslo\n",
            "red,S\nblue,S\nred,M\n",
            "7\n8\n9\n",
        ]:
            with self.subTest(text):
                self.fails(self.query(count, text), "t.csv, line 1", "--header or --no-header")
                self.gives(self.query(count, text, "--header"), "2")
                self.gives(self.query(count, text, "--no-header"), "3")
        for text in [BODY, "Oslo,NA\nBodø,2\n"]:
            self.fails(self.query("select * from t", text), "--no-header")
        self.fails(self.gpuagg("load", "t", "-", text=BODY), "--no-header")
        self.assertIn("--no-header", self.gpuagg("describe", "-", text=BODY).errors)
        self.fails(self.query("select count(column1) from t", ",0,1\n0,5,6\n"), "--no-header")

    def test_a_name_in_use_shows_that_there_is_a_header(self) -> None:
        hours = "land,1,2\nNO,1,2\nSE,3,4\n"
        self.gives(self.query('select sum("2") from t', hours), "6")
        self.gives(self.query("select count(*) from t", hours, "--type=2=int4"), "2")
        self.gives(
            self.query('select sum("2024") from t', "Title\nland,2023,2024\nNO,1,2\n"), "2", TITLE
        )
        self.gives(self.query("select count(*) from t", "id,2023,2024\n1,5,6\n"), "1")
        self.gives(self.query("select max(b) from t", "a,b\na,x\n"), "x")
        self.gives(self.query("select count(column1) from t", "Column1,Column2\na,b\n"), "1")
        towns = "name,town\nAda,Oslo\nBo,Oslo\n"
        self.gives(self.query("select count(name) from t", towns), "2")
        self.gives(self.query("select * from t", towns), "Ada,Oslo\nBo,Oslo")
        self.fails(self.query("select count(a) from t", towns, "--names=a,b"), "--no-header")
        self.gives(self.query("select sum(na), sum(y) from t", "na,y\n1,2\n"), "1,2")
        self.gives(self.query('select sum("#n") from t', "#n,m\n1,2\n"), "1")

    def test_skip(self) -> None:
        self.gives(self.query(SQL, "a,b,c,d\n1,2,3,4\n" + CLEAN, "--skip=2"), ANSWER)
        self.gives(self.query(SQL, "remark\r\n" * 100_000 + CLEAN, "--skip=100000"), ANSWER)
        self.fails(self.query(SQL, "Sales\n" + CLEAN, "--skip=0"), "line 2", "1 column")
        self.fails(self.query(SQL, CLEAN, "--skip=9"), "it is empty")

    def test_one_column(self) -> None:
        sql, commas = "select sum(x) from t", "x\n1,5\n2\n2,25\n"
        self.fails(self.query(sql, commas), "--delimiter none")
        self.gives(self.query(sql, commas, "--delimiter=none"), "5.75")
        names = "name\nAda\nSmith, J\nBo\n"
        self.fails(self.query("select max(name) from t", names), "line 3", "--delimiter none")
        self.gives(self.query("select max(name) from t", names, "--delimiter=none"), '"Smith, J"')
        self.gives(self.query("select max(k) from t", "k\na;b\nc\nd\n"), "d")

    def test_two_delimiters_that_fit(self) -> None:
        self.fails(self.query("select count(*) from t", "a,b;c\nd,e;f\n"), "--delimiter")
        self.fails(
            self.query("select sum(column3) from t", "1,5;2,5;3\n1,5;2,5;12\n"), "--delimiter"
        )
        self.gives(self.query("select c from t", "a,b;c\nd,e;f\n", "--delimiter=;"), "f")
        self.gives(self.query("select max(x) from t", "k;x;a,b\na;1;1,5\nb;2;3\n"), "2")

    def test_several_files(self) -> None:
        Path("a.csv").write_text("k,x\na,1\n")
        Path("b.gz").write_bytes(gzip.compress(b"Title\nX;K\n0,5;b\n1;b\n"))
        Path("other.csv").write_text("k,y\na,1\n")
        Path("rest.csv").write_text("c,4\nc,4\n")
        sql = "select max(k), sum(x) from t"
        outcome = self.gpuagg("query", sql, "a.csv", "b.gz", "-", "rest.csv", text="x|k\n2|a\n")
        self.gives(outcome, "c,12.5", "b.gz: what is above")
        self.fails(self.gpuagg("query", sql, "a.csv", "other.csv"), "other.csv, line 1", "--names")
        self.gives(self.gpuagg("query", sql, "a.csv", "other.csv", "--names=k,x"), "a,2")
        self.fails(self.gpuagg("query", sql, "a.csv", "absent"), "absent: No such file")

    def test_files_that_cannot_be_read(self) -> None:
        whole = gzip.compress(CLEAN.encode())
        faults: dict[str, str | bytes] = {
            "it is empty": b"",
            "cut short": whole[:-5],
            "damaged": whole[:-5] + b"\xff" + whole[-4:],
            "its gzip data is damaged": whole + b"1,more rows\n",
            "line 2 is not utf-16 text": "x\na".encode("utf-16")[:-1],
            "zstd": b"\x28\xb5\x2f\xfd\0",
            "spreadsheet": b"PK\x03\x04",
            "JSON": b'[{"x": 1}]',
            "line 2: the row is longer than 16 MiB": 'k,x\n1,"' + "a" * (17 << 20),
            "more than 65536 columns": "a," * 70_000 + "a\n",
            r'line 4, column "x": "a\x00" holds a zero byte': 'k,x\nc,d\n"a\nb",a\0\n',
        }
        for cause, text in faults.items():
            with self.subTest(cause):
                self.fails(self.query("select max(x) from t", text), "t.csv", cause)
        outcome = self.query("select max(x) from t", b"x\na\n\x81\n", "--encoding=cp1252")
        self.fails(outcome, "line 3 is not cp1252 text")

    def test_a_last_letter_that_an_accent_could_follow(self) -> None:
        self.gives(
            self.query("select x from t", "x\nHa".encode("cp1258"), "--encoding=cp1258"), "Ha"
        )

    def test_text_must_be_well_formed_utf8(self) -> None:
        sql = "select max(x) from t"
        overlong, surrogate, too_high = b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"
        for bad in [overlong, surrogate, too_high, b"\xe2\x82"]:
            shown = "".join(f"\\x{byte:02x}" for byte in bad)
            self.fails(self.query(sql, b"x\na" + bad + b"z\n"), f'"a{shown}z" is not UTF-8')
        self.gives(self.query(sql, "x\n\U0010ffff\n"), "\U0010ffff")

    def test_a_file_wider_than_a_table(self) -> None:
        text = ",".join(f"c{i}" for i in range(3000)) + "\n" + ",".join(map(str, range(3000)))
        self.gives(self.query("select c2999 + c1 from t", text), "3000")
        self.fails(self.query("select * from t", text), "3000 columns")

    def test_what_pythons_writer_writes_comes_back(self) -> None:
        rng = random.Random(1)
        pieces = ['"', ",", ";", "\t", "|", "\n", "\r\n", " ", "\\", "é", "日本", "a", "1"]
        rows = [
            [str(i), "x" + "".join(rng.choices(pieces, k=rng.randrange(40))) + "x"]
            for i in range(15_000)
        ]
        for delimiter, encoding in zip(
            ",;\t|", ["utf-8", "utf-16", "gb18030", "utf-8"], strict=True
        ):
            with self.subTest(delimiter):
                text = io.StringIO()
                csv.writer(text, delimiter=delimiter).writerows([["i", "k"], *rows])
                saved = gzip.compress(text.getvalue().encode(encoding), 1)
                outcome = self.query("select * from t order by i", saved, "--encoding", encoding)
                found = list(csv.reader(io.StringIO(outcome.output, newline="")))
                self.assertTrue(found[1:] == rows, outcome.errors)


if __name__ == "__main__":
    unittest.main()

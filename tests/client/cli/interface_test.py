"""What the command shows, how it completes, and when it leaves the files to Python."""

import json
import os
import pty
import select
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from cli_case import GPUAGG, PROGRAMS, CliCase

SALES = "Region,Unit Price,amount\nnorth,1,2\n"


class Interface(CliCase):
    def test_a_misspelt_column_gets_a_suggestion(self) -> None:
        cases = {
            "select amuont from t": 'Did you mean "amount"?',
            "select t.regoin from t": 'Did you mean "Region"?',
            "select unit_price from t": 'Did you mean "Unit Price"?',
            "select Unit Price from t": 'Did you mean "Unit Price"?',
            'select t."Unit.Prize" from t': 'Did you mean "Unit Price"?',
            "select weight from t": 'The columns are "Region", "Unit Price", "amount".',
        }
        self.gpuagg("load", "t", "-", text=SALES)
        for sql, hint in cases.items():
            with self.subTest(sql):
                self.fails(self.query(sql, SALES), f"  {sql}\n         ^\n{hint}\n")
                self.fails(self.gpuagg("query", sql), f"  {sql}\n         ^\n{hint}\n")
        self.fails(self.query("select 1", SALES, "--type=amont=int4"), 'Did you mean "amount"?')

    def test_a_suggestion_follows_text_of_several_bytes(self) -> None:
        self.fails(self.query("select '日本', amuont from t", SALES), 'Did you mean "amount"?')

    def test_json_errors_have_a_sqlstate(self) -> None:
        self.gpuagg("load", "t", "-", text=SALES)
        for sql, state, position in [
            ("select nothing from t", "42703", 8),
            ("select sum(region) from t", "42883", 8),
            ("select from where", "42601", 13),
            ("select sum(1 / (amount - 2)) from t", "22012", None),
        ]:
            for files in [["-"], []]:
                with self.subTest(sql, files=files):
                    outcome = self.gpuagg("query", sql, *files, "--format=json", text=SALES)
                    self.fails(outcome)
                    error = json.loads(outcome.errors.splitlines()[-1])
                    self.assertEqual((error["sqlstate"], error["position"]), (state, position))
                    self.assertIn(f"gpuagg: error: {error['error']}\n", outcome.errors)
        self.assertNotIn("sqlstate", self.query("select nothing from t", SALES).errors)

    def test_stats_go_to_standard_error(self) -> None:
        device = self.gpuagg("devices").output.splitlines()[1].split(",")[1]
        outcome = self.query("select sum(amount) from t", SALES, "--stats")
        self.gives(outcome, "2", f" s on {device}; launches: 1", "1 rows read")

    def test_formulas_are_kept_as_text(self) -> None:
        formulas = ["=1+1", " @A1", "-a", "+b", "-1+2", "\t=1", "＝1"]
        harmless = ["a=b", "+4712345678", "-5", "-0.5", "-", '"a;=1"', '"\\N"']
        text = "k,x\n" + "".join(f'"{k.strip(chr(34))}",-1\n' for k in formulas + harmless)
        sql = 'select k as "=k", x from t'
        escaped = ['"\'=k",x', *(f'"\'{k}",-1' for k in formulas), *(f"{k},-1" for k in harmless)]
        self.assertEqual(self.query(sql, text).output.splitlines(), escaped)
        quoted = self.query(sql, text, "--escape-formulas").output.splitlines()
        self.assertEqual(quoted[:2], ['"\'=k","x"', '"\'=1+1",-1'])
        self.assertEqual(quoted[len(formulas) + 1], '"a=b",-1')
        raw = self.query(sql, text, "--no-escape-formulas").output
        self.assertEqual(raw.splitlines()[:2], ["=k,x", "=1+1,-1"])

    def test_messages_hold_no_control_characters(self) -> None:
        name = "a\x1b[2J\n.csv"
        Path(name).write_text('"\x1b[1m",x\n\x07,1\n\u202e,\x1b[0m\n')
        for words in [
            ["query", "select sum(x) from t", name],
            ["query", "select nothing_like from t", name],
            ["describe", name, "--format=table"],
        ]:
            outcome = self.gpuagg(*words)
            self.assertIn(r"\x1b[", outcome.errors)
            self.assertNotRegex(outcome.output + outcome.errors, "[\x07\x1b\u202e]")

    def test_progress_is_shown_on_a_terminal_and_wiped(self) -> None:
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        with subprocess.Popen(
            [GPUAGG, "query", "select max(k) from t", "-"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=terminal,
            env=self.environment | {"TERM": "xterm"},
        ) as process:
            assert process.stdin
            process.stdin.write(b"k\n")
            while not select.select([screen], [], [], 0.01)[0]:
                process.stdin.write(b"some text\n" * 100_000)
            self.assertEqual(process.communicate()[0], b"max\nsome text\n")
        os.write(terminal, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(screen, 4096)
        os.close(terminal)
        self.assertRegex(shown, rb"^(\r\d+ MB read\x1b\[K)+\r\x1b\[Kend$")

    def test_help_has_examples(self) -> None:
        for command in ["", "query", "load", "describe", "bench", "completion"]:
            self.assertIn("Examples:\n", self.gpuagg(*command.split(), "--help").output)

    def test_completion_in_bash(self) -> None:
        script = self.gpuagg("completion", "bash").output
        cases = {
            "de": "describe devices",
            "query --da": "--date-order",
            "query --format j": "json",
            "load --decimal = c": "comma",
            "bench groups": "groups-100 groups-1m",
            "completion f": "fish",
        }
        for line, words in cases.items():
            ask = f"COMP_WORDS=(gpuagg {line}); COMP_CWORD={len(line.split())}; _gpuagg"
            offered = subprocess.check_output(
                ["bash", "-c", f"{script}{ask}; echo ${{COMPREPLY[*]}}"]
            )
            self.assertEqual(offered.decode().strip(), words)

    def test_parquet_and_arrow_go_to_python(self) -> None:
        """With a package that only repeats its arguments, and an interpreter that has no other."""
        Path("site/gpuagg").mkdir(parents=True)
        Path("site/gpuagg/__main__.py").write_text(
            "import shutil, sys; print(sys.argv[1:], shutil.which('gpuagg-server')); sys.exit(7)"
        )
        Path("gpuagg.py").write_text("print('a file among the data')")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
        path = os.path.abspath("venv/bin")
        Path("a.parquet").write_bytes(b"PAR1....PAR1")
        Path("a.arrow").write_bytes(b"ARROW1\0\0")
        for words in [["query", "select 1", "a.parquet", "--stats"], ["load", "t", "a.arrow"]]:
            outcome = self.gpuagg(*words, PATH=path, PYTHONPATH="site")
            self.assertEqual(outcome.output, f"{words} {PROGRAMS / 'gpuagg-server'}\n")
            self.assertEqual(outcome.status, 7)
            self.fails(self.gpuagg(*words, PATH=path, PYTHONPATH=""), "pip install")
        shutil.rmtree("venv")
        self.fails(self.gpuagg(*words, PATH=path), "pip install")
        self.fails(self.query("select 1", "x\n1\n", "a.parquet"), "t.csv is not")
        self.fails(self.gpuagg("query", "select 1", "."), "name the CSV files in it")
        self.gives(self.query("select parent from t", "PARENT\n1\n"), "1")


if __name__ == "__main__":
    unittest.main()

"""EXPLAIN through the command, on each kind of input and in each format."""

import json
import os
import pty
import subprocess
import unittest

from cli_case import GPUAGG, CliCase, Outcome

SALES = "shop,units\nOslo,1\nRome,2\nOslo,4\n"
SELECT = "select shop, sum(units) from t where units > $1 group by shop"


class Explain(CliCase):
    def lines_of(self, outcome: Outcome) -> list[str]:
        """The plan's lines, from the JSON format."""
        self.assertEqual((outcome.status, outcome.errors), (0, ""))
        return [row["QUERY PLAN"] for row in json.loads(outcome.output)]

    def test_files_pipes_and_resident_tables(self) -> None:
        self.gpuagg("load", "t", "-", text=SALES)
        flags = ["--param=1", "--format=json"]
        for sql, analyzes in [("explain " + SELECT, False), ("EXPLAIN ANALYZE " + SELECT, True)]:
            for source, outcome in {
                "file": self.query(sql, SALES, *flags),
                "pipe": self.gpuagg("query", sql, "-", *flags, text=SALES),
                "table": self.gpuagg("query", sql, *flags),
            }.items():
                with self.subTest(sql, source=source):
                    lines = self.lines_of(outcome)
                    self.assertIn("  Rows to read: 3 of 3", lines)
                    self.assertEqual("  Actual: 3 rows read, 2 passed, 2 groups" in lines, analyzes)

    def test_every_row_counts_once_after_a_late_row_widens_a_column(self) -> None:
        text = "x\n" + "1\n" * 1_500_000 + "0.5\n"
        sql = "explain analyze select sum(x) from t"
        lines = self.lines_of(self.gpuagg("query", sql, "-", "--format=json", text=text))
        self.assertIn("  Actual: 1500001 rows read, 1500001 passed, 1 groups", lines)

    def test_it_reads_a_file_as_its_select_does(self) -> None:
        towns = "name,town\nAda,Oslo\nBo,Rome\n"
        lines = self.lines_of(self.query("explain select * from t", towns, "--format=json"))
        self.assertIn("  Rows to read: 2 of 2", lines)
        self.fails(self.query("explain select count(*) from t", towns), "--no-header")
        self.fails(self.query("explain select twon from t", towns), 'Did you mean "town"?')

    def test_a_terminal_shows_plain_lines(self) -> None:
        name = "a, very " + "long " * 10
        text = f'"{name}x",y\n1,2\n'
        sql = f'explain select sum("{name}x"), min("{name}x") from t where y > 1'
        lines = self.lines_of(self.query(sql, text, "--format=json"))
        self.assertTrue(any(len(line) > 80 and line.startswith("  ") for line in lines), lines)
        table = self.query(sql, text, "--format=table").output
        self.assertEqual(table.splitlines(), ["QUERY PLAN", "-" * 80, *lines])

        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        command = [GPUAGG, "query", sql, "t.csv"]
        subprocess.run(command, stdout=terminal, env=self.environment, check=True)
        os.write(terminal, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(screen, 4096)
        self.assertEqual(shown.decode().replace("\r\n", "\n"), table + "end")


if __name__ == "__main__":
    unittest.main()

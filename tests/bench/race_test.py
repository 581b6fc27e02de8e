"""race.py on a real server, and its judgement of answers."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import duckdb
import pyarrow as pa

from same_answer import is_valid_answer

TABLE = "select * from (values ('a', 3), ('b', 2), ('c', 2), ('d', 1), ('d', 1)) t(k, n)"


class RaceTest(unittest.TestCase):
    def is_valid(self, sql: str, *columns: list[str] | list[float]) -> bool:
        peer = duckdb.connect()
        peer.sql(TABLE).create("t")
        answer = pa.table({str(index): column for index, column in enumerate(columns)})
        return is_valid_answer(peer, sql, answer)

    def test_a_limit_may_keep_either_tied_row(self) -> None:
        for sql in (
            "select k from t order by n desc limit 2",
            "select k from t group by 1 order by -max(n) limit 2",
        ):
            self.assertTrue(self.is_valid(sql, ["a", "b"]))
            self.assertTrue(self.is_valid(sql, ["a", "c"]))
            for wrong in (["a", "d"], ["b", "a"], ["a"], ["a", "x"]):
                self.assertFalse(self.is_valid(sql, wrong), wrong)

    def test_a_row_counts_as_often_as_it_occurs(self) -> None:
        self.assertTrue(self.is_valid("select k from t limit 2", ["d", "d"]))
        self.assertFalse(self.is_valid("select k from t limit 2", ["b", "b"]))

    def test_floats_may_differ_by_rounding(self) -> None:
        sql = "select k, avg(n) as mean from t group by k order by mean, 1 limit 1 offset 1"
        self.assertTrue(self.is_valid(sql, ["b"], [2 + 1e-12]))
        self.assertFalse(self.is_valid(sql, ["b"], [2.001]))
        self.assertFalse(self.is_valid(sql, ["c"], [2.0]))

    def test_a_refusal_is_shown_and_fails_the_race(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            parquet, queries = Path(folder, "t.parquet"), Path(folder, "queries.sql")
            duckdb.connect().sql(TABLE).write_parquet(str(parquet))
            binaries = Path(os.environ["GPUAGG_BUILD"], "bin")
            command = [sys.executable, "-B", str(Path(__file__).with_name("race.py"))]
            command += map(str, (binaries, queries, parquet))
            for more, status in (("", 0), ("select rank() over () from t;", 1)):
                queries.write_text("select k, sum(n) from t group by 1 order by 2 limit 2;" + more)
                run = subprocess.run(command, check=False, capture_output=True, text=True)
                self.assertEqual(run.returncode, status, run.stderr)
                self.assertIn("| same |", run.stdout)
                self.assertEqual("refused: " in run.stdout, status == 1)


if __name__ == "__main__":
    unittest.main()

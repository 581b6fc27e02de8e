"""Runs the examples of docs/cli.md in order. Those that show their output must give it."""

import re
import subprocess
import unittest
from pathlib import Path

from cli_case import PROGRAMS, CliCase

MANUAL = (Path(__file__).resolve().parents[3] / "docs/cli.md").read_text()


class Manual(CliCase):
    def shell(self, script: str) -> subprocess.CompletedProcess[str]:
        path = f"{PROGRAMS}:{self.environment['PATH']}"
        return subprocess.run(
            ["bash", "-ec", script],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=self.environment | {"PATH": path},
            timeout=120,
        )

    def test_examples(self) -> None:
        blocks = re.findall(r"^```(sh|console)\n(.*?)^```", MANUAL, re.M | re.S)
        self.assertGreater(len(blocks), 5)
        for kind, block in blocks:
            if kind == "sh":
                done = self.shell(block)
                self.assertEqual(done.returncode, 0, block + done.stdout)
                continue
            for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
                command, _, output = example.partition("\n")
                with self.subTest(command):
                    self.assertEqual(self.shell(command).stdout, output)

    def test_every_flag_is_there(self) -> None:
        for command in ["query", "load", "describe", "devices", "bench"]:
            for flag in set(re.findall(r"--[a-z-]+[a-z]", self.gpuagg(command, "--help").output)):
                self.assertIn(flag, MANUAL)


if __name__ == "__main__":
    unittest.main()

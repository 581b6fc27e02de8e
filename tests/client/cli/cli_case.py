"""Runs the command as a user would, in a temporary folder, against one server."""

import os
import subprocess
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(os.environ["GPUAGG_BUILD"]).resolve() / "bin"
GPUAGG = str(PROGRAMS / "gpuagg")


@dataclass
class Outcome:
    status: int
    output: str
    errors: str


def encoded(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


class CliCase(unittest.TestCase):
    environment: dict[str, str]
    server_flags: tuple[str, ...] = ()

    @classmethod
    def setUpClass(cls) -> None:
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        os.chdir(folder)
        address = f"unix:{folder}/socket"
        cls.environment = {k: v for k, v in os.environ.items() if not k.startswith("GPUAGG_")}
        server = subprocess.Popen(
            [
                PROGRAMS / "gpuagg-server",
                "--small",
                "--devices=cpu",
                "--listen",
                address,
                *cls.server_flags,
            ],
            stderr=subprocess.PIPE,
            text=True,
            env=cls.environment,
        )
        cls.enterClassContext(server)
        cls.addClassCleanup(server.kill)
        assert server.stderr and any(line.startswith("listening on ") for line in server.stderr)
        cls.environment["GPUAGG_SERVER"] = address

    def gpuagg(self, *words: str, text: str | bytes = b"", **variables: str) -> Outcome:
        done = subprocess.run(
            [GPUAGG, *words],
            input=encoded(text),
            capture_output=True,
            env=self.environment | variables,
            timeout=120,
        )
        return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())

    def query(self, sql: str, csv: str | bytes, *flags: str) -> Outcome:
        """Runs SQL on a file named t.csv."""
        Path("t.csv").write_bytes(encoded(csv))
        return self.gpuagg("query", sql, "t.csv", *flags)

    def gives(self, outcome: Outcome, rows: str, *notes: str) -> None:
        """The rows below the header are these, and so are the notes, if any."""
        self.assertEqual(outcome.status, 0, outcome.errors)
        self.assertEqual(outcome.output.partition("\n")[2].removesuffix("\n"), rows, outcome.errors)
        self.assertEqual(len(outcome.errors.splitlines()), len(notes), outcome.errors)
        for note in notes:
            self.assertIn(note, outcome.errors)

    def fails(self, outcome: Outcome, *parts: str) -> None:
        self.assertEqual((outcome.status, outcome.output), (1, ""), outcome.errors)
        for part in parts:
            self.assertIn(part, outcome.errors)

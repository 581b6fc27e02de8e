"""Runs a server on the driver of faulty_driver.c, and commands against it."""

import json
import os
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

BIN = Path(os.environ["GPUAGG_BUILD"], "bin")
SERVER = [str(BIN / "gpuagg-server"), "--devices=cpu", "--specialize=never"]
# As variables, so that a test's flags can override them.
DEFAULTS = {"GPUAGG_DEVICES": "cpu", "GPUAGG_SPECIALIZE": "never"}

os.environ["POCL_MAX_PTHREAD_COUNT"] = "2"
os.environ.pop("GPUAGG_SERVER", None)


def wait_until(condition: Callable[[], object]) -> None:
    """CTest's time limit ends a wait that would never end."""
    while not condition():
        time.sleep(0.005)


def run(*command: str | Path, text: str = "", **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, input=text, capture_output=True, text=True, env=os.environ | variables
    )


class DeviceCase(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.socket = self.folder / "socket"
        self.log = self.folder / "log"
        self.stuck = self.folder / "stuck"

    def launch(self, *flags: str, **variables: str) -> subprocess.Popen[bytes]:
        variables |= {"LD_PRELOAD": os.environ["FAULTY_DRIVER"], "STUCK_WHILE": str(self.stuck)}
        with self.log.open("w") as log:
            server = subprocess.Popen(
                [SERVER[0], f"--listen=unix:{self.socket}", *flags],
                stderr=log,
                env=os.environ | DEFAULTS | variables,
                # Leaves SIGXFSZ ignored, so that a write past RLIMIT_FSIZE fails as on a full disk.
                restore_signals=False,
            )
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        return server

    def start(self, *flags: str, **variables: str) -> subprocess.Popen[bytes]:
        server = self.launch(*flags, **variables)
        wait_until(lambda: "listening" in self.log.read_text() or server.poll() is not None)
        self.assertIsNone(server.poll(), self.log.read_text())
        return server

    def command(self, *words: str, text: str = "") -> subprocess.CompletedProcess[str]:
        return run(BIN / "gpuagg", *words, f"--server=unix:{self.socket}", text=text)

    def output(self, *words: str, text: str = "") -> str:
        outcome = self.command(*words, text=text)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome.stdout

    def loads(self, key: str) -> list[Any]:
        return [d[key] for d in json.loads(self.output("status", "--format=json"))["devices"]]

    def query(self, expression: str) -> subprocess.CompletedProcess[str]:
        sql = f"select {expression} as y from t"
        return self.command("query", sql, "-", "--format=csv", text="x\n1.5\n2\n")

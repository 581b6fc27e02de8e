"""Runs the benchmark programs and reads their figures."""

import importlib.util
import json
import math
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Figures:
    """What `gpuagg bench` or a baseline printed."""

    workload: str = ""
    device: str = ""
    rows: int = 0
    streams: int = 1
    sample: str = ""
    calls_per_second: float = math.nan
    p50_ms: float = math.nan
    p99_ms: float = math.nan
    empty_call_p50_ms: float = math.nan
    kernel_gb_per_second: float = math.nan
    gb_per_second_per_stream: float = math.nan
    kernel_share: float = math.nan
    # Of `star`. The times of its queries are by their names, such as q2_1_first_ms.
    geometric_mean_ms: float = math.nan
    query_times: dict[str, float] = field(default_factory=dict)
    # The rest are of `tenants` and its relatives.
    panels: str = "standard"
    layout: str = ""
    matched_rows_per_second: float = math.nan
    ns_per_matched_row: float = math.nan
    first_ms: float = math.nan
    hot_ms: float = math.nan
    alone_p99_ms: float = math.nan
    cost_ratio: float = math.nan

    @property
    def name(self) -> str:
        """Tells apart the results of a workload that gives one for each panel."""
        return self.workload if self.panels == "standard" else f"tenants --panels {self.panels}"


def read_figures(command: Sequence[str | Path], log: Path | None) -> list[Figures]:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    if log:
        with log.open("a") as file:
            file.write(output)
    names = {figure.name for figure in fields(Figures)}
    return [
        Figures(
            **{key: value for key, value in line.items() if key in names and value is not None},
            query_times={key: value for key, value in line.items() if re.match(r"q\d_", key)},
        )
        for line in map(json.loads, output.splitlines())
    ]


def medians(runs: Sequence[Figures]) -> dict[str, Figures]:
    """Gives each workload's run with the median rate."""
    groups: dict[str, list[Figures]] = {}
    for run in sorted(runs, key=lambda run: run.calls_per_second):
        groups.setdefault(run.name, []).append(run)
    return {name: group[len(group) // 2] for name, group in groups.items()}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


@dataclass(frozen=True)
class Bench:
    binaries: Path
    seconds: float
    repeats: int
    over_tcp: bool
    server_flags: list[str]
    log: Path | None

    def baseline(self, name: str) -> Figures:
        command = [str(self.binaries / "baselines"), name, str(self.seconds)]
        runs = [run for _ in range(self.repeats) for run in read_figures(command, self.log)]
        return medians(runs)[""]

    def workloads(self, address: str, names: list[str], flags: list[str]) -> dict[str, Figures]:
        command = [str(self.binaries / "gpuagg"), "bench", *names * self.repeats, *flags]
        command += [f"--server={address}", f"--seconds={self.seconds}", "--format=json"]
        return medians(read_figures(command, self.log))

    def duckdb(self, names: list[str], rows: int, flags: list[str]) -> dict[str, Figures]:
        if not importlib.util.find_spec("duckdb"):
            print("note: no DuckDB baseline without `pip install duckdb`", file=sys.stderr)
            return {}
        command = [sys.executable, str(FOLDER / "duckdb_peer.py"), *names * self.repeats]
        command += [f"--rows={rows}", f"--seconds={self.seconds}", *flags]
        return medians(read_figures(command, self.log))

    def cub(self, rows: int) -> dict[str, Figures]:
        nvcc = shutil.which("nvcc")
        if not nvcc:
            print("note: no CUB baseline without nvcc", file=sys.stderr)
            return {}
        with tempfile.TemporaryDirectory() as folder:
            program = f"{folder}/cub_peer"
            build = [nvcc, "-O2", "-std=c++17", "-arch=native"]
            build += [f"-I{FOLDER.parents[1]}", str(FOLDER / "cub_peer.cu"), "-o", program]
            subprocess.run(build, check=True, stdout=sys.stderr)
            return {run.workload: run for run in read_figures([program, str(rows)], self.log)}

    def gpu_platforms(self, address: str) -> list[str]:
        command = [str(self.binaries / "gpuagg"), "devices", f"--server={address}", "--format=json"]
        devices = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return [device["platform"] for device in devices if device["kind"] == "gpu"]

    def copied_bytes_per_second(self, address: str) -> float:
        """Within the first device."""
        command = [str(self.binaries / "gpuagg"), "devices", "--measure", "--format=json"]
        output = subprocess.check_output([*command, f"--server={address}"])
        return float(json.loads(output)[0]["copy_gb_per_second"]) * 1e9

    @contextmanager
    def server(self, *flags: str) -> Iterator[str]:
        """Runs a server, and gives its address once it answers."""
        with self.server_process(*flags) as (address, _):
            yield address

    @contextmanager
    def server_process(self, *flags: str) -> Iterator[tuple[str, int]]:
        """The same, with its process id."""
        with tempfile.TemporaryDirectory() as folder:
            address = f"127.0.0.1:{free_port()}" if self.over_tcp else f"unix:{folder}/socket"
            start = [str(self.binaries / "gpuagg-server"), "--listen", address, "--quiet"]
            probe = [str(self.binaries / "gpuagg"), "status", "--server", address]
            with subprocess.Popen([*start, *self.server_flags, *flags]) as process:
                try:
                    while subprocess.run(probe, check=False, capture_output=True).returncode != 0:
                        if process.poll() is not None:
                            raise subprocess.CalledProcessError(process.returncode, start)
                        time.sleep(0.1)
                    yield address, process.pid
                finally:
                    process.terminate()

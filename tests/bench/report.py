#!/usr/bin/env python3
"""Runs the workloads beside their baselines and prints the table for docs/performance.md."""

import argparse
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figures:
    """What `gpuagg bench` or `baselines` printed."""

    device: str
    calls_per_second: float
    p50_ms: float
    p99_ms: float
    calls_per_launch: float | None
    empty_call_p50_ms: float | None


@dataclass(frozen=True)
class Row:
    name: str
    figures: Figures
    comparison: str = ""


@dataclass(frozen=True)
class Bench:
    binaries: Path
    seconds: float
    repeats: int
    over_tcp: bool
    server_flags: list[str]

    def measure(self, program: str, *arguments: str) -> Figures:
        """Gives the run with the median rate."""
        runs = []
        for _ in range(self.repeats):
            command = [str(self.binaries / program), *arguments]
            printed = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            runs.append(Figures(**{name: printed.get(name) for name in Figures.__annotations__}))
        return sorted(runs, key=lambda run: run.calls_per_second)[len(runs) // 2]

    def baseline(self, name: str) -> Figures:
        return self.measure("baselines", name, str(self.seconds))

    def workload(self, address: str, *arguments: str) -> Figures:
        flags = [f"--server={address}", f"--seconds={self.seconds}", "--format=json"]
        return self.measure("gpuagg", "bench", *arguments, *flags)

    @contextmanager
    def server(self, *flags: str) -> Iterator[str]:
        """Runs a server, and gives its address once it answers."""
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
                    yield address
                finally:
                    process.terminate()


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def number(value: float) -> str:
    if value >= 100:
        return f"{value:,.0f}"
    return f"{float(f'{value:.3g}'):.9f}".rstrip("0").rstrip(".")


def rate(per_second: float) -> str:
    for size, prefix in ((1e6, " M"), (1e3, " k")):
        if per_second >= size:
            return number(per_second / size) + prefix
    return number(per_second)


def times(figures: Figures, other: Figures, name: str) -> str:
    return f"{number(figures.calls_per_second / other.calls_per_second)} × {name}"


def measure_rows(bench: Bench) -> list[Row]:
    per_call = bench.baseline("opencl")
    loop = bench.baseline("loop")
    with bench.server("--no-coalesce") as address:
        alone = bench.workload(address, "mixed")
    with bench.server() as address:
        tiny = bench.workload(address, "tiny")
        submit = bench.workload(address, "submit")
        mixed = bench.workload(address, "mixed")
        ungrouped = bench.workload(address, "mixed", "--ungrouped")
        latency = bench.workload(address, "latency")
    if per_call.device != tiny.device:
        print(f"warning: per-call OpenCL ran on {per_call.device}", file=sys.stderr)
    assert latency.empty_call_p50_ms is not None
    added_us = (latency.p50_ms - latency.empty_call_p50_ms) * 1000
    return [
        Row("`tiny`", tiny, times(tiny, per_call, "per-call OpenCL")),
        Row("`submit`", submit, times(submit, per_call, "per-call OpenCL")),
        Row("`mixed`", mixed, times(mixed, alone, "`--no-coalesce`")),
        Row("`mixed --ungrouped`", ungrouped),
        Row("`mixed`, server with `--no-coalesce`", alone),
        Row("`latency`", latency, f"{added_us:+.0f} µs on an empty gRPC call"),
        Row("Baseline: per-call OpenCL", per_call),
        Row("Baseline: a loop in the caller", loop, times(loop, tiny, "`tiny`")),
    ]


def markdown(rows: Sequence[Row]) -> str:
    lines = [
        "| Workload | Calls/s | Median ms | p99 ms | Calls a launch | Compared |",
        "| --- | ---: | ---: | ---: | ---: | --- |",
    ]
    for row in rows:
        figures = row.figures
        cells = [
            row.name,
            rate(figures.calls_per_second),
            number(figures.p50_ms),
            number(figures.p99_ms),
            number(figures.calls_per_launch) if figures.calls_per_launch else "",
            row.comparison,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    parser.add_argument("--seconds", type=float, default=3, help="of each run")
    parser.add_argument("--repeats", type=int, default=1, help="runs to take the median of")
    parser.add_argument("--tcp", action="store_true", help="use loopback, not a Unix socket")
    parser.add_argument("--server-flags", type=shlex.split, default=[], help="for gpuagg-server")
    options = parser.parse_args()
    bench = Bench(
        options.binaries.resolve(),
        options.seconds,
        max(options.repeats, 1),
        options.tcp,
        options.server_flags,
    )
    try:
        rows = measure_rows(bench)
    except (OSError, subprocess.CalledProcessError) as error:
        print(error, file=sys.stderr)
        return 1
    runs = "one run" if bench.repeats == 1 else f"the median of {bench.repeats} runs"
    print(
        f"{rows[0].figures.device}, with {len(os.sched_getaffinity(0))} host cores, over "
        f"{'loopback TCP' if bench.over_tcp else 'a Unix socket'}; {runs} of {bench.seconds:g} s.\n"
    )
    print(markdown(rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())

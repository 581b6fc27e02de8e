#!/usr/bin/env python3
"""Prints how time and the server's memory grow when the rows, groups or calls grow tenfold."""

import argparse
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from runs import Bench, Figures
from table import milliseconds, number

# Ten times as many still fit one message.
CALLS = 25_000
ONE_REQUEST_AT_A_TIME = ["--streams=1", "--in-flight=1"]


@dataclass(frozen=True)
class Sample:
    runs: dict[str, Figures]
    peak_mib: float


def measure(bench: Bench, names: list[str], flags: list[str]) -> Sample:
    with bench.server_process() as (address, process_id):
        runs = bench.workloads(address, names, flags)
        status = Path(f"/proc/{process_id}/status").read_text()
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", status)
    return Sample(runs, int(peak_kib) / 1024)


def compare(bench: Bench, names: list[str], flag: str, size: int, others: list[str]) -> None:
    small, large = (measure(bench, names, [f"{flag}={n}", *others]) for n in (size, 10 * size))
    for name in names:
        before, after = small.runs[name].p50_ms, large.runs[name].p50_ms
        print(
            f"| `{name}` | `{flag} {size}` | {milliseconds(before)} | {milliseconds(after)} "
            f"| {number(after / before)} | {small.peak_mib:,.0f} MiB | {large.peak_mib:,.0f} MiB "
            f"| {large.runs[name].device} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    parser.add_argument("--rows", type=int, required=True, help="of x; lineitem has 60%% of them")
    parser.add_argument("--seconds", type=float, default=2, help="of each run")
    parser.add_argument("--server-flags", type=shlex.split, default=[], help="for gpuagg-server")
    options = parser.parse_args()
    bench = Bench(options.binaries.resolve(), options.seconds, 1, True, options.server_flags, None)

    print("| Workload | Size | Time | At ten times | Growth | Peak memory | At ten times | On |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | --- |")
    compare(bench, ["tiny"], "--calls-per-request", CALLS, ONE_REQUEST_AT_A_TIME)
    compare(bench, ["float-sum", "groups-100", "groups-1m"], "--rows", options.rows, [])
    compare(bench, ["q6", "q1"], "--rows", options.rows * 6 // 10, [])


if __name__ == "__main__":
    main()

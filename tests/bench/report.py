#!/usr/bin/env python3
"""Runs the workloads beside their baselines and prints the tables for docs/performance.md."""

import argparse
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path

from ceilings import Ceilings, loopback_bytes_per_second
from runs import Bench, Figures
from table import bandwidth, markdown

ON_EVENTS = ["tenants", "tenants-panels", "tenants-single", "tenants-extra", "tenants-fairness"]
SMALL_CALLS = ["tiny", "submit", "mixed", "latency"]
ON_LINEITEM = ["load", "ranges", "dashboard", "q6", "q1"]
ON_X = ["float-sum", "groups-100", "groups-1m", "isolation"]
WORKLOADS = [*ON_EVENTS, "tenants-growth", "star", *SMALL_CALLS, *ON_LINEITEM, *ON_X, "segments"]
WITHOUT_DUCKDB = {"tenants-extra", "tenants-fairness", "load", "isolation"}
BY_TIME = "--layout time"


class DifferentDataError(Exception):
    pass


def same_value(ours: str, theirs: str) -> bool:
    """Allows for a float sum that is rounded at every step."""
    try:
        return math.isclose(float(ours), float(theirs), rel_tol=1e-11)
    except ValueError:
        return ours == theirs


def check_same_data(ours: Figures, theirs: Figures) -> None:
    left, right = ours.sample.split(), theirs.sample.split()
    if not left or len(left) != len(right) or not all(map(same_value, left, right)):
        raise DifferentDataError(
            f"{ours.workload}: gpuagg answers {ours.sample!r} and its peer {theirs.sample!r}"
        )


class Report:
    def __init__(self, bench: Bench, wanted: list[str], rows: int | None) -> None:
        self.bench = bench
        self.wanted = wanted
        self.table_flags = [f"--rows={rows}"] if rows else []
        self.runs: dict[str, Figures] = {}
        self.gpu_platforms: list[str] = []
        self.copied_bytes_per_second = math.nan

    def among(self, *names: str) -> list[str]:
        return [name for name in names if name in self.wanted]

    def run(self, address: str, names: list[str], flags: list[str], variant: str = "") -> None:
        if names:
            runs = self.bench.workloads(address, names, [*flags, *variant.split()])
            self.runs.update({f"{name} {variant}".strip(): run for name, run in runs.items()})

    def measure_gpuagg(self) -> None:
        with self.bench.server() as address:
            self.gpu_platforms = self.bench.gpu_platforms(address)
            self.copied_bytes_per_second = self.bench.copied_bytes_per_second(address)
            self.run(address, self.among(*ON_EVENTS), self.table_flags)
            self.run(address, self.among("tenants"), self.table_flags, BY_TIME)
            self.run(address, self.among("tenants-growth", "star"), self.table_flags)
            self.run(address, self.among(*SMALL_CALLS), [])
            self.run(address, self.among("mixed"), [], "--ungrouped")
            self.run(address, self.among(*ON_LINEITEM, *ON_X, "segments"), self.table_flags)
            self.run(address, self.among("groups-100", "groups-1m"), self.table_flags, "--skewed")
        if self.among("mixed"):
            with self.bench.server("--no-coalesce") as address:
                self.runs["no-coalesce"] = self.bench.workloads(address, ["mixed"], [])["mixed"]
        if self.among("latency"):
            self.runs["empty call"] = Figures(p50_ms=self.runs["latency"].empty_call_p50_ms)
        if self.among("tenants-fairness"):
            self.runs["small tenant"] = Figures(p99_ms=self.runs["tenants-fairness"].alone_p99_ms)

    def measure_duckdb(self, on_table: list[str], variant: str = "") -> None:
        if names := [name for name in self.among(*on_table) if name not in WITHOUT_DUCKDB]:
            rows = next(run.rows for run in self.runs.values() if run.workload == names[0])
            for name, run in self.bench.duckdb(names, rows, variant.split()).items():
                ours = f"{name} {variant}".strip()
                check_same_data(self.runs[ours], run)
                self.runs[f"duckdb {ours}"] = run

    def measure_peers(self) -> None:
        if small_sums := self.among("tiny", "submit"):
            self.runs["opencl"] = per_call = self.bench.baseline("opencl")
            self.runs["loop"] = self.bench.baseline("loop")
            if per_call.device != self.runs[small_sums[0]].device:
                print(f"warning: per-call OpenCL ran on {per_call.device}", file=sys.stderr)
        self.measure_duckdb(ON_EVENTS)
        self.measure_duckdb(["tenants"], BY_TIME)
        self.measure_duckdb(["star"])
        self.measure_duckdb(ON_LINEITEM)
        self.measure_duckdb(ON_X)
        kernels = self.among("segments", "float-sum")
        if kernels and any("NVIDIA" in platform for platform in self.gpu_platforms):
            for name, run in self.bench.cub(self.runs[kernels[0]].rows).items():
                if name in self.runs:
                    check_same_data(self.runs[name], run)
                self.runs[f"cub {name}"] = run

    def measure_ceilings(self) -> Ceilings:
        # A copy reads each byte and writes it.
        memory = 2 * self.copied_bytes_per_second
        if cub := self.runs.get("cub sum"):
            memory = max(memory, cub.kernel_gb_per_second * 1e9)
        counts = {1, *(run.streams for run in self.runs.values())}
        seconds = min(self.bench.seconds, 1)
        return Ceilings(memory, {n: loopback_bytes_per_second(n, seconds) for n in sorted(counts)})

    def print(self) -> None:
        bench = self.bench
        ceilings = self.measure_ceilings()
        runs = "one run" if bench.repeats == 1 else f"the median of {bench.repeats} runs"
        peers = {run.device for name, run in self.runs.items() if name.startswith("duckdb")}
        print(
            f"{next(iter(self.runs.values())).device}, with {len(os.sched_getaffinity(0))} host "
            f"cores, over {'loopback TCP' if bench.over_tcp else 'a Unix socket'}; {runs} of "
            f"{bench.seconds:g} s. Times are medians; a ratio above 1 favours gpuagg."
            + "".join(f" {peer} has the same data, in memory, on all cores." for peer in peers)
        )
        print(
            f"Its memory moves {bandwidth(ceilings.memory_bytes_per_second / 1e9)}, and loopback",
            ", ".join(
                f"{bandwidth(rate / 1e9)} on {count}"
                for count, rate in ceilings.loopback_bytes_per_second.items()
            ),
            "connections.",
        )
        print(*markdown(self.runs, ceilings, on_gpu=bool(self.gpu_platforms)), sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--rows", type=int, help="in each table, in place of the workload's own")
    parser.add_argument("--seconds", type=float, default=2, help="of each run")
    parser.add_argument("--repeats", type=int, default=1, help="runs to take the median of")
    parser.add_argument("--no-peers", action="store_true", help="measure gpuagg alone")
    parser.add_argument("--tcp", action="store_true", help="use loopback, not a Unix socket")
    parser.add_argument("--server-flags", type=shlex.split, default=[], help="for gpuagg-server")
    parser.add_argument("--log", type=Path, help="a file to append every run's JSON to")
    options = parser.parse_args()
    bench = Bench(
        options.binaries.resolve(),
        options.seconds,
        max(options.repeats, 1),
        options.tcp,
        options.server_flags,
        options.log,
    )
    report = Report(bench, options.only, options.rows)
    try:
        report.measure_gpuagg()
        if not options.no_peers:
            report.measure_peers()
    except (OSError, subprocess.CalledProcessError, DifferentDataError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        # After a failure, what was measured before it is still worth having.
        if report.runs:
            report.print()
    return 0


if __name__ == "__main__":
    sys.exit(main())

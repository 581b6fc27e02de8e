#!/usr/bin/env python3
"""Throughput against p99 latency, as more and more callers wait at once.

load_curve.py measure build/bin > curve.jsonl
load_curve.py plot curve.jsonl docs/load-curve.svg    # needs matplotlib
"""

import argparse
import importlib
import json
from pathlib import Path

from runs import Bench

# Streams, and the requests in flight on each.
LOADS = {
    "mixed": [(1, 1), (4, 1), (8, 2), (8, 8), (8, 32), (8, 128), (8, 512), (8, 2048)],
    "dashboard": [(1, 1), (4, 1), (4, 4), (4, 16), (4, 64), (4, 256)],
}


def measure(binaries: Path, seconds: float) -> None:
    bench = Bench(binaries.resolve(), seconds, repeats=1, over_tcp=True, server_flags=[], log=None)
    with bench.server() as address:
        for name, loads in LOADS.items():
            for streams, in_flight in loads:
                flags = [f"--streams={streams}", f"--in-flight={in_flight}"]
                run = bench.workloads(address, [name], flags)[name]
                point = {"workload": name, "device": run.device, "callers": streams * in_flight}
                figures = {"per_second": run.calls_per_second, "p99_ms": run.p99_ms}
                print(json.dumps(point | figures), flush=True)


def plot(figures: Path, picture: Path) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams["svg.fonttype"] = "none"
    points = [json.loads(line) for line in figures.read_text().splitlines()]
    figure, axes = pyplot.subplots(figsize=(7.5, 4), layout="constrained")
    for name in LOADS:
        own = [point for point in points if point["workload"] == name]
        places = [(point["per_second"], point["p99_ms"]) for point in own]
        axes.loglog(*zip(*places, strict=True), marker="o", label=name)
        for point, place in zip(own, places, strict=True):
            label = f"{point['callers']:,}"
            axes.annotate(label, place, xytext=(-4, 6), textcoords="offset points", ha="right")
    axes.set(
        title=f"{points[0]['device']}, with the callers at each point",
        xlabel="requests a second",
        ylabel="p99 latency, ms",
    )
    axes.margins(0.08)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.10g}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(picture, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    measuring = commands.add_parser("measure")
    measuring.add_argument("binaries", type=Path)
    measuring.add_argument("--seconds", type=float, default=1, help="at each point")
    measuring.set_defaults(run=lambda given: measure(given.binaries, given.seconds))
    plotting = commands.add_parser("plot")
    plotting.add_argument("figures", type=Path)
    plotting.add_argument("picture", type=Path)
    plotting.set_defaults(run=lambda given: plot(given.figures, given.picture))
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()

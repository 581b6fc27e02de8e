#!/usr/bin/env python3
"""Says how busy each device's kernels kept it, in a file from `gpuagg-server --trace`."""

import argparse
import itertools
import json
import statistics
from pathlib import Path

Span = tuple[float, float]


def gaps(kernels: list[Span]) -> list[float]:
    """Gives the idle time before each kernel but the first: 0 if another was still running."""
    ends = itertools.accumulate((end for _, end in kernels), max)
    return [max(start - end, 0) for (start, _), end in zip(kernels[1:], ends, strict=False)]


def covered(kernels: list[Span]) -> float:
    return max(end for _, end in kernels) - kernels[0][0] - sum(gaps(kernels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--last", type=float, default=1, help="seconds at the end to look at")
    options = parser.parse_args()
    events = json.loads(options.trace.read_text())
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    kernels = [e for e in events if e["name"].startswith("kernel")]
    since = max(e["ts"] for e in kernels) - options.last * 1e6
    by_device: dict[int, list[Span]] = {}
    for event in sorted((e for e in kernels if e["ts"] >= since), key=lambda e: e["ts"]):
        by_device.setdefault(event["pid"], []).append((event["ts"], event["ts"] + event["dur"]))

    for device, spans in sorted(by_device.items()):
        idle = gaps(spans) or [0]
        print(
            f"{names[device]}: {len(spans)} kernels, running {covered(spans) / 1e3:.1f} ms; "
            f"idle gap median {statistics.median(idle):.1f} us, mean {statistics.mean(idle):.1f} us"
        )
    if len(by_device) > 1:
        together = covered(sorted(itertools.chain(*by_device.values())))
        overlap = sum(map(covered, by_device.values())) - together
        print(f"overlap between devices: {overlap / 1e3:.1f} ms of {together / 1e3:.1f} ms")


if __name__ == "__main__":
    main()

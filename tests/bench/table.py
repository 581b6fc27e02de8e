"""The table of measurements, with their targets and their peers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ceilings import Ceilings
from duckdb_events import PANELS
from duckdb_star import SHAPES
from runs import Figures


def number(value: float) -> str:
    if value >= 100:
        return f"{value:,.0f}"
    return f"{float(f'{value:.3g}'):.9f}".rstrip("0").rstrip(".")


def rate(per_second: float) -> str:
    for size, prefix in ((1e6, " M"), (1e3, " k")):
        if per_second >= size:
            return f"{number(per_second / size)}{prefix}/s"
    return f"{number(per_second)}/s"


def milliseconds(value: float) -> str:
    return f"{number(value)} ms"


def bandwidth(value: float) -> str:
    return f"{number(value)} GB/s"


@dataclass(frozen=True)
class Metric:
    of: Callable[[Figures], float]
    show: Callable[[float], str]
    more_is_better: bool
    label: str = ""


RATE = Metric(lambda run: run.calls_per_second, rate, True)
MEDIAN = Metric(lambda run: run.p50_ms, milliseconds, False)
P99 = Metric(lambda run: run.p99_ms, milliseconds, False, "p99 ")
GEOMETRIC_MEAN = Metric(lambda run: run.geometric_mean_ms, milliseconds, False, "geometric mean ")
KERNEL = Metric(lambda run: run.kernel_gb_per_second, bandwidth, True, "kernel ")
STREAM = Metric(lambda run: run.gb_per_second_per_stream, bandwidth, True)
ROW_COST = Metric(lambda run: run.ns_per_matched_row, lambda ns: f"{number(ns)} ns a row", False)
GROWTH = Metric(lambda run: run.cost_ratio, lambda ratio: f"{number(ratio)} times the cost", False)


@dataclass(frozen=True)
class Goal:
    """A figure to reach, or a least gain on the peer, or both."""

    figure: float | None = None
    gain: float | None = None


@dataclass(frozen=True)
class Line:
    workload: str
    metric: Metric
    # Whose figures to set beside it: a run's name, and what to call it.
    peer: tuple[str, str] | None = None
    on_gpu: Goal = Goal()
    on_cpu: Goal = Goal()


def duckdb(workload: str) -> tuple[str, str]:
    return f"duckdb {workload}", "DuckDB"


PER_CALL = "opencl", "per-call OpenCL"
NO_SLOWER = Goal(gain=1)

BY_TIME = "tenants --layout time"
STANDARD_PANELS = [f"tenants --panels {panel}" for panel in PANELS]
EXTRA_PANELS = [
    f"tenants --panels {panel}"
    for panel in (
        *("uuid", "nulls", "two-distinct", "median-by-day", "tenant-list"),
        *("having", "slow-pages", "pages-by-people", "two-periods", "search"),
    )
]
WITHIN_THREE_TIMES = Goal(gain=1 / 3)
JOINED, PLAIN = "tenants --panels category-by-day", ("tenants --panels by-day", "`by-day`")

# The goals are for an H100 at full size, and for PoCL on 2 cores at a tenth.
TENANT_LINES = [
    Line("tenants", RATE, duckdb("tenants"), Goal(100e3), Goal(gain=3)),
    Line("tenants", P99, None, Goal(25)),
    Line(BY_TIME, RATE, duckdb(BY_TIME), Goal(30e3), Goal(gain=3)),
    Line("tenants-single", MEDIAN, duckdb("tenants-single"), Goal(0.6)),
    Line("tenants-fairness", P99, ("small tenant", "alone"), Goal(5), Goal(50)),
    Line("tenants-growth", GROWTH, None, Goal(1.5), Goal(1.5)),
    *(Line(panel, RATE, duckdb(panel), Goal(30e3)) for panel in STANDARD_PANELS),
    *(
        Line(panel, ROW_COST, ("tenants", "the eight"), WITHIN_THREE_TIMES, WITHIN_THREE_TIMES)
        for panel in EXTRA_PANELS
    ),
    Line(JOINED, RATE, PLAIN, Goal(gain=0.5), Goal(gain=0.5)),
]
LINES = [
    Line("star", GEOMETRIC_MEAN, duckdb("star"), Goal(3, 20), Goal(gain=1.5)),
    Line("tiny", RATE, PER_CALL, Goal(10e6), Goal(gain=50)),
    Line("tiny", RATE, ("loop", "a loop in the caller")),
    Line("submit", RATE, PER_CALL, Goal(5e6)),
    Line("mixed", RATE, ("no-coalesce", "`--no-coalesce`"), Goal(1e6, 20), Goal(gain=3)),
    Line("mixed --ungrouped", RATE),
    Line("latency", MEDIAN, ("empty call", "an empty gRPC call")),
    Line("load", STREAM, None, Goal(0.7)),
    Line("ranges", RATE, duckdb("ranges"), Goal(5e6), Goal(gain=50)),
    Line("dashboard", RATE, duckdb("dashboard"), Goal(8000), Goal(gain=5)),
    Line("q6", MEDIAN, duckdb("q6"), Goal(1.2), NO_SLOWER),
    Line("q1", MEDIAN, duckdb("q1"), Goal(5), NO_SLOWER),
    Line("float-sum", MEDIAN, duckdb("float-sum"), Goal(), NO_SLOWER),
    Line("float-sum", KERNEL, ("cub sum", "CUB's int64 sum"), Goal(2000)),
    Line("groups-100", MEDIAN, duckdb("groups-100"), Goal(5), NO_SLOWER),
    Line("groups-1m", MEDIAN, duckdb("groups-1m"), Goal(120), NO_SLOWER),
    Line("groups-100 --skewed", MEDIAN, ("groups-100", "uniform keys"), Goal(gain=0.5)),
    Line("groups-1m --skewed", MEDIAN, ("groups-1m", "uniform keys"), Goal(gain=0.5)),
    Line("isolation", P99, ("latency", "an idle server"), Goal(5)),
    Line("segments", KERNEL, ("cub segments", "CUB's segmented sum"), Goal(gain=5)),
]
# What `latency` may add to an empty call, on a GPU.
LATENCY_ALLOWANCE_MS = 0.08


def cells(line: Line, runs: dict[str, Figures], ceilings: Ceilings, on_gpu: bool) -> list[str]:
    run, metric = runs[line.workload], line.metric
    figure = metric.of(run)
    goal = line.on_gpu if on_gpu else line.on_cpu
    if line.workload == "latency" and on_gpu:
        goal = Goal(run.empty_call_p50_ms + LATENCY_ALLOWANCE_MS)

    peer, gain = "", math.nan
    if line.peer and line.peer[0] in runs:
        other = metric.of(runs[line.peer[0]])
        peer = f"{line.peer[1]}: {metric.show(other)}"
        gain = figure / other if metric.more_is_better else other / figure

    targets, met = [], []
    if goal.figure is not None:
        targets.append(f"{'≥' if metric.more_is_better else '≤'} {metric.show(goal.figure)}")
        met.append(figure >= goal.figure if metric.more_is_better else figure <= goal.figure)
    if goal.gain is not None and peer:
        targets.append(f"ratio ≥ {number(goal.gain)}")
        met.append(gain >= goal.gain)
    share = ceilings.share(run, of_kernel=metric is KERNEL)
    return [
        f"`{line.workload}`",
        f"{run.rows:,}",
        metric.label + metric.show(figure),
        ", ".join(targets),
        ("yes" if all(met) else "**no**") if met else "",
        peer,
        number(gain) if peer else "",
        "" if math.isnan(share) else f"{share:.0%}",
    ]


def tenant_cells(run: Figures) -> list[str]:
    times = (run.first_ms, run.hot_ms)
    return [
        f"{run.kernel_share:.0%}",
        *("" if math.isnan(ms) else milliseconds(ms) for ms in times),
    ]


def star_table(ours: Figures, theirs: Figures | None) -> Iterator[str]:
    names = ["Query of `star`", "Median", "In kernels", "First run"]
    names += ["DuckDB", "Ratio", "DuckDB's first run"] if theirs else []
    yield from ("", f"| {' | '.join(names)} |", "| --- |" + " ---: |" * (len(names) - 1))
    for name in SHAPES:
        median, kernels, first = (
            ours.query_times[f"q{name}{figure}_ms"] for figure in ("", "_kernel", "_first")
        )
        row = [name.replace("_", "."), *map(milliseconds, (median, kernels, first))]
        if theirs:
            other, first = (theirs.query_times[f"q{name}{figure}_ms"] for figure in ("", "_first"))
            row += [milliseconds(other), number(other / median), milliseconds(first)]
        yield f"| {' | '.join(row)} |"


def markdown(runs: dict[str, Figures], ceilings: Ceilings, on_gpu: bool) -> Iterator[str]:
    """Gives tables of `tenants`, of the rest, and of `star`'s queries, each after a blank line."""
    names = "| Workload | Rows | Measured | Target | Met | Peer | Ratio | Of the ceiling |"
    rules = "| --- | ---: | ---: | --- | --- | --- | ---: | ---: |"
    if lines := [line for line in TENANT_LINES if line.workload in runs]:
        yield from ("", f"{names} In kernels | First run | Hot run |", rules + " ---: |" * 3)
        for line in lines:
            row = cells(line, runs, ceilings, on_gpu) + tenant_cells(runs[line.workload])
            yield f"| {' | '.join(row)} |"
    if lines := [line for line in LINES if line.workload in runs]:
        yield from ("", names, rules)
        for line in lines:
            yield f"| {' | '.join(cells(line, runs, ceilings, on_gpu))} |"
    if "star" in runs:
        yield from star_table(runs["star"], runs.get("duckdb star"))

"""Measures how fast the command reads CSV, and in how much memory. Prints a Markdown table.

usage: csv_speed.py GPUAGG [MEGABYTES]

A rate is the size of the text over the CPU time of the command's own process. The server is the one
that GPUAGG_SERVER names, since a private one's time and memory would count as the command's.
"""

import gzip
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

BLOCK_ROWS = 20_000
rng = random.Random(1)
Fields = dict[str, Callable[[], object]]


def sales(date: str, mark: str) -> Fields:
    return {
        "id": lambda: rng.randrange(10**8),
        "day": lambda: date.format(y=2024, m=rng.randint(1, 12), d=rng.randint(1, 28)),
        "shop": lambda: f"Shop {rng.randrange(500)}",
        "units": lambda: rng.randrange(100),
        "price": lambda: f"{rng.uniform(0, 1000):.2f}".replace(".", mark),
        "note": lambda: rng.choice(["", "gift", '"late, but ""fine"""', "paid by card"]),
    }


SALES = sales("{y}-{m:02}-{d:02}", ".")
# With their fields, their delimiters and how they are opened.
FILES: dict[str, tuple[Fields, str, Callable[[bytes], bytes]]] = {
    "Sales: two integers, a date, a price and two texts": (SALES, ",", bytes),
    "The same, with semicolons, `31.01.2024` and `1,5`": (
        sales("{d:02}.{m:02}.{y}", ","),
        ";",
        bytes,
    ),
    "The same as the first, in gzip": (SALES, ",", gzip.compress),
    "16 integers below 1,000": (
        {f"c{i}": lambda: rng.randrange(1000) for i in range(16)},
        ",",
        bytes,
    ),
    "8 floats of 17 digits": ({f"c{i}": rng.random for i in range(8)}, ",", bytes),
}


def measure(gpuagg: str, path: Path, columns: list[str]) -> tuple[float, float]:
    """Returns CPU seconds and peak MiB."""
    sql = f"select {', '.join(f'max({name})' for name in columns)} from t"
    process = subprocess.Popen([gpuagg, "query", sql, path], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"this failed: {sql}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(gpuagg: str, megabytes: str = "1000") -> None:
    print(
        "| File | One column, MB/s | All columns, MB/s | Peak MiB |\n| --- | ---: | ---: | ---: |"
    )
    for title, (fields, delimiter, pack) in FILES.items():
        rows = (delimiter.join(str(make()) for make in fields.values()) for _ in range(BLOCK_ROWS))
        block = "".join(row + "\n" for row in rows).encode()
        repeats = int(megabytes) * 10**6 // len(block) + 1
        with tempfile.NamedTemporaryFile() as file:
            file.write(pack(delimiter.join(fields).encode() + b"\n"))
            file.writelines([pack(block)] * repeats)
            file.flush()
            names = list(fields)
            runs = [measure(gpuagg, Path(file.name), used) for used in (names[:1], names)]
        rates = " | ".join(f"{len(block) * repeats / 1e6 / seconds:.0f}" for seconds, _ in runs)
        print(f"| {title} | {rates} | {max(peak for _, peak in runs):.0f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or "GPUAGG_SERVER" not in os.environ:
        sys.exit(__doc__)
    main(*sys.argv[1:])

"""Times the loading of a table from Python."""

import time

import pyarrow as pa

import gpuagg


def load(client: gpuagg.Client, name: str, table: pa.Table) -> None:
    """Loads the table, and prints how fast that was and how much of it the device holds."""
    start = time.perf_counter()
    stored = client.load(name, table)
    seconds = time.perf_counter() - start
    gigabytes = table.nbytes / 1e9
    print(
        f"Loaded {stored.rows:,} rows, {gigabytes:.2f} GB of Arrow data, in {seconds:.1f} s: "
        f"{gigabytes / seconds:.2f} GB/s. They take {stored.host_bytes / 1e9:.2f} GB, and "
        f"{stored.device_rows:,} are in the pool.\n",
        flush=True,
    )

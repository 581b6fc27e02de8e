"""Runs well and badly behaved clients against one server. Every answer must be right and come
once, the server must end up holding nothing, and over a long run its memory must be flat."""

import argparse
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path

import grpc

from programs import Server
from soak_clients import REPEATS, ROUNDS, Client, is_busy
from streams import await_counters, batch, status

# Small enough for these clients to reach.
LIMITS = ["--max-queued-bytes=32M", "--max-working-bytes=128M", "--stall-seconds=4"]
# Caches take a while to fill, so a shorter run says nothing about memory.
LEAST_SECONDS_FOR_MEMORY = 300
MOST_GROWTH = 1.1


def run_client(address: str, number: int, end: float) -> Counter[str]:
    client = Client(address, number)
    while True:
        try:
            ROUNDS[number % len(ROUNDS)](client)
        except grpc.RpcError as failure:
            # A client that this machine starves looks to the server like one that does not read.
            is_dropped = "has not read its replies" in failure.details()
            if not is_busy(failure) and not is_dropped:
                raise RuntimeError(f"client {number}: {failure}") from None
            client.counts["dropped" if is_dropped else "busy"] += 1
        if time.time() >= end:
            client.channel.close()
            return client.counts


def run_clients(address: str, numbers: range, end: float) -> Counter[str]:
    with ThreadPoolExecutor(len(numbers)) as pool:
        return sum(pool.map(lambda number: run_client(address, number, end), numbers), Counter())


def resident_mib(server: Server) -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
    assert found, "the server has died"
    return int(found[1]) / 1024


def fill_plan_cache(client: Client) -> None:
    """Left to the clients, it would grow for most of the run on a slow machine."""
    cases = [({"sql": f"select sum(x) - {n} from t", "batch": batch(n)}, 0) for n in range(20_000)]
    client.expect_each_once(cases, per_message=500)


def soak(server: Server, client_count: int, seconds: float) -> list[float]:
    """Returns the server's memory, second by second."""
    owner = Client(server.address, 0)
    owner.put("fixed", "CREATE", batch(*range(1000), times=REPEATS))
    owner.put("shared", "CREATE", batch(0))
    table_bytes = status(owner.channel).counters.table_bytes

    if seconds >= LEAST_SECONDS_FOR_MEMORY:
        fill_plan_cache(owner)
    end = time.time() + seconds
    kinds = len(ROUNDS)
    memory = []
    with ProcessPoolExecutor(kinds, multiprocessing.get_context("spawn")) as pool:
        running = [
            pool.submit(run_clients, server.address, range(kind, client_count, kinds), end)
            for kind in range(kinds)
        ]
        while wait(running, timeout=1).not_done:
            memory.append(resident_mib(server))
            for done in [future for future in running if future.done() and future.exception()]:
                server.kill()
                done.result()
        counts: Counter[str] = sum((future.result() for future in running), Counter())
    print(", ".join(f"{count:,} {name}" for name, count in counts.most_common()))

    # The one stream is the question's own.
    await_counters(
        owner.channel, lambda now: now.queued_bytes + now.working_bytes + now.streams == 1
    )
    # A new version has no indexes, which count as the table's memory.
    owner.put("fixed", "REPLACE", batch(*range(1000), times=REPEATS))
    owner.put("shared", "REPLACE", batch(0))
    for number in range(client_count):
        owner.put(f"own{number}", "REPLACE", batch(0))
        owner.drop(f"own{number}")
    assert status(owner.channel).counters.table_bytes == table_bytes
    assert all(device.failures == 0 for device in status(owner.channel).devices)
    return memory


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=64, help=f"at least {len(ROUNDS)}")
    options = parser.parse_args()
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    server = Server(*LIMITS)
    try:
        memory = soak(server, options.clients, options.seconds)
        assert server.stop() == 0, server.log
    finally:
        server.kill()
    if options.seconds < LEAST_SECONDS_FOR_MEMORY:
        return 0
    step = len(memory) // 5
    fifths = [statistics.median(memory[i * step : (i + 1) * step]) for i in range(5)]
    print("median MiB in each fifth:", *map(round, fifths), "- most:", round(max(memory)))
    return 0 if fifths[-1] <= MOST_GROWTH * fifths[1] else 1


if __name__ == "__main__":
    sys.exit(main())

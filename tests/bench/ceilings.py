"""What no program could pass on this machine: the time to move each workload's bytes."""

import math
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from runs import Figures

# The bytes of data that one call sends.
SENT_BYTES = {"tiny": 128, "submit": 128, "mixed": 1500}
# The bytes of a row that a query reads, as narrowly as its columns are stored.
STORED_BYTES = {
    "ranges": 6,
    "q6": 9,
    "dashboard": 9,
    "q1": 12,
    "float-sum": 8,
    "segments": 8,
    "groups-100": 11,
    "groups-1m": 14,
}
ROWS_OF_A_RANGE = 4096
CALLERS_OF_A_DASHBOARD = 256
# The bytes of a matched row that the eight panels read on average, and those of all their columns.
BYTES_OF_A_PANEL = 5.75
BYTES_OF_AN_EVENT = 36
CALLERS_OF_TENANTS = 1024
BUFFER_BYTES = 1 << 20


def loopback_bytes_per_second(connections: int, seconds: float) -> float:
    """Of plain TCP, with a thread at each end of each connection."""

    def send(address: tuple[str, int]) -> None:
        buffer, end = bytes(BUFFER_BYTES), time.perf_counter() + seconds
        with socket.create_connection(address) as sender:
            while time.perf_counter() < end:
                sender.sendall(buffer)

    def receive(listener: socket.socket) -> int:
        buffer = bytearray(BUFFER_BYTES)
        with listener.accept()[0] as receiver:
            return sum(iter(lambda: receiver.recv_into(buffer, 0, socket.MSG_WAITALL), 0))

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor(2 * connections) as threads,
    ):
        start = time.perf_counter()
        for _ in range(connections):
            threads.submit(send, listener.getsockname())
        received = sum(threads.map(receive, [listener] * connections))
        return received / (time.perf_counter() - start)


@dataclass(frozen=True)
class Ceilings:
    memory_bytes_per_second: float
    loopback_bytes_per_second: dict[int, float]  # by the number of connections

    def share(self, run: Figures, of_kernel: bool) -> float:
        """How much of its ceiling a run reached, from 0 to 1; NaN if it has none."""
        if of_kernel:
            return run.kernel_gb_per_second * 1e9 / self.memory_bytes_per_second
        if run.workload == "latency":
            return run.empty_call_p50_ms / run.p50_ms
        if run.workload == "load":
            return run.gb_per_second_per_stream * 1e9 / self.loopback_bytes_per_second[1]
        if run.workload == "tenants":
            # At best, each query reads only its rows, or in time order all share one pass.
            passes = run.calls_per_second / CALLERS_OF_TENANTS
            moved = {
                "tenant": run.matched_rows_per_second * BYTES_OF_A_PANEL,
                "time": passes * run.rows * BYTES_OF_AN_EVENT,
            }
            return moved[run.layout] / self.memory_bytes_per_second
        if sent := SENT_BYTES.get(run.workload):
            return run.calls_per_second * sent / self.loopback_bytes_per_second[run.streams]
        rows = ROWS_OF_A_RANGE if run.workload == "ranges" else run.rows
        # At best, all its callers share one pass.
        sharing = CALLERS_OF_A_DASHBOARD if run.workload == "dashboard" else 1
        read = rows * STORED_BYTES.get(run.workload, math.nan) / sharing
        return run.calls_per_second * read / self.memory_bytes_per_second

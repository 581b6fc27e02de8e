"""Taking an address, and stopping."""

import itertools
import queue
import signal
import socket
import struct
import time
import unittest
from pathlib import Path
from typing import Any

import grpc

from programs import (
    NOT_SERVING,
    SERVER,
    SERVICE,
    SERVING,
    Case,
    connect,
    gpuagg,
    health,
    message,
    run,
)

# So long that CTest's time limit ends a server that waits it out.
PATIENT = "--shutdown-seconds=100000"
FIELD = {"name": "x", "type": "INT8"}
SUM = "select sum(x) from t"
UNAVAILABLE = grpc.StatusCode.UNAVAILABLE


def batch(*values: int, times: int = 1) -> dict[str, object]:
    data = struct.pack(f"<{len(values)}q", *values) * times
    return {"row_count": len(values) * times, "columns": [{**FIELD, "values": data}]}


def sum_in(reply: Any) -> int:
    return int.from_bytes(reply.result.columns[0].values, "little")


def await_requests(channel: Any, count: int) -> None:
    status = channel.unary_unary(SERVICE + "GetStatus")
    while message("GetStatusReply").FromString(status(b"")).counters.requests < count:
        time.sleep(0.005)


def await_not_serving(channel: Any) -> None:
    while health(channel) != NOT_SERVING:
        time.sleep(0.005)


class Stream:
    """Stays open until told to close, and reads only when asked."""

    def __init__(self, case: Case, channel: Any, method: str, reply: str) -> None:
        self._request = message(f"{method}Request")
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        call = channel.stream_stream(
            SERVICE + method, response_deserializer=message(reply).FromString
        )
        self.replies = call(iter(self._outbox.get, None))
        case.addCleanup(self.close)

    def send(self, **fields: object) -> None:
        self._outbox.put(self._request(**fields).SerializeToString())

    def close(self) -> None:
        self._outbox.put(None)


class LifecycleTest(Case):
    def many(self, channel: Any) -> Stream:
        return Stream(self, channel, "AggregateMany", "AggregateManyReply")

    def scan(self, channel: Any) -> Stream:
        scan = Stream(self, channel, "AggregateScan", "AggregateReply")
        scan.send(query={"sql": SUM, "schema": [FIELD]}, batch=batch(1, 2))
        return scan

    def test_answers_what_was_accepted_and_nothing_more(self) -> None:
        server = self.serve(PATIENT)
        channel = self.enterContext(connect(server.address))
        self.assertEqual(health(channel), SERVING)
        idle, late, slow = self.many(channel), self.many(channel), self.many(channel)
        for stream in (idle, late):
            stream.send(requests=[{"id": 1, "sql": SUM, "batch": batch(5)}])
            self.assertEqual(sum_in(next(stream.replies).replies[0]), 5)
        # More than flow control lets through to a client that is not reading.
        rows = 2_000_000
        slow.send(requests=[{"id": 1, "sql": "select x from t", "batch": batch(7, times=rows)}])
        scan = self.scan(channel)
        await_requests(channel, 4)

        server.process.terminate()
        await_not_serving(channel)
        self.fails(gpuagg("tables", f"--server={server.address}"), "shutting down")
        self.assertEqual(self.code_of(lambda: next(self.many(channel).replies)), UNAVAILABLE)
        late.send(requests=[{"id": 2, "sql": SUM, "batch": batch(5)}])
        self.assertEqual(self.code_of(lambda: next(late.replies)), UNAVAILABLE)

        scan.send(batch=batch(39))
        scan.close()
        self.assertEqual([*map(sum_in, scan.replies)], [42])
        # Longer than the server lingers once it thinks that all is answered.
        time.sleep(0.5)
        received = 0
        for part in itertools.chain.from_iterable(sent.replies for sent in slow.replies):
            received += part.result.row_count
            if received == rows:
                break
        self.assertEqual(received, rows)
        self.assertEqual(server.wait(), 0)
        self.assertEqual(self.code_of(lambda: next(idle.replies)), UNAVAILABLE)

    def test_an_answer_can_be_read_after_the_server_has_gone(self) -> None:
        server = self.serve(PATIENT)
        channel = self.enterContext(connect(server.address))
        stream = self.many(channel)
        stream.send(requests=[{"id": 1, "sql": SUM, "batch": batch(40, 2)}])
        await_requests(channel, 1)
        server.process.send_signal(signal.SIGINT)
        self.assertEqual(server.wait(), 0)
        self.assertEqual(sum_in(next(stream.replies).replies[0]), 42)

    def test_gives_up_at_the_deadline(self) -> None:
        server = self.serve("--shutdown-seconds=0.1")
        channel = self.enterContext(connect(server.address))
        scan, deaf = self.scan(channel), self.many(channel)
        deaf.send(requests=[{"sql": "select x from t", "batch": batch(7, times=2_000_000)}])
        await_requests(channel, 2)
        self.assertEqual(server.stop(), 0)
        self.assertIn("still unanswered", server.log)
        self.assertEqual(self.code_of(lambda: next(scan.replies)), UNAVAILABLE)

    def test_a_port_in_use(self) -> None:
        port = self.enterContext(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        for host in ("127.0.0.1", "localhost", "0.0.0.0"):
            self.fails(run(*SERVER, f"--listen={host}:{port}", "--insecure"), "it is in use")

    def test_a_socket_in_use(self) -> None:
        first = self.serve("--listen=unix:socket")
        for address in ("unix:socket", f"unix://{Path.cwd()}/socket"):
            self.fails(run(*SERVER, f"--listen={address}"), "it is in use")
        self.succeeds(gpuagg("tables", "--server=unix:socket"))
        first.kill()
        self.assertTrue(Path("socket").is_socket())
        self.serve("--listen=unix:socket")
        self.succeeds(gpuagg("tables", "--server=unix:socket"))

    def test_bad_addresses(self) -> None:
        Path("notes").write_text("kept")
        for address, cause in {
            "127.0.0.1": "write HOST:PORT",
            "127.0.0.1:": "0 to 65535",
            "127.0.0.1:65536": "0 to 65535",
            "::1:0": "in brackets",
            "unix:": "1 to 107 bytes",
            "unix:" + "x" * 108: "1 to 107 bytes",
            "unix:s%6fcket": "cannot hold %",
            "unix:notes": "not a socket",
        }.items():
            self.fails(run(*SERVER, f"--listen={address}", "--insecure"), cause)
        self.assertEqual(Path("notes").read_text(), "kept")


if __name__ == "__main__":
    unittest.main()

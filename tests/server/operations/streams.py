"""Streams whose reading and writing a test controls."""

import queue
import struct
import time
from collections.abc import Callable
from typing import Any

import grpc

from programs import NOT_SERVING, SERVICE, Case, health, message

FIELD = {"name": "x", "type": "INT8"}
SUM = "select sum(x) from t"
UNAVAILABLE = grpc.StatusCode.UNAVAILABLE


def batch(*values: int, times: int = 1) -> dict[str, object]:
    data = struct.pack(f"<{len(values)}q", *values) * times
    return {"row_count": len(values) * times, "columns": [{**FIELD, "values": data}]}


def sum_in(reply: Any) -> int:
    return int.from_bytes(reply.result.columns[0].values, "little")


def error_of(failure: Any) -> Any:
    return message("Error").FromString(
        dict(failure.trailing_metadata()).get("gpuagg-error-bin", b"")
    )


def status(channel: Any) -> Any:
    return message("GetStatusReply").FromString(channel.unary_unary(SERVICE + "GetStatus")(b""))


def await_counters(channel: Any, hold: Callable[[Any], bool]) -> None:
    while not hold(status(channel).counters):
        time.sleep(0.005)


def await_requests(channel: Any, count: int) -> None:
    await_counters(channel, lambda counters: counters.requests >= count)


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


class StreamCase(Case):
    def many(self, channel: Any) -> Stream:
        return Stream(self, channel, "AggregateMany", "AggregateManyReply")

    def scan(self, channel: Any) -> Stream:
        scan = Stream(self, channel, "AggregateScan", "AggregateReply")
        scan.send(query={"sql": SUM, "schema": [FIELD]}, batch=batch(1, 2))
        return scan

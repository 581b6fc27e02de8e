"""Packs the requests of all of a client's threads and tasks into the messages of one stream."""

import copy
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeAlias

import grpc

from gpuagg import _api
from gpuagg._api import Message, Part
from gpuagg._channel import Channel
from gpuagg._errors import Error, UnavailableError, decode_error
from gpuagg._parts import read_replies

# A request's replies, or why it has none.
Outcome: TypeAlias = list[Message] | Error
Listener: TypeAlias = Callable[[Outcome], object]

_REQUESTS = _api.FieldEncoder(_api.AggregateManyRequest, "requests")


def encode_request(request_id: int, parts: list[Part], seconds: float | None) -> bytes:
    """Completes an AggregateRequest, as a field of an AggregateManyRequest."""
    milliseconds = 0 if seconds is None else int(seconds * 1000) + 1
    head = _api.AggregateRequest(id=request_id, timeout_milliseconds=milliseconds)
    return b"".join(_REQUESTS([head.SerializeToString(), *parts]))


class Stream:
    """One AggregateMany RPC. Listeners run once, on its thread, unless they are cancelled."""

    def __init__(self, channel: Channel, message_bytes: int, message_requests: int) -> None:
        """A request larger than `message_bytes` travels alone."""
        self._message_bytes = message_bytes
        self._message_requests = message_requests
        self._outgoing: queue.SimpleQueue[list[bytes] | None] = queue.SimpleQueue()
        self._listeners: dict[int, tuple[Listener, list[Message]]] = {}
        self.failure: Error | None = None
        self._channel = channel
        self._rpc = channel.start("AggregateMany", self._messages())
        threading.Thread(target=self._read, name="gpuagg-replies", daemon=True).start()

    def expect(self, request_id: int, listener: Listener) -> None:
        """Registers the listener of a request. Call it before `send`."""
        self._listeners[request_id] = (listener, [])
        # `_read` sets the failure before it fails the listeners, so one of the two finds this one.
        if self.failure:
            self._fail(request_id, self.failure)

    def send(self, requests: list[bytes]) -> None:
        self._outgoing.put(requests)

    def cancel(self, request_id: int) -> None:
        if self._listeners.pop(request_id, None):
            self.send([_api.AggregateManyRequest(cancel_ids=[request_id]).SerializeToString()])

    def _messages(self) -> Iterator[bytes]:
        """Whatever is waiting leaves together, so messages grow with the load and need no timer."""
        waiting: deque[bytes] = deque()
        while True:
            while not waiting or not self._outgoing.empty():
                if (requests := self._outgoing.get()) is None:
                    return
                waiting.extend(requests)
            packed = [waiting.popleft()]
            room = self._message_bytes - len(packed[0])
            while waiting and len(waiting[0]) <= room and len(packed) < self._message_requests:
                packed.append(waiting.popleft())
                room -= len(packed[-1])
            yield b"".join(packed)

    def _read(self) -> None:
        failure: Error = UnavailableError("the server ended the stream")
        try:
            for message in self._rpc:
                for reply in read_replies(message):
                    self._deliver(reply)
        except grpc.RpcError as error:
            failure = self._channel.error_of(error)
        finally:
            self.failure = failure
            self._rpc.cancel()
            self._outgoing.put(None)
            for request_id in list(self._listeners):
                self._fail(request_id, failure)

    def _deliver(self, reply: Message) -> None:
        if reply.more:
            if entry := self._listeners.get(reply.id):
                entry[1].append(reply)
        elif entry := self._listeners.pop(reply.id, None):
            listener, replies = entry
            replies.append(reply)
            listener(decode_error(reply.error) if reply.HasField("error") else replies)

    def _fail(self, request_id: int, failure: Error) -> None:
        if entry := self._listeners.pop(request_id, None):
            # Each caller adds its own traceback.
            entry[0](copy.copy(failure))

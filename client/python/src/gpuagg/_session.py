"""A Session is all that a client holds: its connections, its plans and perhaps a private server.

Each method of a client makes a Job (_job.py), which runs in the session and is repeated after a
transient error, until its Control (_control.py) says that it must stop. The job's input is a Source
(_source.py). A Planner (_plan.py) finds which of its columns the SQL reads, and those are converted
and cut into batches (_batches.py). A small request shares the session's one Stream (_stream.py). A
scan or a load is an RPC of its own on a Channel (_channel.py). For the asyncio client, a Dispatcher
(_dispatcher.py) runs jobs without blocking the event loop.
"""

import atexit
import itertools
import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from gpuagg import _api
from gpuagg._api import Message, Part
from gpuagg._batches import BATCH_BYTES
from gpuagg._channel import Channel
from gpuagg._control import DEFAULT_MAX_ATTEMPTS, Control, backoff_seconds
from gpuagg._errors import Error, LimitError, closed_error, error_with_code
from gpuagg._private_server import PrivateServer
from gpuagg._replies import decode_execution
from gpuagg._settings import Endpoint, Options
from gpuagg._stream import Outcome, Stream, encode_request

# Room for a request's id, its timeout and its framing.
_REQUEST_OVERHEAD_BYTES = 64
_REQUESTS_IN_FLIGHT = 4
# A dying process closes its socket a moment before it can be waited for.
_EXIT_SECONDS = 0.5

_sessions: weakref.WeakSet["Session"] = weakref.WeakSet()
# What a parent had open when it forked. To destroy it here would disturb the parent's connections,
# and so would any other use of gRPC, whose poller the two share.
_inherited: list[object] = []


class Session:
    def __init__(self, endpoint: Endpoint | None, options: Options) -> None:
        """With no endpoint, the session starts a private server when it is opened."""
        self.endpoint = endpoint
        self.timeout = options.get("timeout")
        self._max_attempts = options.get("max_attempts", DEFAULT_MAX_ATTEMPTS)
        self._server_flags = options.get("server_flags", ["--small"])
        self._on_execution = options.get("on_execution")
        self._server: PrivateServer | None = None
        self.is_open = False
        self._is_closed = False
        self.limits: Message = None
        self.plans: dict[Any, Any] = {}
        self.request_ids = itertools.count(1)
        self._forget_connections()
        _sessions.add(self)

    def _forget_connections(self) -> None:
        self._lock = threading.RLock()
        self._opening = threading.Lock()
        self._channels: dict[bool, Channel] = {}
        self._stream: Stream | None = None

    def open(self, control: Control) -> None:
        """Starts the private server if there is to be one, and makes sure that it answers."""
        _check_process()
        with self._opening:
            if self.is_open:
                return
            if self.endpoint is None and not self._is_closed:
                self._server = PrivateServer(self._server_flags, control)
                self.endpoint = Endpoint(self._server.address)
                if self._is_closed:
                    self._server.stop()
            self.limits = self.status(control).limits
            self.is_open = True

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            channels, self._channels = self._channels, {}
            server, self._server = self._server, None
            self._stream = None
        for channel in channels.values():
            channel.close()
        if server:
            server.stop()

    def leave_parent(self) -> None:
        """Runs in the child of a fork."""
        if self._channels:
            _inherited.append((self._channels, self._stream, self._server))
        self._forget_connections()
        if self._server:
            self._server.disown()
            self._server = None

    def channel(self, *, for_bulk: bool = False) -> Channel:
        """Uploads have a channel of their own, so that small calls do not queue behind them."""
        _check_process()
        with self._lock:
            if self._is_closed or self.endpoint is None:
                raise closed_error()
            if for_bulk not in self._channels:
                self._channels[for_bulk] = Channel(self.endpoint)
            return self._channels[for_bulk]

    def stream(self) -> Stream:
        with self._lock:
            if self._stream is None or self._stream.failure:
                self._stream = Stream(
                    self.channel(), self.batch_bytes, self.limits.max_requests_per_message
                )
            return self._stream

    def status(self, control: Control) -> Message:
        return _api.GetStatusReply.FromString(self.channel().call("GetStatus", b"", control))

    @property
    def batch_bytes(self) -> int:
        """The size of the rows that go in one message."""
        return min(BATCH_BYTES, int(self.limits.max_message_bytes) // 4)

    def fits(self, parts: list[Part]) -> bool:
        size = sum(map(len, parts)) + _REQUEST_OVERHEAD_BYTES
        return bool(size <= self.limits.max_message_bytes)

    def check_size(self, parts: list[Part]) -> list[Part]:
        """Refuses a message that is too large, which would end its stream and every call on it."""
        if not self.fits(parts):
            raise LimitError(
                f"a message of {sum(map(len, parts))} bytes is past the limit of "
                f"{self.limits.max_message_bytes}"
            )
        return parts

    def ask(self, requests: Iterable[list[Part]], control: Control) -> Iterator[Outcome]:
        """Sends AggregateRequests, a few at a time, and yields their outcomes in order."""
        stream = self.stream()
        waiting: deque[tuple[int, queue.SimpleQueue[Outcome]]] = deque()

        def take() -> Outcome:
            outcomes = waiting[0][1]
            control.on_cancel(
                lambda: outcomes.put(error_with_code("CANCELLED", "it was cancelled"))
            )
            while True:
                try:
                    outcome = outcomes.get(timeout=control.seconds_left())
                except queue.Empty:
                    continue
                stream.cancel(waiting.popleft()[0])
                return outcome

        try:
            for parts in requests:
                request_id = next(self.request_ids)
                request = encode_request(request_id, self.check_size(parts), control.seconds_left())
                waiting.append((request_id, queue.SimpleQueue()))
                stream.expect(request_id, waiting[-1][1].put)
                stream.send([request])
                if len(waiting) == _REQUESTS_IN_FLIGHT:
                    yield take()
            while waiting:
                yield take()
        finally:
            for request_id, _ in waiting:
                stream.cancel(request_id)

    def report(self, replies: list[Message]) -> None:
        if self._on_execution and replies:
            self._on_execution(decode_execution(replies[-1].execution))

    def diagnose(self, error: Error, *, waits_for_exit: bool = True) -> Error:
        """Returns why the private server exited, if that caused the error; else the error."""
        if error.code == "UNAVAILABLE" and (server := self._server):
            return server.exit_error(_EXIT_SECONDS if waits_for_exit else 0) or error
        return error

    def pause_after(self, error: Error, failures: int, can_repeat: bool, control: Control) -> float:
        """How long to wait before the next attempt. Raises if there is to be none."""
        if not error.is_transient or failures >= self._max_attempts:
            raise error
        if not can_repeat:
            error.add_note("The call was not tried again, since it cannot be repeated.")
            raise error
        pause = backoff_seconds(failures)
        seconds_left = control.seconds_left()
        if seconds_left is not None and seconds_left < pause:
            raise error
        return pause


def _check_process() -> None:
    if _inherited:
        raise error_with_code(
            "FAILED_PRECONDITION",
            "this process was forked while a client was open, which gRPC does not allow; connect "
            'only after the fork, or use the start method "spawn"',
        )


@atexit.register
def _close_all() -> None:
    for session in list(_sessions):
        session.close()


def _leave_parent() -> None:
    for session in _sessions:
        session.leave_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_parent)

"""Runs calls for an event loop: small queries on the loop itself, and the rest on threads."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from gpuagg._api import Message
from gpuagg._control import Control
from gpuagg._errors import DataError, Error, deadline_error
from gpuagg._job import Action, Job
from gpuagg._query import Query
from gpuagg._session import Session
from gpuagg._source import Source
from gpuagg._stream import Outcome, Stream, encode_request

T = TypeVar("T")

_MAX_THREADS = 32
# Queries wait, not yet encoded, while this much is unanswered.
_MAX_UNANSWERED_BYTES = 32 << 20
# After this many requests or bytes, they are sent, and the loop's other tasks get a turn.
_REQUESTS_PER_TURN = 512
_BYTES_PER_TURN = 1 << 20


@asynccontextmanager
async def _until_deadline(control: Control) -> AsyncIterator[None]:
    timeout = asyncio.timeout(control.seconds_left())
    try:
        async with timeout:
            yield
    except TimeoutError:
        if timeout.expired():
            raise deadline_error() from None
        raise


class _Call:
    __slots__ = ("control", "future", "id", "dispatcher", "query", "size", "stream")

    def __init__(self, dispatcher: "Dispatcher", query: Query, control: Control) -> None:
        self.dispatcher = dispatcher
        self.query = query
        self.control = control
        self.future: asyncio.Future[Outcome | None] = dispatcher.loop.create_future()
        self.stream: Stream | None = None
        self.id = 0
        self.size = 0

    def on_outcome(self, outcome: Outcome) -> None:
        """Runs on the stream's thread."""
        self.dispatcher.post(self, outcome)

    def settle(self, outcome: Outcome | None) -> None:
        if not self.future.done():
            self.future.set_result(outcome)


class Dispatcher:
    """Sends the calls of one event loop, and hands their answers back to it."""

    def __init__(self, session: Session) -> None:
        self.loop = asyncio.get_running_loop()
        self._session = session
        self._unsent: deque[_Call] = deque()
        self._answered: deque[tuple[_Call, Outcome]] = deque()
        self._unanswered_bytes = 0
        self._will_send = False
        self._will_deliver = False
        self._threads = asyncio.Semaphore(_MAX_THREADS)
        # Set once the plan that is being made for each SQL text is known.
        self._planning: dict[str, asyncio.Event] = {}

    async def in_thread(self, job: Job[T], control: Control) -> T:
        """Makes one attempt. The thread is a daemon, since the data may block it for ever."""
        future: asyncio.Future[T] = self.loop.create_future()

        def finish(settle: Callable[[Any], None], outcome: object) -> None:
            self._threads.release()
            if future.cancelled():
                job.close()
            else:
                settle(outcome)

        def work() -> None:
            outcome: tuple[Callable[[Any], None], object]
            try:
                outcome = future.set_result, job.attempt(control)
            except BaseException as error:
                outcome = future.set_exception, error
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(finish, *outcome)

        try:
            async with _until_deadline(control):
                await self._threads.acquire()
                threading.Thread(target=work, name="gpuagg-call", daemon=True).start()
                return await future
        finally:
            if future.cancelled():
                job.is_abandoned = True
                control.cancel()

    async def ask(self, query: Query, control: Control) -> list[Message] | None:
        """Runs a query on the loop and returns its replies, or None if it needs a thread."""
        source = query.source
        if not self._session.is_open or not (source is None or source.is_small):
            return None
        replies = await self._ask(query, control)
        if replies is not None or source is None:
            return replies
        if not query.planner.known_plan(source):
            await self._plan(query, source, control)
        return await self._ask(query, control)

    async def _plan(self, query: Query, source: Source, control: Control) -> None:
        """Plans a query on a thread. Other calls with the same SQL wait for that plan."""
        if event := self._planning.get(query.sql):
            async with _until_deadline(control):
                await event.wait()
            return
        event = self._planning[query.sql] = asyncio.Event()
        try:
            job = Action(self._session, lambda control: query.planner.plan(source, control))
            await self.in_thread(job, control)
        finally:
            del self._planning[query.sql]
            event.set()

    async def _ask(self, query: Query, control: Control) -> list[Message] | None:
        call = _Call(self, query, control)
        seconds = control.seconds_left()
        timer = seconds and self.loop.call_later(seconds, lambda: call.settle(deadline_error()))
        self._unsent.append(call)
        self._send_soon()
        try:
            outcome = await call.future
        finally:
            if timer:
                timer.cancel()
            if call.stream:
                call.stream.cancel(call.id)
                self._unanswered_bytes -= call.size
                self._send_soon()
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def post(self, call: _Call, outcome: Outcome) -> None:
        """Hands an outcome to the loop, which is woken once for all that come before it runs."""
        self._answered.append((call, outcome))
        if not self._will_deliver:
            self._will_deliver = True
            # The loop may have been closed with calls under way.
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._will_deliver = False
        while self._answered:
            call, outcome = self._answered.popleft()
            call.settle(outcome)

    def _send_soon(self) -> None:
        if self._unsent and not self._will_send:
            self._will_send = True
            self.loop.call_soon(self._send)

    def _send(self) -> None:
        self._will_send = False
        stream = None
        requests: list[bytes] = []
        turn_bytes = 0
        while self._unsent and self._unanswered_bytes < _MAX_UNANSWERED_BYTES:
            if len(requests) == _REQUESTS_PER_TURN or turn_bytes > _BYTES_PER_TURN:
                self._send_soon()
                break
            call = self._unsent.popleft()
            try:
                if not call.future.done() and (request := self._encode(call)):
                    stream = stream or self._session.stream()
                    call.stream, call.size = stream, len(request)
                    stream.expect(call.id, call.on_outcome)
                    requests.append(request)
                    turn_bytes += call.size
                    self._unanswered_bytes += call.size
            except DataError:
                # On a thread the query may yet convert the value, and otherwise says why not.
                call.settle(None)
            except Exception as error:
                call.future.set_exception(error)
        if stream:
            stream.send(requests)

    def _encode(self, call: _Call) -> bytes | None:
        parts = call.query.quick_request()
        if parts is None:
            call.settle(None)
            return None
        call.id = next(self._session.request_ids)
        return encode_request(call.id, parts, call.control.seconds_left())

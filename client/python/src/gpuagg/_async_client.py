"""The asyncio client."""

import asyncio
from collections.abc import Generator, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack

import pyarrow as pa

from gpuagg._client import BaseClient
from gpuagg._dispatcher import Dispatcher
from gpuagg._errors import Error
from gpuagg._job import Describe, Job, connect_job, drop_job, tables_job
from gpuagg._load import Load, Mode
from gpuagg._many import ManyCalls
from gpuagg._query import Query
from gpuagg._replies import Description, TableInfo
from gpuagg._settings import Options

T = TypeVar("T")


class AsyncClient(BaseClient):
    """A connection to a server, which `connect_async` makes. Its methods are those of `Client`.

    Small queries that are awaited together share messages. Other calls read their data on threads,
    and never block the loop. Cancelling a task cancels its work in the server.
    """

    _dispatcher: Dispatcher | None = None

    async def query(
        self,
        sql: str,
        data: Any = None,
        params: Sequence[object] = (),
        *,
        types: Mapping[str, str] | None = None,
        time_zone: str | None = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """See `Client.query`."""
        return await self._run(Query(self._session, sql, data, params, types, time_zone), timeout)

    async def query_many(
        self,
        sql: str,
        data: Any = None,
        params: Any = None,
        *,
        row_starts: Any = None,
        row_counts: Any = None,
        types: Mapping[str, str] | None = None,
        time_zone: str | None = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """See `Client.query_many`."""
        calls = params, row_starts, row_counts
        return await self._run(
            ManyCalls(self._session, sql, data, calls, types, time_zone), timeout
        )

    async def load(
        self,
        table: str,
        data: Any,
        *,
        mode: Mode = "replace",
        columns: Sequence[str] | None = None,
        types: Mapping[str, str] | None = None,
        order_by: Sequence[str] | None = None,
        put_id: str | None = None,
        timeout: float | None = None,
    ) -> TableInfo:
        """See `Client.load`."""
        job = Load(self._session, table, data, mode, columns, types, order_by, put_id)
        return await self._run(job, timeout)

    async def describe(
        self,
        sql: str,
        data: Any = None,
        *,
        types: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Description:
        """See `Client.describe`."""
        return await self._run(Describe(self._session, sql, data, types), timeout)

    async def tables(self, *, timeout: float | None = None) -> list[TableInfo]:
        """See `Client.tables`."""
        return await self._run(tables_job(self._session), timeout)

    async def drop(self, table: str, *, timeout: float | None = None) -> None:
        """See `Client.drop`."""
        await self._run(drop_job(self._session, table), timeout)

    async def close(self) -> None:
        """See `Client.close`."""
        await asyncio.to_thread(self._close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        try:
            await self._loop_dispatcher().in_thread(connect_job(self._session), self._control(None))
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _loop_dispatcher(self) -> Dispatcher:
        """The running loop's dispatcher. A client may outlive a loop, or be used by several."""
        loop = asyncio.get_running_loop()
        dispatcher = self._dispatcher
        if dispatcher is None or dispatcher.loop is not loop:
            dispatcher = self._dispatcher = Dispatcher(self._session)
        return dispatcher

    async def _run(self, job: Job[T], timeout: float | None) -> T:
        control = self._control(timeout)
        dispatcher = self._loop_dispatcher()
        failures = 0
        try:
            while True:
                try:
                    if isinstance(job, Query) and (replies := await dispatcher.ask(job, control)):
                        result: T = job.finish(replies)
                        return result
                    return await dispatcher.in_thread(job, control)
                except Error as error:
                    failures += 1
                    cause = self._session.diagnose(error, waits_for_exit=False)
                    pause = self._session.pause_after(cause, failures, job.can_repeat, control)
                await asyncio.sleep(pause)
        finally:
            if not job.is_abandoned:
                job.close()


def connect_async(address: str | None = None, **options: Unpack[Options]) -> AsyncClient:
    """As `connect`. Await what it returns, or use that in `async with`."""
    return AsyncClient(address, **options)

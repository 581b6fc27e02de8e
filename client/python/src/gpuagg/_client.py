"""The blocking client."""

import _thread
import os
import weakref
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, Self, TypeVar, Unpack

import pyarrow as pa

from gpuagg._control import Control
from gpuagg._job import Describe, Job, connect_job, drop_job, tables_job
from gpuagg._load import Load, Mode
from gpuagg._many import ManyCalls
from gpuagg._query import Query
from gpuagg._replies import Description, TableInfo
from gpuagg._session import Session
from gpuagg._settings import Options, check_options, endpoint_of

T = TypeVar("T")


class BaseClient:
    def __init__(self, address: str | None = None, **options: Unpack[Options]) -> None:
        check_options(options)
        address = address or os.environ.get("GPUAGG_SERVER")
        self._session = Session(endpoint_of(address, options) if address else None, options)
        # It closes on a new thread, since the collector may run on one that closing waits for.
        self._finalizer = weakref.finalize(self, _thread.start_new_thread, self._session.close, ())
        self._finalizer.atexit = False

    @property
    def address(self) -> str | None:
        """The server's address. It is None until a private one has started."""
        endpoint = self._session.endpoint
        return endpoint.address if endpoint else None

    def __repr__(self) -> str:
        return f"<gpuagg.{type(self).__name__} of {self.address or 'a private server'}>"

    def _control(self, timeout: float | None) -> Control:
        return Control(self._session.timeout if timeout is None else timeout)

    def _close(self) -> None:
        self._finalizer.detach()
        self._session.close()


class Client(BaseClient):
    """A connection to a server, which `connect` makes. Any number of threads may share it.

    `data` is a pyarrow, pandas or Polars table, a DuckDB relation, any other Arrow stream, a
    mapping of names to columns, an iterable of tables, or the path of Parquet or Arrow files.
    `types` maps columns to the SQL types that they are read as. `timeout` is in seconds.
    `time_zone`, such as "Europe/Paris", decides the day and the hour of a timestamptz. The default
    is the zone of the columns that the SQL reads, or else UTC.
    """

    def query(
        self,
        sql: str,
        data: Any = None,
        params: Sequence[object] = (),
        *,
        types: Mapping[str, str] | None = None,
        time_zone: str | None = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """Runs SQL on `data`, whatever its FROM name is, or else on the resident table it names.

        `params` are the values of $1, $2 and so on.
        """
        return self._run(Query(self._session, sql, data, params, types, time_zone), timeout)

    def query_many(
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
        """Runs SQL once for each row of `params`, each range of rows, or each pair of the two.

        `params` is a sequence of tuples, or a table whose columns are $1, $2 and so on. Call i
        reads `row_counts[i]` rows from `row_starts[i]`, or else from where the last call ended.

        Returns every call's rows in order, after a column `call_index`. Raises CallsError, which
        holds the other calls' rows, if some fail.
        """
        calls = params, row_starts, row_counts
        return self._run(ManyCalls(self._session, sql, data, calls, types, time_zone), timeout)

    def load(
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
        """Puts `data`, or just its `columns`, in a resident table: all of it or none.

        `mode` is "replace", "create", "append", or the Range of rows to replace. Of all the loads
        into a table with one `put_id`, only the first has any effect. The server keeps a new
        table sorted by the columns of `order_by`, whatever is added to it later.
        """
        job = Load(self._session, table, data, mode, columns, types, order_by, put_id)
        return self._run(job, timeout)

    def describe(
        self,
        sql: str,
        data: Any = None,
        *,
        types: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Description:
        """Checks SQL without running it."""
        return self._run(Describe(self._session, sql, data, types), timeout)

    def tables(self, *, timeout: float | None = None) -> list[TableInfo]:
        """Lists the resident tables, by name."""
        return self._run(tables_job(self._session), timeout)

    def drop(self, table: str, *, timeout: float | None = None) -> None:
        """Removes a resident table."""
        self._run(drop_job(self._session, table), timeout)

    def close(self) -> None:
        """Fails the calls that are under way, and stops a private server."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, job: Job[T], timeout: float | None) -> T:
        with closing(job):
            return job.run(self._control(timeout))


def connect(address: str | None = None, **options: Unpack[Options]) -> Client:
    """Connects to HOST:PORT or unix:PATH.

    With no address it takes GPUAGG_SERVER, or else starts a private `gpuagg-server` from PATH,
    which stops when the client is closed or the process ends.
    """
    client = Client(address, **options)
    try:
        connect_job(client._session).attempt(client._control(None))
    except BaseException:
        client.close()
        raise
    return client

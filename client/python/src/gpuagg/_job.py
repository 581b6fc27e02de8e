"""Jobs: the work of each method of a client, shared by the blocking and the asyncio one."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from gpuagg import _api
from gpuagg._control import Control
from gpuagg._errors import Error, OptionError
from gpuagg._inputs import open_source
from gpuagg._plan import DeclaredTypes, Plan, Planner
from gpuagg._replies import Description, TableInfo, decode_table_info
from gpuagg._session import Session
from gpuagg._source import Source
from gpuagg._time_zones import zone_of_columns

T = TypeVar("T")


class Job(ABC, Generic[T]):
    """One call of a client's method, which may take several attempts. Making one does not block."""

    source: Source | None = None
    # Set if the caller has stopped awaiting a thread that is still in an attempt. The job is then
    # closed when that attempt ends.
    is_abandoned = False

    def __init__(self, session: Session) -> None:
        self.session = session

    @abstractmethod
    def _attempt(self, control: Control) -> T: ...

    @property
    def can_repeat(self) -> bool:
        return self.source is None or self.source.can_repeat

    def close(self) -> None:
        """Closes the input. REQUIRES: the last attempt has ended."""
        if self.source:
            self.source.close()

    def attempt(self, control: Control) -> T:
        try:
            self.session.open(control)
            return self._attempt(control)
        except Error as error:
            cause = self.session.diagnose(error)
            if cause is error:
                raise
        raise cause

    def run(self, control: Control) -> T:
        """Blocks, and tries again after a transient error."""
        failures = 0
        while True:
            try:
                return self.attempt(control)
            except Error as error:
                failures += 1
                pause = self.session.pause_after(error, failures, self.can_repeat, control)
            time.sleep(pause)


class SqlJob(Job[T]):
    def __init__(
        self,
        session: Session,
        sql: str,
        data: Any,
        types: Mapping[str, str] | None,
        time_zone: str | None = None,
    ) -> None:
        super().__init__(session)
        self.sql = checked_text(sql, "the SQL")
        self._given_zone = None if time_zone is None else checked_text(time_zone, "time_zone")
        self.time_zone = self._given_zone or ""
        if data is not None:
            self.source = open_source(data)
        elif types:
            raise OptionError("types are about data, and none is given")
        self.declared_types = DeclaredTypes(types)

    def adopt_zone(self, plan: Plan) -> None:
        """Takes the zone of the plan's columns, unless the caller has given one."""
        self.time_zone = self._given_zone or zone_of_columns(plan.zones)


class Describe(SqlJob[Description]):
    def _attempt(self, control: Control) -> Description:
        planner = Planner(self.session, self.sql, None, self.declared_types)
        if self.source is None:
            return planner.describe_resident(control)
        return planner.plan(self.source, control).description


class Action(Job[T]):
    def __init__(
        self, session: Session, act: Callable[[Control], T], *, can_repeat: bool = True
    ) -> None:
        super().__init__(session)
        self._act = act
        self._can_repeat = can_repeat

    @property
    def can_repeat(self) -> bool:
        return self._can_repeat

    def _attempt(self, control: Control) -> T:
        return self._act(control)


def checked_text(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise OptionError(f"{what} must be a str, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeError:
        raise OptionError(f"{what} is not valid Unicode text") from None
    return text


def list_tables(session: Session, control: Control) -> list[Any]:
    reply = session.channel().call("ListTables", b"", control)
    return list(_api.ListTablesReply.FromString(reply).tables)


def tables_job(session: Session) -> Job[list[TableInfo]]:
    return Action(session, lambda c: list(map(decode_table_info, list_tables(session, c))))


def drop_job(session: Session, table: str) -> Job[object]:
    request = _api.DropTableRequest(table=checked_text(table, "the table's name"))
    # A second drop might remove what another client has put since the first.
    return Action(
        session,
        lambda control: session.channel().call("DropTable", request.SerializeToString(), control),
        can_repeat=False,
    )


def connect_job(session: Session) -> Job[None]:
    """Only opens the session. Callers attempt it once, so that a wrong address fails at once."""
    return Action(session, lambda control: None)

"""One query, as a request if its rows are few and otherwise as a scan."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

from gpuagg import _api, _batches
from gpuagg._api import FieldEncoder, Message, Part
from gpuagg._batches import Rows
from gpuagg._control import Control
from gpuagg._errors import Error
from gpuagg._job import SqlJob
from gpuagg._parameters import Parameters, for_one_call
from gpuagg._plan import Plan, Planner, encode_schema
from gpuagg._replies import decode_result
from gpuagg._session import Session
from gpuagg._source import Source
from gpuagg._time_zones import shown_in_zone

REQUEST_BATCH = FieldEncoder(_api.AggregateRequest, "batch")
REQUEST_CALLS = FieldEncoder(_api.AggregateRequest, "calls")
CALL_PARAMETERS = FieldEncoder(_api.Calls, "parameters")
_SCAN_QUERY = FieldEncoder(_api.AggregateScanRequest, "query")
_SCAN_BATCH = FieldEncoder(_api.AggregateScanRequest, "batch")
_SCAN_PARAMETERS = FieldEncoder(_api.ScanQuery, "parameters")


@lru_cache(maxsize=256)
def encode_sql(sql: str, time_zone: str) -> bytes:
    request = _api.AggregateRequest(
        sql=sql, time_zone=time_zone, result_form=_api.FORM_ARROW, stream_result=True
    )
    return bytes(request.SerializeToString())


def encode_scan_query(
    sql: str, time_zone: str, plan: Plan, parameters: Parameters, result_form: int
) -> bytes:
    query = _api.ScanQuery(
        sql=sql, time_zone=time_zone, schema=encode_schema(plan.schema), result_form=result_form
    )
    return b"".join(_SCAN_QUERY([query.SerializeToString(), *parameters.encode(_SCAN_PARAMETERS)]))


def encode_scan_batches(batches: Iterable[Rows], plan: Plan) -> Iterator[bytes]:
    for rows in batches:
        yield b"".join(_SCAN_BATCH(_batches.encode_batch(rows, plan.columns)))


def scan(
    session: Session, query: bytes, messages: Iterable[bytes], control: Control
) -> list[Message]:
    channel = session.channel(for_bulk=True)
    checked = (session.check_size([message])[0] for message in itertools.chain([query], messages))
    replies = channel.upload("AggregateScan", checked, control)
    return [_api.AggregateReply.FromString(reply) for reply in replies]


class Query(SqlJob[pa.Table]):
    def __init__(
        self,
        session: Session,
        sql: str,
        data: Any,
        params: Sequence[object],
        types: Mapping[str, str] | None,
        time_zone: str | None,
    ) -> None:
        super().__init__(session, sql, data, types, time_zone)
        self._parameters = for_one_call(params)
        self.planner = Planner(session, self.sql, self._parameters.types, self.declared_types)

    def quick_request(self) -> list[Part] | None:
        """The request for a small source or none, if it can be made without blocking."""
        batch = []
        if self.source is not None:
            plan = self.planner.known_plan(self.source)
            if plan is None or plan.needs_schema:
                return None
            self.adopt_zone(plan)
            batches = list(self.source.read(plan.columns))
            if len(batches) != 1:
                return None
            rows = _batches.converted(batches[0], plan.columns)
            batch = REQUEST_BATCH(_batches.encode_batch(rows, plan.columns))
        request = self._request(batch)
        return request if sum(map(len, request)) <= self.session.batch_bytes else None

    def finish(self, replies: list[Message]) -> pa.Table:
        self.session.report(replies)
        return shown_in_zone(decode_result(replies), self.time_zone)

    def _request(self, batch: list[Part]) -> list[Part]:
        parts = [encode_sql(self.sql, self.time_zone), *batch]
        if self._parameters.types:
            parts += REQUEST_CALLS(self._parameters.encode(CALL_PARAMETERS))
        return parts

    def _ask(self, request: list[Part], control: Control) -> list[Message]:
        (outcome,) = self.session.ask([request], control)
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def _attempt(self, control: Control) -> pa.Table:
        if (source := self.source) is None:
            return self.finish(self._ask(self._request([]), control))
        return self.finish(self._send(source, control))

    def _send(self, source: Source, control: Control) -> list[Message]:
        plan = self.planner.plan(source, control)
        self.adopt_zone(plan)
        batches = _batches.rebatch(
            source.read(plan.columns), plan.columns, self.session.batch_bytes, control
        )
        first = list(itertools.islice(batches, 2))
        if len(first) < 2 and not plan.needs_schema:
            rows = first[0] if first else _batches.no_rows(plan.columns)
            batch = REQUEST_BATCH(_batches.encode_batch(rows, plan.columns))
            return self._ask(self._request(batch), control)
        query = encode_scan_query(self.sql, self.time_zone, plan, self._parameters, _api.FORM_ARROW)
        messages = encode_scan_batches(itertools.chain(first, batches), plan)
        return scan(self.session, query, messages, control)

"""Many calls of one SQL text, each with its own parameters, its own rows, or both."""

import bisect
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuagg import _api, _batches
from gpuagg._api import Message, Part
from gpuagg._batches import Rows
from gpuagg._control import Control
from gpuagg._errors import CallsError, DataError, Error, LimitError, OptionError, decode_error
from gpuagg._job import SqlJob
from gpuagg._lazy import lazy
from gpuagg._parameters import NO_PARAMETERS, Parameters, for_many_calls
from gpuagg._plan import Plan, Planner
from gpuagg._query import CALL_PARAMETERS, REQUEST_BATCH, REQUEST_CALLS, encode_sql
from gpuagg._replies import decode_result
from gpuagg._session import Session
from gpuagg._source import Source
from gpuagg._time_zones import shown_in_zone

_INDEX_COLUMN = "call_index"

# The calls that a request holds, and the request.
Request = tuple[range, list[Part]]


class _Calls:
    def __init__(self, params: object, row_starts: object, row_counts: object) -> None:
        if row_starts is not None and row_counts is None:
            raise OptionError("row_starts needs row_counts")
        self.parameters: Parameters = NO_PARAMETERS if params is None else for_many_calls(params)
        self.starts = _row_numbers(row_starts, "row_starts")
        self.counts = _row_numbers(row_counts, "row_counts")
        lengths = {"params": self.parameters.count} if params is not None else {}
        for name, numbers in (("row_starts", self.starts), ("row_counts", self.counts)):
            if numbers is not None:
                lengths[name] = len(numbers)
        if not lengths:
            raise OptionError("give params, row_counts or both")
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise OptionError(f"each call needs one entry of each, but {found}")
        self.count = max(lengths.values())

    @lazy
    def ends(self) -> pa.Array:
        """Where each call's rows end, if the ranges follow one another."""
        try:
            return pc.cumulative_sum_checked(self.counts)
        except pa.ArrowInvalid:
            raise OptionError("row_counts add up to more rows than there can be") from None

    def encode(self, calls: range, first_row: int) -> list[Part]:
        """Encodes these calls, for a request whose batch starts at `first_row` of the input."""
        message = _api.Calls(count=len(calls))
        if self.counts is not None:
            counts = self.counts[calls.start : calls.stop]
            message.row_counts.extend(_to_list(counts))
            if self.starts is not None:
                message.row_starts.extend(_to_list(self.starts[calls.start : calls.stop]))
            elif calls.start and self.ends[calls.start - 1].as_py() > first_row:
                starts = pc.subtract(self.ends[calls.start : calls.stop], counts)
                message.row_starts.extend(_to_list(pc.subtract(starts, first_row)))
        parameters = self.parameters.encode(CALL_PARAMETERS, calls.start, len(calls))
        return REQUEST_CALLS([message.SerializeToString(), *parameters])


def _row_numbers(values: Any, name: str) -> pa.Array | None:
    if values is None:
        return None
    try:
        if hasattr(values, "__arrow_c_stream__"):
            values = pa.chunked_array(values).combine_chunks()
        numbers = values if isinstance(values, pa.Array) else pa.array(values)
        if len(numbers) == 0 or (pa.types.is_integer(numbers.type) and not numbers.null_count):
            return numbers.cast(pa.uint64()).cast(pa.int64())
    except (pa.ArrowException, TypeError, OverflowError):
        pass
    raise OptionError(f"{name} must be a sequence of whole numbers, none of them negative")


def _to_list(numbers: pa.Array) -> list[int]:
    view = memoryview(numbers.buffers()[1]).cast("B")
    return view[8 * numbers.offset : 8 * (numbers.offset + len(numbers))].cast("q").tolist()


class ManyCalls(SqlJob[pa.Table]):
    def __init__(
        self,
        session: Session,
        sql: str,
        data: Any,
        calls: tuple[object, object, object],
        types: Mapping[str, str] | None,
        time_zone: str | None,
    ) -> None:
        """`calls` are the params, the row_starts and the row_counts."""
        super().__init__(session, sql, data, types, time_zone)
        self._given = calls

    @lazy
    def _calls(self) -> _Calls:
        return _Calls(*self._given)

    def _attempt(self, control: Control) -> pa.Table:
        source = self.source
        calls = self._calls
        parameter_types = calls.parameters.types if calls.count else None
        planner = Planner(self.session, self.sql, parameter_types, self.declared_types)
        answer = _Answer()
        if source is None:
            requests = self._requests(range(calls.count), [], 0)
        else:
            plan = planner.plan(source, control)
            self.adopt_zone(plan)
            requests = self._requests_with_rows(source, plan, control)
        sent: deque[range] = deque()

        def noted() -> Iterator[list[Part]]:
            for indexes, request in requests:
                sent.append(indexes)
                yield request

        for outcome in self.session.ask(noted(), control):
            if isinstance(outcome, Error):
                answer.add_failure(sent.popleft(), outcome)
            else:
                self.session.report(outcome)
                answer.add(sent.popleft(), outcome)
        if not answer.tables:
            description = (
                planner.describe_resident(control)
                if source is None
                else planner.plan(source, control).description
            )
            answer.add_rows(description.result.empty_table(), pa.array([], pa.int64()))
        return answer.finish(calls.count, self.time_zone)

    def _requests(self, calls: range, batch: list[Part], first_row: int) -> Iterator[Request]:
        """Yields requests for these calls, halving them until each request fits a message."""
        most = self.session.limits.max_calls
        if len(calls) > most:
            for start in range(0, len(calls), most):
                yield from self._requests(calls[start : start + most], batch, first_row)
        elif calls:
            request = [
                encode_sql(self.sql, self.time_zone),
                *batch,
                *self._calls.encode(calls, first_row),
            ]
            if len(calls) == 1 or self.session.fits(request):
                yield calls, request
                return
            del request
            yield from self._requests(calls[: len(calls) // 2], batch, first_row)
            yield from self._requests(calls[len(calls) // 2 :], batch, first_row)

    def _requests_with_rows(
        self, source: Source, plan: Plan, control: Control
    ) -> Iterator[Request]:
        """Yields requests that carry rows.

        If the ranges follow one another, each request has only its own calls' rows. Otherwise each
        needs all the rows.
        """
        calls = self._calls
        is_cut = calls.counts is not None and calls.starts is None
        held: list[Rows] = []
        first_call = first_row = rows_read = held_bytes = 0

        def requests(end_call: int, rows: Rows) -> Iterator[Request]:
            batch = REQUEST_BATCH(_batches.encode_batch(rows, plan.columns))
            return self._requests(range(first_call, end_call), batch, first_row)

        batch_bytes = self.session.batch_bytes
        batches = _batches.rebatch(source.read(plan.columns), plan.columns, batch_bytes, control)
        for latest in batches:
            held.append(latest)
            rows_read += latest.length
            held_bytes += latest.size()
            if is_cut:
                end_call = bisect.bisect_right(calls.ends, rows_read, key=pa.Int64Scalar.as_py)
                if end_call > first_call:
                    rows, end_row = _batches.join(held), calls.ends[end_call - 1].as_py()
                    yield from requests(end_call, rows.slice(0, end_row - first_row))
                    held = [rows.slice(end_row - first_row, rows_read - end_row)]
                    first_call, first_row, held_bytes = end_call, end_row, held[0].size()
                if first_call == calls.count:
                    return
            # The rest of a message is for the calls.
            if held_bytes > self.session.limits.max_message_bytes - batch_bytes:
                raise LimitError(
                    "the rows that a call may read are past the limit of a message, "
                    f"{self.session.limits.max_message_bytes} bytes; load them as a resident table"
                )
        if is_cut and calls.count and calls.ends[-1].as_py() > rows_read:
            raise DataError(
                f"row_counts add up to {calls.ends[-1]}, but there are {rows_read} rows"
            )
        yield from requests(
            calls.count, _batches.join(held) if held else _batches.no_rows(plan.columns)
        )


class _Answer:
    def __init__(self) -> None:
        self.tables: list[pa.Table] = []
        self._errors: dict[int, Error] = {}

    def add(self, calls: range, replies: Sequence[Message]) -> None:
        table = decode_result(replies)
        if any(reply.call_indexes for reply in replies):
            parts = [pa.array(reply.call_indexes[:], pa.int64()) for reply in replies]
            indexes = pc.add(pa.concat_arrays(parts), calls.start)
        elif len(calls) == 1:
            indexes = pa.repeat(pa.scalar(calls.start, pa.int64()), table.num_rows)
        else:
            indexes = pa.arange(calls.start, calls.start + table.num_rows)
        self.add_rows(table, indexes)
        for reply in replies:
            for failed in reply.call_errors:
                self._errors[calls[failed.call_index]] = decode_error(failed.error)

    def add_rows(self, table: pa.Table, indexes: pa.Array) -> None:
        self.tables.append(table.add_column(0, _INDEX_COLUMN, indexes))

    def add_failure(self, calls: range, error: Error) -> None:
        """Records a failed request as its one call's failure, or else raises the error.

        The server fails a request of one call as a whole, even when the fault is that call's.
        """
        # Class 22 is a bad value, such as a parameter's, but 22023 is also any malformed request.
        is_bad_value = error.sqlstate.startswith("22") and error.sqlstate != "22023"
        is_of_call = is_bad_value or error.code == "OUT_OF_RANGE"
        if len(calls) > 1 or error.position or not is_of_call:
            raise error
        self._errors[calls.start] = error

    def finish(self, count: int, time_zone: str) -> pa.Table:
        # Text that the SQL reads as a numeric takes its scale from the calls of its request.
        is_uniform = all(table.schema == self.tables[0].schema for table in self.tables)
        result = pa.concat_tables(
            self.tables, promote_options="none" if is_uniform else "permissive"
        )
        result = shown_in_zone(result, time_zone)
        if not self._errors:
            return result
        index, first = next(iter(self._errors.items()))
        error = CallsError(f"{len(self._errors)} of {count} calls failed; call {index}: {first}")
        error.code, error.sqlstate = first.code, first.sqlstate
        error.errors, error.result = self._errors, result
        raise error

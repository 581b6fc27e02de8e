"""Reads what the server sends."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from gpuagg import _intervals, _types
from gpuagg._api import Message
from gpuagg._errors import Error


@dataclass(frozen=True)
class Execution:
    """How one request ran. `requests_in_launch` is of its last launch, and counts itself."""

    device: str
    requests_in_launch: int
    launches: int
    queue_seconds: float
    kernel_seconds: float


@dataclass(frozen=True)
class TableInfo:
    """A resident table. `columns` maps each name to its SQL type.

    With `order_by`, the rows are in `runs` sorted runs.
    """

    name: str
    columns: dict[str, str]
    rows: int
    device_rows: int
    host_bytes: int
    version: int
    put_time: datetime
    order_by: tuple[str, ...] = ()
    runs: int = 0


@dataclass(frozen=True)
class Description:
    """The SQL types of a query's $1, $2..., and the schema of its result."""

    parameters: list[str]
    result: pa.Schema


def decode_execution(message: Message) -> Execution:
    return Execution(
        device=message.device,
        requests_in_launch=message.requests_in_launch,
        launches=message.launches,
        queue_seconds=message.queue_nanoseconds / 1e9,
        kernel_seconds=message.kernel_nanoseconds / 1e9,
    )


def decode_table_info(message: Message) -> TableInfo:
    since_1970 = timedelta(microseconds=message.put_time_microseconds)
    return TableInfo(
        name=message.name,
        columns={field.name: str(_types.type_of_message(field)) for field in message.schema},
        rows=message.row_count,
        device_rows=message.device_row_count,
        host_bytes=message.host_bytes,
        version=message.version,
        put_time=datetime(1970, 1, 1, tzinfo=UTC) + since_1970,
        order_by=tuple(message.order_by),
        runs=message.run_count,
    )


def decode_schema(fields: Sequence[Message]) -> pa.Schema:
    return pa.schema((f.name, _types.result_type(_types.type_of_message(f))) for f in fields)


def decode_result(replies: Sequence[Message]) -> pa.Table:
    """Joins the parts of one answer."""
    if not replies or replies[-1].more:
        raise Error("the server ended the call without its result")
    if len(replies) == 1:
        return _decode_batch(replies[0].result)
    # A streamed result may end with a part that has no rows.
    batches = [reply.result for reply in replies if reply.result.row_count] or [replies[0].result]
    return pa.concat_tables(map(_decode_batch, batches))


def _decode_batch(batch: Message) -> pa.Table:
    rows = batch.row_count
    names, arrays = [], []
    for column in batch.columns:
        names.append(column.name)
        arrays.append(_decode_column(column, rows))
    return pa.Table.from_arrays(arrays, names)


def _decode_column(column: Message, rows: int) -> pa.Array:
    sql_type = _types.type_of_message(column)
    validity = column.validity
    buffers = [pa.py_buffer(validity) if validity else None, pa.py_buffer(column.values)]
    if sql_type.is_text:
        buffers.insert(1, pa.py_buffer(column.offsets))
    final_type = _types.result_type(sql_type)
    if sql_type.labels:
        labels = pa.array(sql_type.labels, pa.string())
        ranks = pc.index_in(pa.Array.from_buffers(pa.string(), rows, buffers), labels)
        return pa.DictionaryArray.from_arrays(ranks, labels, ordered=True)
    if sql_type in (_types.INTERVAL, _types.UUID):
        stored = pa.Array.from_buffers(_types.wire_type(sql_type), rows, buffers)
        if sql_type == _types.UUID:
            return pa.ExtensionArray.from_storage(final_type, stored)
        return _intervals.from_wire(stored, column.name)
    if sql_type.type == _types.NUMERIC_ID and sql_type.precision <= _types.NARROW_DIGITS:
        # Widened as whole numbers, which fit whatever the scale is.
        narrow = pa.Array.from_buffers(pa.int64(), rows, buffers)
        return narrow.cast(pa.decimal128(19, 0)).view(final_type)
    return pa.Array.from_buffers(final_type, rows, buffers)

"""Reads the parts of a streamed result in place.

A message object would copy each buffer twice: when it is parsed, and when the field is read. The
classes here have the fields of the messages that they stand for, and view the bytes that arrived.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from gpuagg import _api
from gpuagg._api import Message

# A shorter message is copied sooner than Python can step through it.
_MIN_VIEWED_BYTES = 128 << 10
_MIN_ALIGNMENT = 8
_VARINT = 0
_DELIMITED = 2


def _names_of(message: Message) -> dict[int, str]:
    return {each.number: each.name for each in message.DESCRIPTOR.fields}


_MANY_REPLY = _names_of(_api.AggregateManyReply)
_REPLY = _names_of(_api.AggregateReply)
_BATCH = _names_of(_api.Batch)
_COLUMN = _names_of(_api.Column)


class _NotAPartError(Exception):
    """The message holds something that only a message object can read."""


@dataclass(slots=True)
class _Column:
    name: str = ""
    type: int = 0
    precision: int = 0
    scale: int = 0
    labels: list[str] = field(default_factory=list)
    values: bytes | memoryview = b""
    validity: bytes | memoryview = b""
    offsets: bytes | memoryview = b""


@dataclass(slots=True)
class _Batch:
    row_count: int
    columns: list[_Column]


@dataclass(slots=True)
class _Part:
    id: int
    result: _Batch
    more = True
    call_indexes = ()
    call_errors = ()


def read_replies(message: bytes) -> Iterable[Message]:
    """The AggregateReplies in an AggregateManyReply."""
    if len(message) >= _MIN_VIEWED_BYTES:
        try:
            return [_read_part(reply) for _, _, reply in _fields(memoryview(message), _MANY_REPLY)]
        except _NotAPartError:
            pass
    replies: Iterable[Message] = _api.AggregateManyReply.FromString(message).replies
    return replies


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) >= 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
        at += 1
    return value | byte << shift, at + 1


def _fields(data: memoryview, names: dict[int, str]) -> Iterator[tuple[str, int, memoryview]]:
    """Yields the name of each field, and its number or else its bytes."""
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        if tag >> 3 not in names or tag & 7 not in (_VARINT, _DELIMITED):
            raise _NotAPartError
        number, start = _read_varint(data, at)
        at = start + number if tag & 7 == _DELIMITED else start
        yield names[tag >> 3], number, data[start:at]


def _read_part(reply: memoryview) -> _Part:
    fields = {name: (number, data) for name, number, data in _fields(reply, _REPLY)}
    if fields.keys() != {"id", "result", "more"}:
        raise _NotAPartError
    batch = _Batch(0, [])
    for name, number, data in _fields(fields["result"][1], _BATCH):
        if name == "row_count":
            batch.row_count = number
        else:
            batch.columns.append(_read_column(data))
    return _Part(fields["id"][0], batch)


def _read_column(encoded: memoryview) -> _Column:
    column = _Column()
    for name, number, data in _fields(encoded, _COLUMN):
        if name in ("values", "validity", "offsets"):
            is_aligned = pa.py_buffer(data).address % _MIN_ALIGNMENT == 0
            setattr(column, name, data if is_aligned else bytes(data))
        elif name in ("type", "precision", "scale"):
            setattr(column, name, number)
        elif name == "name":
            column.name = str(data, "utf-8")
        elif name == "labels":
            column.labels.append(str(data, "utf-8"))
        elif name not in ("padding", "enum_name"):
            raise _NotAPartError
    return column

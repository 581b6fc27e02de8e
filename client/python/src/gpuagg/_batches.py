"""Cuts and joins rows into batches that suit a message, and encodes them."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpuagg import _api, _types
from gpuagg._api import FieldEncoder, Part
from gpuagg._control import Control
from gpuagg._convert import InputColumn, convert
from gpuagg._types import SqlType

BATCH_BYTES = 4 << 20
# What a row of text is taken to need, until it has been measured.
_TEXT_BYTES = 8
# Bitmaps that are cut at a whole word need no shifting.
_WORD_ROWS = 64
_MAX_JOINED = 4096
# Smaller parts are copied sooner than the GIL changes hands.
_LARGE_PART_BYTES = 16 << 10
_PLAIN_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())

_COLUMNS = FieldEncoder(_api.Batch, "columns")
_VALUES = FieldEncoder(_api.Column, "values")
_VALIDITY = FieldEncoder(_api.Column, "validity")
_OFFSETS = FieldEncoder(_api.Column, "offsets")
_DICTIONARY = FieldEncoder(_api.Column, "dictionary")
_ENTRY_OFFSETS = FieldEncoder(_api.Dictionary, "offsets")
_ENTRY_VALUES = FieldEncoder(_api.Dictionary, "values")


class Rows(NamedTuple):
    """A batch of rows. It may have a length but no columns, as for count(*)."""

    length: int
    arrays: Sequence[pa.Array]

    def slice(self, start: int, length: int) -> "Rows":
        return Rows(length, [array.slice(start, length) for array in self.arrays])

    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays)


def join(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part.arrays for part in parts), strict=True)
    return Rows(sum(part.length for part in parts), [_concatenate(arrays) for arrays in columns])


def _concatenate(arrays: Sequence[pa.Array]) -> pa.Array:
    if any(array.type != arrays[0].type for array in arrays):
        # Text is the one form that every other can take.
        arrays = [array.cast(pa.large_string()) for array in arrays]
    return pa.concat_arrays(arrays)


def no_rows(columns: Sequence[InputColumn]) -> Rows:
    return Rows(0, [pa.array([], _types.wire_type(column.type)) for column in columns])


def converted(rows: Rows, columns: Sequence[InputColumn], first_row: int = 0) -> Rows:
    pairs = zip(rows.arrays, columns, strict=True)
    return Rows(rows.length, [convert(array, column, first_row) for array, column in pairs])


def rebatch(
    batches: Iterable[Rows], columns: Sequence[InputColumn], batch_bytes: int, control: Control
) -> Iterator[Rows]:
    """Converts the rows, and yields batches of about `batch_bytes`, and at most twice that."""
    waiting: list[Rows] = []
    size = 0
    for rows, rows_size in _cut(batches, columns, batch_bytes):
        control.check()
        if waiting and (size + rows_size > batch_bytes or len(waiting) == _MAX_JOINED):
            yield join(waiting)
            waiting, size = [], 0
        waiting.append(rows)
        size += rows_size
        if size > batch_bytes // 2:
            yield join(waiting)
            waiting, size = [], 0
    if waiting:
        yield join(waiting)


def _cut(
    batches: Iterable[Rows], columns: Sequence[InputColumn], batch_bytes: int
) -> Iterator[tuple[Rows, int]]:
    row_bytes = sum(
        _TEXT_BYTES if c.type.is_text else (_types.wire_type(c.type).bit_width + 7) // 8
        for c in columns
    )
    most_words = max(batch_bytes // max(row_bytes, 1) // _WORD_ROWS, 1)
    first_row = 0
    for batch in batches:
        step = _even_step(batch.length, most_words)
        for start in range(0, batch.length, step):
            rows = batch.slice(start, min(step, batch.length - start))
            yield from _halved(rows, columns, first_row + start, 2 * batch_bytes)
        first_row += batch.length


def _even_step(length: int, most_words: int) -> int:
    """Gives the rows of each piece, when `length` rows are cut into few pieces of like size.

    The server reads one message while it stores the last, so it would wait for the larger of the
    two each time if long and short ones took turns.
    """
    words = max(math.ceil(length / _WORD_ROWS), 1)
    return math.ceil(words / math.ceil(words / most_words)) * _WORD_ROWS


def _halved(
    rows: Rows, columns: Sequence[InputColumn], first_row: int, limit: int
) -> Iterator[tuple[Rows, int]]:
    # Converting may copy, so long text is cut first. A dictionary's size is known only afterwards.
    if rows.length == 1 or sum(map(_text_bytes, rows.arrays)) <= limit:
        ready = converted(rows, columns, first_row)
        size = ready.size()
        if size <= limit or rows.length == 1:
            yield ready, size
            return
        del ready
    half = rows.length // 2
    yield from _halved(rows.slice(0, half), columns, first_row, limit)
    yield from _halved(rows.slice(half, rows.length - half), columns, first_row + half, limit)


def _text_bytes(array: pa.Array) -> int:
    if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
        # Each view starts with its length. `nbytes` would count the text of the whole array.
        words = pa.Array.from_buffers(
            pa.uint32(), 4 * len(array), [None, array.buffers()[1]], 0, 4 * array.offset
        )
        lengths = pc.list_element(pa.FixedSizeListArray.from_arrays(words, 4), 0)
        return int(pc.sum(lengths).as_py())
    return int(array.nbytes) if array.type in _PLAIN_TEXT else 0


def to_message(parts: Sequence[Part]) -> bytes:
    """Like b"".join, but without the GIL, so that gRPC sends the previous message meanwhile."""
    size = sum(map(len, parts))
    if size < len(parts) * _LARGE_PART_BYTES:
        return b"".join(parts)
    message = io.BytesIO(bytes(size))
    writer = pa.FixedSizeBufferWriter(pa.py_buffer(message.getbuffer()))
    for part in parts:
        writer.write(part)
    # With no view left, getvalue() gives the stream's own bytes and not a copy.
    del writer
    return message.getvalue()


def encode_batch(rows: Rows, columns: Sequence[InputColumn]) -> list[Part]:
    """Encodes a Batch message. REQUIRES: the rows have been converted."""
    parts = [_api.Batch(row_count=rows.length).SerializeToString()]
    for array, column in zip(rows.arrays, columns, strict=True):
        parts += _COLUMNS(encode_column(array, column.name, column.type))
    return parts


def encode_column(array: pa.Array, name: str, sql_type: SqlType) -> list[Part]:
    """Encodes a Column message."""
    parts = [_column_header(name, sql_type)]
    length = len(array)
    if length == 0:
        return parts
    kind = array.type
    if kind == _types.wire_type(sql_type) and not sql_type.is_text:
        parts += _VALUES([_bits(array, 1) if sql_type == _types.BOOL else _words(array, length)])
    elif not sql_type.is_text:
        nulls = pc.indices_nonzero(array.is_null()).to_pylist()
        texts = {"texts": array.fill_null("").to_pylist(), "null_rows": nulls}
        return [*parts, _api.Column(list=texts).SerializeToString()]
    elif pa.types.is_dictionary(kind):
        offsets, values = _strings(array.dictionary)
        parts += _VALUES([_words(array.indices, length)])
        parts += _DICTIONARY(_ENTRY_OFFSETS([offsets]) + _ENTRY_VALUES([values]))
    else:
        offsets, values = _strings(array)
        parts += _OFFSETS([offsets]) + _VALUES([values])
    if array.null_count:
        parts += _VALIDITY([_bits(array, 0)])
    return parts


@lru_cache(maxsize=4096)
def _column_header(name: str, sql_type: SqlType) -> bytes:
    return bytes(_api.Column(name=name, **sql_type._asdict()).SerializeToString())


def _words(array: pa.Array, count: int) -> Part:
    width = array.type.byte_width
    return array.buffers()[1].slice(array.offset * width, count * width)


def _bits(array: pa.Array, buffer: int) -> Part:
    bits, offset, length = array.buffers()[buffer], array.offset, len(array)
    if offset % 8:
        shifted = pa.concat_arrays(
            [pa.Array.from_buffers(pa.bool_(), length, [None, bits], 0, offset)]
        )
        bits, offset = shifted.buffers()[1], 0
    return bits.slice(offset // 8, (length + 7) // 8)


def _strings(array: pa.Array) -> tuple[Part, Part]:
    """Gives 32-bit offsets that start at 0, and the bytes that they cut."""
    if len(array) == 0:
        return bytes(4), b""
    _, offset_buffer, values = array.buffers()
    width = pa.int64() if pa.types.is_large_string(array.type) else pa.int32()
    offsets = pa.Array.from_buffers(width, len(array) + 1, [None, offset_buffer], 0, array.offset)
    start, end = offsets[0].as_py(), offsets[-1].as_py()
    if start:
        offsets = pc.subtract(offsets, offsets[0])
    text = values.slice(start, end - start) if end > start else b""
    return _words(offsets.cast(pa.int32()), len(offsets)), text

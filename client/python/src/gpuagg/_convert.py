"""Turns an Arrow array into one that has a SQL type's layout, and loses nothing unasked."""

from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpuagg import _intervals, _types
from gpuagg._errors import DataError, column_error
from gpuagg._types import SqlType

_TEXT = pa.large_string()
_INDEX = pa.int32()
# Holds any value that a numeric does, at any scale.
_WIDE_DECIMAL = pa.decimal256(76, 38)
_UINT64_DIGITS = 20
_INTEGERS = (_types.INT2, _types.INT4, _types.INT8)
_FLOATS = (_types.FLOAT4, _types.FLOAT8)
_TIMES = (_types.DATE, _types.TIMESTAMP, _types.TIMESTAMPTZ)


class InputColumn(NamedTuple):
    """A column of the input, as it is to be sent."""

    position: int
    name: str
    type: SqlType
    # The user chose the type, so values are read as a cast reads them, which may round.
    is_declared: bool = False


class _UnrelatedTypesError(Exception):
    pass


def convert(array: pa.Array, column: InputColumn, first_row: int) -> pa.Array:
    """Gives the type's own layout, or text: plain, with a dictionary, or for the server to read.

    `first_row` is the array's place in the input, for errors.
    """
    if array.type == _types.wire_type(column.type) and not (
        column.type in _TIMES and _has_infinities(array)
    ):
        return array
    try:
        return _convert(array, column)
    except (_UnrelatedTypesError, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        advice = "" if column.is_declared else " unless it is declared so"
        raise column_error(
            column.name,
            f"{array.type} cannot be read as {column.type}{advice}",
            suggests_type=not column.is_declared,
        ) from None
    except pa.ArrowInvalid:
        raise _conversion_error(array, column, first_row) from None


def _convert(array: pa.Array, column: InputColumn) -> pa.Array:
    target = _types.TEXT if column.type.is_text else column.type
    if target == _types.UUID and getattr(array.type, "extension_name", None) == "arrow.uuid":
        return array.storage
    if (
        target == _types.TEXT
        and pa.types.is_dictionary(array.type)
        and _types.natural_type(array.type) == target
    ):
        return _text_dictionary(array)
    array = _decoded(array)
    if array.null_count == len(array):
        return pa.nulls(len(array), _types.wire_type(target))
    natural = _types.natural_type(array.type)
    if natural in _TIMES and _has_infinities(array):
        return _convert_with_infinities(array, column)
    if natural == target == _types.TEXT:
        return array.cast(_TEXT)
    if natural in _TIMES and target in _TIMES:
        return _convert_time(array, column)
    if natural == _types.INTERVAL:
        if target != natural:
            raise _UnrelatedTypesError
        return _intervals.to_wire(array, may_round=column.is_declared)
    if natural == target == _types.TIME:
        return array.cast(_types.wire_type(target), safe=not column.is_declared)
    if natural == target and target.type != _types.NUMERIC_ID:
        return array.cast(_types.wire_type(target))
    if _is_number(natural) and _is_number(target):
        return _convert_number(array, column)
    if not column.is_declared:
        raise _UnrelatedTypesError
    if natural == _types.BOOL and target in _INTEGERS:
        return array.cast(_types.wire_type(target))
    if natural == _types.TIMESTAMPTZ:
        array = array.view(pa.timestamp(array.type.unit, "UTC"))
    return _as_text(array)


def _is_number(sql_type: SqlType | None) -> bool:
    return sql_type is not None and (
        sql_type in _INTEGERS or sql_type in _FLOATS or sql_type.type == _types.NUMERIC_ID
    )


def _as_text(array: pa.Array) -> pa.Array:
    if pa.types.is_decimal(array.type):
        # Arrow would write the small ones with an exponent.
        return pa.array([None if v is None else f"{v:f}" for v in array.to_pylist()], _TEXT)
    return array.cast(_TEXT)


def _decoded(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        values = _decoded(array.dictionary)
        if pa.types.is_string_view(values.type) or pa.types.is_binary_view(values.type):
            values = values.cast(pa.large_binary())
        return values.take(array.indices)
    if pa.types.is_run_end_encoded(array.type):
        return _decoded(pc.run_end_decode(array))
    match getattr(array.type, "extension_name", None):
        case "arrow.bool8":
            return array.storage.cast(pa.bool_())
        case "arrow.json":
            return array.storage
        case "arrow.uuid":
            return pa.array([None if v is None else str(v) for v in array.to_pylist()], _TEXT)
    return array.cast(pa.float32()) if pa.types.is_float16(array.type) else array


def _text_dictionary(array: pa.Array) -> pa.Array:
    indexes = array.indices.cast(_INDEX)
    entries = _decoded(array.dictionary).cast(_TEXT)
    if entries.null_count:
        indexes = pc.if_else(entries.is_valid().take(indexes), indexes, None)
    # Otherwise each small slice of a large column would be sent with the whole dictionary.
    if entries.nbytes > 4096 + indexes.nbytes // 4:
        used = pc.unique(indexes).drop_null()
        indexes, entries = pc.index_in(indexes, used), entries.take(used)
    if entries.null_count:
        entries = entries.fill_null("")
    return pa.DictionaryArray.from_arrays(indexes, entries)


def _counts(times: pa.Array) -> tuple[pa.Array, int]:
    """Returns the stored integers, and the greatest integer of their width."""
    bits = times.type.bit_width
    return times.view(pa.int32() if bits == 32 else pa.int64()), (1 << (bits - 1)) - 1


def _has_infinities(times: pa.Array) -> bool:
    """Whether a value is infinite, as gpuagg writes that or as DuckDB does.

    DuckDB's -infinity is one above gpuagg's. In nanoseconds both are ordinary times.
    """
    if getattr(times.type, "unit", None) == "ns" or times.null_count == len(times):
        return False
    counts, infinity = _counts(times)
    return any(abs(bound.as_py()) >= infinity for bound in pc.min_max(counts).values())


def _convert_with_infinities(times: pa.Array, column: InputColumn) -> pa.Array:
    counts, infinity = _counts(times)
    is_high, is_low = pc.equal(counts, infinity), pc.less_equal(counts, -infinity)
    # Zero stands in for the infinities, since NULLs alone would convert to any type.
    zero = pa.scalar(0, counts.type)
    finite = _convert(pc.if_else(pc.or_(is_high, is_low), zero, counts).view(times.type), column)
    if finite.type == _TEXT:
        ends = pa.array(["infinity", "-infinity"], _TEXT)
    else:
        counts, infinity = _counts(finite)
        ends = pa.array([infinity, -infinity - 1], counts.type).view(finite.type)
    return pc.if_else(is_high, ends[0], pc.if_else(is_low, ends[1], finite))


def _convert_time(array: pa.Array, column: InputColumn) -> pa.Array:
    target = _types.wire_type(column.type)
    is_timestamp = pa.types.is_timestamp(array.type)
    has_zone = is_timestamp and bool(array.type.tz)
    if has_zone != (column.type == _types.TIMESTAMPTZ) and not column.is_declared:
        raise _UnrelatedTypesError
    if not is_timestamp:
        # Arrow's cast from date64 wraps around, where the one from a timestamp is checked below.
        array = array.cast(pa.timestamp("ms"))
    array = array.view(pa.timestamp(array.type.unit))
    if array.type.unit == "ns" and column.is_declared:
        array = pc.floor_temporal(array, unit="microsecond")
    array = array.cast(pa.timestamp("us"))
    if column.type != _types.DATE:
        return array.view(target)
    days = array.cast(target)
    if not column.is_declared:
        _check_equal(days.cast(array.type), array)
    return days


def _convert_number(array: pa.Array, column: InputColumn) -> pa.Array:
    target = _types.wire_type(column.type)
    from_decimal = pa.types.is_decimal(array.type)
    from_float = pa.types.is_floating(array.type)
    if column.type in _INTEGERS:
        return array.cast(target)
    if column.type in _FLOATS:
        if not from_decimal:
            with suppress(pa.ArrowInvalid):
                floats = array.cast(target)
                if from_float:
                    _check_equal(floats.cast(array.type), array)
                return floats
        if not column.is_declared:
            raise pa.ArrowInvalid
        # From text the rounding is correct, and the server refuses what is too large.
        return array.cast(_TEXT) if from_float else array.cast(_TEXT).cast(target)
    try:
        if from_decimal or (not from_float and target.precision - target.scale >= _UINT64_DIGITS):
            return array.cast(target)
        # A float stands for its shortest digits: 0.1, not 0.1000000000000000055.
        return (array.cast(_TEXT) if from_float else array).cast(_WIDE_DECIMAL).cast(target)
    except pa.ArrowInvalid:
        if not column.is_declared:
            raise
    return array.cast(_TEXT)


def _check_equal(left: pa.Array, right: pa.Array) -> None:
    # NaN differs from itself, and is kept.
    if pc.any(pc.and_(pc.not_equal(left, right), pc.equal(right, right))).as_py():
        raise pa.ArrowInvalid


def _conversion_error(array: pa.Array, column: InputColumn, first_row: int) -> DataError:
    """Makes the error for the first value that does not convert, which it finds by halving."""
    while len(array) > 1:
        half = len(array) // 2
        try:
            _convert(array[:half], column)
        except pa.ArrowInvalid:
            array = array[:half]
        else:
            array, first_row = array[half:], first_row + half
    array = _decoded(array)
    place = f"row {first_row + 1}"
    try:
        is_interval = pa.types.is_interval(array.type)
        value = array[0].as_py() if is_interval else _as_text(array)[0].as_py()
    except pa.ArrowInvalid:
        return column_error(column.name, f"{place} is not UTF-8 text")
    problem = f"{place} has {value}, which {column.type} cannot hold"
    if column.is_declared:
        return column_error(column.name, problem)
    if pa.types.is_timestamp(array.type) and array.type.unit == "ns" and column.type != _types.DATE:
        advice = f"declare the column as {column.type} to drop its nanoseconds"
    else:
        advice = "declare the column's type to have it rounded"
    return column_error(column.name, f"{problem} exactly; {advice}", suggests_type=True)

"""The values of $1, $2..., for one call or for many."""

import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from gpuagg import _api, _batches, _types
from gpuagg._api import Part
from gpuagg._control import Control
from gpuagg._convert import InputColumn
from gpuagg._errors import OptionError
from gpuagg._inputs import is_table, open_source
from gpuagg._source import Source
from gpuagg._types import SqlType

_NONE = type(None)
_PLAIN = {_NONE, bool, int, float, str}


class Parameters:
    """A column for each parameter, with a row for each call."""

    def __init__(self, count: int, types: Sequence[SqlType], columns: Sequence[Any]) -> None:
        self.count = count
        self.types = tuple(types)
        # Each is a converted Arrow array, or a list that suits a ValueList.
        self._columns = columns

    def encode(
        self, field_encoder: _api.FieldEncoder, start: int = 0, count: int = 1
    ) -> list[Part]:
        parts: list[Part] = []
        for sql_type, column in zip(self.types, self._columns, strict=True):
            values = column[start : start + count]
            if isinstance(values, list):
                parts += field_encoder([_encode_list(values, sql_type)])
            else:
                parts += field_encoder(_batches.encode_column(values, "", sql_type))
        return parts


NO_PARAMETERS = Parameters(1, (), ())


def for_one_call(values: Sequence[object]) -> Parameters:
    if isinstance(values, str | bytes | Mapping | Set) or not hasattr(values, "__len__"):
        raise OptionError("params must be a sequence, with the value of $1 first")
    return _of_columns(1, [[value] for value in values]) if len(values) else NO_PARAMETERS


def for_many_calls(calls: object) -> Parameters:
    """Takes a table whose columns are the parameters, or a sequence of values for each call."""
    if is_table(calls):
        return _of_table(open_source(calls))
    if isinstance(calls, str | bytes) or not isinstance(calls, Iterable):
        raise OptionError("params must be a table, or hold a sequence of values for each call")
    rows = list(calls.tolist() if hasattr(calls, "tolist") else calls)
    if not all(issubclass(kind, tuple | list) for kind in set(map(type, rows))):
        raise OptionError("params must hold a tuple or a list for each call, as in [(1,), (2,)]")
    widths = set(map(len, rows))
    if len(widths) > 1:
        raise OptionError("every call must have the same number of parameters")
    return _of_columns(len(rows), [[row[i] for row in rows] for i in range(max(widths, default=0))])


def literal_text(value: object) -> str | None:
    """Writes a value as the text of a PostgreSQL literal, or None for NULL."""
    plain = _plain(value)
    return None if plain is None else _text(plain, "a bound")


def _of_table(source: Source) -> Parameters:
    columns = []
    for i, name in enumerate(source.names):
        is_null = pa.types.is_null(source.arrow_type(i))
        columns.append(InputColumn(i, name, _types.TEXT if is_null else source.sql_type(i)))
    batches = list(
        _batches.rebatch(source.read(columns), columns, _batches.BATCH_BYTES, Control(None))
    )
    rows = _batches.join(batches) if batches else _batches.no_rows(columns)
    return Parameters(rows.length, [column.type for column in columns], rows.arrays)


def _of_columns(count: int, columns: Sequence[list[Any]]) -> Parameters:
    typed = [_typed(values, f"parameter ${n}") for n, values in enumerate(columns, 1)]
    return Parameters(count, [sql_type for sql_type, _ in typed], [values for _, values in typed])


def _typed(values: list[Any], role: str) -> tuple[SqlType, list[Any]]:
    """Types values as SQL types their literals."""
    kinds = set(map(type, values))
    if not kinds <= _PLAIN:
        values = [_plain(value) for value in values]
        kinds = set(map(type, values))
    present = [value for value in values if value is not None] if _NONE in kinds else values
    kinds.discard(_NONE)
    if kinds <= {str}:
        return _types.TEXT, values
    if kinds == {bool}:
        return _types.BOOL, values
    if kinds == {int}:
        magnitude = max(max(present), -1 - min(present))
        if magnitude < 1 << 63:
            return _types.INT4 if magnitude < 1 << 31 else _types.INT8, values
    elif kinds <= {int, float} and all(type(v) is float or abs(v) <= 1 << 53 for v in present):
        return _types.FLOAT8, values
    return _type_of_texts(present), [None if v is None else _text(v, role) for v in values]


def _type_of_texts(values: Sequence[Any]) -> SqlType:
    """The type of values that are sent as text. TEXT lets the server infer it from the SQL."""
    if all(isinstance(value, datetime) for value in values):
        zoned = {value.utcoffset() is not None for value in values}
        if len(zoned) == 1:
            return _types.TIMESTAMPTZ if zoned.pop() else _types.TIMESTAMP
    elif all(type(value) is date for value in values):
        return _types.DATE
    elif all(type(v) is int or (isinstance(v, Decimal) and v.is_finite()) for v in values):
        decimals = [Decimal(value) for value in values]
        scale = max(0, *(-int(value.as_tuple().exponent) for value in decimals))
        whole_digits = max(0, *(value.adjusted() + 1 for value in decimals))
        for precision in (_types.NARROW_DIGITS, _types.MAX_DIGITS):
            if whole_digits + scale <= precision:
                return _types.numeric(precision, scale)
    return _types.TEXT


def _plain(value: Any) -> Any:
    """Unwraps the scalars of NumPy, pandas and Arrow, and the members of enums."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, pa.Scalar):
        return _plain(value.as_py())
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value.to_pylist()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m"):
        # For nanoseconds, tolist gives bare integers.
        if value.ndim:
            return [_plain(element) for element in value]
        return str(value) if value.dtype.kind == "M" and value == value else _duration(value)
    if hasattr(value, "tolist") or hasattr(value, "to_list"):
        plain = value.tolist() if hasattr(value, "tolist") else value.to_list()
        return float(plain) if type(plain) is type(value) else plain
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, float) else value


def _duration(value: Any) -> Any:
    return value.astype("timedelta64[us]").tolist() if value == value else None


def _text(value: Any, role: str) -> str:
    if isinstance(value, datetime):
        if getattr(value, "nanosecond", 0):
            raise OptionError(f"{role} has nanoseconds, which a timestamp cannot hold")
        return str(value if value.utcoffset() is None else value.astimezone(UTC))
    if isinstance(value, timedelta):
        # A day is 24 hours in UTC.
        return f"{value.days} days +{value.seconds}.{value.microseconds:06} seconds"
    if isinstance(value, pa.MonthDayNano):
        if value.nanoseconds % 1000:
            raise OptionError(f"{role} has nanoseconds, which an interval cannot hold")
        return f"{value.months} mons {value.days:+} days {value.nanoseconds // 1000:+} us"
    if isinstance(value, list | tuple | Set | range):
        return "{" + ",".join(_element(_plain(element), role) for element in value) + "}"
    if isinstance(value, str | int | float | Decimal | date | time | UUID):
        return str(value)
    raise OptionError(f"{role} is of type {type(value).__name__}, which has no SQL type")


def _element(value: Any, role: str) -> str:
    if value is None:
        return "NULL"
    return '"' + _text(value, role).replace("\\", "\\\\").replace('"', '\\"') + '"'


_LISTS = {
    _types.BOOL: ("bools", False),
    _types.INT4: ("ints", 0),
    _types.INT8: ("ints", 0),
    _types.FLOAT8: ("floats", 0.0),
}


def _encode_list(values: list[Any], sql_type: SqlType) -> bytes:
    column = _api.Column(type=sql_type.type, precision=sql_type.precision, scale=sql_type.scale)
    field, filler = _LISTS.get(sql_type, ("texts", ""))
    if None in values:
        column.list.null_rows.extend(row for row, value in enumerate(values) if value is None)
        values = [filler if value is None else value for value in values]
    try:
        getattr(column.list, field).extend(values)
    except UnicodeError:
        raise OptionError("a parameter is not valid Unicode text") from None
    return bytes(column.SerializeToString())

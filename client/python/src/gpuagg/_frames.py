"""Inputs that are in memory. None of their libraries is imported."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuagg._batches import Rows
from gpuagg._convert import InputColumn
from gpuagg._errors import DataError, column_error
from gpuagg._source import SMALL_ROWS, Source, aligned
from gpuagg._types import MAX_DIGITS


class ArrowTable(Source):
    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        self._table = table
        self.is_small = table.num_rows <= SMALL_ROWS

    def _read_names(self) -> Sequence[str]:
        return list(self._table.schema.names)

    def arrow_type(self, position: int) -> pa.DataType:
        return _type_of(self._table.column(position))

    def categories(self, position: int) -> pa.Array | None:
        return _categories_of(self._table.column(position))

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        table = self._table
        return aligned(table.num_rows, [table.column(column.position) for column in columns])


class _Frame(Source):
    """Columns that become Arrow's one at a time."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._arrays: dict[int, pa.Array | pa.ChunkedArray] = {}
        self.is_small = length <= SMALL_ROWS

    @abstractmethod
    def _to_arrow(self, position: int) -> pa.Array | pa.ChunkedArray: ...

    def _array(self, position: int) -> pa.Array | pa.ChunkedArray:
        if position not in self._arrays:
            try:
                self._arrays[position] = self._to_arrow(position)
            except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
                problem = f"its values do not make one type: {error}"
                raise column_error(self.names[position], problem) from None
        return self._arrays[position]

    def arrow_type(self, position: int) -> pa.DataType:
        return _type_of(self._array(position))

    def categories(self, position: int) -> pa.Array | None:
        return _categories_of(self._array(position))

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        return aligned(self._length, [self._array(column.position) for column in columns])


class Columns(_Frame):
    """A mapping from names to lists, arrays or series."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self._names = [_name_of(label) for label in columns]
        self._values = list(columns.values())
        for name, values in zip(self._names, self._values, strict=True):
            if isinstance(values, str | bytes | Mapping | Set) or not hasattr(values, "__len__"):
                raise column_error(name, "it must be a list, an array or a series")
        lengths = set(map(len, self._values))
        if len(lengths) > 1:
            raise DataError(f"the columns have from {min(lengths)} to {max(lengths)} rows")
        super().__init__(max(lengths, default=0))

    def _read_names(self) -> Sequence[str]:
        return self._names

    def _to_arrow(self, position: int) -> pa.Array | pa.ChunkedArray:
        values = self._values[position]
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return values
        library = type(values).__module__.partition(".")[0]
        if library == "polars":
            return _of_polars(values)
        return _of_values(values, nan_is_null=library == "pandas")


class PandasFrame(_Frame):
    """The named levels of the index are columns too, after the others."""

    def __init__(self, frame: Any) -> None:
        super().__init__(len(frame))
        self._frame = frame
        self._names = [_name_of(label) for label in frame.columns]
        self._levels = []
        for level, label in enumerate(frame.index.names):
            if label is not None and _name_of(label) not in self._names:
                self._levels.append(level)
                self._names.append(_name_of(label))

    def _read_names(self) -> Sequence[str]:
        return self._names

    def _to_arrow(self, position: int) -> pa.Array | pa.ChunkedArray:
        past_columns = position - len(self._frame.columns)
        if past_columns >= 0:
            values = self._frame.index.get_level_values(self._levels[past_columns])
        else:
            values = self._frame.iloc[:, position]
        return _of_values(values, nan_is_null=True)


class PolarsFrame(_Frame):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame.height)
        self._frame = frame

    def _read_names(self) -> Sequence[str]:
        return list(self._frame.columns)

    def _to_arrow(self, position: int) -> pa.ChunkedArray:
        return _of_polars(self._frame.to_series(position))


def _categories_of(column: pa.Array | pa.ChunkedArray) -> pa.Array | None:
    """The dictionary of an ordered categorical, if all its chunks have the same one."""
    if not getattr(column.type, "ordered", False):
        return None
    entries = [chunk.dictionary for chunk in getattr(column, "chunks", [column])]
    if not entries or not len(entries[0]) or any(e != entries[0] for e in entries[1:]):
        return None
    return entries[0]


def _type_of(column: pa.Array | pa.ChunkedArray) -> pa.DataType:
    """A column's type, less the ordered flag of categories that are in ascending order anyway."""
    kind = column.type
    if (values := _categories_of(column)) is None:
        return kind
    with suppress(pa.ArrowNotImplementedError):
        if pa.types.is_string_view(values.type):
            values = values.cast(pa.large_string())
        if pc.all(pc.less(values[:-1], values[1:]), skip_nulls=False, min_count=0).as_py():
            return pa.dictionary(kind.index_type, kind.value_type)
    return kind


def _name_of(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return "_".join(filter(None, map(str, parts))).encode(errors="replace").decode()


def _of_polars(series: Any) -> pa.ChunkedArray:
    kind = str(series.dtype)
    if kind == "Object":
        # The Arrow form of such a series holds memory addresses.
        return _of_values(series.to_list(), nan_is_null=False)
    if kind in ("Int128", "UInt128"):
        # Arrow has no such type.
        return pa.chunked_array(series.cast(str)).cast(pa.decimal256(39, 0))
    return pa.chunked_array(series)


def _of_values(values: Any, *, nan_is_null: bool) -> pa.Array | pa.ChunkedArray:
    dtype = getattr(values, "dtype", None)
    if str(dtype).startswith("Sparse"):
        values = values.to_numpy()
    elif getattr(dtype, "byteorder", None) == ">":
        values = values.astype(values.dtype.newbyteorder("="))
    try:
        array = pa.array(values, from_pandas=nan_is_null)
    except OverflowError:
        # Some are whole numbers past 64 bits.
        array = pa.array(values, pa.decimal128(MAX_DIGITS, 0), from_pandas=nan_is_null)
    if pa.types.is_temporal(array.type) and (dtype is None or str(dtype) == "object"):
        _check_times(values, array)
    return array


def _check_times(values: Any, array: pa.Array | pa.ChunkedArray) -> None:
    """Refuses a mix of time types, which Arrow would silently convert to the first object's."""
    kinds = set()
    for value, is_valid in zip(values, array.is_valid().to_pylist(), strict=True):
        if not is_valid:
            continue
        if isinstance(value, datetime):
            kinds.add("timestamps" if value.tzinfo is None else "timestamps with a zone")
            if getattr(value, "nanosecond", 0) and getattr(array.type, "unit", "") != "ns":
                raise ValueError(f"{value} has nanoseconds")
        else:
            kinds.add("dates" if isinstance(value, date) else type(value).__name__)
    if len(kinds) > 1:
        raise ValueError("it mixes " + " and ".join(sorted(kinds)))

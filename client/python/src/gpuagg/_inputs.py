"""Recognises each kind of input, and joins one that comes in parts."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from gpuagg import _types
from gpuagg._batches import Rows
from gpuagg._column_uses import check_uses
from gpuagg._convert import InputColumn
from gpuagg._errors import DataError, OptionError, column_error
from gpuagg._files import Files
from gpuagg._frames import ArrowTable, Columns, PandasFrame, PolarsFrame
from gpuagg._lazy import lazy
from gpuagg._readers import ArrowDataset, ArrowStream, DuckDbRelation, PolarsLazyFrame
from gpuagg._source import Source, position_in


def open_source(data: Any) -> Source:
    """Wraps any kind of input as a Source. It neither reads the input nor blocks."""
    if isinstance(data, Source):
        return data
    if isinstance(data, pa.Table | pa.RecordBatch):
        return ArrowTable(data)
    if isinstance(data, str | os.PathLike):
        return Files([data])
    if isinstance(data, Mapping):
        return Columns(data)
    if _is(data, "pandas", "DataFrame"):
        return PandasFrame(data)
    if _is(data, "polars", "DataFrame"):
        return PolarsFrame(data)
    if _is(data, "pandas", "Series") or _is(data, "polars", "Series"):
        return open_source(data.to_frame())
    if _is(data, "polars", "LazyFrame"):
        return PolarsLazyFrame(data)
    if _is(data, "duckdb", "DuckDBPyRelation"):
        return DuckDbRelation(data)
    if _is(data, "pyarrow.dataset", "Dataset"):
        return ArrowDataset(data)
    if _is(data, "pyspark.sql", "DataFrame"):
        raise OptionError("give a Spark DataFrame to gpuagg.spark.aggregate")
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowStream(data)
    if hasattr(data, "__arrow_c_array__"):
        try:
            return ArrowTable(pa.record_batch(data))
        except pa.ArrowException as error:
            raise DataError(f"the input is not a table: {error}") from error
    if isinstance(data, Iterable) and not isinstance(data, bytes) and not hasattr(data, "readline"):
        return _Parts(data)
    raise OptionError(
        f"data is of type {type(data).__name__}; give a table, an Arrow stream, a mapping of "
        "columns, or the path of a Parquet or Arrow file"
    )


def is_table(data: object) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__")


def _is(data: object, module: str, name: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


class _Parts(Source):
    """Paths, or tables of any kind, one after another. The first table gives the types."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self._parts = parts
        self._latest: Source | None = None

    def close(self) -> None:
        if self._latest:
            self._latest.close()

    @lazy
    def _opened(self) -> tuple[Source, Iterator[Any]]:
        rest = iter(self._parts)
        first = next(rest, None)
        if first is None:
            raise DataError("the input is empty, so it has no columns")
        if isinstance(first, str | os.PathLike):
            self._parts = [Files([first, *rest])]
            return self._parts[0], iter(())
        if not is_table(first):
            raise OptionError(f"data holds a {type(first).__name__}, not a table or a path")
        self._latest = open_source(first)
        return self._latest, rest

    def _read_names(self) -> Sequence[str]:
        return self._opened[0].names

    def arrow_type(self, position: int) -> pa.DataType:
        return self._opened[0].arrow_type(position)

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        first, rest = self._opened
        try:
            for rows in first.read(columns):
                self.can_repeat = first.can_repeat
                yield rows
        except Exception:
            self.can_repeat = first.can_repeat
            raise
        if isinstance(self._parts, Sequence):
            rest = itertools.islice(self._parts, 1, None)
        else:
            self.can_repeat = False
        for number, data in enumerate(rest, 2):
            part = self._latest = open_source(data)
            self.can_repeat &= isinstance(part, ArrowTable | Columns | PandasFrame | PolarsFrame)
            holder = f"part {number} of the input"
            own = [
                c._replace(position=position_in(part.names, self.names[c.position], holder))
                for c in columns
            ]
            for column, in_part in zip(columns, own, strict=True):
                self._check_alike(column, part.arrow_type(in_part.position), holder)
            yield from part.read(own)

    def _check_alike(self, column: InputColumn, later: pa.DataType, holder: str) -> None:
        """Refuses an order or a zone that the first part lacks, as the SQL was checked by that."""
        first = self.arrow_type(column.position)
        if column.is_declared:
            check_uses(column, later, None)
            return
        for trait in (_types.is_ordered, _types.local_zone):
            if trait(later) and not trait(first):
                problem = f"it is {later} in {holder}, but {first} before that; declare its type"
                raise column_error(column.name, problem, suggests_type=True)

"""What the rest of the client knows about an input."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import pyarrow as pa

from gpuagg import _types
from gpuagg._batches import Rows
from gpuagg._convert import InputColumn
from gpuagg._errors import column_error
from gpuagg._lazy import lazy
from gpuagg._types import SqlType

SMALL_ROWS = 4096
# The server's limits for an enum.
_MAX_LABELS = 4096
_MAX_LABEL_BYTES = 64 << 10


class Source(ABC):
    """An input. Columns are read on demand, so a bad one fails only the queries that use it."""

    # Whether it is in memory and has at most SMALL_ROWS, so an event loop may read it.
    is_small = False
    # Whether `read` can still start from the first row.
    can_repeat = True

    @lazy
    def names(self) -> tuple[str, ...]:
        return tuple(self._read_names())

    @abstractmethod
    def _read_names(self) -> Sequence[str]: ...

    @abstractmethod
    def arrow_type(self, position: int) -> pa.DataType:
        """Raises DataError if the column has none."""

    @abstractmethod
    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        """Gives these columns, not yet converted. Their types may differ from batch to batch."""

    def categories(self, position: int) -> pa.Array | None:
        """An ordered categorical's values, in their order, if all are known before it is read."""
        return None

    def enum_type(self, position: int) -> SqlType | None:
        """The enum that has the categories' order, if they are texts and an enum holds them."""
        categories = self.categories(position)
        if categories is None or not 0 < len(categories) <= _MAX_LABELS:
            return None
        labels = categories.to_pylist()
        if not all(isinstance(label, str) and "\0" not in label for label in labels):
            return None
        size = sum(len(text.encode()) + 1 for text in (self.names[position], *labels))
        return _types.enum(labels) if size <= _MAX_LABEL_BYTES else None

    def close(self) -> None:  # noqa: B027
        """Ends a `read` that was cut short. It is safe to call more than once."""

    def sql_type(self, position: int) -> SqlType:
        arrow_type = self.arrow_type(position)
        if natural := _types.natural_type(arrow_type):
            return natural
        raise column_error(self.names[position], f"gpuagg has no type for {arrow_type}")


def rows_of(table: pa.Table | pa.RecordBatch) -> Iterator[Rows]:
    if isinstance(table, pa.RecordBatch) or table.num_columns == 0:
        yield Rows(table.num_rows, table.columns)
        return
    for batch in table.to_reader():
        yield Rows(batch.num_rows, batch.columns)


def aligned(length: int, columns: Sequence[pa.Array | pa.ChunkedArray]) -> Iterator[Rows]:
    """Cuts whole columns wherever one of them starts a new chunk."""
    arrays = [
        column.chunk(0)
        if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1
        else column
        for column in columns
    ]
    if any(isinstance(array, pa.ChunkedArray) for array in arrays):
        yield from rows_of(pa.Table.from_arrays(arrays, [""] * len(arrays)))
    else:
        yield Rows(length, arrays)


def position_in(names: Sequence[str], name: str, holder: str) -> int:
    """Finds a column in one part of the input, whose order may be its own."""
    if names.count(name) != 1:
        raise column_error(name, f"{holder} {'has it twice' if name in names else 'lacks it'}")
    return names.index(name)

"""Inputs whose rows another library makes, batch by batch, as they are read."""

import itertools
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from gpuagg import _types
from gpuagg._batches import Rows
from gpuagg._convert import InputColumn
from gpuagg._errors import DataError
from gpuagg._frames import PolarsFrame
from gpuagg._lazy import lazy
from gpuagg._source import Source, rows_of

# A stream's first batches are kept, so that a short one can be sent again.
_KEPT_BYTES = 64 << 20
_BATCH_OVERHEAD_BYTES = 4096


class ArrowStream(Source):
    """Anything that offers an Arrow stream. It is opened once, since it may not repeat."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._kept: deque[pa.RecordBatch] = deque()
        self._kept_bytes = 0

    @lazy
    def _reader(self) -> pa.RecordBatchReader:
        if isinstance(self._data, pa.RecordBatchReader):
            return self._data
        try:
            return pa.RecordBatchReader.from_stream(self._data)
        except pa.ArrowException as error:
            raise DataError(f"the input is not a stream of tables: {error}") from error

    def _read_names(self) -> Sequence[str]:
        return list(self._reader.schema.names)

    def arrow_type(self, position: int) -> pa.DataType:
        return self._reader.schema.field(position).type

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        for batch in itertools.chain(list(self._kept), self._unread()):
            yield Rows(batch.num_rows, [batch.column(column.position) for column in columns])

    def close(self) -> None:
        # DuckDB runs nothing else on a connection while a result is open.
        reader = self.__dict__.pop("_reader", self._data)
        if reader is not self._data:
            reader.close()
        self._kept.clear()

    def _unread(self) -> Iterator[pa.RecordBatch]:
        try:
            for batch in self._reader:
                if self.can_repeat:
                    self._kept.append(batch)
                    self._kept_bytes += batch.nbytes + _BATCH_OVERHEAD_BYTES
                if self._kept_bytes > _KEPT_BYTES:
                    self.can_repeat = False
                    self._kept.clear()
                yield batch
        except Exception as error:
            # A stream that has failed may look as if it had ended.
            self.can_repeat = False
            if isinstance(error, pa.ArrowException) or type(error) is OSError:
                raise DataError(f"cannot read the input: {error}") from error
            raise


class DuckDbRelation(Source):
    """DuckDB computes only the columns that are read, and once, as its input may not repeat."""

    def __init__(self, relation: Any) -> None:
        self._relation = relation
        self._stream: ArrowStream | None = None
        self._positions: list[int] = []
        self._types: dict[int, pa.DataType] = {}

    def _read_names(self) -> Sequence[str]:
        return list(self._relation.columns)

    def arrow_type(self, position: int) -> pa.DataType:
        if position not in self._types:
            kind = pa.table(self._narrow([position]).limit(0)).schema.types[0]
            # DuckDB sorts an enum by its order, but does not tell Arrow so.
            is_enum = self._relation.types[position].id == "enum"
            self._types[position] = _types.ordered(kind) if is_enum else kind
        return self._types[position]

    def categories(self, position: int) -> pa.Array | None:
        kind = self._relation.types[position]
        return pa.array(dict(kind.children)["values"], pa.string()) if kind.id == "enum" else None

    def _narrow(self, positions: Sequence[int]) -> Any:
        types = self._relation.types
        # DuckDB exports the upper half of UHUGEINT as negative numbers.
        columns = (f"#{p + 1}{'::hugeint' * (str(types[p]) == 'UHUGEINT')}" for p in positions)
        return self._relation.project(", ".join(columns) or "true")

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        if self._stream is None:
            self._positions = [column.position for column in columns]
            self._stream = ArrowStream(self._narrow(self._positions))
        try:
            narrowed = [c._replace(position=self._positions.index(c.position)) for c in columns]
            for rows in self._stream.read(narrowed):
                self.can_repeat = self._stream.can_repeat
                yield rows
        except Exception:
            self.can_repeat = self._stream.can_repeat
            raise

    def close(self) -> None:
        if self._stream:
            self._stream.close()


class PolarsLazyFrame(Source):
    """Polars computes only the columns that are read."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    @lazy
    def _empty(self) -> Source:
        return PolarsFrame(sys.modules["polars"].DataFrame(schema=self._frame.collect_schema()))

    def _read_names(self) -> Sequence[str]:
        return self._empty.names

    def arrow_type(self, position: int) -> pa.DataType:
        return self._empty.arrow_type(position)

    def categories(self, position: int) -> pa.Array | None:
        return self._empty.categories(position)

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        polars = sys.modules["polars"]
        if not columns:
            yield Rows(self._frame.select(polars.len()).collect().item(), [])
            return
        narrow = self._frame.select(polars.nth([column.position for column in columns]))
        in_order = [column._replace(position=i) for i, column in enumerate(columns)]
        for frame in narrow.collect_batches():
            yield from PolarsFrame(frame).read(in_order)


class ArrowDataset(Source):
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def _read_names(self) -> Sequence[str]:
        return list(self._dataset.schema.names)

    def arrow_type(self, position: int) -> pa.DataType:
        return self._dataset.schema.field(position).type

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        names = [self.names[column.position] for column in columns]
        try:
            for batch in self._dataset.to_batches(names, batch_readahead=2, fragment_readahead=1):
                yield from rows_of(batch)
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"cannot read the dataset: {error}") from error

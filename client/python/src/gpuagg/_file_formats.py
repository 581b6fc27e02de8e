"""One Parquet or Arrow file. Only the columns that are asked for are read."""

import base64
import json
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpuagg import _types
from gpuagg._batches import BATCH_BYTES, Rows
from gpuagg._convert import InputColumn
from gpuagg._errors import DataError, column_error

# Rows, and the share of the file that has been read with them.
Progress: TypeAlias = Iterator[tuple[Rows, float]]

# Once decoded, text may be far larger than the file says.
_MAX_TEXT_ROWS = 4096
_MISCOUNTED = "its footer miscounts its rows, so it is damaged; write it again"
_PARQUET = "Parquet"
_ARROW_FILE = "Arrow file"
_ARROW_STREAM = "Arrow stream"
_FIRST_BYTES = {
    b"PAR1": _PARQUET,
    b"PARE": _PARQUET,
    b"ARRO": _ARROW_FILE,
    b"\xff" * 4: _ARROW_STREAM,
}


@contextmanager
def reading(label: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        number = getattr(error, "errno", None)
        cause = os.strerror(number) if number else str(error).strip()
        raise DataError(f"cannot read {label}: {cause}") from error


class File:
    """One file. It is open only while it is being read, since a folder may hold thousands."""

    def __init__(self, path: Path, label: str) -> None:
        self._path = path
        self.label = label
        with reading(label):
            status = path.stat()
            self.size = status.st_size
            if not stat.S_ISREG(status.st_mode):
                raise DataError(f"{label} is not a regular file")
            with self._open() as native:
                self._format = _FIRST_BYTES.get(native.read(4))
                if self._format is None:
                    raise DataError(f"{label} is not a Parquet or Arrow file")
                native.seek(0)
                if self._format == _PARQUET:
                    self.schema: pa.Schema = _parquet_schema(_parquet(native))
                else:
                    self.schema = self._ipc_reader(native).schema
        # These may include the keys of the folders above, which the file does not store.
        self.ordered_names = {
            name for name, notes in _pandas_notes(self.schema).items() if notes.get("ordered")
        }

    def read(self, columns: Mapping[int, InputColumn]) -> Progress:
        """Yields the rows. `columns` is keyed by each column's position in this file."""
        with reading(self.label), self._open() as native:
            if self._format == _PARQUET:
                yield from _read_parquet(
                    native,
                    self.schema,
                    {self.schema.field(i).name: column for i, column in columns.items()},
                )
            else:
                yield from self._read_arrow(native, list(columns))

    def _open(self) -> pa.NativeFile:
        """pyarrow may take a name for a URL, and a mapped file would count as memory in use."""
        return pa.OSFile(os.fsencode(self._path.absolute()))

    def _ipc_reader(self, native: pa.NativeFile, **options: Any) -> Any:
        opener = pa.ipc.open_file if self._format == _ARROW_FILE else pa.ipc.open_stream
        return opener(native, options=pa.ipc.IpcReadOptions(**options))

    def _read_arrow(self, native: pa.NativeFile, places: list[int]) -> Progress:
        # An empty list of fields would read all of them.
        fields = sorted(places) or [0][: len(self.schema)]
        reader = self._ipc_reader(native, included_fields=fields)
        if self._format == _ARROW_STREAM:
            batches = ((batch, native.tell() / self.size) for batch in reader)
        else:
            count = reader.num_record_batches
            batches = ((reader.get_batch(i), (i + 1) / count) for i in range(count))
        for batch, share in batches:
            arrays = [batch.column(fields.index(place)) for place in places]
            # The reader trusts the file's offsets and indexes.
            for array in arrays:
                array.validate(full=not pa.types.is_primitive(array.type))
            yield Rows(batch.num_rows, arrays), share


def _parquet(native: pa.NativeFile, int96_unit: str = "us", **options: Any) -> pq.ParquetFile:
    # In nanoseconds, an INT96 timestamp after 2262 wraps around.
    return pq.ParquetFile(
        native,
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
        **options,
    )


def _pandas_notes(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """What pandas recorded of each column of the frame that was written, if anything."""
    with suppress(ValueError, LookupError, TypeError):
        columns = json.loads(schema.metadata[b"pandas"])["columns"]
        return {column["field_name"]: dict(column["metadata"] or {}) for column in columns}
    return {}


def _parquet_schema(file: pq.ParquetFile) -> pa.Schema:
    """pyarrow's reader forgets some orders and zones, which the writer's own schema has."""
    metadata, read = file.metadata.metadata or {}, file.schema_arrow
    if stored := metadata.get(b"ARROW:schema"):
        written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        notes = {
            field.name: {
                "ordered": _types.is_ordered(field.type),
                "timezone": _types.local_zone(field.type),
            }
            for field in written
        }
    else:
        # pandas' notes come second, since they outlive a change to the column in Arrow.
        notes = _pandas_notes(read)
    fields = []
    for field in read:
        kind, own = field.type, notes.get(field.name, {})
        if pa.types.is_timestamp(kind) and isinstance(zone := own.get("timezone"), str):
            kind = pa.timestamp(kind.unit, zone)
        fields.append(field.with_type(_types.ordered(kind) if own.get("ordered") else kind))
    return pa.schema(fields, read.metadata)


def _row_count(metadata: pq.FileMetaData) -> int:
    """Some writers leave the file's own count too low, so the row groups are added up."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    count: int = sum(group.num_rows for group in groups)
    flat = next((i for i, c in enumerate(metadata.schema) if c.max_repetition_level == 0), None)
    if count < metadata.num_rows or (
        flat is not None and any(g.column(flat).num_values != g.num_rows for g in groups)
    ):
        raise pa.ArrowInvalid(_MISCOUNTED)
    return count


def _read_parquet(
    native: pa.NativeFile, schema: pa.Schema, columns: Mapping[str, InputColumn]
) -> Progress:
    metadata = _parquet(native).metadata
    row_count = _row_count(metadata)
    if not columns or row_count == 0:
        yield Rows(row_count, [pa.nulls(0)] * len(columns)), 1
        return
    chunks = _chunks_of(metadata, set(columns))
    sizes = {name: sum(c.total_uncompressed_size for c in own) for name, own in chunks.items()}
    # Text that takes so few bytes is quicker to read as a dictionary, unless it is delta-encoded.
    coded = [
        name
        for name, own in chunks.items()
        if sizes[name] < 4 * row_count
        and not any("DELTA" in encoding for chunk in own for encoding in chunk.encodings)
    ]
    row_bytes = 8 * len(columns) + sum(sizes.values()) // row_count
    step = max(2 * BATCH_BYTES // row_bytes, 1)
    leaves = {leaf.path: leaf.physical_type for leaf in metadata.schema}
    if any(leaves.get(name) == "BYTE_ARRAY" and name not in coded for name in columns):
        step = min(step, _MAX_TEXT_ROWS)
    for name, column in columns.items():
        if leaves.get(name) == "INT96" and not column.is_declared:
            _refuse_nanoseconds(native, name, step)
    reader = _parquet(native, metadata=metadata, read_dictionary=coded)
    rows_read = 0
    for batch in reader.iter_batches(step, columns=list(columns)):
        rows_read += batch.num_rows
        arrays = [_in_zone(batch.column(name), schema.field(name).type) for name in columns]
        yield Rows(batch.num_rows, arrays), rows_read / row_count
    if rows_read != row_count:
        raise pa.ArrowInvalid(_MISCOUNTED)


def _in_zone(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Restores the zone of a timestamp, which is lost when it is read from INT96."""
    return array.view(_types.value_type(kind)) if pa.types.is_timestamp(array.type) else array


def _chunks_of(metadata: pq.FileMetaData, names: set[str]) -> dict[str, list[Any]]:
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    return {
        leaf.path: [group.column(i) for group in groups]
        for i, leaf in enumerate(metadata.schema)
        if leaf.path in names
    }


def _refuse_nanoseconds(native: pa.NativeFile, name: str, step: int) -> None:
    """Raises if an INT96 column has nanoseconds, which reading it as microseconds would drop."""
    readings = (_parquet(native, unit).iter_batches(step, columns=[name]) for unit in ("us", "ns"))
    for coarse, fine in zip(*readings, strict=True):
        # The product wraps around just as the nanoseconds do.
        scaled = pc.multiply(coarse.column(0).view(pa.int64()), 1000)
        if not scaled.equals(fine.column(0).view(pa.int64())):
            advice = "declare the column as timestamp to drop its nanoseconds"
            raise column_error(
                name, f"timestamp cannot hold it exactly; {advice}", suggests_type=True
            )

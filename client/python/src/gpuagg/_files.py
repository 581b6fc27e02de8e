"""Parquet and Arrow files, and folders of them, as one input."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from gpuagg import _types
from gpuagg._batches import Rows
from gpuagg._convert import InputColumn
from gpuagg._errors import DataError, column_error
from gpuagg._file_formats import File, reading
from gpuagg._lazy import lazy
from gpuagg._source import Source, position_in

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_MAX_ROWS = 1 << 20
_NUMBER_OR_DATE = re.compile(r"[-+.]?[0-9][-+0-9.:/ TeE]*")
# Such as 12-2023 and 31-12-2023.
_MAY_END_IN_YEAR = re.compile(r"[0-9]{1,2}([-/]([0-9][-/])?[0-9]{2}|(\.[0-9]{1,2})?\.[0-9]{4})")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")


class _PartitionFile(File):
    """A file of a folder. Each key=value folder above it adds a column, after the stored ones."""

    def __init__(self, path: Path, label: str, keys: dict[str, str | None]) -> None:
        super().__init__(path, label)
        self.keys = keys
        stored = self.schema.names
        self.names = [*stored, *(key for key in keys if key not in stored)]


class Files(Source):
    """Columns are matched by name, and take the type that holds those of all the files."""

    # Called with the share of the files that has been read.
    on_progress: Callable[[float], None] | None = None

    def __init__(
        self, paths: Sequence[str | os.PathLike[str]], labels: Sequence[str] | None = None
    ) -> None:
        """`labels` stand for the paths in errors."""
        self._paths = paths
        self._labels = labels or list(map(str, paths))
        self._types: dict[int, pa.DataType] = {}

    @lazy
    def _files(self) -> list[_PartitionFile]:
        pairs = zip(self._paths, self._labels, strict=True)
        return [file for path, label in pairs for file in _files_at(Path(path), label)]

    def _read_names(self) -> Sequence[str]:
        first = self._files[0].names
        later = dict.fromkeys(name for file in self._files[1:] for name in file.names)
        return [*first, *(name for name in later if name not in first)]

    def arrow_type(self, position: int) -> pa.DataType:
        if position not in self._types:
            self._types[position] = self._common_type(self.names[position])
        return self._types[position]

    def _common_type(self, name: str) -> pa.DataType:
        common = pa.null()
        keys = []
        for file in self._files:
            position = position_in(file.names, name, file.label)
            if position >= len(file.schema):
                keys.append(file.keys[name])
                continue
            own = file.schema.field(position).type
            try:
                common = _wider(common, own)
            except pa.ArrowException:
                problem = f"it is {own} in {file.label}, but {common} before that"
                raise column_error(name, problem) from None
        if not pa.types.is_null(common):
            return common
        is_ordered = any(name in file.ordered_names for file in self._files)
        return _types.ordered(_type_of_keys(keys)) if keys and is_ordered else _type_of_keys(keys)

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        for column in columns:
            if not column.is_declared and self.arrow_type(column.position) == pa.string():
                self._check_text_keys(self.names[column.position])
        bytes_read, all_bytes = 0, sum(file.size for file in self._files)
        for file in self._files:
            places = [position_in(file.names, self.names[c.position], file.label) for c in columns]
            placed = list(zip(places, columns, strict=True))
            stored = {place: column for place, column in placed if place < len(file.schema)}
            for rows, share in file.read(stored):
                if self.on_progress:
                    self.on_progress((bytes_read + share * file.size) / all_bytes)
                found = dict(zip(stored, rows.arrays, strict=True))
                # A key's column takes memory for each row, and with no stored column a file gives
                # all its rows at once.
                for start in range(0, rows.length, _MAX_ROWS):
                    length = min(_MAX_ROWS, rows.length - start)
                    arrays = [
                        found[place].slice(start, length)
                        if place in found
                        else self._key(file, column.position, length)
                        for place, column in placed
                    ]
                    yield Rows(length, arrays)
            bytes_read += file.size

    def _check_text_keys(self, name: str) -> None:
        """Refuses folder keys that stay text, but look like numbers or dates that would missort.

        Those sort rightly as text only if all have one pattern, with any year first.
        """
        files = (file for file in self._files if name not in file.schema.names)
        texts = {key for file in files if (key := file.keys.get(name))}
        numbers = sorted(filter(_NUMBER_OR_DATE.fullmatch, texts))
        shapes = {re.sub("[0-9]", "0", text): text for text in numbers}
        suspects = list(shapes.values())
        if len(shapes) == 1:
            suspects = list(filter(_MAY_END_IN_YEAR.match, numbers))
        if 2 * len(numbers) >= len(texts) and len(suspects) > 1:
            one, other, *_ = suspects
            problem = f"the folders {name}={one} and {name}={other} may sort wrongly as text"
            raise column_error(
                name,
                f"{problem}; declare the column's type, text if it is that",
                suggests_type=True,
            )

    def _key(self, file: _PartitionFile, position: int, length: int) -> pa.Array:
        values_type = _types.value_type(self.arrow_type(position))
        with reading(file.label):
            value = pa.array([file.keys[self.names[position]]], pa.string())
            if value.null_count:
                return pa.nulls(length, values_type)
            indexes = pa.repeat(pa.scalar(0, pa.int32()), length)
            return pa.DictionaryArray.from_arrays(indexes, value.cast(values_type))


def _files_at(path: Path, label: str) -> list[_PartitionFile]:
    with reading(label):
        if not path.is_dir():
            return [_PartitionFile(path, label, {})]
        files = list(_walk(path, {}))
    if not files:
        raise DataError(f"{label} holds no Parquet or Arrow file")
    return files


def _walk(folder: Path, keys: dict[str, str | None]) -> Iterator[_PartitionFile]:
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise DataError(
            f"{folder} is a Delta or Iceberg table, whose files include deleted rows; read it "
            "with its own library"
        )
    for path in sorted(folder.iterdir()):
        key, is_key, value = path.name.partition("=")
        # Such as _SUCCESS and .part-0.crc.
        if path.name.startswith(".") or (path.name.startswith("_") and not is_key):
            continue
        if not path.is_dir():
            yield _PartitionFile(path, str(path), keys)
        elif is_key:
            own = {unquote(key): None if value == _HIVE_NULL else unquote(value)}
            yield from _walk(path, keys | own)
        else:
            yield from _walk(path, keys)


def _wider(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    if left == right:
        return left
    if _types.is_ordered(left) or _types.is_ordered(right):
        return _types.ordered(_wider(_types.value_type(left), _types.value_type(right)))
    left, right = _types.value_type(left), _types.value_type(right)
    natural = _types.natural_type(left)
    if natural in (_types.TEXT, _types.TIMESTAMPTZ) and natural == _types.natural_type(right):
        return right if _types.local_zone(right) else left
    schemas = [pa.schema([("", left)]), pa.schema([("", right)])]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _type_of_keys(keys: Sequence[str | None]) -> pa.DataType:
    """A number or a date only if every key is written in the usual way, so that 007 stays text."""
    texts = {key for key in keys if key is not None}
    if not texts:
        return pa.null()
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts):
        return pa.int64()
    if all(map(_NUMBER.fullmatch, texts)):
        places = {len(text.partition(".")[2]) for text in texts}
        # As floats, the versions 1.1 and 1.10 would be one.
        if all(_is_shortest_float(text) for text in texts):
            return pa.float64()
        if len(places) == 1 and all(len(t) <= 38 and "e" not in t.lower() for t in texts):
            return pa.decimal128(38, places.pop())
    with suppress(ValueError):
        if all(date.fromisoformat(text).isoformat() == text for text in texts):
            return pa.date32()
    return pa.string()


def _is_shortest_float(text: str) -> bool:
    is_padded = re.search(r"\.[0-9]+0$", text) is not None
    is_long_integer = text.lstrip("-").isdigit() and len(text) > 15
    return not is_padded and not is_long_integer and Decimal(text) == Decimal(repr(float(text)))

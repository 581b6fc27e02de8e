"""Putting rows in a resident table."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from gpuagg import _api, _batches, _types
from gpuagg._column_uses import check_uses, has_offset
from gpuagg._control import Control
from gpuagg._convert import InputColumn
from gpuagg._errors import DataError, OptionError, TableNotFoundError, column_error
from gpuagg._inputs import open_source
from gpuagg._job import Job, checked_text, list_tables
from gpuagg._parameters import literal_text
from gpuagg._plan import DeclaredTypes, encode_schema, find_name
from gpuagg._replies import TableInfo, decode_table_info
from gpuagg._session import Session
from gpuagg._source import Source

_BATCH = _api.FieldEncoder(_api.PutTableRequest, "batch")


@dataclass(frozen=True)
class Range:
    """The rows with start <= column < end. One bound may be None. NULL is in no range."""

    column: str
    start: object = None
    end: object = None


Mode: TypeAlias = Literal["replace", "create", "append"] | Range


class Load(Job[TableInfo]):
    source: Source

    def __init__(
        self,
        session: Session,
        table: str,
        data: Any,
        mode: Mode,
        columns: Sequence[str] | None,
        types: Mapping[str, str] | None,
        order_by: Sequence[str] | None,
        put_id: str | None,
    ) -> None:
        super().__init__(session)
        self.source = open_source(data)
        self._table = checked_text(table, "the table's name")
        if not isinstance(mode, Range) and mode not in ("replace", "create", "append"):
            raise OptionError('mode must be "replace", "create", "append" or a Range')
        if isinstance(mode, Range) and literal_text(mode.start) is literal_text(mode.end) is None:
            raise OptionError('a Range needs a start or an end; mode="replace" replaces every row')
        if isinstance(columns, str):
            raise OptionError("columns must be a sequence of names")
        # A set has no order, and a mapping's values would be ignored.
        if isinstance(order_by, str | Set | Mapping) or not isinstance(order_by, Iterable | None):
            raise OptionError("order_by must be a sequence of names")
        self._order_by = [
            checked_text(name, "a name in order_by")
            for name in (() if order_by is None else order_by)
        ]
        self._mode = mode
        self._names = columns
        self._declared_types = DeclaredTypes(types)
        # The same in every attempt, so that only one of them can take effect.
        self._put_id = checked_text(put_id or uuid.uuid4().hex, "put_id")

    def _attempt(self, control: Control) -> TableInfo:
        if self._mode in ("replace", "create"):
            return self._put_new(control)
        tables = list_tables(self.session, control)
        found = find_name([table.name for table in tables], self._table)
        if found is None:
            raise TableNotFoundError(f'there is no table "{self._table}" to add rows to')
        return self._put(tables[found].name, self._columns_of(tables[found]), control)

    def _positions(self) -> list[int]:
        names = self.source.names
        positions = []
        for name in self._names or ():
            if (position := find_name(names, name)) is None:
                raise OptionError(f'columns has "{name}", which the input lacks')
            positions.append(position)
        return list(range(len(names))) if self._names is None else positions

    def _put_new(self, control: Control) -> TableInfo:
        columns = list(self._declared_types.columns(self.source, self._positions()))
        for column in columns:
            check_uses(column, self.source.arrow_type(column.position), None)
        return self._put(self._table, columns, control)

    def _columns_of(self, table: _api.Message) -> list[InputColumn]:
        """Gives the input's columns the names and types of the table's."""
        names = [field.name for field in table.schema]
        declared = self._declared_types.declared_in(self.source)
        columns = []
        for position in self._positions():
            own_name = self.source.names[position]
            if (found := find_name(names, own_name)) is None:
                raise DataError(f'the input has the column "{own_name}", which the table lacks')
            name, sql_type = names[found], _types.type_of_message(table.schema[found])
            if declared.get(position, sql_type) != sql_type:
                raise OptionError(
                    f'the column "{name}" is declared as {declared[position]}, but in the table it '
                    f"is {sql_type}"
                )
            column = InputColumn(position, name, sql_type, position in declared)
            arrow_type = self.source.arrow_type(position)
            if column.is_declared:
                check_uses(column, arrow_type, None)
            if isinstance(self._mode, Range) and find_name(names, self._mode.column) == found:
                _check_bounds(self._mode, column, _types.local_zone(arrow_type))
            columns.append(column)
        if missing := set(names).difference(column.name for column in columns):
            raise DataError(f'the table has the column "{min(missing)}", which the input lacks')
        return columns

    def _put(self, table: str, columns: Sequence[InputColumn], control: Control) -> TableInfo:
        mode = self._mode
        mode_name = "REPLACE_RANGE" if isinstance(mode, Range) else mode.upper()
        header = {
            "table": table,
            "mode": _api.constant("PutMode", f"PUT_MODE_{mode_name}"),
            "schema": encode_schema([(column.name, column.type) for column in columns]),
            "put_id": self._put_id,
            "order_by": [_spelled_as_in(columns, name) for name in self._order_by],
        }
        if isinstance(mode, Range):
            bounds = {"start": literal_text(mode.start), "end": literal_text(mode.end)}
            header["range"] = {"column": mode.column} | {
                name: text for name, text in bounds.items() if text is not None
            }

        def messages() -> Iterator[bytes]:
            yield _api.PutTableRequest(header=header).SerializeToString()
            batches = self.source.read(columns)
            for rows in _batches.rebatch(batches, columns, self.session.batch_bytes, control):
                parts = _BATCH(_batches.encode_batch(rows, columns))
                yield _batches.to_message(self.session.check_size(parts))
            yield _api.PutTableRequest(commit=True).SerializeToString()

        (reply,) = self.session.channel(for_bulk=True).upload("PutTable", messages(), control)
        return decode_table_info(_api.Table.FromString(reply))


def _spelled_as_in(columns: Sequence[InputColumn], name: str) -> str:
    """Spells a name as its column does. The server refuses one that matches no column."""
    found = find_name([column.name for column in columns], name)
    return name if found is None else columns[found].name


def _check_bounds(bounds: Range, column: InputColumn, zone: str | None) -> None:
    """Refuses a bound whose zone does not match the column's: it would remove the wrong rows."""
    for bound in (bounds.start, bounds.end):
        if (text := literal_text(bound)) is None:
            continue
        value = bound.as_py() if isinstance(bound, pa.Scalar) else bound
        is_local = column.type in (_types.DATE, _types.TIMESTAMP)
        if is_local and isinstance(value, datetime) and value.utcoffset():
            problem = f"it has no zone, but the bound {bound} has; give a bound without one"
            raise column_error(column.name, problem)
        if zone and column.type == _types.TIMESTAMPTZ and not has_offset(text):
            problem = f"its zone is {zone}, but the bound {bound} has none; give a bound with one"
            raise column_error(column.name, problem)
